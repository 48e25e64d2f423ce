// All shortest paths by Floyd and Warshall: hundreds of short launches.

#if DEVICE
KERNEL relax(int n, int via, GLOBAL int *distance) {
    int to = GLOBAL_X, from = GLOBAL_Y;
    if (from >= n || to >= n) return;

    int detour = distance[from * n + via] + distance[via * n + to];
    if (detour < distance[from * n + to]) distance[from * n + to] = detour;
}
#endif

#if HOST
WORKLOAD(paths) {
    const int n = bench.size(60, 420, 700);
    vector<int> distance = bench.ints(n * n, 100000);
    for (int i = 0; i < n; i++) distance[i * n + i] = 0;
    auto d_distance = bench.output(distance);
    const dim3 grid(blocks(n, 32), blocks(n, 4)), block(32, 4);

    bench.time([&] {
        for (int via = 0; via < n; via++) LAUNCH(relax, grid, block, n, via, d_distance);
    });

    for (int via = 0; via < n; via++)
        for (int i = 0; i < n * n; i++) distance[i] = std::min(distance[i], distance[i / n * n + via] + distance[via * n + i % n]);
    return matches(bench.read(d_distance, n * n), distance);
}
#endif
