#include <cuda_fp16.h>

struct Point {
    int id;
    double weight;
};

__constant__ float weights[3] = {1, 2, 3};
namespace tally {
__device__ unsigned launches;
}

__global__ void weigh(float *out) {
    out[threadIdx.x] = weights[threadIdx.x];
    if (threadIdx.x == 0) tally::launches++;
}

// Each gives back what it was passed.
__global__ void numbers(bool a, signed char b, unsigned short c, int d, unsigned e, long f, float g, double h, __half i,
                        double *out) {
    double all[] = {double(a), double(b), double(c), double(d), double(e), double(f), g, h, __half2float(i)};
    for (int n = 0; n < 9; n++) out[n] = all[n];
}

extern "C" __global__ void plain(int a, float b, long c, double *out) {
    out[0] = a, out[1] = b, out[2] = c;
}

__global__ void point(char pad, Point p, Point *out) { *out = p; }

__global__ void is_null(const float4 *p, int *out) { *out = p == nullptr; }

namespace blas {
template <class T> __global__ void scale(T *x, T by) { x[threadIdx.x] *= by; }
}

__global__ void place(uint3 *out) {
    extern __shared__ uint3 sizes[];
    sizes[0] = {gridDim.x, gridDim.y, gridDim.z}, sizes[1] = {blockDim.x, blockDim.y, blockDim.z};
    out[0] = sizes[0], out[1] = sizes[1];
}

__global__ void greet(int times) {
    for (int n = 0; n < times; n++) printf("grüße from %d\n", threadIdx.x);
}

__global__ void spin(volatile int *stop) {
    while (!*stop) {}
}

__global__ void overrun(int *out) {
    out[blockIdx.x * blockDim.x + threadIdx.x] = 1;  // the faulting line
}
