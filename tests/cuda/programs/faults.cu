// Makes the fault that its argument names, and checks that the error is sticky until the device is reset.
#include <cassert>
#include <string>

#include "test.h"

extern "C" __global__ void store(char *base, size_t offset) {
    if (blockIdx.x == 1 && threadIdx.x == 37) *(int *)(base + offset) = 1;
}
extern "C" __global__ void endless(volatile int *flag) {
    while (*flag == 0) {}
}
extern "C" __global__ void doubt() { assert(threadIdx.x != 37); }

extern "C" __global__ void meet(int *nowhere) {
    if (threadIdx.x == 37) *nowhere = 1;
    __syncthreads();
}

int main(int, char **argv) {
    std::string fault = argv[1];
    char *memory = zeroed<char>(100);
    cudaError_t expected = cudaErrorIllegalAddress;
    if (fault == "overrun" || fault == "blocking") store<<<2, 64>>>(memory, 100);
    if (fault == "wild") store<<<2, 64>>>((char *)0xdead0000, 0);
    if (fault == "misaligned") store<<<2, 64>>>(memory, 2), expected = cudaErrorMisalignedAddress;
    if (fault == "endless") endless<<<1, 1>>>((int *)memory), expected = cudaErrorLaunchTimeout;
    if (fault == "barrier") meet<<<1, 64>>>(nullptr);
    if (fault == "assert") doubt<<<1, 64>>>(), expected = cudaErrorAssert;

    // Under CUDA_LAUNCH_BLOCKING, the launch itself fails.
    RETURNS(expected, fault == "blocking" ? cudaPeekAtLastError() : cudaDeviceSynchronize());
    RETURNS(expected, cudaGetLastError());
    FAILS(expected, cudaMemset(memory, 0, 1));
    FAILS(expected, cudaMalloc(&memory, 4));

    OK(cudaDeviceReset());
    OK(cudaGetLastError());
    memory = zeroed<char>(100);
    store<<<2, 64>>>(memory, 96);
    EXPECT(fetch(memory, 100)[96] == 1);
}
