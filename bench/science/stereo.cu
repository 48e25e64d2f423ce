// The disparity between two views, by sums of absolute differences over windows of bytes.

#define WINDOW 2
#define SHIFTS 12

FUNCTION int best_shift(GLOBAL const unsigned char *left, GLOBAL const unsigned char *right, int width, int x, int y) {
    int best = 0, least = 1 << 30;
    for (int shift = 0; shift < SHIFTS; shift++) {
        int cost = 0;
        for (int dy = -WINDOW; dy <= WINDOW; dy++)
            for (int dx = -WINDOW; dx <= WINDOW; dx++) {
                int i = (y + dy) * width + x + dx, difference = left[i] - right[i - shift];
                cost += difference < 0 ? -difference : difference;
            }
        if (cost < least) least = cost, best = shift;
    }
    return best;
}

FUNCTION bool has_room(int width, int height, int x, int y) {
    return x >= SHIFTS + WINDOW && x < width - WINDOW && y >= WINDOW && y < height - WINDOW;
}

#if DEVICE
KERNEL match(int width, int height, GLOBAL const unsigned char *left, GLOBAL const unsigned char *right, GLOBAL int *shifts) {
    int x = GLOBAL_X, y = GLOBAL_Y;
    if (has_room(width, height, x, y)) shifts[y * width + x] = best_shift(left, right, width, x, y);
}
#endif

#if HOST
WORKLOAD(stereo) {
    const int width = bench.size(120, 1280, 2560), height = width * 9 / 16, n = width * height;
    vector<unsigned char> left(n), right(n);
    for (int i = 0; i < n; i++) left[i] = bench.below(256), right[i] = bench.below(256);
    auto d_left = bench.input(left), d_right = bench.input(right);
    auto d_shifts = bench.zeros<int>(n);
    const dim3 grid(blocks(width, 16), blocks(height, 16)), block(16, 16);

    bench.time([&] { LAUNCH(match, grid, block, width, height, d_left, d_right, d_shifts); });

    vector<int> shifts(n);
    for (int i = 0; i < n; i++)
        if (has_room(width, height, i % width, i / width)) shifts[i] = best_shift(left.data(), right.data(), width, i % width, i / width);
    return matches(bench.read(d_shifts, n), shifts);
}
#endif
