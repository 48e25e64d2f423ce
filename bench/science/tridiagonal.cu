// Many tridiagonal systems in double precision, one to a thread, each stored by itself: a sweep down and a sweep back.

FUNCTION void solve(int n, GLOBAL const double *diagonal, GLOBAL double *scratch, GLOBAL double *x) {
    scratch[0] = 1.0 / diagonal[0], x[0] *= scratch[0];
    for (int i = 1; i < n; i++) {
        scratch[i] = 1.0 / (diagonal[i] - scratch[i - 1]);
        x[i] = (x[i] - x[i - 1]) * scratch[i];
    }
    for (int i = n - 2; i >= 0; i--) x[i] -= scratch[i] * x[i + 1];
}

#if DEVICE
KERNEL solve_all(int systems, int n, GLOBAL const double *diagonals, GLOBAL double *scratch, GLOBAL double *x) {
    int i = GLOBAL_X;
    if (i < systems) solve(n, diagonals + i * n, scratch + i * n, x + i * n);
}
#endif

#if HOST
WORKLOAD(tridiagonal) {
    const int systems = bench.size(500, 30000, 120000), n = 100;
    vector<double> diagonals(systems * n), scratch(diagonals.size()), x(diagonals.size());
    for (size_t i = 0; i < x.size(); i++) diagonals[i] = bench.between(3, 5), x[i] = bench.between(-1, 1);
    auto d_diagonals = bench.input(diagonals);
    auto d_scratch = bench.output(scratch), d_x = bench.output(x);

    bench.time([&] { LAUNCH(solve_all, blocks(systems, 64), 64, systems, n, d_diagonals, d_scratch, d_x); });

    for (int i = 0; i < systems; i++) solve(n, &diagonals[i * n], &scratch[i * n], &x[i * n]);
    return matches(bench.read(d_x, x.size()), x, 1e-12);
}
#endif
