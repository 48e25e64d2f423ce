// C = A B as it is tuned for a GPU: each thread keeps 4 x 4 sums in registers, and a flat block fills the tiles.

#define TILE 64
#define DEPTH 16
#define OWN 4

#if DEVICE
KERNEL multiply(int n, GLOBAL const float *a, GLOBAL const float *b, GLOBAL float *c) {
    SHARED float tile_a[TILE][DEPTH];
    SHARED float tile_b[DEPTH][TILE];
    int t = THREAD_X, tx = t % (TILE / OWN), ty = t / (TILE / OWN), left = BLOCK_X * TILE, top = BLOCK_Y * TILE;

    float sums[OWN][OWN] = {{0.0f}};
    for (int base = 0; base < n; base += DEPTH) {
        for (int i = t; i < TILE * DEPTH; i += BLOCK_WIDTH) {
            tile_a[i / DEPTH][i % DEPTH] = a[(top + i / DEPTH) * n + base + i % DEPTH];
            tile_b[i / TILE][i % TILE] = b[(base + i / TILE) * n + left + i % TILE];
        }
        __syncthreads();
        for (int k = 0; k < DEPTH; k++)
            for (int y = 0; y < OWN; y++)
                for (int x = 0; x < OWN; x++) sums[y][x] += tile_a[ty * OWN + y][k] * tile_b[k][tx * OWN + x];
        __syncthreads();
    }
    for (int y = 0; y < OWN; y++)
        for (int x = 0; x < OWN; x++) c[(top + ty * OWN + y) * n + left + tx * OWN + x] = sums[y][x];
}
#endif

#if HOST
WORKLOAD(blocked) {
    const int n = TILE * bench.size(2, 10, 18);
    const vector<float> a = bench.floats(n * n, -1, 1), b = bench.floats(n * n, -1, 1);
    auto d_a = bench.input(a), d_b = bench.input(b);
    auto d_c = bench.zeros<float>(n * n);
    const dim3 grid(n / TILE, n / TILE);

    bench.time([&] { LAUNCH(multiply, grid, TILE * TILE / (OWN * OWN), n, d_a, d_b, d_c); });

    vector<double> c(n * n);
    for (int i = 0; i < n * n; i++)
        for (int column = 0; column < n; column++) c[i - i % n + column] += double(a[i]) * b[i % n * n + column];
    return matches(bench.read(d_c, c.size()), c, 2e-4);
}
#endif
