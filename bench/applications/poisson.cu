// Jacobi sweeps of a cube in double precision. Each thread marches up one column.

FUNCTION double relaxed(GLOBAL const double *u, double source, int i, int n) {
    return (u[i - 1] + u[i + 1] + u[i - n] + u[i + n] + u[i - n * n] + u[i + n * n] - source) / 6.0;
}

#if DEVICE
KERNEL sweep(int n, GLOBAL const double *source, GLOBAL const double *in, GLOBAL double *out) {
    int x = GLOBAL_X + 1, y = GLOBAL_Y + 1;
    if (x >= n - 1 || y >= n - 1) return;

    for (int z = 1; z < n - 1; z++) {
        int i = (z * n + y) * n + x;
        out[i] = relaxed(in, source[i], i, n);
    }
}
#endif

#if HOST
WORKLOAD(poisson) {
    const int n = bench.size(26, 110, 200), sweeps = 6;
    const vector<float> random = bench.floats(n * n * n, -1, 1);
    vector<double> source(random.begin(), random.end()), u(source.size()), next(u);
    auto d_source = bench.input(source);
    const Pointer<double> d_u[] = {bench.output(u), bench.output(next)};
    const dim3 grid(blocks(n - 2, 32), blocks(n - 2, 4)), block(32, 4);

    bench.time([&] {
        for (int i = 0; i < sweeps; i++) LAUNCH(sweep, grid, block, n, d_source, d_u[i % 2], d_u[1 - i % 2]);
    });

    for (int pass = 0; pass < sweeps; pass++, u.swap(next))
        for (int z = 1; z < n - 1; z++)
            for (int y = 1; y < n - 1; y++)
                for (int x = 1, i = (z * n + y) * n + 1; x < n - 1; x++, i++) next[i] = relaxed(u.data(), source[i], i, n);
    return matches(bench.read(d_u[sweeps % 2], u.size()), u, 1e-12);
}
#endif
