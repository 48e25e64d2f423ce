// Mirror spheres with shadows, in blocks of 8 x 8: divergent loops, and a function that is really called.

#define SPHERES 24

typedef struct {
    float x, y, z;
} Vec;

FUNCTION float dot3(Vec a, Vec b) { return a.x * b.x + a.y * b.y + a.z * b.z; }

FUNCTION Vec along(Vec from, Vec way, float t) {
    Vec to = {from.x + way.x * t, from.y + way.y * t, from.z + way.z * t};
    return to;
}

// The nearest sphere on the ray, or -1.
__attribute__((noinline)) FUNCTION int hit(GLOBAL const float4 *spheres, Vec from, Vec way, float *nearest) {
    int found = -1;
    *nearest = 1e30f;
    for (int i = 0; i < SPHERES; i++) {
        float4 sphere = spheres[i];
        Vec to = {sphere.x - from.x, sphere.y - from.y, sphere.z - from.z};
        float middle = dot3(to, way), room = middle * middle - dot3(to, to) + sphere.w * sphere.w;
        if (room > 0.0f) {
            float t = middle - sqrtf(room);
            if (t > 0.01f && t < *nearest) *nearest = t, found = i;
        }
    }
    return found;
}

FUNCTION float shade(GLOBAL const float4 *spheres, float u, float v) {
    float norm = 1.0f / sqrtf(u * u + v * v + 1.0f), colour = 0.0f, weight = 1.0f, t;
    Vec from = {0.0f, 0.0f, 0.0f}, way = {u * norm, v * norm, norm}, light = {0.6f, 0.64f, -0.48f};
    for (int bounce = 0; bounce < 4; bounce++) {
        int i = hit(spheres, from, way, &t);
        if (i < 0) return colour + weight * (0.5f + 0.4f * way.y);
        float4 s = spheres[i];
        from = along(from, way, t);
        Vec normal = {(from.x - s.x) / s.w, (from.y - s.y) / s.w, (from.z - s.z) / s.w};
        if (dot3(normal, light) > 0.0f && hit(spheres, from, light, &t) < 0) colour += weight * dot3(normal, light);
        way = along(way, normal, -2.0f * dot3(way, normal));
        weight *= 0.4f;
    }
    return colour;
}

#if DEVICE
KERNEL render(int size, GLOBAL const float4 *spheres, GLOBAL float *image) {
    int x = GLOBAL_X, y = GLOBAL_Y;
    if (x < size && y < size) image[y * size + x] = shade(spheres, (float)x / size - 0.5f, (float)y / size - 0.5f);
}
#endif

#if HOST
WORKLOAD(raytrace) {
    const int size = bench.size(120, 900, 1800);
    vector<float4> spheres(SPHERES);
    for (float4 &s : spheres) s = {bench.between(-4, 4), bench.between(-4, 4), bench.between(8, 14), bench.between(.5f, 1.3f)};
    auto d_spheres = bench.input(spheres);
    auto d_image = bench.zeros<float>(size * size);
    const dim3 grid(blocks(size, 8), blocks(size, 8)), block(8, 8);

    bench.time([&] { LAUNCH(render, grid, block, size, d_spheres, d_image); });

    vector<float> image;
    for (int y = 0; y < size; y++)
        for (int x = 0; x < size; x++) image.push_back(shade(spheres.data(), float(x) / size - 0.5f, float(y) / size - 0.5f));
    // A ray that grazes a sphere may go either way.
    return matches(bench.read(d_image, image.size()), image, 2e-3, 0.005);
}
#endif
