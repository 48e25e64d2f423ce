// The kernels of S1 and S2 whose counters were published as well as their times.
#pragma once

// With SWAP, x and y change places.
template <bool SWAP> struct Place {
    int tx = SWAP ? threadIdx.y : threadIdx.x, ty = SWAP ? threadIdx.x : threadIdx.y;
    int x = (SWAP ? blockIdx.y : blockIdx.x) * blockDim.x + tx, y = (SWAP ? blockIdx.x : blockIdx.y) * blockDim.y + ty;
    __device__ Place() {}
};

template <bool SWAP> __global__ void mul(const float *a, const float *b, float *c, int n) {
    Place<SWAP> at;
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[at.y * n + k] * b[k * n + at.x];
    c[at.y * n + at.x] = sum;
}

template <bool SWAP, int T> __global__ void tile(const float *a, const float *b, float *c, int n) {
    __shared__ float p[T][T], q[T][T];
    Place<SWAP> at;
    float sum = 0;
    for (int m = 0; m < n / T; m++) {
        p[at.ty][at.tx] = a[at.y * n + m * T + at.tx];
        q[at.ty][at.tx] = b[(m * T + at.ty) * n + at.x];
        __syncthreads();
        for (int k = 0; k < T; k++) sum += p[at.ty][k] * q[k][at.tx];
        __syncthreads();
    }
    c[at.y * n + at.x] = sum;
}

template <bool SWAP> __global__ void add(const float *a, const float *b, float *c, int n) {
    Place<SWAP> at;
    int j = at.y * n + at.x;
    if (j < n * n) c[j] = a[j] + b[j];
}

__global__ void dot(const float *a, const float *b, float *c, int n) {
    extern __shared__ float partial[];
    float sum = 0;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x) sum += a[i] * b[i];
    partial[threadIdx.x] = sum;
    __syncthreads();
    for (int s = blockDim.x / 2; s != 0; s /= 2) {
        if (threadIdx.x < s) partial[threadIdx.x] += partial[threadIdx.x + s];
        __syncthreads();
    }
    if (threadIdx.x == 0) c[blockIdx.x] = partial[0];
}

__global__ void vec(const float *a, const float *b, float *c, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) c[i] = a[i] + b[i];
}

// `__ldcg` is what -Xptxas -dlcm=cg makes of a load.
template <bool READ, bool WRITE, bool L1> __global__ void shifted(const float *a, const float *b, float *c, int n, int by) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x, k = i + by, from = READ ? k : i;
    if (k < n) c[WRITE ? k : i] = L1 ? a[from] + b[from] : __ldcg(a + from) + __ldcg(b + from);
}
