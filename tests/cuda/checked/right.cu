// Right programs that look wrong. The checker must have nothing to say of them.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include <thread>

#include "../programs/test.h"

namespace cg = cooperative_groups;

struct Padded {
    char tag;
    double value;
    short rank;
};

__global__ void set_fields(Padded *out) {
    Padded &it = out[threadIdx.x];
    it.tag = 1, it.value = threadIdx.x, it.rank = 2;
}

__global__ void copy_structs(const Padded *in, Padded *out) {
    __shared__ Padded tile[64], built[64];
    int t = threadIdx.x;
    tile[t] = in[t];
    built[t].tag = 3, built[t].value = 4, built[t].rank = 5;
    __syncthreads();
    out[t] = tile[63 - t], out[64 + t] = built[63 - t];
}

__global__ void neighbouring_bytes(int *out) {
    __shared__ char letters[128];
    __shared__ int found;
    int t = threadIdx.x;
    letters[t * 5 % 128] = t;
    found = 0;
    __syncthreads();
    if (letters[t] % 3 == 0) found = 1;
    __syncthreads();
    out[t] = found;
}

__global__ void float_max(int *out) {
    __shared__ int best;
    if (threadIdx.x == 0) best = 0;
    __syncthreads();
    int old = best, assumed;
    do {
        assumed = old;
        old = atomicCAS(&best, assumed, __float_as_int(fmaxf(threadIdx.x, __int_as_float(assumed))));
    } while (old != assumed);
    __syncthreads();
    out[threadIdx.x] = best;
}

__global__ void shared_lock(int *out) {
    __shared__ int lock, sum;
    if (threadIdx.x == 0) lock = sum = 0;
    __syncthreads();
    if (threadIdx.x % 32 == 0) {
        while (atomicCAS(&lock, 0, 1)) {}
        __threadfence_block();
        sum += 1;
        __threadfence_block();
        atomicExch(&lock, 0);
    }
    __syncthreads();
    out[threadIdx.x] = sum;
}

// The lock is released in the trip that takes it, so no lane waits for one that has left the loop.
__global__ void lock_in_loop(int *lock, volatile int *sum) {
    for (bool done = false; !done;) {
        if (atomicCAS(lock, 0, 1) == 0) {
            *sum = *sum + 1;
            __threadfence();
            atomicExch(lock, 0);
            done = true;
        }
    }
}

__global__ void hand_over(int *out) {
    __shared__ int tile[32];
    int lane = threadIdx.x % 32;
    for (int round = 0; round < 3; round++) {
        if (threadIdx.x < 32) {
            tile[lane] = round;
            asm volatile("bar.arrive 1, 64;" ::: "memory");
            asm volatile("bar.sync 2, 64;" ::: "memory");
        } else {
            asm volatile("bar.sync 1, 64;" ::: "memory");
            out[lane] = tile[31 - lane];
            asm volatile("bar.arrive 2, 64;" ::: "memory");
        }
    }
}

__global__ void some_lanes(int *out, int n) {
    __shared__ int tile[32];
    int t = threadIdx.x, sum = t;
    unsigned mask = __ballot_sync(0xffffffff, t < n);
    if (t < n) {
        tile[t] = t;
        __syncwarp(mask);
        sum = tile[n - 1 - t];
        for (int d = 16; d > 0; d /= 2) {
            int other = __shfl_down_sync(mask, sum, d);
            if (t + d < n) sum += other;
        }
    }
    if (t < 16)
        for (int d = 8; d > 0; d /= 2) sum += __shfl_down_sync(0xffff, sum, d);
    if (t == 0) *out = sum;
}

__global__ void groups(int *partial, int *out) {
    auto grid = cg::this_grid();
    auto tile = cg::tiled_partition<8>(cg::this_thread_block());
    int sum = cg::reduce(tile, (int)threadIdx.x, cg::plus<int>());
    if (tile.thread_rank() == 0) partial[grid.thread_rank() / 8] = sum;
    grid.sync();
    if (threadIdx.x % 3 == 0) {
        auto active = cg::coalesced_threads();
        out[threadIdx.x] = active.shfl(partial[(grid.size() - 1 - grid.thread_rank()) / 8], 0);
    }
}

__global__ void last_block(int *partial, unsigned *ended, int *out) {
    __shared__ bool is_last;
    if (threadIdx.x == 0) {
        partial[blockIdx.x] = 1;
        __threadfence();
        is_last = atomicInc(ended, gridDim.x) == gridDim.x - 1;
    }
    __syncthreads();
    if (is_last) atomicAdd(out, partial[threadIdx.x]);
}

__global__ void double_buffered(int *out) {
    __shared__ int sums[2][128];
    int t = threadIdx.x, from = 0;
    sums[0][t] = 1;
    for (int d = 1; d < 128; d *= 2, from ^= 1) {
        __syncthreads();
        sums[!from][t] = sums[from][t] + (t >= d ? sums[from][t - d] : 0);
    }
    out[t] = sums[from][t];
}

// One lane of those that are there takes places for them all.
__global__ void compact(int *out, int *count) {
    int t = threadIdx.x, base = 0;
    if (t % 3) return;
    unsigned active = __activemask(), lane = t % 32, leader = __ffs(active) - 1;
    if (lane == leader) base = atomicAdd(count, __popc(active));
    out[__shfl_sync(active, base, leader) + __popc(active & ((1u << lane) - 1))] = t;
}

__global__ void work_queue(int *next, int *out) {
    __shared__ int item;
    while (true) {
        if (threadIdx.x == 0) item = atomicAdd(next, 1);
        __syncthreads();
        int own = item;
        __syncthreads();
        if (own >= 4) break;
        out[32 * own + threadIdx.x % 32] = own;
    }
}

// The fourth field is loaded with the others, and never used.
__global__ void three_of_four(float4 *points, int *out) {
    __shared__ float4 tile[32];
    int t = threadIdx.x;
    if (out == nullptr) points[t].x = 1, points[t].y = 2, points[t].z = 3;
    if (out == nullptr) return;
    tile[t] = points[t];
    __syncthreads();
    float4 point = tile[31 - t];
    out[t] = point.x + point.y + point.z;
}

__global__ void wait_for(volatile int *flag) {
    while (*flag == 0) {}
}

// Each takes longer than the checker gives a kernel that the host can no longer help.
int slow_host(bool pinned) {
    int *flag;
    cudaStream_t side;
    OK(cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking));
    OK(pinned ? cudaMallocHost(&flag, sizeof(int)) : cudaMalloc(&flag, sizeof(int)));
    OK(cudaMemset(flag, 0, sizeof(int)));
    wait_for<<<1, 1>>>(flag);
    std::thread setter([&] {
        std::this_thread::sleep_for(std::chrono::seconds(6));
        if (pinned) *(volatile int *)flag = 1;
        else OK(cudaMemsetAsync(flag, 1, sizeof(int), side));
    });
    if (pinned) OK(cudaDeviceSynchronize());
    setter.join();
    OK(cudaDeviceSynchronize());
    return pinned ? cudaFreeHost(flag) : cudaFree(flag);
}

__global__ void increment(int *data) { data[threadIdx.x]++; }

// Freed after every handler that `main` registers.
struct Lasting {
    int *data = nullptr;
    ~Lasting() { cudaFree(data); }
} lasting;

int main(int argc, char **argv) {
    if (argc > 1) return slow_host(!std::strcmp(argv[1], "pinned"));
    Padded *structs;
    int *out, *blank, *managed, *pinned, *zeroes = zeroed<int>(8);
    OK(cudaMalloc(&structs, 192 * sizeof(Padded)));
    OK(cudaMalloc(&out, 128 * sizeof(int)));
    OK(cudaMalloc(&blank, 128 * sizeof(int)));
    OK(cudaMalloc(&lasting.data, 64));
    set_fields<<<1, 64>>>(structs);
    copy_structs<<<1, 64>>>(structs, structs + 64);
    neighbouring_bytes<<<2, 128>>>(out);
    float_max<<<1, 128>>>(out);
    shared_lock<<<1, 128>>>(out);
    EXPECT(fetch(out)[0] == 4);
    lock_in_loop<<<2, 64>>>(zeroes, zeroes + 1);
    EXPECT(fetch(zeroes + 1)[0] == 128);
    hand_over<<<1, 64>>>(out);
    some_lanes<<<1, 32>>>(out, 20);
    void *arguments[] = {&blank, &out};
    OK(cudaLaunchCooperativeKernel((void *)groups, 4, 64, arguments));
    last_block<<<64, 64>>>(blank + 64, (unsigned *)zeroes + 2, zeroes + 3);
    EXPECT(fetch(zeroes + 3)[0] == 64);

    double_buffered<<<1, 128>>>(out);
    EXPECT(fetch(out, 128)[127] == 128);
    compact<<<1, 96>>>(out, zeroes + 4);
    work_queue<<<2, 64>>>(zeroes + 5, out);
    float4 *points;
    OK(cudaMallocAsync(&points, 32 * sizeof(float4), 0));
    three_of_four<<<1, 32>>>(points, nullptr);
    three_of_four<<<1, 32>>>(points, out);
    OK(cudaFreeAsync(points, 0));
    EXPECT(fetch(out)[0] == 6);

    OK(cudaMallocManaged(&managed, 32 * sizeof(int)));
    OK(cudaMallocHost(&pinned, 32 * sizeof(int)));
    for (int *data : {managed, pinned}) {
        std::memset(data, 0, 32 * sizeof(int));
        increment<<<1, 32>>>(data);
    }
    OK(cudaDeviceSynchronize());
    RETURNS(cudaErrorInvalidDevice, cudaSetDevice(99));
    for (void *data : std::initializer_list<void *>{structs, out, blank, managed, zeroes}) OK(cudaFree(data));
    OK(cudaFreeHost(pinned));
}
