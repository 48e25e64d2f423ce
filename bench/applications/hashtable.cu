// Counts keys in a hash table with linear probing, and looks them up: loops of compare-and-swap, and of gathers.

FUNCTION unsigned hashed(unsigned key) {
    key = (key ^ (key >> 16)) * 0x85ebca6bu;
    return key ^ (key >> 13);
}

#if DEVICE
KERNEL insert(int n, int mask, GLOBAL const int *keys, GLOBAL int *slots, GLOBAL int *counts) {
    int i = GLOBAL_X;
    if (i >= n) return;

    int key = keys[i];
    for (int slot = hashed(key) & mask;; slot = (slot + 1) & mask) {
        int found = atomicCAS(&slots[slot], 0, key);
        if (found == 0 || found == key) {
            atomicAdd(&counts[slot], 1);
            return;
        }
    }
}

KERNEL lookup(int n, int mask, GLOBAL const int *keys, GLOBAL const int *slots, GLOBAL const int *counts, GLOBAL int *out) {
    int i = GLOBAL_X;
    if (i >= n) return;

    int key = keys[i], slot = hashed(key) & mask;
    while (slots[slot] != key && slots[slot] != 0) slot = (slot + 1) & mask;
    out[i] = counts[slot];
}
#endif

#if HOST
WORKLOAD(hashtable) {
    const int size = 1 << bench.size(14, 20, 22), n = size * 3 / 4;
    vector<int> keys = bench.ints(n, n), counts(n + 1), found;
    for (int &key : keys) counts[++key]++;
    auto d_keys = bench.input(keys);
    auto d_slots = bench.zeros<int>(size), d_counts = bench.zeros<int>(size), d_found = bench.zeros<int>(n);

    bench.time([&] {
        LAUNCH(insert, blocks(n, 256), 256, n, size - 1, d_keys, d_slots, d_counts);
        LAUNCH(lookup, blocks(n, 256), 256, n, size - 1, d_keys, d_slots, d_counts, d_found);
    });

    for (int key : keys) found.push_back(counts[key]);
    return matches(bench.read(d_found, n), found);
}
#endif
