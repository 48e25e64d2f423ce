// What all the cores together can do: bytes a second through memory, and single-precision multiply-adds a second.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <thread>
#include <vector>

#ifdef __AVX512F__
constexpr int LANES = 16;
#else
constexpr int LANES = 8;
#endif
using Vector = float __attribute__((vector_size(4 * LANES)));

static const int cores = std::thread::hardware_concurrency();

// The best of nine runs, in seconds.
template <class Work> static double on_every_core(Work work) {
    double best = 1e9;
    for (int run = 0; run < 9; run++) {
        const auto start = std::chrono::steady_clock::now();
        std::vector<std::thread> threads;
        for (int core = 0; core < cores; core++) threads.emplace_back(work, core);
        for (std::thread &thread : threads) thread.join();
        best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    return best;
}

int main() {
    // Each core adds one array into another, as two halves at once, which is faster than as one.
    const size_t half = (512 << 20) / sizeof(Vector) / cores / 4;
    std::vector<Vector> arrays(4 * half * cores);
    const double streaming = on_every_core([&](int core) {
        Vector *own = &arrays[4 * half * core];
        for (size_t i = 0; i < half - 64; i++) own[i] += own[half + i + 20], own[2 * half + i + 40] += own[3 * half + i + 60];
    });

    constexpr int CHAINS = 12, STEPS = 5000000;
    const double multiplying = on_every_core([](int) {
        Vector sums[CHAINS] = {}, factor = {};
        for (int step = 0; step < STEPS; step++)
#pragma GCC unroll 12
            for (Vector &sum : sums) asm volatile("vfmadd231ps %1, %1, %0" : "+v"(sum) : "v"(factor));
    });
    std::printf("%g %g\n", 6.0 * half * sizeof(Vector) * cores / streaming, 1.0 * LANES * CHAINS * STEPS * cores / multiplying);
}
