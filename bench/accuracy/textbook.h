// S1, S2, S3 and S5: matrix products, sums, reductions and transposes.
#pragma once

#include "counted.h"
#include "harness.h"

__global__ void vec_twice(const float *a, const float *b, float *c, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, j = i + gridDim.x * blockDim.x;
    if (i < n) c[i] = a[i] + b[i];
    if (j < n) c[j] = a[j] + b[j];
}

enum class Steps { Modulo, Neighbours, Halves };

template <Steps STEPS, int FIRST> __global__ void reduce(int *all, int *sums, unsigned n) {
    unsigned t = threadIdx.x, i = blockIdx.x * blockDim.x * FIRST + t;
    int *own = all + blockIdx.x * blockDim.x * FIRST;
    if (FIRST == 1 && i >= n) return;
    if (FIRST > 1) {
        if (i + (FIRST - 1) * blockDim.x < n) {
            int sum = 0;
            for (int k = 0; k < FIRST; k++) sum += all[i + k * blockDim.x];
            all[i] = sum;
        }
        __syncthreads();
    }
    if (STEPS == Steps::Halves) {
        for (int s = blockDim.x / 2; s > 0; s /= 2) {
            if (t < s) own[t] += own[t + s];
            __syncthreads();
        }
    } else {
        for (int s = 1; s < blockDim.x; s *= 2) {
            int j = STEPS == Steps::Modulo ? t : 2 * s * t;
            if (STEPS == Steps::Modulo ? t % (2 * s) == 0 : j < blockDim.x) own[j] += own[j + s];
            __syncthreads();
        }
    }
    if (t == 0) sums[blockIdx.x] = own[0];
}

// With no PITCH, it uses no shared memory.
template <bool TURN, int PITCH> __global__ void transpose(float *to, const float *from) {
    __shared__ float held[32][PITCH ? PITCH : 1];
    int tx = threadIdx.x, ty = threadIdx.y, x = blockIdx.x * 32 + tx, y = blockIdx.y * 32 + ty, n = gridDim.x * 32;
    for (int j = 0; j < 32; j += 8)
        (PITCH ? held[ty + j][tx] : to[TURN ? x * n + y + j : (y + j) * n + x]) = from[(y + j) * n + x];
    if (!PITCH) return;
    __syncthreads();
    if (TURN) x = blockIdx.y * 32 + tx, y = blockIdx.x * 32 + ty;
    for (int j = 0; j < 32; j += 8) to[(y + j) * n + x] = TURN ? held[tx][ty + j] : held[ty + j][tx];
}

__global__ void saxpy(int n, float a, float *x, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}

using Binary = void (*)(const float *, const float *, float *, int);

// A product of 1024 or more runs two waves of its blocks.
inline double on_matrices(Binary kernel, int n, int t, bool is_product) {
    dim3 grid(n / t, std::min<long>(n, MOST_THREADS / n) / t);
    if (is_product && n >= 1024) grid = dim3(multiprocessors, 2 * resident_blocks(kernel, t * t));
    kernel<<<grid, dim3(t, t)>>>(buffer(n * n), buffer(n * n), buffer(n * n), n);
    return double(n / t) * (n / t) / (grid.x * grid.y);
}

inline double on_vectors(Binary kernel, long whole, int threads, int shared_bytes) {
    int n = std::min(whole, MOST_THREADS);
    kernel<<<n / threads, threads, shared_bytes>>>(buffer(n), buffer(n), buffer(n), n);
    return double(whole) / n;
}

template <bool SWAP> void add_matrix_rows(std::string suffix) {
    rows["mul" + suffix] = [](auto &n) { return on_matrices(mul<SWAP>, n[0], n[1], true); };
    rows["add" + suffix] = [](auto &n) { return on_matrices(add<SWAP>, n[0], n[1], false); };
    rows["tile" + suffix] = [](auto &n) {
        return on_matrices(n[1] == 8 ? tile<SWAP, 8> : n[1] == 16 ? tile<SWAP, 16> : tile<SWAP, 32>, n[0], n[1], true);
    };
}

inline void add_textbook_rows() {
    add_matrix_rows<false>(""), add_matrix_rows<true>("-swap");
    rows["dot"] = [](auto &n) { return on_vectors(dot, 1L << n[0], n[1], n[1] * sizeof(float)); };
    rows["vec"] = [](auto &n) { return on_vectors(vec, 1L << n[0], n[1], 0); };

    constexpr int N = 1 << 24;
    rows["sum"] = [](auto &n) {
        float *a = buffer(N), *b = buffer(N), *c = buffer(N);
        int threads = n[1], blocks = (N / n[0] + threads - 1) / threads;
        return host_timed([&] { (n[0] == 1 ? vec : vec_twice)<<<blocks, threads>>>(a, b, c, N); });
    };
    auto shift = [](auto kernel) {
        return [=](const Numbers &n) {
            int count = 1 << 20;
            kernel<<<count / n[1], n[1]>>>(buffer(count), buffer(count), buffer(count), count, n[0]);
            return 1000.0;
        };
    };
    rows["read"] = shift(shifted<true, false, true>), rows["read-l2"] = shift(shifted<true, false, false>);
    rows["write"] = shift(shifted<false, true, true>), rows["both"] = shift(shifted<true, true, true>);
    auto reduction = [](auto kernel, int first) {
        int blocks = N / 512 / first, *all = buffer<int>(N), *sums = buffer<int>(blocks);
        return host_timed([&] { kernel<<<blocks, 512>>>(all, sums, N); });
    };
    rows["reduce-modulo"] = [=](auto &) { return reduction(reduce<Steps::Modulo, 1>, 1); };
    rows["reduce-neighbours"] = [=](auto &) { return reduction(reduce<Steps::Neighbours, 1>, 1); };
    rows["reduce-halves"] = [=](auto &n) {
        constexpr Steps H = Steps::Halves;
        std::map<long, decltype(&reduce<H, 1>)> kernels{
            {1, reduce<H, 1>}, {2, reduce<H, 2>}, {4, reduce<H, 4>}, {8, reduce<H, 8>}, {16, reduce<H, 16>}};
        return reduction(kernels.at(n[0]), n[0]);
    };

    auto tiles = [](auto kernel) {
        return [=](const Numbers &) {
            float *to = buffer(1 << 20), *from = buffer(1 << 20);
            constexpr int LAUNCHES = 10;
            return rate(LAUNCHES * 8.0 * (1 << 20), timed([&] {
                for (int i = 0; i < LAUNCHES; i++) kernel<<<dim3(32, 32), dim3(32, 8)>>>(to, from);
            }));
        };
    };
    rows["copy"] = tiles(transpose<false, 0>), rows["copy-tiles"] = tiles(transpose<false, 32>);
    rows["transpose-naive"] = tiles(transpose<true, 0>), rows["transpose-tiles"] = tiles(transpose<true, 32>);
    rows["transpose-padded"] = tiles(transpose<true, 33>);

    rows["saxpy"] = [](auto &) {
        int n = 20 << 20;
        float *x = buffer(n), *y = buffer(n);
        return rate(12.0 * n, timed([&] { saxpy<<<n / 512, 512>>>(n, 2, x, y); }));
    };
}
