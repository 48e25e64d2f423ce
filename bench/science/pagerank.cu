// One step of PageRank, with 32 threads to a page: they stride along its links, and add up through shared memory.

#define THREADS 128
#define TEAM 32

#if DEVICE
KERNEL gather_ranks(int pages, GLOBAL const int *starts, GLOBAL const int *links, GLOBAL const float *shares, GLOBAL float *ranks) {
    SHARED float sums[THREADS];
    int t = THREAD_X, lane = t % TEAM, page = GLOBAL_X / TEAM;

    float sum = 0.0f;
    if (page < pages)
        for (int i = starts[page] + lane; i < starts[page + 1]; i += TEAM) sum += shares[links[i]];
    sums[t] = sum;
    __syncthreads();
    for (int stride = TEAM / 2; stride > 0; stride /= 2) {
        if (lane < stride) sums[t] += sums[t + stride];
        __syncthreads();
    }
    if (lane == 0 && page < pages) ranks[page] = 0.15f + 0.85f * sums[t];
}
#endif

#if HOST
WORKLOAD(pagerank) {
    const int pages = bench.size(1501, 150001, 600001);
    vector<int> starts = {0};
    for (int page = 0; page < pages; page++) starts.push_back(starts.back() + 10 + bench.below(100));
    const vector<int> links = bench.ints(starts.back(), pages);
    const vector<float> shares = bench.floats(pages, 0, 0.03f);
    auto d_starts = bench.input(starts), d_links = bench.input(links);
    auto d_shares = bench.input(shares);
    auto d_ranks = bench.zeros<float>(pages);

    bench.time([&] { LAUNCH(gather_ranks, blocks(pages * TEAM, THREADS), THREADS, pages, d_starts, d_links, d_shares, d_ranks); });

    vector<double> ranks(pages, 0.15);
    for (int page = 0; page < pages; page++)
        for (int i = starts[page]; i < starts[page + 1]; i++) ranks[page] += 0.85 * shares[links[i]];
    return matches(bench.read(d_ranks, pages), ranks, 1e-5);
}
#endif
