// A question whose answer is many numbers: a digest of them all, and then the first few. With any argument, all.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

const int COUNT = 1024;
inline int shown = 16;

// SplitMix64 of a number.
__host__ __device__ inline uint64_t scramble(uint64_t x) {
    x = (x + 1) * 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

// Waits for the kernel that writes `values`, which are in managed memory.
template <class T> void series(const char *question, const T *values) {
    cudaDeviceSynchronize();
    if (cudaError_t status = cudaGetLastError()) {
        std::fprintf(stderr, "%s: %s\n", question, cudaGetErrorName(status));
        std::exit(1);
    }
    uint64_t digest = 0;
    for (int i = 0; i < COUNT; i++) {
        uint64_t bits = 0;
        if (values[i] == values[i]) std::memcpy(&bits, &values[i], sizeof(T));
        digest = scramble(digest ^ bits) + (values[i] != values[i]);
    }
    std::printf("%s -> %08x", question, unsigned(digest));
    for (int i = 0; i < shown; i++) {
        std::printf(" %.*g", sizeof(T) == 4 ? 9 : 17, values[i] == values[i] ? values[i] : NAN);
    }
    std::printf("\n");
}
