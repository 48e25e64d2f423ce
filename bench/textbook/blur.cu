// A 5 x 5 convolution with clamped edges, in blocks of 20 x 20, which divide no vector.

#if DEVICE
KERNEL blur(int width, int height, GLOBAL const float *weights, GLOBAL const float *in, GLOBAL float *out) {
    int x = GLOBAL_X, y = GLOBAL_Y;
    if (x >= width || y >= height) return;

    float sum = 0.0f;
    for (int dy = -2; dy <= 2; dy++)
        for (int dx = -2; dx <= 2; dx++) {
            int column = min(max(x + dx, 0), width - 1), row = min(max(y + dy, 0), height - 1);
            sum += weights[(dy + 2) * 5 + dx + 2] * in[row * width + column];
        }
    out[y * width + x] = sum;
}
#endif

#if HOST
WORKLOAD(blur) {
    const int width = bench.size(250, 2050, 4100), height = bench.size(150, 1530, 3070);
    const vector<float> weights = bench.floats(25, 0, 0.08f), in = bench.floats(width * height, 0, 1);
    auto d_weights = bench.input(weights), d_in = bench.input(in);
    auto d_out = bench.zeros<float>(in.size());
    const dim3 grid(blocks(width, 20), blocks(height, 20)), block(20, 20);

    bench.time([&] { LAUNCH(blur, grid, block, width, height, d_weights, d_in, d_out); });

    vector<double> out(in.size());
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++)
            for (int i = 0; i < 25; i++)
                out[y * width + x] +=
                    weights[i] * in[std::clamp(y + i / 5 - 2, 0, height - 1) * width + std::clamp(x + i % 5 - 2, 0, width - 1)];
    return matches(bench.read(d_out, out.size()), out, 1e-5);
}
#endif
