// The edit distance from one word to each of a dictionary's: uneven loops over bytes, with a row in a local array.

#define LONGEST 24

FUNCTION int least(int a, int b) { return a < b ? a : b; }

FUNCTION int edits(GLOBAL const char *word, GLOBAL const char *query, int size) {
    int row[LONGEST + 1];
    for (int j = 0; j <= size; j++) row[j] = j;
    for (int i = 0; word[i]; i++) {
        int diagonal = row[0];
        row[0] = i + 1;
        for (int j = 1; j <= size; j++) {
            int above = row[j];
            row[j] = least(least(above, row[j - 1]) + 1, diagonal + (word[i] != query[j - 1]));
            diagonal = above;
        }
    }
    return row[size];
}

#if DEVICE
KERNEL distances(int n, int size, GLOBAL const char *words, GLOBAL const char *query, GLOBAL int *out) {
    int i = GLOBAL_X;
    if (i < n) out[i] = edits(words + i * LONGEST, query, size);
}
#endif

#if HOST
WORKLOAD(spelling) {
    const int n = bench.size(2003, 150001, 600011), size = 14;
    vector<char> words(n * LONGEST), query(size);
    for (char &letter : query) letter = 'a' + bench.below(8);
    for (int i = 0; i < n; i++)
        for (int j = 5 + bench.below(14); j--;) words[i * LONGEST + j] = 'a' + bench.below(8);
    auto d_words = bench.input(words), d_query = bench.input(query);
    auto d_out = bench.zeros<int>(n);

    bench.time([&] { LAUNCH(distances, blocks(n, 128), 128, n, size, d_words, d_query, d_out); });

    vector<int> out(n);
    for (int i = 0; i < n; i++) out[i] = edits(&words[i * LONGEST], query.data(), size);
    return matches(bench.read(d_out, n), out);
}
#endif
