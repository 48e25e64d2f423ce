// A Fourier sum over uneven samples, as in magnetic resonance imaging: a sine and a cosine for each pair.

FUNCTION float2 summed(float x, float y, float z, int samples, GLOBAL const float4 *waves) {
    float2 sum = {0.0f, 0.0f};
    for (int k = 0; k < samples; k++) {
        float phase = 6.2831853f * (waves[k].x * x + waves[k].y * y + waves[k].z * z);
        sum.x += waves[k].w * cosf(phase), sum.y += waves[k].w * sinf(phase);
    }
    return sum;
}

#if DEVICE
KERNEL image(int n, int samples, GLOBAL const float4 *waves, GLOBAL const float *places, GLOBAL float *out) {
    int i = GLOBAL_X;
    if (i >= n) return;

    float2 sum = summed(places[i], places[n + i], places[2 * n + i], samples, waves);
    out[i] = sum.x, out[n + i] = sum.y;
}
#endif

#if HOST
WORKLOAD(resonance) {
    const int n = bench.size(1000, 40000, 130000), samples = bench.size(100, 500, 500);
    const vector<float> places = bench.floats(3 * n, -1, 1);
    vector<float4> waves(samples);
    for (float4 &wave : waves) wave = {bench.between(-4, 4), bench.between(-4, 4), bench.between(-4, 4), bench.between(0, 0.1f)};
    auto d_waves = bench.input(waves);
    auto d_places = bench.input(places);
    auto d_out = bench.zeros<float>(2 * n);

    bench.time([&] { LAUNCH(image, blocks(n, 256), 256, n, samples, d_waves, d_places, d_out); });

    vector<float> out(2 * n);
    for (int i = 0; i < n; i++) {
        const float2 sum = summed(places[i], places[n + i], places[2 * n + i], samples, waves.data());
        out[i] = sum.x, out[n + i] = sum.y;
    }
    return matches(bench.read(d_out, 2 * n), out, 1e-4);
}
#endif
