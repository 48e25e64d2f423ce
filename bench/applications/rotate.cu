// Rotates an image with bilinear sampling, as a texture unit would.

FUNCTION float sampled(GLOBAL const float *in, int size, int x, int y, float c, float s) {
    float dx = x - size * 0.5f, dy = y - size * 0.5f;
    float u = dx * c - dy * s + size * 0.5f, v = dx * s + dy * c + size * 0.5f;
    if (u < 0.0f || v < 0.0f || u >= size - 1 || v >= size - 1) return 0.0f;

    int left = (int)u, top = (int)v;
    float a = u - left, b = v - top;
    GLOBAL const float *p = in + top * size + left;
    return (1.0f - b) * ((1.0f - a) * p[0] + a * p[1]) + b * ((1.0f - a) * p[size] + a * p[size + 1]);
}

#if DEVICE
KERNEL turn(int size, float c, float s, GLOBAL const float *in, GLOBAL float *out) {
    int x = GLOBAL_X, y = GLOBAL_Y;
    if (x < size && y < size) out[y * size + x] = sampled(in, size, x, y, c, s);
}
#endif

#if HOST
WORKLOAD(rotate) {
    const int size = bench.size(250, 2200, 4400);
    const float c = std::cos(0.4f), s = std::sin(0.4f);
    const vector<float> in = bench.floats(size * size, 0, 1);
    auto d_in = bench.input(in);
    auto d_out = bench.zeros<float>(in.size());
    const dim3 grid(blocks(size, 16), blocks(size, 16)), block(16, 16);

    bench.time([&] { LAUNCH(turn, grid, block, size, c, s, d_in, d_out); });

    vector<float> out;
    for (int y = 0; y < size; y++)
        for (int x = 0; x < size; x++) out.push_back(sampled(in.data(), size, x, y, c, s));
    // A point on the very edge may go either way.
    return matches(bench.read(d_out, out.size()), out, 2e-3, 1e-4);
}
#endif
