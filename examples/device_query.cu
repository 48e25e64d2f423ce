// Describes each device.
//
//   simgpu run --device gtx480 --device k20x:2 examples/device_query.cu

#include "check.h"

static int attribute(cudaDeviceAttr which, int device) {
    int value;
    CHECK(cudaDeviceGetAttribute(&value, which, device));
    return value;
}

int main() {
    int count;
    CHECK(cudaGetDeviceCount(&count));
    for (int device = 0; device < count; device++) {
        cudaDeviceProp p;
        CHECK(cudaGetDeviceProperties(&p, device));
        // CUDA 13 has the clocks only as attributes.
        int clock_khz = attribute(cudaDevAttrClockRate, device);
        int memory_khz = attribute(cudaDevAttrMemoryClockRate, device);

        std::printf("Device %d: %s\n", device, p.name);
        std::printf("  Compute capability   %d.%d\n", p.major, p.minor);
        std::printf("  Multiprocessors      %d at %d MHz\n", p.multiProcessorCount, clock_khz / 1000);
        std::printf("  Global memory        %zu MiB, ECC %s\n", p.totalGlobalMem >> 20, p.ECCEnabled ? "on" : "off");
        std::printf("  Bandwidth            %.1f GB/s\n", 2e-6 * memory_khz * p.memoryBusWidth / 8);
        std::printf("  L2 cache             %d KiB\n", p.l2CacheSize >> 10);
        std::printf("  Per block            %d threads, %d registers, %zu KiB of shared memory\n", p.maxThreadsPerBlock,
                    p.regsPerBlock, p.sharedMemPerBlock >> 10);
        std::printf("  Largest grid         %d x %d x %d\n", p.maxGridSize[0], p.maxGridSize[1], p.maxGridSize[2]);
    }
}
