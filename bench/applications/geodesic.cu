// Distances and bearings on a sphere, in double precision: many calls of the mathematical library.

FUNCTION double course(double from_lat, double from_lon, double to_lat, double to_lon) {
    double north = sin((to_lat - from_lat) / 2), east = sin((to_lon - from_lon) / 2);
    double arc = 2 * asin(sqrt(north * north + cos(from_lat) * cos(to_lat) * east * east));
    double across = cos(from_lat) * sin(to_lat) - sin(from_lat) * cos(to_lat) * cos(to_lon - from_lon);
    return pow(arc, 1.1) + exp(-arc) * fabs(atan2(sin(to_lon - from_lon) * cos(to_lat), across));
}

#if DEVICE
KERNEL courses(int n, GLOBAL const double *lat, GLOBAL const double *lon, GLOBAL double *out) {
    int i = GLOBAL_X;
    if (i < n) out[i] = course(lat[i], lon[i], lat[i + 1], lon[i + 1]);
}
#endif

#if HOST
WORKLOAD(geodesic) {
    const int n = bench.size(10007, 1000003, 4000037);
    vector<double> lat(n + 1), lon(n + 1), out(n);
    for (int i = 0; i <= n; i++) lat[i] = bench.between(-1, 1), lon[i] = bench.between(-1.5f, 1.5f);
    auto d_lat = bench.input(lat), d_lon = bench.input(lon);
    auto d_out = bench.zeros<double>(n);

    bench.time([&] { LAUNCH(courses, blocks(n, 128), 128, n, d_lat, d_lon, d_out); });

    for (int i = 0; i < n; i++) out[i] = course(lat[i], lon[i], lat[i + 1], lon[i + 1]);
    return matches(bench.read(d_out, n), out, 1e-9);
}
#endif
