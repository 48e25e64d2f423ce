// A matrix product that stages tiles in shared memory, timed with events.
//
//   simgpu run examples/matmul.cu

#include <vector>

#include "check.h"

constexpr int TILE = 16;

__global__ void multiply(int n, const float *a, const float *b, float *c) {
    __shared__ float tile_a[TILE][TILE], tile_b[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y;
    int row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;

    float sum = 0;
    for (int start = 0; start < n; start += TILE) {
        tile_a[y][x] = row < n && start + x < n ? a[row * n + start + x] : 0;
        tile_b[y][x] = column < n && start + y < n ? b[(start + y) * n + column] : 0;
        __syncthreads();  // The tiles are full.
        for (int k = 0; k < TILE; k++) sum += tile_a[y][k] * tile_b[k][x];
        __syncthreads();  // Nobody still reads them.
    }
    if (row < n && column < n) c[row * n + column] = sum;
}

int main() {
    const int n = 500;
    const size_t bytes = n * n * sizeof(float);
    // Small whole numbers, so that every sum is exact.
    std::vector<float> a(n * n), b(n * n), c(n * n);
    for (int i = 0; i < n * n; i++) a[i] = i % 7 - 3, b[i] = i % 11 - 5;

    float *device_a, *device_b, *device_c;
    CHECK(cudaMalloc(&device_a, bytes));
    CHECK(cudaMalloc(&device_b, bytes));
    CHECK(cudaMalloc(&device_c, bytes));
    CHECK(cudaMemcpy(device_a, a.data(), bytes, cudaMemcpyHostToDevice));
    CHECK(cudaMemcpy(device_b, b.data(), bytes, cudaMemcpyHostToDevice));

    cudaEvent_t start, stop;
    CHECK(cudaEventCreate(&start));
    CHECK(cudaEventCreate(&stop));
    dim3 block(TILE, TILE), grid((n + TILE - 1) / TILE, (n + TILE - 1) / TILE);
    multiply<<<grid, block>>>(n, device_a, device_b, device_c);  // The first launch compiles the kernel.
    CHECK(cudaEventRecord(start));
    multiply<<<grid, block>>>(n, device_a, device_b, device_c);
    CHECK(cudaEventRecord(stop));
    CHECK(cudaGetLastError());
    CHECK(cudaMemcpy(c.data(), device_c, bytes, cudaMemcpyDeviceToHost));
    float milliseconds;
    CHECK(cudaEventElapsedTime(&milliseconds, start, stop));

    std::vector<float> expected(n * n);
    for (int row = 0; row < n; row++)
        for (int k = 0; k < n; k++)
            for (int column = 0; column < n; column++) expected[row * n + column] += a[row * n + k] * b[k * n + column];
    std::printf("%d x %d product in %.2f ms: %s\n", n, n, milliseconds, c == expected ? "right" : "WRONG");
    return c != expected;
}
