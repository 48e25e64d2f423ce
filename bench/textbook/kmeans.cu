// The assignment step of k-means: records of six floats, and a few counters that all threads contend for.

#define DIMENSIONS 6
#define CLUSTERS 12

FUNCTION int nearest(GLOBAL const float *point, GLOBAL const float *centres) {
    int best = 0;
    float least = 1e30f;
    for (int c = 0; c < CLUSTERS; c++) {
        float distance = 0.0f;
        for (int d = 0; d < DIMENSIONS; d++) {
            float step = point[d] - centres[c * DIMENSIONS + d];
            distance += step * step;
        }
        if (distance < least) least = distance, best = c;
    }
    return best;
}

#if DEVICE
KERNEL assign(int n, GLOBAL const float *points, GLOBAL const float *centres, GLOBAL int *labels, GLOBAL int *sizes) {
    int i = GLOBAL_X;
    if (i >= n) return;

    int label = nearest(points + i * DIMENSIONS, centres);
    labels[i] = label;
    atomicAdd(&sizes[label], 1);
}
#endif

#if HOST
WORKLOAD(kmeans) {
    const int n = bench.size(10007, 1500007, 6000011);
    const vector<float> points = bench.floats(n * DIMENSIONS, 0, 1), centres = bench.floats(CLUSTERS * DIMENSIONS, 0, 1);
    auto d_points = bench.input(points), d_centres = bench.input(centres);
    auto d_labels = bench.zeros<int>(n), d_sizes = bench.zeros<int>(CLUSTERS);

    bench.time([&] { LAUNCH(assign, blocks(n, 256), 256, n, d_points, d_centres, d_labels, d_sizes); });

    const vector<int> got = bench.read(d_labels, n);
    vector<int> labels(n), sizes(CLUSTERS);
    for (int i = 0; i < n; i++) labels[i] = nearest(&points[i * DIMENSIONS], centres.data()), sizes.at(got[i])++;
    // Fused multiply-adds decide a few ties the other way.
    return matches(got, labels, 0, 1e-4) && matches(bench.read(d_sizes, CLUSTERS), sizes);
}
#endif
