// Counts the ways to place queens. Each thread is given the first rows, and backtracks over the rest with a stack.

#define GIVEN 4
#define MOST 16

FUNCTION int completions(int n, int choice) {
    unsigned all = (1u << n) - 1, columns[MOST], rising[MOST], falling[MOST], untried[MOST];
    columns[0] = rising[0] = falling[0] = 0;
    for (int row = 0; row < GIVEN; row++, choice /= n) {
        unsigned queen = 1u << choice % n;
        if (queen & (columns[0] | rising[0] | falling[0])) return 0;
        columns[0] |= queen, rising[0] = (rising[0] | queen) << 1, falling[0] = (falling[0] | queen) >> 1;
    }
    untried[0] = all & ~(columns[0] | rising[0] | falling[0]);
    int found = 0, depth = 0;
    while (depth >= 0) {
        if (!untried[depth]) {
            found += columns[depth--] == all;
            continue;
        }
        unsigned queen = untried[depth] & -untried[depth];
        untried[depth] ^= queen;
        unsigned c = columns[depth] | queen, r = (rising[depth] | queen) << 1, f = (falling[depth] | queen) >> 1;
        depth++;
        columns[depth] = c, rising[depth] = r, falling[depth] = f, untried[depth] = all & ~(c | r | f);
    }
    return found;
}

#if DEVICE
KERNEL place(int n, int choices, GLOBAL int *counts) {
    int i = GLOBAL_X;
    if (i < choices) counts[i] = completions(n, i);
}
#endif

#if HOST
WORKLOAD(queens) {
    const int n = bench.size(9, 13, 14), choices = n * n * n * n;
    auto d_counts = bench.zeros<int>(choices);

    bench.time([&] { LAUNCH(place, blocks(choices, 96), 96, n, choices, d_counts); });

    vector<int> counts;
    for (int i = 0; i < choices; i++) counts.push_back(completions(n, i));
    return matches(bench.read(d_counts, choices), counts);
}
#endif
