// Lennard-Jones forces over lists of neighbours: gathers of whole float4s, and a cut-off.

#define NEIGHBOURS 48

FUNCTION float4 force_on(int i, int n, GLOBAL const float4 *atoms, GLOBAL const int *neighbours) {
    float4 self = atoms[i], force = {0.0f, 0.0f, 0.0f, 0.0f};
    for (int j = 0; j < NEIGHBOURS; j++) {
        float4 other = atoms[neighbours[j * n + i]];
        float dx = self.x - other.x, dy = self.y - other.y, dz = self.z - other.z;
        float square = dx * dx + dy * dy + dz * dz + 1.0f;
        if (square < 9.0f) {
            float inverse = 1.0f / square, sixth = inverse * inverse * inverse;
            float pull = inverse * sixth * (2.0f * sixth - 1.0f);
            force.x += dx * pull, force.y += dy * pull, force.z += dz * pull;
        }
    }
    return force;
}

#if DEVICE
KERNEL forces(int n, GLOBAL const float4 *atoms, GLOBAL const int *neighbours, GLOBAL float4 *out) {
    int i = GLOBAL_X;
    if (i < n) out[i] = force_on(i, n, atoms, neighbours);
}
#endif

#if HOST
WORKLOAD(molecules) {
    const int n = bench.size(2003, 150001, 600011);
    vector<float4> atoms(n);
    for (float4 &atom : atoms) atom = {bench.between(0, 4), bench.between(0, 4), bench.between(0, 4), 0};
    vector<int> neighbours(n * NEIGHBOURS);
    for (size_t i = 0; i < neighbours.size(); i++) neighbours[i] = (i + 1 + bench.below(1500)) % n;
    auto d_atoms = bench.input(atoms);
    auto d_neighbours = bench.input(neighbours);
    auto d_forces = bench.zeros<float4>(n);

    bench.time([&] { LAUNCH(forces, blocks(n, 128), 128, n, d_atoms, d_neighbours, d_forces); });

    vector<float> got, want;
    for (float4 f : bench.read(d_forces, n)) got.insert(got.end(), {f.x, f.y, f.z});
    for (int i = 0; i < n; i++) {
        const float4 f = force_on(i, n, atoms.data(), neighbours.data());
        want.insert(want.end(), {f.x, f.y, f.z});
    }
    // A pair at the very cut-off may go either way.
    return matches(got, want, 1e-4, 1e-4);
}
#endif
