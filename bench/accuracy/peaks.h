// S6 to S9: the rates of memories and of arithmetic, and chains of dependent instructions.
#pragma once

#include "harness.h"

template <bool TRIAD> __global__ void stream(double *a, const double *b, const double *c) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    a[i] = TRIAD ? b[i] + 3.0 * c[i] : b[i];
}

constexpr int SWEEPERS = 32768, SWEPT = 1 << 24, SWEPT_SHARED = 2048;

template <bool WRITE> __device__ void sweep(float *data, float *out, int at, int mask, int apart, int advance, int trips) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0;
    for (int trip = 0; trip < trips; trip++, at = (at + advance) & mask) {
        float part = 0;
#pragma unroll
        for (int k = 0; k < 16; k++) {
            if (WRITE) data[(at + k * apart) & mask] = i;
            else part += data[(at + k * apart) & mask];
        }
        sum += part;
    }
    if (!WRITE) out[i] = sum;
}

template <bool WRITE, bool STRIDED> __global__ void sweep_global(float *data, float *out, int size, int trips) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    sweep<WRITE>(data, out, STRIDED ? 512 * i : i, size - 1, STRIDED ? 1 : SWEEPERS, STRIDED ? 16 : 16 * SWEEPERS, trips);
}

template <bool WRITE> __global__ void sweep_shared(float *data, float *out, int, int trips) {
    __shared__ float held[SWEPT_SHARED];
    for (int i = threadIdx.x; !WRITE && i < SWEPT_SHARED; i += blockDim.x) held[i] = data[i];
    __syncthreads();
    sweep<WRITE>(held, out, threadIdx.x, SWEPT_SHARED - 1, 1, 16, trips);
    __syncthreads();
    if (WRITE) out[blockIdx.x * blockDim.x + threadIdx.x] = held[threadIdx.x];
}

constexpr int CHAIN = 256;

template <class T> __global__ void multiply_add(T *data, T factor, int trips) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    T sums[4] = {data[i], data[i] + 1, data[i] + 2, data[i] + 3};
    for (int trip = 0; trip < trips; trip++)
#pragma unroll
        for (int k = 0; k < CHAIN; k++) sums[k % 4] = sums[k % 4] * factor + 10;
    data[i] = sums[0] + sums[1] + sums[2] + sums[3];
}

template <class T> __global__ void swaps(T *out, int trips) {
    __shared__ T held[6 * 256];
    T *own = held + threadIdx.x;
    auto swap = [&](int a, int b) {
        T first = own[256 * a], second = own[256 * b];
        own[256 * a] = second, own[256 * b] = first;
    };
    for (int k = 0; k < 6; k++) own[256 * k] = out[k];
    for (int trip = 0; trip < trips; trip++) {
        swap(0, 1), swap(2, 3), swap(4, 5), __threadfence_block();
        swap(1, 2), swap(3, 4), __threadfence_block();
    }
    out[threadIdx.x] = own[256 * (trips % 6)];
}

template <int WORDS> __global__ void reread(const int *data, int *out, int trips) {
    const int *own = data + blockIdx.x * blockDim.x * WORDS + threadIdx.x;
    int sum = 0;
    for (int trip = 0; trip < trips; trip++)
#pragma unroll
        for (int k = 0; k < 64 / WORDS * WORDS; k++) {
            int word;
            asm volatile("ld.global.ca.u32 %0, [%1];" : "=r"(word) : "l"(own + k % WORDS * 256));
            sum ^= word;
        }
    if (sum) *out = sum;
}

enum class Link { Add, Rsqrt, Shared, Conflicting };

template <Link LINK> __global__ void chain(float *out, int trips) {
    // Words that are 64 apart conflict on Fermi and on Kepler alike.
    __shared__ unsigned next[128];
    unsigned lane = threadIdx.x % 32, *own = next + (LINK == Link::Conflicting ? lane % 16 + lane / 16 * 64 : lane);
    unsigned at = *own = __cvta_generic_to_shared(own);
    float value = threadIdx.x;
    for (int trip = 0; trip < trips; trip++)
#pragma unroll
        for (int k = 0; k < CHAIN; k++) {
            if (LINK == Link::Add) asm volatile("add.f32 %0, %0, %0;" : "+f"(value));
            else if (LINK == Link::Rsqrt) asm volatile("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(value));
            else asm volatile("ld.shared.u32 %0, [%0];" : "+r"(at) : : "memory");
        }
    out[threadIdx.x] = value + at;
}

__global__ void link_up(unsigned *next, unsigned threads) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    next[i] = i + threads;
}

__global__ void chase(unsigned *next) {
    unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
#pragma unroll
    for (int k = 0; k < CHAIN; k++) at = next[at];
    if (at == 0) *next = at;
}

// The grid and the block that put so many warps on each multiprocessor.
inline std::pair<int, int> with_warps(int warps) {
    int blocks = warps > 32 ? 2 : 1;
    return {blocks * multiprocessors, 32 * warps / blocks};
}

inline void add_peak_rows() {
    auto streaming = [](auto kernel, int arrays) {
        return [=](const Numbers &n) {
            long count = std::min(n[0], MOST_THREADS / 2);
            double *a = buffer<double>(count), *b = buffer<double>(count), *c = buffer<double>(count);
            return rate(8.0 * arrays * count, host_timed([&] { kernel<<<count / 1024, 1024>>>(a, b, c); }));
        };
    };
    rows["stream-copy"] = streaming(stream<false>, 2), rows["stream-triad"] = streaming(stream<true>, 3);

    auto sweeping = [](auto kernel, int trips) {
        return [=](const Numbers &) {
            float *data = buffer(SWEPT), *out = buffer(SWEEPERS);
            double best = 0;
            for (int threads = 32; threads <= 512; threads *= 2) {
                double time = timed([&] { kernel<<<SWEEPERS / threads, threads>>>(data, out, SWEPT, trips); });
                best = std::max(best, rate(64.0 * trips * SWEEPERS, time));
            }
            return best;
        };
    };
    rows["coalesced-read"] = sweeping(sweep_global<false, false>, 32);
    rows["coalesced-write"] = sweeping(sweep_global<true, false>, 32);
    rows["strided-read"] = sweeping(sweep_global<false, true>, 8);
    rows["strided-write"] = sweeping(sweep_global<true, true>, 8);
    rows["shared-read"] = sweeping(sweep_shared<false>, 64), rows["shared-write"] = sweeping(sweep_shared<true>, 64);
    auto flops = [](auto zero) {
        return [=](const Numbers &) {
            int blocks = 48 * multiprocessors, trips = 16;
            auto *data = buffer<decltype(zero)>(blocks * 128);
            double time = timed([&] { multiply_add<<<blocks, 128>>>(data, zero, trips); });
            return rate(2.0 * CHAIN * trips * blocks * 128, time);
        };
    };
    rows["flops-single"] = flops(0.0f), rows["flops-double"] = flops(0.0);

    // One wave of blocks, for an eighth of the trips.
    auto swapping = [](auto zero) {
        using T = decltype(zero);
        int blocks = multiprocessors * resident_blocks(swaps<T>, 256), trips = 128;
        T *out = buffer<T>(256);
        return rate(20.0 * sizeof(T) * trips * blocks * 256, timed([&] { swaps<<<blocks, 256>>>(out, trips); }));
    };
    rows["swaps"] = [=](auto &n) { return n[0] == 32 ? swapping(0.0f) : n[0] == 64 ? swapping(float2{}) : swapping(float4{}); };
    rows["reread"] = [](auto &n) {
        int words = n[0] / 90, trips = 32, *data = buffer<int>(23040 * words);
        auto kernel = words == 1 ? reread<1> : words == 7 ? reread<7> : reread<32>;
        return rate(4.0 * 23040 * (64 / words * words) * trips, timed([&] { kernel<<<90, 256>>>(data, data, trips); }));
    };

    auto chained = [](auto kernel) {
        return [=](const Numbers &n) {
            int blocks = with_warps(n[0]).first, threads = with_warps(n[0]).second, trips = 64;
            float *out = buffer(threads);
            return 32.0 * n[0] * CHAIN * trips / (clock_khz * timed([&] { kernel<<<blocks, threads>>>(out, trips); }));
        };
    };
    rows["chain-add"] = chained(chain<Link::Add>), rows["chain-rsqrt"] = chained(chain<Link::Rsqrt>);
    rows["chain-shared"] = chained(chain<Link::Shared>), rows["chain-conflicts"] = chained(chain<Link::Conflicting>);
    rows["chain-global"] = [](auto &n) {
        int blocks = with_warps(n[0]).first, threads = with_warps(n[0]).second, count = blocks * threads * CHAIN;
        unsigned *next = buffer<unsigned>(count);
        link_up<<<count / 256, 256>>>(next, blocks * threads);
        return rate(4.0 * count, timed([&] { chase<<<blocks, threads>>>(next); }));
    };
}
