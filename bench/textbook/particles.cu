// One time step of bouncing particles, kept as an array of seven-word structures.

typedef struct {
    float x, y, z, vx, vy, vz;
    int bounces;
} Particle;

FUNCTION Particle moved(Particle p, float dt) {
    p.vy -= 8.0f * dt;
    p.x += p.vx * dt, p.y += p.vy * dt, p.z += p.vz * dt;
    if (p.y < 0.0f) p.y = -p.y, p.vy *= -0.75f, p.bounces++;
    return p;
}

#if DEVICE
KERNEL advance(int n, float dt, GLOBAL Particle *particles) {
    int i = GLOBAL_X;
    if (i < n) particles[i] = moved(particles[i], dt);
}
#endif

#if HOST
WORKLOAD(particles) {
    const int n = bench.size(10007, 4000037, 16000057);
    // A power of two, so that fusing a multiply-add changes nothing.
    const float dt = 0.125f;
    vector<Particle> particles(n);
    const auto any = [&] { return bench.between(-1, 1); };
    for (Particle &p : particles) p = {any(), bench.between(0, 1), any(), any(), any(), any(), 0};
    auto d_particles = bench.output(particles);

    bench.time([&] { LAUNCH(advance, blocks(n, 256), 256, n, dt, d_particles); });

    const auto fields = [](const vector<Particle> &all) {
        vector<float> values;
        for (const Particle &p : all) values.insert(values.end(), {p.x, p.y, p.z, p.vx, p.vy, p.vz, float(p.bounces)});
        return values;
    };
    for (Particle &p : particles) p = moved(p, dt);
    return matches(fields(bench.read(d_particles, n)), fields(particles));
}
#endif
