// One leak and one ignored error. The other call that fails is tested.
#include <cstdio>

__global__ void clear(int *data) { data[threadIdx.x] = 0; }

int main() {
    int *data, *huge;
    cudaMalloc(&data, 4096 * sizeof(int));
    if (cudaMalloc(&huge, 1ull << 40) == cudaSuccess) return 2;
    clear<<<1, 4096>>>(data);
    std::puts("done");
}
