// Kernels whose counters have been published for real cards: see docs/profiler.md.
//
//     published kepler N    matrices are N x N, and vectors have N * N elements
//     published fermi N OFFSET

#include <cstdlib>
#include <cstring>
#include <initializer_list>

#include "../../../bench/accuracy/counted.h"

float *a, *b, *c;

template <int T> void kepler(int n) {
    for (auto kernel : {mul<false>, mul<true>, tile<false, T>, tile<true, T>, add<false>, add<true>})
        kernel<<<dim3(n / T, n / T), dim3(T, T)>>>(a, b, c, n);
    dot<<<n * n / (T * T), T * T, T * T * sizeof(float)>>>(a, b, c, n * n);
    vec<<<n * n / (T * T), T * T>>>(a, b, c, n * n);
}

int main(int, char **argv) {
    int n = std::atoi(argv[2]);
    for (float **buffer : {&a, &b, &c}) cudaMalloc(buffer, sizeof(float) * n * n);
    if (std::strcmp(argv[1], "kepler") == 0) {
        kepler<8>(n), kepler<16>(n), kepler<32>(n);
    } else {
        for (auto kernel : {shifted<true, false, true>, shifted<true, false, false>, shifted<false, true, true>,
                            shifted<true, true, true>})
            kernel<<<n * n / 512, 512>>>(a, b, c, n * n, std::atoi(argv[3]));
    }
    return cudaDeviceSynchronize();
}
