// A hash in the manner of SHA-256, applied twice to each thread's number: thousands of integer operations with no loop.

FUNCTION unsigned turned(unsigned x, int by) { return x >> by | x << (32 - by); }

FUNCTION void compress(unsigned *s, unsigned *w) {
    unsigned a = s[0], b = s[1], c = s[2], d = s[3], e = s[4], f = s[5], g = s[6], h = s[7];
#pragma unroll
    for (int i = 0; i < 64; i++) {
        unsigned x = w[(i + 1) & 15], y = w[(i + 14) & 15];
        if (i >= 16) w[i & 15] += (turned(x, 7) ^ turned(x, 18) ^ x >> 3) + w[(i + 9) & 15] + (turned(y, 17) ^ turned(y, 19) ^ y >> 10);
        unsigned first = h + (turned(e, 6) ^ turned(e, 11) ^ turned(e, 25)) + ((e & f) ^ (~e & g)) + 0x9e3779b9u * i + w[i & 15];
        unsigned second = (turned(a, 2) ^ turned(a, 13) ^ turned(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
        h = g, g = f, f = e, e = d + first, d = c, c = b, b = a, a = first + second;
    }
    s[0] += a, s[1] += b, s[2] += c, s[3] += d, s[4] += e, s[5] += f, s[6] += g, s[7] += h;
}

FUNCTION unsigned digest_of(unsigned number) {
    unsigned s[8], w[16];
    for (int i = 0; i < 16; i++) s[i / 2] = i, w[i] = number * (2 * i + 1);
    compress(s, w);
    for (int i = 0; i < 16; i++) w[i] = s[i / 2] + i;
    compress(s, w);
    return s[0] ^ s[7];
}

#if DEVICE
KERNEL digest(int n, GLOBAL unsigned *out) {
    int i = GLOBAL_X;
    if (i < n) out[i] = digest_of(i);
}
#endif

#if HOST
WORKLOAD(digest) {
    const int n = bench.size(10007, 1000003, 4000037);
    auto d_out = bench.zeros<unsigned>(n);

    bench.time([&] { LAUNCH(digest, blocks(n, 128), 128, n, d_out); });

    vector<unsigned> out(n);
    for (int i = 0; i < n; i++) out[i] = digest_of(i);
    return matches(bench.read(d_out, n), out);
}
#endif
