// A block cipher in the manner of AES: ten unrolled rounds, each of sixteen look-ups in four shared tables.

#define ROUNDS 10
#define MIX(a, b, c, d, k) (tables[a >> 24] ^ tables[256 + (b >> 16 & 255)] ^ tables[512 + (c >> 8 & 255)] ^ tables[768 + (d & 255)] ^ keys[k])
#define ROUND(r)                                                                            \
    e = MIX(a, b, c, d, 4 * r), f = MIX(b, c, d, a, 4 * r + 1), g = MIX(c, d, a, b, 4 * r + 2); \
    d = MIX(d, a, b, c, 4 * r + 3), a = e, b = f, c = g;
#define ENCIPHER(block)                                                                     \
    unsigned a = (block)[0], b = (block)[1], c = (block)[2], d = (block)[3], e, f, g;       \
    ROUND(0) ROUND(1) ROUND(2) ROUND(3) ROUND(4) ROUND(5) ROUND(6) ROUND(7) ROUND(8) ROUND(9) \
    (block)[0] = a, (block)[1] = b, (block)[2] = c, (block)[3] = d;

#if DEVICE
KERNEL encipher(int n, GLOBAL const unsigned *given, GLOBAL const unsigned *keys, GLOBAL unsigned *text) {
    SHARED unsigned tables[1024];
    for (int i = THREAD_X; i < 1024; i += BLOCK_WIDTH) tables[i] = given[i];
    __syncthreads();
    int i = GLOBAL_X;
    if (i >= n) return;
    ENCIPHER(text + 4 * i)
}
#endif

#if HOST
WORKLOAD(rounds) {
    const int n = bench.size(5003, 600011, 2400001);
    vector<unsigned> tables(1024), keys(4 * ROUNDS), text(4 * n);
    for (auto *words : {&tables, &keys, &text})
        for (unsigned &word : *words) word = bench.bits();
    auto d_tables = bench.input(tables), d_keys = bench.input(keys);
    auto d_text = bench.output(text);

    bench.time([&] { LAUNCH(encipher, blocks(n, 256), 256, n, d_tables, d_keys, d_text); });

    for (int i = 0; i < n; i++) {
        ENCIPHER(&text[4 * i])
    }
    return matches(bench.read(d_text, 4 * n), text);
}
#endif
