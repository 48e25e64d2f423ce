// Lattice Boltzmann flow past obstacles: nine planes that stream to their neighbours, on a torus.

FUNCTION void collide(int width, int height, int x, int y, GLOBAL const int *walls, GLOBAL const float *in, GLOBAL float *out) {
    int n = width * height, i = y * width + x;
    float f[9], density = 0.0f, ux = 0.0f, uy = 0.0f;
    for (int k = 0; k < 9; k++) {
        int dx = k % 3 - 1, dy = k / 3 - 1, from_x = x - dx, from_y = y - dy;
        from_x = from_x < 0 ? width - 1 : from_x == width ? 0 : from_x;
        from_y = from_y < 0 ? height - 1 : from_y == height ? 0 : from_y;
        f[k] = in[k * n + from_y * width + from_x];
        density += f[k], ux += dx * f[k], uy += dy * f[k];
    }
    if (walls[i]) {
        for (int k = 0; k < 9; k++) out[k * n + i] = f[8 - k];
        return;
    }
    ux /= density, uy /= density;
    for (int k = 0; k < 9; k++) {
        float along = (k % 3 - 1) * ux + (k / 3 - 1) * uy, weight = k == 4 ? 4.0f / 9 : k % 2 ? 1.0f / 9 : 1.0f / 36;
        float settled = weight * density * (1.0f + 3.0f * along + 4.5f * along * along - 1.5f * (ux * ux + uy * uy));
        out[k * n + i] = f[k] + 1.2f * (settled - f[k]);
    }
}

#if DEVICE
KERNEL flow(int width, int height, GLOBAL const int *walls, GLOBAL const float *in, GLOBAL float *out) {
    int x = GLOBAL_X, y = GLOBAL_Y;
    if (x < width && y < height) collide(width, height, x, y, walls, in, out);
}
#endif

#if HOST
WORKLOAD(lattice) {
    const int width = bench.size(100, 700, 1500), height = bench.size(60, 400, 900), n = width * height, steps = 12;
    vector<float> cells = bench.floats(9 * n, 0.1f, 0.12f), next(cells.size());
    vector<int> walls(n);
    for (int i = 0; i < n; i++) walls[i] = i % width % 90 < 12 && i / width % 70 < 20;
    auto d_walls = bench.input(walls);
    const Pointer<float> d_cells[] = {bench.output(cells), bench.output(next)};
    const dim3 grid(blocks(width, 64), blocks(height, 2)), block(64, 2);

    bench.time([&] {
        for (int i = 0; i < steps; i++) LAUNCH(flow, grid, block, width, height, d_walls, d_cells[i % 2], d_cells[1 - i % 2]);
    });

    for (int step = 0; step < steps; step++, cells.swap(next))
        for (int i = 0; i < n; i++) collide(width, height, i % width, i / width, walls.data(), cells.data(), next.data());
    return matches(bench.read(d_cells[steps % 2], cells.size()), cells, 1e-5);
}
#endif
