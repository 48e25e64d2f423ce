// Breadth-first search of a random graph, a launch per level. Few threads of a warp have work.

#if DEVICE
KERNEL expand(int n, int level, GLOBAL const int *starts, GLOBAL const int *edges, GLOBAL int *levels) {
    int node = GLOBAL_X;
    if (node >= n || levels[node] != level) return;

    for (int e = starts[node]; e < starts[node + 1]; e++) {
        int next = edges[e];
        if (levels[next] < 0) levels[next] = level + 1;
    }
}
#endif

#if HOST
WORKLOAD(bfs) {
    const int n = bench.size(10007, 600011, 2400001);
    vector<int> starts = {0}, edges;
    for (int node = 0; node < n; node++) {
        for (int degree = 2 + bench.below(8); degree > 0; degree--) edges.push_back(bench.below(n));
        starts.push_back(int(edges.size()));
    }
    vector<int> levels(n, -1), queue = {0};
    levels[0] = 0;
    auto d_starts = bench.input(starts), d_edges = bench.input(edges);
    auto d_levels = bench.output(levels);
    for (size_t i = 0; i < queue.size(); i++)
        for (int e = starts[queue[i]]; e < starts[queue[i] + 1]; e++)
            if (levels[edges[e]] < 0) levels[edges[e]] = levels[queue[i]] + 1, queue.push_back(edges[e]);

    bench.time([&] {
        for (int level = 0; level < levels[queue.back()]; level++)
            LAUNCH(expand, blocks(n, 256), 256, n, level, d_starts, d_edges, d_levels);
    });

    return matches(bench.read(d_levels, n), levels);
}
#endif
