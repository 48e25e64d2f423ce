// A matrix transpose in three steps, and a copy to measure them by. docs/tutorial.md explains each.
//
//     simgpu profile --device m2050 --device k20c examples/transpose.cu [naive|tiled|padded|copy]

#include <cstring>
#include <vector>

#include "check.h"

// A block of TILE x ROWS threads moves one tile, so each thread moves four elements.
const int N = 1024, TILE = 32, ROWS = 8;

__global__ void naive(float *out, const float *in) {
    int x = blockIdx.x * TILE + threadIdx.x, y = blockIdx.y * TILE + threadIdx.y;
    for (int r = 0; r < TILE; r += ROWS) {
        float element = in[(y + r) * N + x];
        out[x * N + y + r] = element;
    }
}

__global__ void tiled(float *out, const float *in) {
    __shared__ float tile[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y, left = blockIdx.x * TILE, top = blockIdx.y * TILE;
    for (int r = 0; r < TILE; r += ROWS)
        tile[y + r][x] = in[(top + y + r) * N + left + x];
    __syncthreads();
    for (int r = 0; r < TILE; r += ROWS)
        out[(left + y + r) * N + top + x] = tile[x][y + r];
}

__global__ void padded(float *out, const float *in) {
    __shared__ float tile[TILE][TILE + 1];
    int x = threadIdx.x, y = threadIdx.y, left = blockIdx.x * TILE, top = blockIdx.y * TILE;
    for (int r = 0; r < TILE; r += ROWS)
        tile[y + r][x] = in[(top + y + r) * N + left + x];
    __syncthreads();
    for (int r = 0; r < TILE; r += ROWS)
        out[(left + y + r) * N + top + x] = tile[x][y + r];
}

__global__ void copy(float *out, const float *in) {
    int x = blockIdx.x * TILE + threadIdx.x, y = blockIdx.y * TILE + threadIdx.y;
    for (int r = 0; r < TILE; r += ROWS)
        out[(y + r) * N + x] = in[(y + r) * N + x];
}

int main(int argc, char **argv) {
    const size_t bytes = sizeof(float) * N * N;
    std::vector<float> matrix(N * N), result(N * N);
    for (int i = 0; i < N * N; i++) matrix[i] = i;
    float *in, *out;
    CHECK(cudaMalloc(&in, bytes));
    CHECK(cudaMalloc(&out, bytes));
    CHECK(cudaMemcpy(in, matrix.data(), bytes, cudaMemcpyHostToDevice));

    const struct {
        const char *name;
        void (*kernel)(float *, const float *);
    } steps[] = {{"naive", naive}, {"tiled", tiled}, {"padded", padded}, {"copy", copy}};
    int ran = 0, wrong = 0;
    for (auto step : steps) {
        if (argc > 1 && std::strcmp(argv[1], step.name) != 0) continue;
        CHECK(cudaMemset(out, 0, bytes));
        step.kernel<<<dim3(N / TILE, N / TILE), dim3(TILE, ROWS)>>>(out, in);
        CHECK(cudaMemcpy(result.data(), out, bytes, cudaMemcpyDeviceToHost));
        for (int i = 0; i < N * N; i++) wrong += result[i] != matrix[step.kernel == copy ? i : i % N * N + i / N];
        ran++;
    }
    std::printf("%s\n", !ran ? "name naive, tiled, padded or copy" : wrong ? "WRONG" : "right");
    return !ran || wrong;
}
