// The temperature of a chip, through shared tiles with a halo: blocks of 18 x 18 threads, of which 16 x 16 compute.

#define TILE 16

FUNCTION int clamped(int i, int size) { return i < 0 ? 0 : i >= size ? size - 1 : i; }

FUNCTION float heated(float centre, float around, float power) {
    return centre + 0.1f * (around - 4.0f * centre) + 0.01f * (80.0f - centre) + power;
}

#if DEVICE
KERNEL heat(int width, int height, GLOBAL const float *power, GLOBAL const float *in, GLOBAL float *out) {
    SHARED float tile[TILE + 2][TILE + 2];
    int tx = THREAD_X, ty = THREAD_Y, x = BLOCK_X * TILE + tx - 1, y = BLOCK_Y * TILE + ty - 1;

    tile[ty][tx] = in[clamped(y, height) * width + clamped(x, width)];
    __syncthreads();
    if (tx > 0 && tx <= TILE && ty > 0 && ty <= TILE && x < width && y < height) {
        float around = tile[ty - 1][tx] + tile[ty + 1][tx] + tile[ty][tx - 1] + tile[ty][tx + 1];
        out[y * width + x] = heated(tile[ty][tx], around, power[y * width + x]);
    }
}
#endif

#if HOST
WORKLOAD(hotspot) {
    const int width = bench.size(150, 1000, 2500), height = width - 30, steps = 10;
    const vector<float> power = bench.floats(width * height, 0, 1);
    vector<float> chip = bench.floats(power.size(), 60, 100), next(chip.size());
    auto d_power = bench.input(power);
    const Pointer<float> d_chip[] = {bench.output(chip), bench.output(next)};
    const dim3 grid(blocks(width, TILE), blocks(height, TILE)), block(TILE + 2, TILE + 2);

    bench.time([&] {
        for (int step = 0; step < steps; step++)
            LAUNCH(heat, grid, block, width, height, d_power, d_chip[step % 2], d_chip[1 - step % 2]);
    });

    const auto at = [&](int x, int y) { return chip[clamped(y, height) * width + clamped(x, width)]; };
    for (int step = 0; step < steps; step++, chip.swap(next))
        for (int y = 0; y < height; y++)
            for (int x = 0; x < width; x++) {
                const float around = at(x, y - 1) + at(x, y + 1) + at(x - 1, y) + at(x + 1, y);
                next[y * width + x] = heated(at(x, y), around, power[y * width + x]);
            }
    return matches(bench.read(d_chip[steps % 2], chip.size()), chip, 1e-5);
}
#endif
