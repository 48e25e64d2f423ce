// A running median, by insertion sort in a local array that each thread indexes in its own way.

#define LONGEST 16

FUNCTION float median_of(GLOBAL const float *values, int count) {
    float sorted[LONGEST];
    for (int i = 0; i < count; i++) {
        float value = values[i];
        int j = i;
        for (; j > 0 && sorted[j - 1] > value; j--) sorted[j] = sorted[j - 1];
        sorted[j] = value;
    }
    return sorted[count / 2];
}

#if DEVICE
KERNEL median(int n, int count, GLOBAL const float *in, GLOBAL float *out) {
    int i = GLOBAL_X;
    if (i < n) out[i] = median_of(in + i, count);
}
#endif

#if HOST
WORKLOAD(median) {
    const int n = bench.size(5003, 500009, 2000003), count = 11;
    const vector<float> in = bench.floats(n + count, 0, 1);
    auto d_in = bench.input(in);
    auto d_out = bench.zeros<float>(n);

    bench.time([&] { LAUNCH(median, blocks(n, 128), 128, n, count, d_in, d_out); });

    vector<float> out(n);
    for (int i = 0; i < n; i++) out[i] = median_of(&in[i], count);
    return matches(bench.read(d_out, n), out);
}
#endif
