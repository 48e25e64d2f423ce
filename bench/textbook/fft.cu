// A radix-2 Stockham Fourier transform, a launch per stage: pairs of floats, sines and cosines.

#if DEVICE
KERNEL stage(int half_size, int span, GLOBAL const float2 *in, GLOBAL float2 *out) {
    int i = GLOBAL_X, k = i & (span - 1);
    float angle = -3.14159265f * k / span, c = cosf(angle), s = sinf(angle);
    float2 a = in[i], b = in[i + half_size];
    float re = b.x * c - b.y * s, im = b.x * s + b.y * c;
    out[2 * i - k] = make_float2(a.x + re, a.y + im);
    out[2 * i - k + span] = make_float2(a.x - re, a.y - im);
}
#endif

#if HOST
WORKLOAD(fft) {
    const int stages = bench.size(12, 20, 22), n = 1 << stages;
    vector<float2> signal(n);
    for (float2 &sample : signal) sample = {bench.between(-1, 1) / 1024, bench.between(-1, 1) / 1024};
    const Pointer<float2> d_signal[] = {bench.output(signal), bench.zeros<float2>(n)};

    bench.time([&] {
        for (int s = 0; s < stages; s++) LAUNCH(stage, n / 512, 256, n / 2, 1 << s, d_signal[s % 2], d_signal[1 - s % 2]);
    });

    // Some frequencies, by the definition.
    const vector<float2> spectrum = bench.read(d_signal[stages % 2], n);
    vector<double> got, want;
    for (int frequency : bench.ints(8, n)) {
        double re = 0, im = 0;
        for (int i = 0; i < n; i++) {
            const double angle = -2 * M_PI * (int64_t(i) * frequency % n) / n, c = std::cos(angle), s = std::sin(angle);
            re += signal[i].x * c - signal[i].y * s, im += signal[i].x * s + signal[i].y * c;
        }
        got.insert(got.end(), {spectrum[frequency].x, spectrum[frequency].y});
        want.insert(want.end(), {re, im});
    }
    return matches(got, want, 1e-4);
}
#endif
