// Binary searches of a sorted table: chains of dependent gathers.

#if DEVICE
KERNEL search(int n, int size, GLOBAL const int *table, GLOBAL const int *keys, GLOBAL int *places) {
    int i = GLOBAL_X;
    if (i >= n) return;

    int key = keys[i], low = 0, high = size;
    while (low < high) {
        int middle = (low + high) / 2;
        if (table[middle] < key) low = middle + 1;
        else high = middle;
    }
    places[i] = low;
}
#endif

#if HOST
WORKLOAD(search) {
    const int n = bench.size(10007, 1500007, 6000011), size = bench.size(5003, 200003, 800011);
    vector<int> table = bench.ints(size, 1 << 30), keys = bench.ints(n, 1 << 30), places;
    std::sort(table.begin(), table.end());
    auto d_table = bench.input(table), d_keys = bench.input(keys);
    auto d_places = bench.zeros<int>(n);

    bench.time([&] { LAUNCH(search, blocks(n, 128), 128, n, size, d_table, d_keys, d_places); });

    for (int key : keys) places.push_back(int(std::lower_bound(table.begin(), table.end(), key) - table.begin()));
    return matches(bench.read(d_places, n), places);
}
#endif
