// The XTEA block cipher in counter mode: one long chain of integer operations per thread.

FUNCTION unsigned encrypted(unsigned counter, GLOBAL const unsigned *key) {
    unsigned a = counter, b = ~counter, sum = 0;
    for (int round = 0; round < 32; round++) {
        a += (((b << 4) ^ (b >> 5)) + b) ^ (sum + key[sum & 3]);
        sum += 0x9e3779b9u;
        b += (((a << 4) ^ (a >> 5)) + a) ^ (sum + key[(sum >> 11) & 3]);
    }
    return a ^ b;
}

#if DEVICE
KERNEL encrypt(int n, GLOBAL const unsigned *key, GLOBAL unsigned *words) {
    for (int i = GLOBAL_X; i < n; i += GLOBAL_WIDTH) words[i] ^= encrypted(i, key);
}
#endif

#if HOST
WORKLOAD(cipher) {
    const int n = bench.size(20011, 6000011, 24000001);
    vector<unsigned> key(4), words(n);
    for (unsigned &word : key) word = bench.bits();
    for (unsigned &word : words) word = bench.bits();
    auto d_key = bench.input(key);
    auto d_words = bench.output(words);

    bench.time([&] { LAUNCH(encrypt, 112, 192, n, d_key, d_words); });

    for (int i = 0; i < n; i++) words[i] ^= encrypted(i, key.data());
    return matches(bench.read(d_words, n), words);
}
#endif
