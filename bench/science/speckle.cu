// Anisotropic diffusion of a speckled image. Tables give each row's and column's neighbours, and there are many divisions.

FUNCTION float conductance(GLOBAL const float *in, int width, int x, int y, GLOBAL const int *before, GLOBAL const int *after) {
    float centre = in[y * width + x];
    float n = in[before[y] * width + x] - centre, s = in[after[y] * width + x] - centre;
    float w = in[y * width + before[x]] - centre, e = in[y * width + after[x]] - centre;
    float gradient = (n * n + s * s + w * w + e * e) / (centre * centre), laplacian = (n + s + w + e) / centre;
    float scale = 1.0f + 0.25f * laplacian, q = (0.5f * gradient - laplacian * laplacian / 16.0f) / (scale * scale);
    float c = 1.0f / (1.0f + (q - 0.05f) / 0.0525f);
    return c < 0.0f ? 0.0f : c > 1.0f ? 1.0f : c;
}

#if DEVICE
KERNEL conduct(int width, GLOBAL const int *before, GLOBAL const int *after, GLOBAL const float *in, GLOBAL float *out) {
    int i = GLOBAL_X;
    if (i < width * width) out[i] = conductance(in, width, i % width, i / width, before, after);
}
#endif

#if HOST
WORKLOAD(speckle) {
    const int width = bench.size(250, 2500, 5000), n = width * width;
    const vector<float> in = bench.floats(n, 1, 2);
    vector<int> before, after;
    for (int i = 0; i < width; i++) before.push_back(std::max(i - 1, 0)), after.push_back(std::min(i + 1, width - 1));
    auto d_before = bench.input(before), d_after = bench.input(after);
    auto d_in = bench.input(in);
    auto d_out = bench.zeros<float>(n);

    bench.time([&] { LAUNCH(conduct, blocks(n, 512), 512, width, d_before, d_after, d_in, d_out); });

    vector<float> out(n);
    for (int i = 0; i < n; i++) out[i] = conductance(in.data(), width, i % width, i / width, before.data(), after.data());
    return matches(bench.read(d_out, n), out, 1e-4);
}
#endif
