// Global alignment of two sequences, as a wavefront of tiles: small grids of small blocks, and many launches.

#define TILE 32
#define GAP 2

FUNCTION int best_of(int diagonal, int left, int above, int same) {
    int best = diagonal + (same ? 3 : -1), gap = (left > above ? left : above) - GAP;
    return best > gap ? best : gap;
}

#if DEVICE
KERNEL align(int n, int wave, int first, GLOBAL const char *a, GLOBAL const char *b, GLOBAL int *scores) {
    SHARED int tile[TILE + 1][TILE + 1];
    SHARED char across[TILE], down[TILE];
    int t = THREAD_X, left = (first + BLOCK_X) * TILE, top = wave * TILE - left;
    GLOBAL int *corner = scores + top * (n + 1) + left;

    across[t] = a[left + t], down[t] = b[top + t];
    tile[0][t + 1] = corner[t + 1], tile[t + 1][0] = corner[(t + 1) * (n + 1)];
    if (t == 0) tile[0][0] = corner[0];
    __syncthreads();
    for (int diagonal = 0; diagonal < 2 * TILE - 1; diagonal++) {
        int y = diagonal - t;
        if (y >= 0 && y < TILE)
            tile[y + 1][t + 1] = best_of(tile[y][t], tile[y + 1][t], tile[y][t + 1], across[t] == down[y]);
        __syncthreads();
    }
    for (int y = 1; y <= TILE; y++) corner[y * (n + 1) + t + 1] = tile[y][t + 1];
}
#endif

#if HOST
WORKLOAD(alignment) {
    const int tiles = bench.size(8, 64, 160), n = tiles * TILE, pitch = n + 1;
    vector<char> a(n), b(n);
    for (int i = 0; i < n; i++) a[i] = "ACGT"[bench.below(4)], b[i] = "ACGT"[bench.below(4)];
    vector<int> scores(pitch * pitch);
    for (int i = 0; i <= n; i++) scores[i] = scores[i * pitch] = -GAP * i;
    auto d_a = bench.input(a), d_b = bench.input(b);
    auto d_scores = bench.output(scores);

    bench.time([&] {
        for (int wave = 0; wave < 2 * tiles - 1; wave++) {
            const int first = std::max(0, wave - tiles + 1), count = std::min(wave, tiles - 1) - first + 1;
            LAUNCH(align, count, TILE, n, wave, first, d_a, d_b, d_scores);
        }
    });

    for (int y = 0; y < n; y++)
        for (int x = 0, i = y * pitch; x < n; x++, i++)
            scores[i + pitch + 1] = best_of(scores[i], scores[i + pitch], scores[i + 1], a[x] == b[y]);
    return matches(bench.read(d_scores, scores.size()), scores);
}
#endif
