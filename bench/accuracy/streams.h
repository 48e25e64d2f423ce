// S2's copies, S4, S10 and S11: the link to the host, and what overlaps.
#pragma once

#include "harness.h"

__global__ void add_one_slowly(float *a, int first) {
    int i = first + blockIdx.x * blockDim.x + threadIdx.x;
    float sine = sinf(i), cosine = cosf(i);
    a[i] += sqrtf(sine * sine + cosine * cosine);
}

__global__ void spin(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
}

inline std::vector<cudaStream_t> streams(int count) {
    std::vector<cudaStream_t> all(count);
    for (auto &stream : all) check(cudaStreamCreate(&stream));
    return all;
}

// In one part, it uses the default stream.
inline double overlap(int parts, bool by_stage) {
    constexpr int N = 1 << 22;
    float *host, *device = buffer(N);
    check(cudaMallocHost(&host, N * sizeof(float)));
    auto all = parts > 1 ? streams(parts) : std::vector<cudaStream_t>{0};
    auto issue = [&](int part, int stage) {
        int count = N / parts, first = part * count;
        float *to = (stage == 0 ? device : host) + first, *from = (stage == 0 ? host : device) + first;
        if (stage == 1) add_one_slowly<<<count / 256, 256, 0, all[part]>>>(device, first);
        else check(cudaMemcpyAsync(to, from, count * sizeof(float), cudaMemcpyDefault, all[part]));
    };
    double time = timed([&] {
        for (int i = 0; i < 3 * parts; i++) by_stage ? issue(i % parts, i / parts) : issue(i / 3, i % 3);
    });
    check(cudaFreeHost(host));
    return time;
}

inline double copy_time(size_t bytes, bool pinned, cudaMemcpyKind kind) {
    std::vector<char> pageable(pinned ? 0 : bytes);
    char *host = pageable.data(), *device = buffer<char>(bytes);
    if (pinned) check(cudaMallocHost(&host, bytes));
    bool up = kind == cudaMemcpyHostToDevice;
    double time = timed([&] { check(cudaMemcpy(up ? device : host, up ? host : device, bytes, kind)); });
    if (pinned) check(cudaFreeHost(host));
    return time;
}

inline void add_stream_rows() {
    rows["one-stream"] = [](auto &) { return overlap(1, false); };
    rows["stream-by-stream"] = [](auto &) { return overlap(4, false); };
    rows["stage-by-stage"] = [](auto &) { return overlap(4, true); };
    rows["spinners"] = [](auto &n) {
        auto all = streams(32);
        return timed([&] {
            for (int i = 0; i < 64; i++) spin<<<1, 1, 0, all[i / 2]>>>(n[0] * clock_khz / 1000);
        });
    };
    for (bool pinned : {false, true})
        for (auto kind : {cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost}) {
            std::string name = std::string(pinned ? "pinned" : "pageable") + (kind == cudaMemcpyHostToDevice ? "-up" : "-down");
            rows[name] = [=](auto &n) { return 1000 * copy_time(n[0] << 20, pinned, kind) / n[0]; };
            rows[name + "-rate"] = [=](auto &n) { return rate(n[0], copy_time(n[0], pinned, kind)); };
        }
    rows["within-rate"] = [](auto &n) {
        char *to = buffer<char>(n[0]), *from = buffer<char>(n[0]);
        return rate(2.0 * n[0], timed([&] { check(cudaMemcpy(to, from, n[0], cudaMemcpyDeviceToDevice)); }));
    };
}
