// Keeps the values that pass a test. Every thread that keeps one takes a ticket from the same counter.

#if DEVICE
KERNEL keep(int n, int least, GLOBAL const int *in, GLOBAL int *count, GLOBAL int *out) {
    int i = GLOBAL_X;
    if (i < n && in[i] >= least) out[atomicAdd(count, 1)] = in[i];
}
#endif

#if HOST
WORKLOAD(filter) {
    const int n = bench.size(50021, 3000017, 12000017), least = 700;
    vector<int> in = bench.ints(n, 1000), want(1000), got(1000);
    auto d_in = bench.input(in);
    auto d_count = bench.zeros<int>(1), d_out = bench.zeros<int>(n);

    bench.time([&] { LAUNCH(keep, blocks(n, 256), 256, n, least, d_in, d_count, d_out); });

    for (int value : in) want[value] += value >= least;
    for (int value : bench.read(d_out, bench.read(d_count, 1)[0])) got.at(value)++;
    return matches(got, want);
}
#endif
