// Conway's Life on a torus of bytes, whose edges wrap by remainders.

FUNCTION unsigned char next_state(GLOBAL const unsigned char *cells, int width, int height, int x, int y) {
    int around = 0;
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++)
            if (dx || dy) around += cells[(y + dy + height) % height * width + (x + dx + width) % width];
    return around == 3 || (around == 2 && cells[y * width + x]);
}

#if DEVICE
KERNEL evolve(int width, int height, GLOBAL const unsigned char *in, GLOBAL unsigned char *out) {
    int x = GLOBAL_X, y = GLOBAL_Y;
    if (x < width && y < height) out[y * width + x] = next_state(in, width, height, x, y);
}
#endif

#if HOST
WORKLOAD(life) {
    const int width = bench.size(130, 1000, 2000), height = width * 3 / 4, steps = 6;
    vector<unsigned char> cells(width * height), next(cells);
    for (unsigned char &cell : cells) cell = bench.below(3) == 0;
    const Pointer<unsigned char> d_cells[] = {bench.output(cells), bench.output(next)};
    const dim3 grid(blocks(width, 16), blocks(height, 16)), block(16, 16);

    bench.time([&] {
        for (int step = 0; step < steps; step++)
            LAUNCH(evolve, grid, block, width, height, d_cells[step % 2], d_cells[1 - step % 2]);
    });

    for (int step = 0; step < steps; step++, cells.swap(next))
        for (int i = 0; i < width * height; i++) next[i] = next_state(cells.data(), width, height, i % width, i / width);
    return matches(bench.read(d_cells[steps % 2], cells.size()), cells);
}
#endif
