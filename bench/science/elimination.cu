// Gaussian elimination without pivoting: two launches for each column, over a matrix that shrinks.

#if DEVICE
KERNEL multipliers(int n, int pivot, GLOBAL const float *a, GLOBAL float *m) {
    int row = GLOBAL_X + pivot + 1;
    if (row < n) m[row] = a[row * n + pivot] / a[pivot * n + pivot];
}

KERNEL eliminate(int n, int pivot, GLOBAL const float *m, GLOBAL float *a) {
    int column = GLOBAL_X + pivot, row = GLOBAL_Y + pivot + 1;
    if (row < n && column < n) a[row * n + column] -= m[row] * a[pivot * n + column];
}
#endif

#if HOST
WORKLOAD(elimination) {
    const int n = bench.size(60, 600, 1100);
    vector<float> a = bench.floats(n * n, -1, 1);
    for (int i = 0; i < n; i++) a[i * n + i] += n;
    auto d_a = bench.output(a);
    auto d_m = bench.zeros<float>(n);

    bench.time([&] {
        for (int pivot = 0; pivot < n - 1; pivot++) {
            const dim3 grid(blocks(n - pivot, 16), blocks(n - pivot - 1, 16)), block(16, 16);
            LAUNCH(multipliers, blocks(n - pivot - 1, 128), 128, n, pivot, d_a, d_m);
            LAUNCH(eliminate, grid, block, n, pivot, d_m, d_a);
        }
    });

    for (int pivot = 0; pivot < n; pivot++)
        for (int row = pivot + 1; row < n; row++) {
            const float m = a[row * n + pivot] / a[pivot * n + pivot];
            for (int column = pivot; column < n; column++) a[row * n + column] -= m * a[pivot * n + column];
        }
    return matches(bench.read(d_a, n * n), a, 1e-3);
}
#endif
