// What the CUDA programs here share. Each prints lines of a name, a tab and seconds, for main.rs to tabulate.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr size_t SMALL = 4 << 10;

#define CHECK(call)                                                      \
    do {                                                                 \
        if (int status = (call)) {                                       \
            std::fprintf(stderr, "%s gave %d\n", #call, status);         \
            std::exit(1);                                                \
        }                                                                \
    } while (0)

template <class Work> double seconds(Work work) {
    auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// The median of at least three runs and a tenth of a second, after one that is not counted, over `count`.
template <class Work> void report(const char *what, Work work, int count = 1) {
    std::vector<double> times;
    work();
    for (double total = 0; times.size() < 3 || total < 0.1; total += times.back()) times.push_back(seconds(work));
    std::sort(times.begin(), times.end());
    std::printf("%s\t%g\n", what, times[times.size() / 2] / count);
}
