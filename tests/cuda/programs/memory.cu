// Allocation, copies in every direction, memset, symbols, pitched memory and page-locked memory.
#include <numeric>

#include "test.h"

__device__ int counter = 41;
__constant__ int weights[4] = {1, 2, 3, 4};

__global__ void weigh(int *out) { *out = weights[0] + weights[1] + weights[2] + weights[3] + counter++; }

static void allocation() {
    size_t before, after, total;
    void *memory = &memory;
    OK(cudaMalloc(&memory, 0));
    EXPECT(memory == nullptr);
    OK(cudaFree(nullptr));
    OK(cudaMemGetInfo(&before, &total));
    OK(cudaMalloc(&memory, 1 << 30));
    EXPECT(size_t(memory) % 256 == 0);
    OK(cudaMemGetInfo(&after, &total));
    EXPECT(before - after >= 1 << 30 && before <= total);
    FAILS(cudaErrorInvalidValue, cudaFree((char *)memory + 256));
    OK(cudaFree(memory));
    FAILS(cudaErrorInvalidValue, cudaFree(memory));
    FAILS(cudaErrorMemoryAllocation, cudaMalloc(&memory, total + 1));
    FAILS(cudaErrorMemoryAllocation, cudaMalloc(&memory, ~size_t(0)));
    FAILS(cudaErrorInvalidValue, cudaMalloc((void **)nullptr, 4));
}

static void copies(size_t n) {
    std::vector<int> in(n), middle(n), out(n);
    std::iota(in.begin(), in.end(), 7);
    int *a = zeroed<int>(n), *b = zeroed<int>(n);
    size_t bytes = n * sizeof(int);
    for (bool infer : {false, true}) {
        in[0]++;
        OK(cudaMemcpy(a, in.data(), bytes, infer ? cudaMemcpyDefault : cudaMemcpyHostToDevice));
        OK(cudaMemcpy(b, a, bytes, infer ? cudaMemcpyDefault : cudaMemcpyDeviceToDevice));
        OK(cudaMemcpy(middle.data(), b, bytes, infer ? cudaMemcpyDefault : cudaMemcpyDeviceToHost));
        OK(cudaMemcpy(out.data(), middle.data(), bytes, infer ? cudaMemcpyDefault : cudaMemcpyHostToHost));
        EXPECT(in == out);
    }
    FAILS(cudaErrorInvalidValue, cudaMemcpy(a + 1, in.data(), bytes, cudaMemcpyHostToDevice));
    FAILS(cudaErrorInvalidValue, cudaMemcpy(out.data(), a + 1, bytes, cudaMemcpyDeviceToHost));
    FAILS(cudaErrorInvalidValue, cudaMemcpy(out.data(), in.data(), bytes, cudaMemcpyHostToDevice));
    FAILS(cudaErrorInvalidValue, cudaMemcpy(nullptr, a, bytes, cudaMemcpyDeviceToHost));
    FAILS(cudaErrorInvalidValue, cudaMemsetAsync(a, 0, bytes + 1));
    FAILS(cudaErrorInvalidMemcpyDirection, cudaMemcpy(a, b, bytes, cudaMemcpyKind(7)));
    OK(cudaMemcpy(nullptr, nullptr, 0, cudaMemcpyHostToDevice));
    OK(cudaMemset(a, 0x1ab, 3));
    EXPECT(fetch(a)[0] == 0xababab);
    OK(cudaFree(a));
    FAILS(cudaErrorInvalidValue, cudaMemcpy(out.data(), a, 4, cudaMemcpyDefault));
}

static void symbols() {
    int *out = zeroed<int>(), value = 100, *address;
    OK(cudaMemcpyToSymbol(weights, &value, sizeof value, 2 * sizeof(int)));
    weigh<<<1, 1>>>(out);
    EXPECT(fetch(out)[0] == 1 + 2 + 100 + 4 + 41);
    OK(cudaMemcpyFromSymbol(&value, counter, sizeof value));
    EXPECT(value == 42);
    size_t size;
    OK(cudaGetSymbolSize(&size, weights));
    OK(cudaGetSymbolAddress((void **)&address, weights));
    EXPECT(size == 16 && fetch(address, 4) == std::vector<int>({1, 2, 100, 4}));
    FAILS(cudaErrorInvalidValue, cudaMemcpyToSymbol(weights, &value, sizeof value, 13));
    FAILS(cudaErrorInvalidSymbol, cudaMemcpyToSymbol(value, &value, sizeof value));
}

static void pitched() {
    const size_t width = 37, height = 9;
    char in[height][50], out[height][width], *a, *b;
    std::iota(&in[0][0], &in[0][0] + sizeof in, 0);
    size_t pitch;
    OK(cudaMallocPitch(&a, &pitch, width, height));
    EXPECT(pitch == 512);
    OK(cudaMalloc(&b, 40 * height));
    OK(cudaMemcpy2D(a, pitch, in, 50, width, height, cudaMemcpyHostToDevice));
    OK(cudaMemset2D(a + pitch + 1, pitch, 9, 2, 3));
    OK(cudaMemcpy2D(b, 40, a, pitch, width, height, cudaMemcpyDeviceToDevice));
    OK(cudaMemcpy2D(out, width, b, 40, width, height, cudaMemcpyDefault));
    for (size_t y = 0; y < height; y++)
        for (size_t x = 0; x < width; x++) EXPECT(out[y][x] == (y >= 1 && y < 4 && x >= 1 && x < 3 ? 9 : in[y][x]));
    FAILS(cudaErrorInvalidPitchValue, cudaMemcpy2D(a, pitch, in, width - 1, width, height, cudaMemcpyHostToDevice));
    FAILS(cudaErrorInvalidValue, cudaMemset2D(a, pitch, 0, width, height + 1));
}

static void pointers() {
    int *device = zeroed<int>(4), *pinned, plain;
    OK(cudaMallocHost(&pinned, 16));
    cudaPointerAttributes found;
    OK(cudaPointerGetAttributes(&found, device + 3));
    EXPECT(found.type == cudaMemoryTypeDevice && found.device == 0 && found.devicePointer == device + 3);
#if CUDART_VERSION >= 13050
    EXPECT(found.localityDomainOrdinal == -1);
#endif
    OK(cudaPointerGetAttributes(&found, pinned + 1));
    EXPECT(found.type == cudaMemoryTypeHost && found.hostPointer == pinned + 1);
    OK(cudaPointerGetAttributes(&found, &plain));
    EXPECT(found.type == cudaMemoryTypeUnregistered);
    FAILS(cudaErrorInvalidValue, cudaFreeHost(device));
    OK(cudaFreeHost(pinned));
}

int main() {
    allocation();
    copies(3);
    copies(5000001);  // Many chunks, and a short last one.
    symbols();
    pitched();
    pointers();
}
