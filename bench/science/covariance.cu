// The means of a table's columns, and A times its transpose. As first drafts do, both add straight into global memory.

#if DEVICE
KERNEL means(int rows, int columns, GLOBAL const float *a, GLOBAL float *mean) {
    int column = GLOBAL_X;
    if (column >= columns) return;

    mean[column] = 0.0f;
    for (int row = 0; row < rows; row++) mean[column] += a[row * columns + column];
    mean[column] /= rows;
}

KERNEL products(int rows, int columns, GLOBAL const float *a, GLOBAL float *c) {
    int j = GLOBAL_X, i = GLOBAL_Y;
    if (i >= rows || j >= rows) return;

    for (int k = 0; k < columns; k++) c[i * rows + j] += a[i * columns + k] * a[j * columns + k];
}
#endif

#if HOST
WORKLOAD(covariance) {
    const int rows = bench.size(60, 350, 600), columns = bench.size(100, 700, 1100);
    const vector<float> a = bench.floats(rows * columns, -1, 1);
    auto d_a = bench.input(a);
    auto d_mean = bench.zeros<float>(columns), d_c = bench.zeros<float>(rows * rows);
    const dim3 grid(blocks(rows, 32), blocks(rows, 8)), block(32, 8);

    bench.time([&] {
        LAUNCH(means, blocks(columns, 256), 256, rows, columns, d_a, d_mean);
        LAUNCH(products, grid, block, rows, columns, d_a, d_c);
    });

    vector<double> mean(columns), c(rows * rows);
    for (int i = 0; i < rows * columns; i++) mean[i % columns] += double(a[i]) / rows;
    for (int i = 0; i < rows * rows; i++)
        for (int k = 0; k < columns; k++) c[i] += double(a[i / rows * columns + k]) * a[i % rows * columns + k];
    return matches(bench.read(d_mean, columns), mean, 1e-4) && matches(bench.read(d_c, c.size()), c, 1e-3);
}
#endif
