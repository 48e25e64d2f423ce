// A dense matrix times a vector, one row per thread, so that neighbouring threads are a row apart in memory.

#if DEVICE
KERNEL gemv(int rows, int columns, GLOBAL const float *a, GLOBAL const float *x, GLOBAL float *y) {
    int row = GLOBAL_X;
    if (row >= rows) return;

    float sum = 0.0f;
    for (int i = 0; i < columns; i++) sum += a[row * columns + i] * x[i];
    y[row] = sum;
}
#endif

#if HOST
WORKLOAD(gemv) {
    const int rows = bench.size(300, 6000, 12000), columns = rows / 2 + 7;
    const vector<float> a = bench.floats(size_t(rows) * columns, -1, 1), x = bench.floats(columns, -1, 1);
    auto d_a = bench.input(a), d_x = bench.input(x);
    auto d_y = bench.zeros<float>(rows);

    bench.time([&] { LAUNCH(gemv, blocks(rows, 128), 128, rows, columns, d_a, d_x, d_y); });

    vector<double> y(rows);
    for (size_t i = 0; i < a.size(); i++) y[i / columns] += double(a[i]) * x[i % columns];
    return matches(bench.read(d_y, rows), y, 1e-3);
}
#endif
