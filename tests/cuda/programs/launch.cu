// Every way to launch, the card's limits, function attributes, occupancy and device printf.
#include "test.h"

struct alignas(16) Wide {
    char tag;
    double values[3];
};

__global__ void mixed(char a, Wide wide, short b, long long c, double *out) {
    *out = a + wide.tag + wide.values[2] + b + c;
}
__global__ void count(int *total) { atomicAdd(total, 1); }
__global__ void __launch_bounds__(64) bounded() {}
__global__ void greet() { printf("%d %f %lld %s\n", 1, 2.5, 1LL << 40, "x"); }

__global__ void reverse(int *out) {
    __shared__ int fixed[256];
    extern __shared__ int sized[];
    fixed[threadIdx.x] = sized[threadIdx.x] = threadIdx.x;
    __syncthreads();
    out[threadIdx.x] = fixed[255 - threadIdx.x] + sized[255 - threadIdx.x];
}

__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__global__ void recurse(int *out) { out[threadIdx.x] = fibonacci(threadIdx.x % 12); }

__global__ void wait_for_later_warp(int *out) {
    __shared__ volatile int flag;
    if (threadIdx.x == 0) flag = 0;
    __syncthreads();
    if (threadIdx.x == 96) flag = 7;
    if (threadIdx.x == 0) {
        while (flag == 0) {}
        *out = flag;
    }
}

static void paths() {
    double *sum = zeroed<double>();
    mixed<<<1, 1>>>(1, Wide{2, {0, 0, 0.5}}, 4, 1LL << 40, sum);
    EXPECT(fetch(sum)[0] == 7.5 + (1LL << 40));

    int *total = zeroed<int>();
    void *arguments[] = {&total};
    count<<<dim3(2, 3, 2), dim3(5, 3, 2)>>>(total);
    OK(cudaLaunchKernel((void *)count, 2, 10, arguments, 0, 0));
    cudaLaunchConfig_t config = {3, 1};
    OK(cudaLaunchKernelEx(&config, count, total));
    EXPECT(fetch(total)[0] == 360 + 20 + 3);
    FAILS(cudaErrorInvalidDeviceFunction, cudaLaunchKernel((void *)paths, 1, 1, nullptr, 0, 0));
    FAILS(cudaErrorInvalidValue, cudaLaunchKernel((void *)count, 1, 1, nullptr, 0, 0));

    // Far more than may be in flight at once.
    for (int i = 0; i < 30000; i++) count<<<1, 1>>>(total);
    EXPECT(fetch(total)[0] == 30383);
}

static void limits() {
    int *out = zeroed<int>(256);
    for (dim3 block : {dim3(0), dim3(2048), dim3(33, 32), dim3(1, 1, 65)}) {
        count<<<1, block>>>(out);
        RETURNS(cudaErrorInvalidConfiguration, cudaPeekAtLastError());
        RETURNS(cudaErrorInvalidConfiguration, cudaGetLastError());
    }
    count<<<dim3(1, 65536), 1>>>(out);
    RETURNS(cudaErrorInvalidConfiguration, cudaGetLastError());
    bounded<<<1, 65>>>();
    EXPECT(cudaGetLastError() != cudaSuccess);
    reverse<<<1, 256, 48 * 1024>>>(out);
    RETURNS(cudaErrorInvalidValue, cudaGetLastError());
    OK(cudaDeviceSynchronize());
    EXPECT(fetch(out)[0] == 0);
    reverse<<<1, 256, 47 * 1024>>>(out);
    EXPECT(fetch(out, 256)[5] == 500);
}

static void attributes() {
    cudaFuncAttributes found;
    OK(cudaFuncGetAttributes(&found, reverse));
    EXPECT(found.sharedSizeBytes == 1024 && found.maxThreadsPerBlock == 1024 && found.numRegs > 0);
    EXPECT(found.maxDynamicSharedSizeBytes == 47 * 1024 && found.ptxVersion >= 50);
    OK(cudaFuncGetAttributes(&found, bounded));
    EXPECT(found.maxThreadsPerBlock == 64);

    int blocks, grid, block;
    OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, reverse, 256, 0));
    EXPECT(blocks == 8);  // 64 warps.
    OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, reverse, 32, 0));
    EXPECT(blocks == 16);
    OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, reverse, 32, 15 * 1024));
    EXPECT(blocks == 3);
    OK(cudaOccupancyMaxPotentialBlockSize(&grid, &block, count));
    EXPECT(block == 1024 && grid == 2 * 14);
    OK(cudaFuncSetCacheConfig(reverse, cudaFuncCachePreferL1));
    OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, reverse, 32, 7 * 1024));
    EXPECT(blocks == 2);

    FAILS(cudaErrorInvalidValue, cudaFuncSetAttribute(reverse, cudaFuncAttributeMaxDynamicSharedMemorySize, 48 * 1024));
    OK(cudaFuncSetAttribute(reverse, cudaFuncAttributeMaxDynamicSharedMemorySize, 1024));
    reverse<<<1, 256, 2048>>>(nullptr);
    RETURNS(cudaErrorInvalidValue, cudaGetLastError());
}

static void control_flow() {
    int *out = zeroed<int>(40);
    recurse<<<1, 40>>>(out);
    const int expected[] = {0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89};
    std::vector<int> got = fetch(out, 40);
    for (int i = 0; i < 40; i++) EXPECT(got[i] == expected[i % 12]);
    wait_for_later_warp<<<1, 128>>>(out);
    EXPECT(fetch(out)[0] == 7);
}

int main() {
    paths();
    limits();
    attributes();
    control_flow();
    std::printf("before\n");
    greet<<<1, 1>>>();
    OK(cudaDeviceSynchronize());
    std::printf("after\n");
}
