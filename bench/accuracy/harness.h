// What the measurement programs share.
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>
#include <vector>

// The numbers that follow a row's name.
using Numbers = std::vector<long>;

// Each gives its row's figure or, in a profiled table, the factor that makes that of its one launch's milliseconds.
std::map<std::string, std::function<double(const Numbers &)>> rows;
int multiprocessors, clock_khz;
std::vector<void *> allocations;

inline void check(cudaError_t status) {
    if (status != cudaSuccess) {
        std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
        std::exit(1);
    }
}

// Zeroes, until the row is done.
template <class T = float> T *buffer(size_t count) {
    check(cudaMalloc(&allocations.emplace_back(), count * sizeof(T)));
    return static_cast<T *>(allocations.back());
}

// The milliseconds between two events.
inline double timed(const std::function<void()> &work) {
    cudaEvent_t start, stop;
    check(cudaEventCreate(&start));
    check(cudaEventCreate(&stop));
    check(cudaDeviceSynchronize());
    check(cudaEventRecord(start));
    work();
    check(cudaGetLastError());
    check(cudaEventRecord(stop));
    check(cudaEventSynchronize(stop));
    float milliseconds;
    check(cudaEventElapsedTime(&milliseconds, start, stop));
    return milliseconds;
}

// What a timer on the host would show.
inline double host_timed(const std::function<void()> &work) {
    return timed([&] { work(), check(cudaDeviceSynchronize()); });
}

// Billions a second.
inline double rate(double count, double milliseconds) { return count / milliseconds / 1e6; }

// A longer grid is cut to this many threads, and its time is scaled up.
constexpr long MOST_THREADS = 1 << 24;

template <class Kernel> int resident_blocks(Kernel kernel, int threads) {
    int blocks;
    check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, 0));
    return blocks;
}
