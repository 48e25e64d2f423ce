// A test program checks itself. It stops at the first failure, with the line, and exits with 1.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#define EXPECT(condition)                                                         \
    do {                                                                          \
        if (!(condition)) {                                                       \
            std::fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition); \
            std::_Exit(1);                                                        \
        }                                                                         \
    } while (0)

#define RETURNS(expected, call)                                                                       \
    do {                                                                                              \
        cudaError_t status_ = (call);                                                                 \
        if (status_ != (expected)) {                                                                  \
            std::fprintf(stderr, "%s:%d: %s gave %s\n", __FILE__, __LINE__, #call, cudaGetErrorName(status_)); \
            std::_Exit(1);                                                                            \
        }                                                                                             \
    } while (0)

#define OK(call) RETURNS(cudaSuccess, call)

// The call fails, leaves its code as the last error, and that error is not sticky.
#define FAILS(expected, call)                  \
    do {                                       \
        RETURNS(expected, call);               \
        RETURNS(expected, cudaGetLastError()); \
        OK(cudaGetLastError());                \
    } while (0)

template <class T> T *zeroed(size_t count = 1) {
    T *device;
    OK(cudaMalloc(&device, count * sizeof(T)));
    OK(cudaMemset(device, 0, count * sizeof(T)));
    return device;
}

template <class T> std::vector<T> fetch(const T *device, size_t count = 1) {
    std::vector<T> host(count);
    OK(cudaMemcpy(host.data(), device, count * sizeof(T), cudaMemcpyDeviceToHost));
    return host;
}
