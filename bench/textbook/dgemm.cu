// C = A B in double precision, straight from global memory.

#if DEVICE
KERNEL dgemm(int n, GLOBAL const double *a, GLOBAL const double *b, GLOBAL double *c) {
    int col = GLOBAL_X, row = GLOBAL_Y;
    if (row >= n || col >= n) return;

    double sum = 0.0;
    for (int i = 0; i < n; i++) sum += a[row * n + i] * b[i * n + col];
    c[row * n + col] = sum;
}
#endif

#if HOST
WORKLOAD(dgemm) {
    const int n = bench.size(90, 600, 1000);
    const vector<float> seed_a = bench.floats(n * n, -1, 1), seed_b = bench.floats(n * n, -1, 1);
    const vector<double> a(seed_a.begin(), seed_a.end()), b(seed_b.begin(), seed_b.end());
    auto d_a = bench.input(a), d_b = bench.input(b);
    auto d_c = bench.zeros<double>(n * n);
    const dim3 grid(blocks(n, 16), blocks(n, 16)), block(16, 16);

    bench.time([&] { LAUNCH(dgemm, grid, block, n, d_a, d_b, d_c); });

    vector<double> c(n * n);
    for (int row = 0; row < n; row++)
        for (int i = 0; i < n; i++)
            for (int col = 0; col < n; col++) c[row * n + col] += a[row * n + i] * b[i * n + col];
    return matches(bench.read(d_c, n * n), c, 1e-12);
}
#endif
