// The discrete cosine transform of each 8 x 8 square of an image, a block to a square.

#if DEVICE
KERNEL transform(int size, GLOBAL const float *basis, GLOBAL const float *in, GLOBAL float *out) {
    SHARED float square[8][8], turned[8][8];
    int tx = THREAD_X, ty = THREAD_Y, i = GLOBAL_Y * size + GLOBAL_X;

    square[ty][tx] = in[i];
    __syncthreads();
    float sum = 0.0f;
    for (int k = 0; k < 8; k++) sum += basis[k * 8 + ty] * square[k][tx];
    turned[ty][tx] = sum;
    __syncthreads();
    sum = 0.0f;
    for (int k = 0; k < 8; k++) sum += turned[ty][k] * basis[k * 8 + tx];
    out[i] = sum;
}
#endif

#if HOST
WORKLOAD(cosines) {
    const int size = bench.size(240, 2400, 4800), n = size * size;
    const vector<float> in = bench.floats(n, -1, 1);
    vector<float> basis;
    for (int i = 0; i < 64; i++) basis.push_back(std::cos((i / 8 + 0.5) * (i % 8) * M_PI / 8) / 2);
    auto d_basis = bench.input(basis), d_in = bench.input(in);
    auto d_out = bench.zeros<float>(n);
    const dim3 grid(size / 8, size / 8), block(8, 8);

    bench.time([&] { LAUNCH(transform, grid, block, size, d_basis, d_in, d_out); });

    vector<float> turned(n), out(n);
    for (int y = 0; y < size; y++)
        for (int k = 0; k < 8; k++)
            for (int x = 0; x < size; x++) turned[y * size + x] += basis[k * 8 + y % 8] * in[(y / 8 * 8 + k) * size + x];
    for (int i = 0; i < n; i++)
        for (int k = 0; k < 8; k++) out[i] += turned[i / 8 * 8 + k] * basis[k * 8 + i % 8];
    return matches(bench.read(d_out, n), out, 1e-4);
}
#endif
