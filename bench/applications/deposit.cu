// Spreads the charges of particles over the cells of a mesh, with floating-point atomics on scattered addresses.

#define SIDE 128

#ifdef __OPENCL_VERSION__
// OpenCL 1.2 has no atomic addition of floats.
static inline void add_to(volatile GLOBAL float *sum, float term) {
    int old;
    do old = as_int(*sum);
    while (atomicCAS((volatile GLOBAL int *)sum, old, as_int(as_float(old) + term)) != old);
}
#else
#define add_to atomicAdd
#endif

#if DEVICE
KERNEL deposit(int n, GLOBAL const float2 *places, GLOBAL float *mesh) {
    int i = GLOBAL_X;
    if (i >= n) return;

    float2 place = places[i];
    int x = (int)place.x, y = (int)place.y;
    float a = place.x - x, b = place.y - y;
    add_to(&mesh[y * SIDE + x], (1.0f - a) * (1.0f - b));
    add_to(&mesh[y * SIDE + x + 1], a * (1.0f - b));
    add_to(&mesh[(y + 1) * SIDE + x], (1.0f - a) * b);
    add_to(&mesh[(y + 1) * SIDE + x + 1], a * b);
}
#endif

#if HOST
WORKLOAD(deposit) {
    const int n = bench.size(10007, 400009, 1600033);
    vector<float2> places(n);
    for (float2 &place : places) place = {bench.between(0, SIDE - 1.5f), bench.between(0, SIDE - 1.5f)};
    auto d_places = bench.input(places);
    auto d_mesh = bench.zeros<float>(SIDE * SIDE);

    bench.time([&] { LAUNCH(deposit, blocks(n, 256), 256, n, d_places, d_mesh); });

    vector<double> mesh(SIDE * SIDE);
    for (float2 place : places)
        for (int y = place.y; y <= int(place.y) + 1; y++)
            for (int x = place.x; x <= int(place.x) + 1; x++)
                mesh[y * SIDE + x] += (1 - std::fabs(place.x - x)) * (1 - std::fabs(place.y - y));
    return matches(bench.read(d_mesh, mesh.size()), mesh, 1e-4);
}
#endif
