// A dot product as first courses write it: a few blocks stride over the whole of both arrays, and halve their sums.

#define THREADS 256
#define GROUPS 64

#if DEVICE
KERNEL partial_sums(int n, GLOBAL const float *a, GLOBAL const float *b, GLOBAL float *sums) {
    SHARED float cache[THREADS];
    int t = THREAD_X;

    float sum = 0.0f;
    for (int i = GLOBAL_X; i < n; i += GLOBAL_WIDTH) sum += a[i] * b[i];
    cache[t] = sum;
    __syncthreads();
    for (int stride = 1; stride < BLOCK_WIDTH; stride *= 2) {
        if (t % (2 * stride) == 0) cache[t] += cache[t + stride];
        __syncthreads();
    }
    if (t == 0) sums[BLOCK_X] = cache[0];
}
#endif

#if HOST
WORKLOAD(dot) {
    const int n = bench.size(100003, 20000003, 80000023);
    const vector<float> a = bench.floats(n, 0, 1), b = bench.floats(n, 0, 1);
    auto d_a = bench.input(a), d_b = bench.input(b);
    auto d_sums = bench.zeros<float>(GROUPS);

    bench.time([&] { LAUNCH(partial_sums, GROUPS, THREADS, n, d_a, d_b, d_sums); });

    vector<double> sums(GROUPS);
    for (int i = 0; i < n; i++) sums[i / THREADS % GROUPS] += double(a[i]) * b[i];
    return matches(bench.read(d_sums, GROUPS), sums, 1e-4);
}
#endif
