// The payoffs of an Asian option along random paths: 64-bit multiplies, and the normal distribution by Box and Muller.

#define STEPS 32

FUNCTION float uniform(unsigned long *state) {
    *state = *state * 6364136223846793005ul + 1442695040888963407ul;
    return ((unsigned)(*state >> 40) + 1) * (1.0f / 16777216.0f);
}

FUNCTION float payoff(int path, float drift, float spread) {
    unsigned long state = (path + 1) * 0x9e3779b97f4a7c15ul;
    float price = 100.0f, sum = 0.0f;
    for (int step = 0; step < STEPS; step++) {
        float radius = sqrtf(-2.0f * logf(uniform(&state)));
        price *= expf(drift + spread * radius * cosf(6.2831853f * uniform(&state)));
        sum += price;
    }
    return fmaxf(sum / STEPS - 100.0f, 0.0f);
}

#if DEVICE
KERNEL simulate(int n, float drift, float spread, GLOBAL float *payoffs) {
    int i = GLOBAL_X;
    if (i < n) payoffs[i] = payoff(i, drift, spread);
}
#endif

#if HOST
WORKLOAD(montecarlo) {
    const int n = bench.size(2000, 150000, 600000);
    const float drift = 0.0005f, spread = 0.04f;
    auto d_payoffs = bench.zeros<float>(n);

    bench.time([&] { LAUNCH(simulate, blocks(n, 128), 128, n, drift, spread, d_payoffs); });

    vector<float> payoffs(n);
    for (int i = 0; i < n; i++) payoffs[i] = payoff(i, drift, spread);
    return matches(bench.read(d_payoffs, n), payoffs, 1e-3);
}
#endif
