// A separable filter of 17 taps: along rows and then down columns, each through a shared tile with a halo.

#define RADIUS 8
#define WIDE 128
#define TILE 16
#define TALL 64

#if DEVICE
KERNEL along(int size, GLOBAL const float *taps, GLOBAL const float *in, GLOBAL float *out) {
    SHARED float line[WIDE + 2 * RADIUS];
    int t = THREAD_X, left = BLOCK_X * WIDE, y = BLOCK_Y;
    for (int i = t; i < WIDE + 2 * RADIUS; i += WIDE) {
        int x = left + i - RADIUS;
        line[i] = x >= 0 && x < size ? in[y * size + x] : 0.0f;
    }
    __syncthreads();
    float sum = 0.0f;
    for (int k = 0; k <= 2 * RADIUS; k++) sum += taps[k] * line[t + k];
    out[y * size + left + t] = sum;
}

KERNEL down(int size, GLOBAL const float *taps, GLOBAL const float *in, GLOBAL float *out) {
    SHARED float tile[TILE][TALL + 2 * RADIUS + 1];
    int tx = THREAD_X, ty = THREAD_Y, x = BLOCK_X * TILE + tx, top = BLOCK_Y * TALL;
    for (int i = ty; i < TALL + 2 * RADIUS; i += 8) {
        int y = top + i - RADIUS;
        tile[tx][i] = y >= 0 && y < size ? in[y * size + x] : 0.0f;
    }
    __syncthreads();
    for (int i = ty; i < TALL; i += 8) {
        float sum = 0.0f;
        for (int k = 0; k <= 2 * RADIUS; k++) sum += taps[k] * tile[tx][i + k];
        out[(top + i) * size + x] = sum;
    }
}
#endif

#if HOST
WORKLOAD(separable) {
    const int size = bench.size(256, 2176, 4224), n = size * size;
    const vector<float> taps = bench.floats(2 * RADIUS + 1, 0, 0.1f);
    vector<float> image = bench.floats(n, 0, 1), next(n);
    auto d_taps = bench.input(taps), d_in = bench.input(image);
    auto d_rows = bench.zeros<float>(n), d_out = bench.zeros<float>(n);
    const dim3 lines(size / WIDE, size), tiles(size / TILE, size / TALL), tile(TILE, 8);

    bench.time([&] {
        LAUNCH(along, lines, WIDE, size, d_taps, d_in, d_rows);
        LAUNCH(down, tiles, tile, size, d_taps, d_rows, d_out);
    });

    for (int step : {1, size}) {
        for (int i = 0; i < n; i++) {
            const int place = i / step % size;
            next[i] = 0;
            for (int k = std::max(-RADIUS, -place); k <= std::min(RADIUS, size - 1 - place); k++)
                next[i] += taps[k + RADIUS] * image[i + k * step];
        }
        image.swap(next);
    }
    return matches(bench.read(d_out, n), image, 1e-5);
}
#endif
