// The CRC-32 of each of many packets of uneven length: bytes, and a table in shared memory.

FUNCTION unsigned table_entry(unsigned word) {
    for (int bit = 0; bit < 8; bit++) word = (word >> 1) ^ (word & 1 ? 0xedb88320u : 0u);
    return word;
}

#if DEVICE
KERNEL checksum(int n, GLOBAL const int *starts, GLOBAL const unsigned char *bytes, GLOBAL unsigned *sums) {
    SHARED unsigned table[256];
    for (int i = THREAD_X; i < 256; i += BLOCK_WIDTH) table[i] = table_entry(i);
    __syncthreads();

    int packet = GLOBAL_X;
    if (packet >= n) return;
    unsigned sum = ~0u;
    for (int i = starts[packet]; i < starts[packet + 1]; i++) sum = table[(sum ^ bytes[i]) & 255] ^ (sum >> 8);
    sums[packet] = ~sum;
}
#endif

#if HOST
WORKLOAD(checksum) {
    const int n = bench.size(1001, 80021, 320009);
    vector<int> starts = {0};
    for (int i = 0; i < n; i++) starts.push_back(starts.back() + 64 + bench.below(192));
    vector<unsigned char> bytes(starts.back());
    for (unsigned char &byte : bytes) byte = bench.below(256);
    auto d_starts = bench.input(starts);
    auto d_bytes = bench.input(bytes);
    auto d_sums = bench.zeros<unsigned>(n);

    bench.time([&] { LAUNCH(checksum, blocks(n, 128), 128, n, d_starts, d_bytes, d_sums); });

    vector<unsigned> sums(n, ~0u);
    for (int packet = 0; packet < n; packet++) {
        unsigned &sum = sums[packet];
        for (int i = starts[packet]; i < starts[packet + 1]; i++) sum = table_entry((sum ^ bytes[i]) & 255) ^ (sum >> 8);
        sum = ~sum;
    }
    return matches(bench.read(d_sums, n), sums);
}
#endif
