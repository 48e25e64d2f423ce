// Kernels whose counters have been published for real cards: see docs/profiler.md.
//
//     published kepler N    matrices are N x N, and vectors have N * N elements
//     published fermi N

#include <cstdlib>
#include <cstring>
#include <initializer_list>

// With SWAP, x and y change places.
#define INDICES(SWAP)                                                              \
    int tx = SWAP ? threadIdx.y : threadIdx.x, ty = SWAP ? threadIdx.x : threadIdx.y; \
    int x = (SWAP ? blockIdx.y : blockIdx.x) * blockDim.x + tx, y = (SWAP ? blockIdx.x : blockIdx.y) * blockDim.y + ty

template <bool SWAP> __global__ void mul(const float *a, const float *b, float *c, int n) {
    INDICES(SWAP);
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[y * n + k] * b[k * n + x];
    c[y * n + x] = sum;
}

template <bool SWAP, int T> __global__ void tile(const float *a, const float *b, float *c, int n) {
    __shared__ float p[T][T], q[T][T];
    INDICES(SWAP);
    float sum = 0;
    for (int m = 0; m < n / T; m++) {
        p[ty][tx] = a[y * n + m * T + tx];
        q[ty][tx] = b[(m * T + ty) * n + x];
        __syncthreads();
        for (int k = 0; k < T; k++) sum += p[ty][k] * q[k][tx];
        __syncthreads();
    }
    c[y * n + x] = sum;
}

template <bool SWAP> __global__ void add(const float *a, const float *b, float *c, int n) {
    INDICES(SWAP);
    int j = y * n + x;
    if (j < n * n) c[j] = a[j] + b[j];
}

template <int THREADS> __global__ void dot(const float *a, const float *b, float *c, int n) {
    __shared__ float partial[THREADS];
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

// Its loads are READ elements further on, and its stores WRITE. `__ldcg` is what -Xptxas -dlcm=cg makes of a load.
template <int READ, int WRITE, bool L1> __global__ void offset(const float *a, const float *b, float *c, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i + max(READ, WRITE) < n) c[i + WRITE] = L1 ? a[i + READ] + b[i + READ] : __ldcg(a + i + READ) + __ldcg(b + i + READ);
}

float *a, *b, *c;

template <int T> void kepler(int n) {
    for (auto kernel : {mul<false>, mul<true>, tile<false, T>, tile<true, T>, add<false>, add<true>})
        kernel<<<dim3(n / T, n / T), dim3(T, T)>>>(a, b, c, n);
    for (auto kernel : {dot<T * T>, vec}) kernel<<<n * n / (T * T), T * T>>>(a, b, c, n * n);
}

int main(int, char **argv) {
    int n = std::atoi(argv[2]);
    for (float **buffer : {&a, &b, &c}) cudaMalloc(buffer, sizeof(float) * n * n);
    if (std::strcmp(argv[1], "kepler") == 0) {
        kepler<8>(n), kepler<16>(n), kepler<32>(n);
    } else {
        for (auto kernel : {offset<0, 0, true>, offset<11, 0, true>, offset<0, 0, false>, offset<11, 0, false>,
                            offset<0, 32, true>, offset<0, 33, true>, offset<32, 32, true>, offset<33, 33, true>})
            kernel<<<n * n / 512, 512>>>(a, b, c, n * n);
    }
    return cudaDeviceSynchronize();
}
