// The speed of 256 MiB copies between the host and a device, beside that of memcpy: simgpu run bench/copies.cu
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

constexpr size_t BYTES = 256 << 20;

static void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
    std::exit(1);
}

// The median of nine runs, after one that touches the pages.
template <class Copy> static void report(const char *what, Copy copy) {
    std::vector<double> seconds;
    for (int run = 0; run < 10; run++) {
        auto start = std::chrono::steady_clock::now();
        copy();
        seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    std::sort(seconds.begin() + 1, seconds.end());
    std::printf("%-22s%6.1f GB/s\n", what, BYTES / seconds[5] / 1e9);
}

int main() {
    std::vector<char> sent(BYTES, 1), back(BYTES);
    char *device, *pinned;
    check(cudaMalloc(&device, BYTES));
    check(cudaMallocHost(&pinned, BYTES));
    report("memcpy", [&] { std::memcpy(back.data(), sent.data(), BYTES); });
    std::fill(back.begin(), back.end(), 0);
    report("pageable to device", [&] { check(cudaMemcpy(device, sent.data(), BYTES, cudaMemcpyDefault)); });
    report("device to pinned", [&] { check(cudaMemcpy(pinned, device, BYTES, cudaMemcpyDefault)); });
    report("pinned to device", [&] { check(cudaMemcpy(device, pinned, BYTES, cudaMemcpyDefault)); });
    report("device to pageable", [&] { check(cudaMemcpy(back.data(), device, BYTES, cudaMemcpyDefault)); });
    return back != sent;
}
