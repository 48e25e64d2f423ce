// Several devices: a GTX 480 and then two K20X. With an argument, prints the visible devices instead.
#include "test.h"

__device__ int mark = 5;
__global__ void bump() { mark++; }

static int read_mark() {
    int value;
    OK(cudaMemcpyFromSymbol(&value, mark, sizeof value));
    return value;
}

static int attribute(cudaDeviceAttr which, int device) {
    int value;
    OK(cudaDeviceGetAttribute(&value, which, device));
    return value;
}

static void properties() {
    cudaDeviceProp p;
    OK(cudaGetDeviceProperties(&p, 1));
    EXPECT(!std::strcmp(p.name, "Tesla K20X") && p.totalGlobalMem == 6039339008);
    EXPECT(attribute(cudaDevAttrClockRate, 1) == 732000 && attribute(cudaDevAttrMaxGridDimX, 0) == 65535);
    EXPECT(attribute(cudaDevAttrPciBusId, 1) != attribute(cudaDevAttrPciBusId, 2));
    int value;
    FAILS(cudaErrorInvalidDevice, cudaGetDeviceProperties(&p, 3));
    FAILS(cudaErrorInvalidValue, cudaDeviceGetAttribute(&value, cudaDeviceAttr(5000), 0));
}

static void separate_state() {
    int current;
    bump<<<1, 1>>>();
    bump<<<65536, 1>>>();
    RETURNS(cudaErrorInvalidConfiguration, cudaGetLastError());
    int *on_first = zeroed<int>();
    OK(cudaMemset(on_first, 1, sizeof(int)));
    EXPECT(read_mark() == 6);

    OK(cudaSetDevice(2));
    OK(cudaGetDevice(&current));
    EXPECT(current == 2 && read_mark() == 5);
    int *on_last = zeroed<int>();
    OK(cudaMemcpyPeer(on_last, 2, on_first, 0, sizeof(int)));
    EXPECT(fetch(on_last)[0] == 0x01010101);
    bump<<<1, 1>>>();
    OK(cudaDeviceReset());
    EXPECT(read_mark() == 5);
    FAILS(cudaErrorInvalidValue, cudaFree(on_last));

    OK(cudaSetDevice(0));
    EXPECT(read_mark() == 6 && fetch(on_first)[0] == 0x01010101);
}

static void settings() {
    size_t bytes;
    OK(cudaDeviceSetLimit(cudaLimitStackSize, 4096));
    OK(cudaDeviceGetLimit(&bytes, cudaLimitStackSize));
    EXPECT(bytes == 4096);
    FAILS(cudaErrorUnsupportedLimit, cudaDeviceGetLimit(&bytes, cudaLimitPersistingL2CacheSize));
    cudaFuncCache cache;
    OK(cudaDeviceSetCacheConfig(cudaFuncCachePreferL1));
    OK(cudaDeviceGetCacheConfig(&cache));
    EXPECT(cache == cudaFuncCachePreferL1);
}

int main(int argc, char **) {
    int count = -1;
    cudaError_t status = cudaGetDeviceCount(&count);
    if (argc > 1) {
        std::printf("%s:", cudaGetErrorName(status));
        for (int device = 0; device < count; device++) {
            OK(cudaSetDevice(device));
            OK(cudaFree(zeroed<int>()));
            std::printf(" %d", attribute(cudaDevAttrMultiProcessorCount, device));
        }
        return 0;
    }
    EXPECT(status == cudaSuccess && count == 3);
    properties();
    separate_state();
    settings();
}
