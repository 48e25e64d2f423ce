// y = a * x + y, in the four steps of every CUDA program. This file stands alone: copy it to start your own.
//
//   simgpu run examples/saxpy.cu

#include <cstdio>
#include <cstdlib>
#include <vector>

extern "C" __global__ void saxpy(int n, float a, const float *x, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}

static void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    std::fprintf(stderr, "CUDA error: %s\n", cudaGetErrorString(status));
    std::exit(1);
}

int main() {
    const int n = 1 << 20;
    const size_t bytes = n * sizeof(float);
    std::vector<float> x(n), y(n, 1.0f);
    for (int i = 0; i < n; i++) x[i] = i;

    // 1. Allocate memory on the device.
    float *device_x, *device_y;
    check(cudaMalloc(&device_x, bytes));
    check(cudaMalloc(&device_y, bytes));

    // 2. Copy the input to it.
    check(cudaMemcpy(device_x, x.data(), bytes, cudaMemcpyHostToDevice));
    check(cudaMemcpy(device_y, y.data(), bytes, cudaMemcpyHostToDevice));

    // 3. Launch one thread for each element.
    saxpy<<<(n + 255) / 256, 256>>>(n, 2.0f, device_x, device_y);
    check(cudaGetLastError());

    // 4. Copy the result back. The copy waits for the kernel.
    check(cudaMemcpy(y.data(), device_y, bytes, cudaMemcpyDeviceToHost));
    check(cudaFree(device_x));
    check(cudaFree(device_y));

    int wrong = 0;
    for (int i = 0; i < n; i++) wrong += y[i] != 2.0f * i + 1.0f;
    cudaDeviceProp card;
    check(cudaGetDeviceProperties(&card, 0));
    std::printf("SAXPY on %s: %d of %d results are right\n", card.name, n - wrong, n);
    return wrong != 0;
}
