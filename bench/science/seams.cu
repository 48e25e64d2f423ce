// The cheapest path down a grid of costs. A block does several rows at once, and its edges go stale a column a row.

#define THREADS 256
#define ROWS 16

#if DEVICE
KERNEL descend(int width, int first, GLOBAL const int *costs, GLOBAL const int *above, GLOBAL int *below) {
    SHARED int previous[THREADS], next[THREADS];
    int t = THREAD_X, left = BLOCK_X * (THREADS - 2 * ROWS) - ROWS, x = left + t;
    int lowest = left < 0 ? -left : 0, highest = left + THREADS > width ? width - 1 - left : THREADS - 1;
    int west = t - 1 < lowest ? lowest : t - 1, east = t + 1 > highest ? highest : t + 1;
    bool valid = t >= lowest && t <= highest, computed = false;

    if (valid) previous[t] = above[x];
    __syncthreads();
    for (int i = 0; i < ROWS; i++) {
        computed = valid && t > i && t < THREADS - 1 - i;
        if (computed) next[t] = min(min(previous[west], previous[t]), previous[east]) + costs[(first + i) * width + x];
        __syncthreads();
        if (computed) previous[t] = next[t];
        __syncthreads();
    }
    if (computed) below[x] = next[t];
}
#endif

#if HOST
WORKLOAD(seams) {
    const int width = bench.size(3000, 100000, 300000), steps = bench.size(2, 10, 16);
    const vector<int> costs = bench.ints(size_t(width) * steps * ROWS, 10);
    auto d_costs = bench.input(costs);
    const Pointer<int> d_row[] = {bench.zeros<int>(width), bench.zeros<int>(width)};

    bench.time([&] {
        for (int i = 0; i < steps; i++)
            LAUNCH(descend, blocks(width, THREADS - 2 * ROWS), THREADS, width, i * ROWS, d_costs, d_row[i % 2], d_row[1 - i % 2]);
    });

    vector<int> row(width), next(width);
    for (int y = 0; y < steps * ROWS; y++, row.swap(next))
        for (int x = 0; x < width; x++)
            next[x] = std::min({row[std::max(x - 1, 0)], row[x], row[std::min(x + 1, width - 1)]}) + costs[y * width + x];
    return matches(bench.read(d_row[steps % 2], width), row);
}
#endif
