// Edge detection on bytes: interleaved colours to grey, then the Sobel operator.

FUNCTION int grey_of(GLOBAL const unsigned char *pixel) { return (77 * pixel[0] + 150 * pixel[1] + 29 * pixel[2]) >> 8; }

FUNCTION int gradient(GLOBAL const unsigned char *p, int width) {
    int across = p[1 - width] + 2 * p[1] + p[1 + width] - p[-1 - width] - 2 * p[-1] - p[width - 1];
    int down = p[width - 1] + 2 * p[width] + p[width + 1] - p[-1 - width] - 2 * p[-width] - p[1 - width];
    int size = (across < 0 ? -across : across) + (down < 0 ? -down : down);
    return size > 255 ? 255 : size;
}

#if DEVICE
KERNEL to_grey(int n, GLOBAL const unsigned char *colours, GLOBAL unsigned char *grey) {
    int i = GLOBAL_X;
    if (i < n) grey[i] = grey_of(colours + 3 * i);
}

KERNEL sobel(int width, int height, GLOBAL const unsigned char *grey, GLOBAL unsigned char *out) {
    int x = GLOBAL_X, y = GLOBAL_Y;
    if (x > 0 && y > 0 && x < width - 1 && y < height - 1) out[y * width + x] = gradient(grey + y * width + x, width);
}
#endif

#if HOST
WORKLOAD(edges) {
    const int width = bench.size(320, 5000, 9000), height = bench.size(240, 3500, 7000), n = width * height;
    vector<unsigned char> colours(3 * n), grey(n), out(n);
    for (unsigned char &colour : colours) colour = bench.below(64);
    auto d_colours = bench.input(colours);
    auto d_grey = bench.zeros<unsigned char>(n), d_out = bench.zeros<unsigned char>(n);
    const dim3 grid(blocks(width, 16), blocks(height, 16)), block(16, 16);

    bench.time([&] {
        LAUNCH(to_grey, blocks(n, 256), 256, n, d_colours, d_grey);
        LAUNCH(sobel, grid, block, width, height, d_grey, d_out);
    });

    for (int i = 0; i < n; i++) grey[i] = grey_of(&colours[3 * i]);
    for (int y = 1; y < height - 1; y++)
        for (int x = 1; x < width - 1; x++) out[y * width + x] = gradient(&grey[y * width + x], width);
    return matches(bench.read(d_out, n), out);
}
#endif
