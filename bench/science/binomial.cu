// Options priced on a binomial tree, a block to an option. At each level one more thread falls idle.

#define STEPS 255

#if DEVICE
KERNEL value(GLOBAL const float *spots, GLOBAL float *prices) {
    SHARED float level[STEPS + 1], next[STEPS + 1];
    int t = THREAD_X;

    level[t] = fmaxf(spots[BLOCK_X] * expf(0.02f * (2 * t - STEPS)) - 30.0f, 0.0f);
    __syncthreads();
    for (int nodes = STEPS; nodes > 0; nodes--) {
        if (t < nodes) next[t] = 0.497f * level[t + 1] + 0.502f * level[t];
        __syncthreads();
        if (t < nodes) level[t] = next[t];
        __syncthreads();
    }
    if (t == 0) prices[BLOCK_X] = level[0];
}
#endif

#if HOST
WORKLOAD(binomial) {
    const int n = bench.size(20, 2000, 8000);
    const vector<float> spots = bench.floats(n, 20, 50);
    auto d_spots = bench.input(spots);
    auto d_prices = bench.zeros<float>(n);

    bench.time([&] { LAUNCH(value, n, STEPS + 1, d_spots, d_prices); });

    vector<double> prices;
    for (float spot : spots) {
        vector<double> level;
        for (int t = 0; t <= STEPS; t++) level.push_back(std::max(spot * std::exp(0.02 * (2 * t - STEPS)) - 30, 0.0));
        for (int nodes = STEPS; nodes > 0; nodes--)
            for (int t = 0; t < nodes; t++) level[t] = 0.497f * level[t + 1] + 0.502f * level[t];
        prices.push_back(level[0]);
    }
    return matches(bench.read(d_prices, n), prices, 1e-3);
}
#endif
