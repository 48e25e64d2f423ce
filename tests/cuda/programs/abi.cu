// Our structs and constants against NVIDIA's headers: each property must equal the attribute of the same meaning.
#include "test.h"

static int attribute(cudaDeviceAttr which) {
    int value;
    OK(cudaDeviceGetAttribute(&value, which, 0));
    return value;
}

#define SAME(field, name) EXPECT((long long)p.field == attribute(cudaDevAttr##name))
#define IS(field, name, value) SAME(field, name); EXPECT(p.field == value)

// The values are a Tesla K20X's.
static void properties() {
    cudaDeviceProp p;
    OK(cudaGetDeviceProperties(&p, 0));
    IS(sharedMemPerBlock, MaxSharedMemoryPerBlock, 49152);
    IS(regsPerBlock, MaxRegistersPerBlock, 65536);
    IS(warpSize, WarpSize, 32);
    IS(memPitch, MaxPitch, 2147483647);
    IS(maxThreadsPerBlock, MaxThreadsPerBlock, 1024);
    IS(maxThreadsDim[0], MaxBlockDimX, 1024);
    IS(maxThreadsDim[1], MaxBlockDimY, 1024);
    IS(maxThreadsDim[2], MaxBlockDimZ, 64);
    IS(maxGridSize[0], MaxGridDimX, 2147483647);
    IS(maxGridSize[1], MaxGridDimY, 65535);
    IS(maxGridSize[2], MaxGridDimZ, 65535);
    IS(totalConstMem, TotalConstantMemory, 65536);
    IS(major, ComputeCapabilityMajor, 3);
    IS(minor, ComputeCapabilityMinor, 5);
    IS(textureAlignment, TextureAlignment, 512);
    IS(texturePitchAlignment, TexturePitchAlignment, 32);
    IS(multiProcessorCount, MultiProcessorCount, 14);
    IS(integrated, Integrated, 0);
    SAME(canMapHostMemory, CanMapHostMemory);
    IS(maxTexture1D, MaxTexture1DWidth, 65536);
    SAME(maxTexture1DMipmap, MaxTexture1DMipmappedWidth);
    IS(maxTexture2D[0], MaxTexture2DWidth, 65536);
    IS(maxTexture2D[1], MaxTexture2DHeight, 65536);
    IS(maxTexture2DLinear[0], MaxTexture2DLinearWidth, 65000);
    IS(maxTexture2DLinear[1], MaxTexture2DLinearHeight, 65000);
    IS(maxTexture2DLinear[2], MaxTexture2DLinearPitch, 1048544);
    IS(maxTexture3D[0], MaxTexture3DWidth, 4096);
    IS(maxTexture3D[1], MaxTexture3DHeight, 4096);
    IS(maxTexture3D[2], MaxTexture3DDepth, 4096);
    IS(maxTextureCubemap, MaxTextureCubemapWidth, 16384);
    IS(maxTexture1DLayered[0], MaxTexture1DLayeredWidth, 16384);
    IS(maxTexture1DLayered[1], MaxTexture1DLayeredLayers, 2048);
    IS(maxTexture2DLayered[0], MaxTexture2DLayeredWidth, 16384);
    IS(maxTexture2DLayered[1], MaxTexture2DLayeredHeight, 16384);
    IS(maxTexture2DLayered[2], MaxTexture2DLayeredLayers, 2048);
    IS(maxTextureCubemapLayered[0], MaxTextureCubemapLayeredWidth, 16384);
    IS(maxTextureCubemapLayered[1], MaxTextureCubemapLayeredLayers, 2046);
    IS(maxSurface1D, MaxSurface1DWidth, 65536);
    IS(maxSurface2D[0], MaxSurface2DWidth, 65536);
    IS(maxSurface2D[1], MaxSurface2DHeight, 32768);
    IS(maxSurface3D[0], MaxSurface3DWidth, 65536);
    IS(maxSurface3D[1], MaxSurface3DHeight, 32768);
    IS(maxSurface3D[2], MaxSurface3DDepth, 2048);
    IS(surfaceAlignment, SurfaceAlignment, 512);
    IS(concurrentKernels, ConcurrentKernels, 1);
    IS(ECCEnabled, EccEnabled, 1);
    IS(pciBusID, PciBusId, 1);
    IS(pciDeviceID, PciDeviceId, 0);
    IS(pciDomainID, PciDomainId, 0);
    IS(tccDriver, TccDriver, 0);
    IS(asyncEngineCount, AsyncEngineCount, 2);
    IS(unifiedAddressing, UnifiedAddressing, 1);
    IS(memoryBusWidth, GlobalMemoryBusWidth, 384);
    IS(l2CacheSize, L2CacheSize, 1572864);
    IS(maxThreadsPerMultiProcessor, MaxThreadsPerMultiProcessor, 2048);
    IS(streamPrioritiesSupported, StreamPrioritiesSupported, 1);
    IS(globalL1CacheSupported, GlobalL1CacheSupported, 0);
    IS(localL1CacheSupported, LocalL1CacheSupported, 1);
    IS(sharedMemPerMultiprocessor, MaxSharedMemoryPerMultiprocessor, 49152);
    IS(regsPerMultiprocessor, MaxRegistersPerMultiprocessor, 65536);
    SAME(managedMemory, ManagedMemory);
    IS(isMultiGpuBoard, IsMultiGpuBoard, 0);
    SAME(concurrentManagedAccess, ConcurrentManagedAccess);
    IS(cooperativeLaunch, CooperativeLaunch, 1);
    IS(sharedMemPerBlockOptin, MaxSharedMemoryPerBlockOptin, 49152);
    IS(maxBlocksPerMultiProcessor, MaxBlocksPerMultiprocessor, 16);
    SAME(hostRegisterSupported, HostRegisterSupported);
    SAME(memoryPoolsSupported, MemoryPoolsSupported);
#if CUDART_VERSION < 13000
    IS(clockRate, ClockRate, 732000);
    IS(deviceOverlap, GpuOverlap, 1);
    IS(kernelExecTimeoutEnabled, KernelExecTimeout, 0);
    IS(computeMode, ComputeMode, 0);
    IS(maxTexture1DLinear, MaxTexture1DLinearWidth, 134217728);
    IS(memoryClockRate, MemoryClockRate, 2600000);
    IS(singleToDoublePrecisionPerfRatio, SingleToDoublePrecisionPerfRatio, 3);
#endif
}

// A call must write all of its result, and nothing after it.
template <class T, class Call> static void fills_exactly(Call call) {
    alignas(16) unsigned char bytes[sizeof(T) + 64];
    std::memset(bytes, 0x55, sizeof bytes);
    OK(call((T *)bytes));
    EXPECT(bytes[sizeof(T) - 1] != 0x55 && bytes[sizeof(T)] == 0x55);
}

__global__ void kernel(char, double) {}

static_assert(sizeof(cudaLaunchAttribute) == 72 && offsetof(cudaLaunchAttribute, val) == 8, "");
static_assert(offsetof(cudaLaunchConfig_t, attrs) == 40 && offsetof(cudaLaunchConfig_t, numAttrs) == 48, "");

int main() {
    properties();
    fills_exactly<cudaDeviceProp>([](auto *out) { return cudaGetDeviceProperties(out, 0); });
    fills_exactly<cudaFuncAttributes>([](auto *out) { return cudaFuncGetAttributes(out, kernel); });
    fills_exactly<cudaPointerAttributes>([](auto *out) { return cudaPointerGetAttributes(out, zeroed<int>()); });

    size_t offset, size;
    OK(cudaFuncGetParamInfo((void *)kernel, 1, &offset, &size));
    EXPECT(offset == 8 && size == 8);
    const char *name;
    OK(cudaFuncGetName(&name, (void *)kernel));
    EXPECT(!std::strcmp(name, "_Z6kernelcd"));
    cudaChannelFormatDesc format = cudaCreateChannelDesc<float2>();
    EXPECT(format.y == 32 && format.z == 0 && format.f == cudaChannelFormatKindFloat);
    int runtime, driver;
    OK(cudaRuntimeGetVersion(&runtime));
    OK(cudaDriverGetVersion(&driver));
    EXPECT(runtime / 1000 == CUDART_VERSION / 1000 && driver >= runtime);

    // The test defines ERRORS as a NAMED(...) for every code that simgpu has.
#define NAMED(code) EXPECT(!std::strcmp(cudaGetErrorName(code), #code));
    NAMED(cudaSuccess) ERRORS
    EXPECT(!std::strcmp(cudaGetErrorString(cudaErrorMemoryAllocation), "out of memory"));
    EXPECT(!std::strcmp(cudaGetErrorString(cudaError_t(998)), "unrecognized error code"));
}
