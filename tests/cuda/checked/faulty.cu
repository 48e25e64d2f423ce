// Bugs as students write them.
#include "cases.h"

#define KERNEL template <bool fixed> __global__ void
#define FULL 0xffffffff

// Races

KERNEL reverse(int *data) {
    __shared__ int tile[64];
    int t = threadIdx.x;
    tile[t] = data[t];  // bug: reverse race
    if (fixed) __syncthreads();
    data[t] = tile[63 - t];  // bug: reverse race
}
CASE(reverse) { reverse<fixed><<<1, 64>>>(Ints(64)); }

KERNEL matmul(const int *a, const int *b, int *c, int n) {
    __shared__ int left[16][16], right[16][16];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, col = blockIdx.x * 16 + x, sum = 0;
    for (int base = 0; base < n; base += 16) {
        left[y][x] = a[row * n + base + x];
        right[y][x] = b[(base + y) * n + col];  // bug: matmul race
        __syncthreads();
        for (int k = 0; k < 16; k++) sum += left[y][k] * right[k][x];  // bug: matmul race
        if (fixed) __syncthreads();
    }
    c[row * n + col] = sum;
}
// The tiles never change, so the answer is right by luck.
CASE(matmul) { matmul<fixed><<<dim3(2, 2), dim3(16, 16)>>>(Ints(1024, ZERO), Ints(1024, ZERO), Ints(1024, BLANK), 32); }

KERNEL tree(int *data) {
    extern __shared__ int sums[];
    int t = threadIdx.x;
    sums[t] = data[t];
    __syncthreads();
    for (int s = blockDim.x / 2; s > 0; s /= 2) {
        if (t < s) sums[t] += sums[t + s];  // bug: tree race
        if (fixed) __syncthreads();
    }
    if (t == 0) data[0] = sums[0];
}
CASE(tree) { tree<fixed><<<1, 256, 1024>>>(Ints(256)); }

KERNEL scan(int *data) {
    __shared__ int sums[128];
    int t = threadIdx.x;
    sums[t] = data[t];
    __syncthreads();
    for (int d = 1; d < 128; d *= 2) {
        int left = t >= d ? sums[t - d] : 0;  // bug: scan race
        if (fixed) __syncthreads();
        sums[t] += left;  // bug: scan race
        __syncthreads();
    }
    data[t] = sums[t];
}
CASE(scan) { scan<fixed><<<1, 128>>>(Ints(128)); }

KERNEL count(int *out) {
    __shared__ int total;
    if (threadIdx.x == 0) total = 0;
    __syncthreads();
    if (fixed) atomicAdd(&total, 1);
    else total++;  // bug: count race
    __syncthreads();
    if (threadIdx.x == 0) *out = total;
}
CASE(count) { count<fixed><<<1, 32>>>(Ints(1)); }

KERNEL late_zero(int *out) {
    __shared__ int total;
    if (threadIdx.x == 0) total = 0;  // bug: late_zero race
    if (fixed) __syncthreads();
    atomicAdd(&total, 1);  // bug: late_zero race
    __syncthreads();
    if (threadIdx.x == 0) *out = total;
}
CASE(late_zero) { late_zero<fixed><<<1, 128>>>(Ints(1)); }

KERNEL early_merge(const int *data, int *out) {
    __shared__ int bins[64];
    bins[threadIdx.x] = 0;
    __syncthreads();
    atomicAdd(&bins[data[threadIdx.x] * 7 % 64], 1);  // bug: early_merge race
    if (fixed) __syncthreads();
    atomicAdd(&out[threadIdx.x], bins[threadIdx.x]);  // bug: early_merge race
}
CASE(early_merge) { early_merge<fixed><<<2, 64>>>(Ints(64), Ints(64)); }

KERNEL winner(int *out) {
    __shared__ int who;
    if (!fixed || threadIdx.x == 0) who = threadIdx.x;  // bug: winner race
    __syncthreads();
    out[threadIdx.x] = who;
}
CASE(winner) { winner<fixed><<<1, 32>>>(Ints(32)); }

KERNEL aliased(int *data) {
    extern __shared__ char bytes[];
    int t = threadIdx.x, *words = (int *)bytes;
    char *flags = bytes + (fixed ? 64 * sizeof(int) : 64);
    words[t] = data[t];  // bug: aliased race
    flags[t] = t % 2;    // bug: aliased race
    __syncthreads();
    data[t] = words[63 - t] * flags[63 - t];
}
CASE(aliased) { aliased<fixed><<<1, 64, 320>>>(Ints(64)); }

KERNEL wrong_sync(int *data) {
    __shared__ int tile[8][32];
    int x = threadIdx.x, y = threadIdx.y;
    tile[y][x] = data[y * 32 + x];  // bug: wrong_sync race
    if (fixed) __syncthreads();
    else __syncwarp();
    data[y * 32 + x] = tile[x % 8][y];  // bug: wrong_sync race
}
CASE(wrong_sync) { wrong_sync<fixed><<<1, dim3(32, 8)>>>(Ints(256)); }

KERNEL last_warp(int *data) {
    __shared__ volatile int sums[64];
    int t = threadIdx.x;
    sums[t] = data[t];
    __syncthreads();
    for (int s = 32; s > 0 && t < 32; s /= 2) {
        int sum = sums[t] + sums[t + s];  // note: last_warp lockstep
        if (fixed) __syncwarp();
        sums[t] = sum;  // note: last_warp lockstep
        if (fixed) __syncwarp();
    }
    if (t == 0) data[0] = sums[0];
}
CASE(last_warp) { last_warp<fixed><<<1, 64>>>(Ints(64)); }

KERNEL bitonic(int *data) {
    __shared__ int keys[128];
    int t = threadIdx.x;
    keys[t] = data[t] * 37 % 128;
    __syncthreads();
    for (int k = 2; k <= 128; k *= 2) {
        for (int j = k / 2; j > 0; j /= 2) {
            int other = t ^ j, own = other > t ? keys[t] : 0;
            if (other > t && (own > keys[other]) == !(t & k)) keys[t] = keys[other], keys[other] = own;  // bug: bitonic race
            if (fixed) __syncthreads();
        }
        __syncthreads();
    }
    data[t] = keys[t];
}
CASE(bitonic) { bitonic<fixed><<<1, 128>>>(Ints(128)); }

KERNEL converge(int *data) {
    __shared__ int changed;
    int value = data[threadIdx.x], busy = 0;
    for (int round = 0; round < 8; round++) {
        if (threadIdx.x == 0) changed = 0;  // bug: converge race
        __syncthreads();
        if (value > 0) value /= 2, changed = 1;
        __syncthreads();
        busy += *(volatile int *)&changed;  // bug: converge race
        if (fixed) __syncthreads();
    }
    data[threadIdx.x] = busy;
}
CASE(converge) { converge<fixed><<<1, 64>>>(Ints(64)); }

// Uninitialised memory

__global__ void add(const int *a, const int *b, int *c) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    c[i] = a[i] + b[i];  // bug: no_copy uninitialised_global  bug: short_fill uninitialised_global
}
CASE(no_copy) { add<<<4, 64>>>(Ints(256), Ints(256, fixed ? COUNTING : BLANK), Ints(256, BLANK)); }
CASE(short_fill) {
    Ints a(256, BLANK);
    cudaMemset(a, 0, fixed ? 256 * sizeof(int) : 256);
    add<<<4, 64>>>(a, Ints(256), Ints(256, BLANK));
}

__global__ void total(int *sum) { atomicAdd(sum, threadIdx.x); }  // bug: counter uninitialised_global
CASE(counter) { total<<<2, 64>>>(Ints(1, fixed ? ZERO : BLANK)); }

__global__ void fill(int *out, int n) {
    if (threadIdx.x < n) out[threadIdx.x] = 1;
}
__global__ void copy(const int *in, int *out) { out[threadIdx.x] = in[threadIdx.x]; }  // bug: last uninitialised_global
CASE(last) {
    Ints first(100, BLANK), second(100, BLANK);
    fill<<<1, 128>>>(first, fixed ? 100 : 99);
    cudaMemcpy(second, first, 100 * sizeof(int), cudaMemcpyDeviceToDevice);
    copy<<<1, 100>>>(second, Ints(100, BLANK));
}

KERNEL heap(int *out) {
    int *scratch = (int *)malloc(8 * sizeof(int));
    for (int i = 0; i < (fixed ? 8 : 4); i++) scratch[i] = i;
    out[threadIdx.x] = 2 * scratch[threadIdx.x % 8];  // bug: heap uninitialised_global
    free(scratch);
}
CASE(heap) { heap<fixed><<<1, 8>>>(Ints(8)); }

KERNEL bins(const int *data, int *out) {
    __shared__ int counts[64];
    if (fixed) counts[threadIdx.x] = 0;
    __syncthreads();
    atomicAdd(&counts[data[threadIdx.x]], 1);  // bug: bins uninitialised_shared
    __syncthreads();
    out[threadIdx.x] = counts[threadIdx.x];
}
CASE(bins) { bins<fixed><<<1, 64>>>(Ints(64), Ints(64)); }

KERNEL halo(int *data) {
    __shared__ int tile[66];
    int t = threadIdx.x;
    tile[t + 1] = data[t];
    if (t == 0) tile[0] = 0;
    if (t == 0 && fixed) tile[65] = 0;
    __syncthreads();
    data[t] = tile[t] + tile[t + 1] + tile[t + 2];  // bug: halo uninitialised_shared
}
CASE(halo) { halo<fixed><<<1, 64>>>(Ints(64)); }

KERNEL tail(const int *data, int *out, int n) {
    __shared__ int sums[128];
    int t = threadIdx.x, i = blockIdx.x * 128 + t;
    if (i < n) sums[t] = data[i];
    else if (fixed) sums[t] = 0;
    for (int s = 64; s > 0; s /= 2) {
        __syncthreads();
        if (t < s) sums[t] += sums[t + s];  // bug: tail uninitialised_shared
    }
    if (t == 0) out[blockIdx.x] = sums[0];
}
CASE(tail) { tail<fixed><<<3, 128>>>(Ints(300), Ints(3), 300); }

__global__ void total_rows(const int *rows, size_t pitch, int *out) {
    atomicAdd(out, ((const int *)((const char *)rows + threadIdx.y * pitch))[threadIdx.x]);  // bug: narrow_rows uninitialised_global
}
CASE(narrow_rows) {
    int host[4][16] = {}, *rows;
    size_t pitch;
    cudaMallocPitch(&rows, &pitch, sizeof host[0], 4);
    cudaMemcpy2D(rows, pitch, host, sizeof host[0], fixed ? sizeof host[0] : 16, 4, cudaMemcpyHostToDevice);
    total_rows<<<1, dim3(16, 4)>>>(rows, pitch, Ints(1));
    cudaFree(rows);
}

KERNEL warp_sums(int *data) {
    __shared__ int sums[32];
    int t = threadIdx.x, sum = data[t];
    for (int d = 16; d > 0; d /= 2) sum += __shfl_down_sync(FULL, sum, d);
    if (t % 32 == 0) sums[t / 32] = sum;
    __syncthreads();
    if (t >= 32) return;
    sum = !fixed || t < blockDim.x / 32 ? sums[t] : 0;  // bug: warp_sums uninitialised_shared
    for (int d = 16; d > 0; d /= 2) sum += __shfl_down_sync(FULL, sum, d);
    if (t == 0) data[0] = sum;
}
CASE(warp_sums) { warp_sums<fixed><<<1, 256>>>(Ints(256)); }

// Barriers

KERNEL inside_if(int *data) {
    __shared__ int sums[128];
    int t = threadIdx.x;
    sums[t] = data[t];
    __syncthreads();
    for (int s = blockDim.x / 2; s > 0; s /= 2) {
        if (t < s) {
            sums[t] += sums[t + s];
            if (!fixed) __syncthreads();  // bug: inside_if divergent_barrier
        }
        if (fixed) __syncthreads();
    }
    if (t == 0) data[0] = sums[0];
}
CASE(inside_if) { inside_if<fixed><<<1, 128>>>(Ints(128)); }

KERNEL both_sides(int *data) {
    __shared__ int tile[64];
    int t = threadIdx.x;
    if (t < 32) {
        tile[t] = data[t];
        if (!fixed) __syncthreads();  // bug: both_sides divergent_barrier
        data[t + 64] = 1;
    } else {
        tile[t] = t;
        if (!fixed) __syncthreads();  // bug: both_sides divergent_barrier
    }
    if (fixed) __syncthreads();
    data[t] = tile[63 - t];
}
CASE(both_sides) { both_sides<fixed><<<1, 64>>>(Ints(128)); }

KERNEL uneven(int *data, int n) {
    int sum = 0;
    for (int i = threadIdx.x; i < (fixed ? n + threadIdx.x : n); i += blockDim.x) {
        if (i < n) sum += data[i];
        __syncthreads();  // bug: uneven divergent_barrier
    }
    data[n + threadIdx.x] = sum;
}
CASE(uneven) { uneven<fixed><<<1, 64>>>(Ints(256), 100); }

__global__ void guarded(int *data, int n) {
    __shared__ int tile[64];
    int t = threadIdx.x;
    if (t < n) {
        tile[t] = data[t];
        __syncthreads();  // bug: guarded divergent_barrier
        data[t] = tile[n - 1 - t];
    }
}
__global__ void leaves_early(int *data, int n) {
    __shared__ int tile[64];
    int t = threadIdx.x;
    if (t >= n) return;
    tile[t] = data[t];
    __syncthreads();
    data[t] = tile[n - 1 - t];
}
CASE(guarded) { (fixed ? leaves_early : guarded)<<<1, 64>>>(Ints(50), 50); }

__device__ __noinline__ int from_first(int value) {
    __shared__ int first;
    if (threadIdx.x == 0) first = value;
    __syncthreads();  // bug: in_callee divergent_barrier
    return first;
}
KERNEL in_callee(int *data) {
    int value = data[threadIdx.x], first = fixed || value < 40 ? from_first(value) : 0;
    data[threadIdx.x] = value - first;
}
CASE(in_callee) { in_callee<fixed><<<1, 64>>>(Ints(64)); }

KERNEL breaks(int *data) {
    int value = data[threadIdx.x], steps = 0;
    while (fixed ? __syncthreads_or(value > 0) : value > 0) {
        value /= 2, steps++;
        __syncthreads();  // bug: breaks divergent_barrier
    }
    data[threadIdx.x] = steps;
}
CASE(breaks) { breaks<fixed><<<1, 64>>>(Ints(64)); }

// Deadlock

KERNEL named() {
    if (threadIdx.x < 32) asm volatile("bar.sync 1, 64;");  // bug: named deadlock
    else asm volatile("bar.sync %0, 64;" ::"n"(fixed ? 1 : 2));  // bug: named deadlock
}
CASE(named) { named<fixed><<<1, 64>>>(); }

KERNEL late_flag(int *out) {
    __shared__ volatile int ready;
    if (threadIdx.x == 0) ready = 0;
    __syncthreads();
    if (threadIdx.x == 0 && fixed) ready = 1;
    if (threadIdx.x >= 32)
        while (!ready) {}  // bug: late_flag deadlock
    __syncthreads();
    if (threadIdx.x == 0) ready = 1;
    out[threadIdx.x] = 1;
}
CASE(late_flag) { late_flag<fixed><<<1, 64>>>(Ints(64)); }

KERNEL unreleased(int *lock, volatile int *sum) {
    if (threadIdx.x > 0) return;
    while (atomicCAS(lock, 0, 1) != 0) {}  // bug: unreleased deadlock
    *sum = *sum + 1;
    __threadfence();
    if (fixed) atomicExch(lock, 0);
}
CASE(unreleased) { unreleased<fixed><<<4, 32>>>(Ints(1), Ints(1)); }

__global__ void meet(int *arrived) {
    if (threadIdx.x == 0) {
        atomicAdd(arrived, 1);
        while (atomicAdd(arrived, 0) < gridDim.x) {}  // bug: too_many deadlock
    }
    __syncthreads();
}
CASE(too_many) { meet<<<fixed ? 8 : 1000, 1024>>>(Ints(1)); }

KERNEL own_warp(int *lock, volatile int *sum) {
    if (fixed && threadIdx.x % 32 > 0) return;
    while (atomicCAS(lock, 0, 1) != 0) {}  // bug: own_warp deadlock
    *sum = *sum + 1;
    __threadfence();
    atomicExch(lock, 0);  // bug: own_warp deadlock
}
CASE(own_warp) { own_warp<fixed><<<2, 64>>>(Ints(1), Ints(1)); }

struct Mutex {
    int held;
    __device__ __noinline__ bool try_lock() { return atomicCAS(&held, 0, 1) == 0; }  // bug: relock deadlock
    __device__ void lock() { while (!try_lock()) {} }
    __device__ void unlock() { atomicExch(&held, 0); }
};
KERNEL relock(int *out) {
    __shared__ Mutex mutex;
    mutex.held = 0;
    for (int i = 0; i < 2; i++) {
        mutex.lock();
        out[i] = i;
        if (fixed) mutex.unlock();
    }
}
CASE(relock) { relock<fixed><<<1, 1>>>(Ints(2)); }

// Masks

KERNEL short_mask(int *data) {
    data[threadIdx.x] = __shfl_sync(fixed ? FULL : 0xffff, data[threadIdx.x], 0);  // bug: short_mask warp_mask
}
CASE(short_mask) { short_mask<fixed><<<1, 32>>>(Ints(32)); }

KERNEL full_mask(int *data) {
    int t = threadIdx.x, value = data[t];
    if (t < 16) value += __shfl_xor_sync(fixed ? 0xffff : FULL, value, 1);  // bug: full_mask warp_mask
    data[t] = value;
}
CASE(full_mask) { full_mask<fixed><<<1, 32>>>(Ints(32)); }

KERNEL gone(const int *data, int *out, int n) {
    int t = threadIdx.x;
    if (t >= n && !fixed) return;
    int sum = t < n ? data[t] : 0;
    for (int d = 16; d > 0; d /= 2) sum += __shfl_down_sync(FULL, sum, d);  // bug: gone warp_mask
    if (t == 0) *out = sum;                                                 // bug: gone warp_mask
}
CASE(gone) { gone<fixed><<<1, 32>>>(Ints(20), Ints(1), 20); }

KERNEL vote(int *data) {
    int t = threadIdx.x, votes = 0;
    unsigned odd = __ballot_sync(FULL, t % 2);
    if (t % 2) votes = __ballot_sync(fixed ? odd : FULL, data[t] > 9);  // bug: vote warp_mask
    data[t] = votes;
}
CASE(vote) { vote<fixed><<<1, 64>>>(Ints(64)); }

__device__ __noinline__ int warp_max(int value) {
    for (int d = 16; d > 0; d /= 2) value = max(value, __shfl_xor_sync(FULL, value, d));  // bug: small_block warp_mask
    return value;
}
__global__ void largest(int *data) { data[threadIdx.x] = warp_max(data[threadIdx.x]); }  // bug: small_block warp_mask
CASE(small_block) { largest<<<1, fixed ? 64 : 48>>>(Ints(64)); }

// Faults

KERNEL overrun(int *data, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (fixed ? i < n : i <= n) data[i] *= 2;  // bug: overrun fault
}
CASE(overrun) { overrun<fixed><<<2, 64>>>(Ints(100), 100); }

__global__ void stage(int *data) {
    extern __shared__ int staged[];
    staged[threadIdx.x] = data[threadIdx.x];  // bug: small_shared fault
    __syncthreads();
    data[threadIdx.x] = staged[0];
}
CASE(small_shared) { stage<<<1, 64, fixed ? 64 * sizeof(int) : 64>>>(Ints(64)); }

__global__ void twice(int *data) { data[threadIdx.x] *= 2; }  // bug: freed fault  bug: on_host fault
CASE(freed) {
    int *stale = Ints(32);
    Ints live(32);
    twice<<<1, 32>>>(fixed ? live.data : stale);
}
CASE(on_host) {
    int host[32] = {};
    Ints device(32);
    twice<<<1, 32>>>(fixed ? device.data : host);
}

__global__ void by_fours(const int *data, int *out) {
    int4 four = ((const int4 *)data)[threadIdx.x];  // bug: odd_start fault
    out[threadIdx.x] = four.x + four.y + four.z + four.w;
}
CASE(odd_start) { by_fours<<<1, 8>>>(Ints(64).data + (fixed ? 4 : 1), Ints(8)); }

// The host

CASE(leak) {
    int *scratch = nullptr;
    for (int step = 0; step < 3; step++) {
        if (fixed) cudaFree(scratch);
        cudaMalloc(&scratch, 1000);  // bug: leak leak
    }
    cudaFree(scratch);
}

CASE(reset) {
    int *both;
    cudaMallocManaged(&both, 1000);  // bug: reset leak
    if (fixed) cudaFree(both);
    cudaDeviceReset();
}

CASE(big_block) {
    Ints out(2048);
    fill<<<1, 2048>>>(out, 2048);  // bug: big_block api_error
    if (fixed && cudaGetLastError() != cudaSuccess) fill<<<2, 1024>>>(out, 2048);
    if (cudaDeviceSynchronize() != cudaSuccess) std::puts("failed");
}

CASE(long_copy) {
    int host[200];
    Ints data(100);
    cudaMemcpy(host, data, fixed ? 100 * sizeof(int) : sizeof host, cudaMemcpyDeviceToHost);  // bug: long_copy api_error
}

CASE(much_shared) {
    stage<<<1, 64, (fixed ? 32 : 64) << 10>>>(Ints(64));  // bug: much_shared api_error
}

CASE(wrong_free) {
    int *pinned;
    cudaMallocHost(&pinned, 64);
    if (!fixed) cudaFree(pinned);  // bug: wrong_free api_error
    cudaFreeHost(pinned);
}

CASE(no_room) {
    char *data = nullptr;
    if (!fixed) cudaMalloc(&data, 1ull << 40);  // bug: no_room api_error
    else if (cudaMalloc(&data, 1ull << 40) != cudaSuccess) cudaMalloc(&data, 1 << 10);
    cudaFree(data);
}

CASE(freed_twice) {
    int *data;
    cudaMalloc(&data, 64);
    cudaFree(data);
    if (!fixed) cudaFree(data);  // bug: freed_twice api_error
    cudaDeviceSynchronize();
}
