// Launches a kernel for each feature that later cards gained, and prints the names of those that are refused.
#include "test.h"

__device__ __noinline__ void add_double(double *sum) { atomicAdd(sum, 1.0); }

__global__ void plain(int *data) { data[threadIdx.x] = __funnelshift_l(__ldg(data + 32), threadIdx.x, 3); }
__global__ void atomics(int *data) { atomicAdd(data, 1); }
__global__ void doubles(int *data) { *(double *)data *= 3; }
__global__ void printing(int *data) { if (*data == -1) printf("\n"); }
__global__ void shuffles(int *data) { *data = __shfl_sync(0xffffffff, *data, 0); }
__global__ void double_atomics(int *data) { add_double((double *)data); }

int main() {
#define TRY(kernel)                                                            \
    kernel<<<1, 32>>>(zeroed<int>(33));                                        \
    if (cudaGetLastError() == cudaErrorNotSupported) std::printf(#kernel " "); \
    OK(cudaDeviceSynchronize());
    TRY(plain) TRY(atomics) TRY(doubles) TRY(printing) TRY(shuffles) TRY(double_atomics)
}
