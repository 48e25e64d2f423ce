// Misuses and edge cases of the runtime API. No call here is given a dangling handle, which is undefined.
#include <cassert>
#include <cstdlib>

#include "ask.h"

__global__ void nothing() {}
__global__ void __launch_bounds__(64) bounded() {}
__global__ void store(char *address) { *(int *)address = 1; }
__global__ void store_shared(int offset, int *out) {
    extern __shared__ char bytes[];
    *(volatile int *)(bytes + offset) = 1, *out = 1;
}
__global__ void trap() { __trap(); }
__global__ void doubt(int value) { assert(value); }
__device__ int variable[4];

const auto H2D = cudaMemcpyHostToDevice, D2H = cudaMemcpyDeviceToHost, D2D = cudaMemcpyDeviceToDevice;
const size_t HUGE_SIZE = size_t(1) << 50;
alignas(4096) char host[16384];
char *device, *pinned, *p;
int number;
unsigned flags;
size_t size, pitch;
float time_taken;
cudaStream_t stream, other;
cudaEvent_t event, second;
cudaGraph_t graph, child;
cudaGraphExec_t exec;
cudaGraphNode_t node, next;

void prepare() {
    cudaMalloc(&device, 4096), cudaMallocHost(&pinned, 4096);
    cudaStreamCreate(&stream), cudaStreamCreate(&other), cudaEventCreate(&event), cudaEventCreate(&second);
}

void devices() {
    cudaDeviceProp properties;
    ASK(cudaGetDeviceCount(nullptr));
    ASK(cudaGetDevice(nullptr));
    ASK(cudaSetDevice(-1));
    ASK(cudaSetDevice(99));
    ASK(cudaInitDevice(99, 0, 0));
    ASK(cudaGetDeviceProperties(&properties, 99));
    ASK(cudaGetDeviceProperties(nullptr, 0));
    ASK(cudaDeviceGetAttribute(&number, cudaDevAttrWarpSize, 99));
    ASK(cudaDeviceGetAttribute(&number, cudaDeviceAttr(0), 0));
    ASK(cudaDeviceGetAttribute(&number, cudaDeviceAttr(9999), 0));
    ASK(cudaDeviceGetAttribute(nullptr, cudaDevAttrWarpSize, 0));
    ASK(cudaChooseDevice(&number, nullptr));
    ASK(cudaDriverGetVersion(nullptr));
    ASK(cudaRuntimeGetVersion(nullptr));
    VALUE(cudaGetDeviceFlags(&flags), flags);
    ASK(cudaSetDeviceFlags(0xffff));
    ASK(cudaSetDeviceFlags(3));
    ASK(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync));
    VALUE(cudaGetDeviceFlags(&flags), flags);
    ASK(cudaFree(nullptr));
    ASK(cudaSetDeviceFlags(cudaDeviceScheduleYield));
    VALUE(cudaGetDeviceFlags(&flags), flags);
    ASK(cudaDeviceCanAccessPeer(&number, 0, 0));
    VALUE(number);
    ASK(cudaDeviceCanAccessPeer(&number, 0, 99));
    ASK(cudaDeviceEnablePeerAccess(0, 0));
    ASK(cudaDeviceEnablePeerAccess(99, 0));
    ASK(cudaDeviceDisablePeerAccess(0));
    ASK(cudaDeviceGetP2PAttribute(&number, cudaDevP2PAttrAccessSupported, 0, 0));
    ASK(cudaDeviceGetByPCIBusId(&number, "nonsense"));
    ASK(cudaDeviceGetByPCIBusId(&number, "00ff:ff:1f.0"));
    ASK(cudaDeviceGetPCIBusId(host, 4, 0));
    ASK(cudaDeviceGetPCIBusId(host, 64, 99));
    VALUE(cudaDeviceGetLimit(&size, cudaLimitStackSize), size);
    VALUE(cudaDeviceGetLimit(&size, cudaLimitMallocHeapSize), size);
    ASK(cudaDeviceGetLimit(&size, cudaLimit(99)));
    ASK(cudaDeviceGetLimit(nullptr, cudaLimitStackSize));
    ASK(cudaDeviceSetLimit(cudaLimit(99), 1));
    ASK(cudaDeviceSetLimit(cudaLimitStackSize, HUGE_SIZE));
    ASK(cudaDeviceSetLimit(cudaLimitStackSize, 2001));
    VALUE(cudaDeviceGetLimit(&size, cudaLimitStackSize), size);
    ASK(cudaDeviceSetCacheConfig(cudaFuncCache(9)));
    ASK(cudaDeviceGetStreamPriorityRange(nullptr, nullptr));
    ASK(cudaSetValidDevices(nullptr, 0));
    ASK(cudaSetValidDevices(&(number = 99), 1));
    ASK(cudaDeviceReset());
    ASK(cudaDeviceReset());
    VALUE(cudaDeviceGetLimit(&size, cudaLimitStackSize), size);
    // The last error outlives calls that succeed, and the latest one wins.
    VALUE(cudaSetDevice(99), cudaFree(nullptr), cudaPeekAtLastError());
    VALUE(cudaMalloc(&p, HUGE_SIZE), cudaGetLastError());
    VALUE(cudaSetDevice(99), cudaDeviceReset(), cudaGetLastError());
}

void allocation() {
    prepare();
    cudaPointerAttributes attributes;
    cudaPitchedPtr pitched;
    ASK(cudaMalloc((void **)nullptr, 4));
    ASK(cudaMalloc(&(p = host), 0));
    VALUE(p == nullptr);
    ASK(cudaMalloc(&(p = host), HUGE_SIZE));
    VALUE(p == nullptr);
    ASK(cudaMalloc(&p, size_t(-1)));
    VALUE(cudaMalloc(&p, 1), size_t(p) % 512);
    ASK(cudaFree(p));
    ASK(cudaFree(p));
    ASK(cudaFree(device + 4));
    ASK(cudaFree(host));
    ASK(cudaMallocPitch(&p, &pitch, 0, 4));
    ASK(cudaMallocPitch(&p, &pitch, 4, 0));
    ASK(cudaMallocPitch(&p, nullptr, 4, 4));
    ASK(cudaMallocPitch(&p, &pitch, 1 << 30, 1 << 30));
    VALUE(cudaMallocPitch(&p, &pitch, 513, 2), pitch);
    ASK(cudaMalloc3D(&pitched, {0, 0, 0}));
    ASK(cudaMalloc3D(nullptr, {1, 1, 1}));
    ASK(cudaMemGetInfo(nullptr, nullptr));
    ASK(cudaMallocHost(&(p = host), 0));
    VALUE(p == nullptr);
    ASK(cudaMallocHost((void **)nullptr, 4));
    ASK(cudaHostAlloc(&p, 4, 0x100));
    ASK(cudaFreeHost(nullptr));
    ASK(cudaFreeHost(host));
    ASK(cudaFreeHost(device));
    ASK(cudaFreeHost(pinned + 4));
    ASK(cudaHostGetDevicePointer(&p, pinned + 4, 0));
    VALUE(p == pinned + 4);
    ASK(cudaHostGetDevicePointer(&p, pinned, 1));
    ASK(cudaHostGetDevicePointer(&p, host, 0));
    ASK(cudaHostGetFlags(&flags, host));
    ASK(cudaHostGetFlags(&flags, device));
    VALUE(cudaHostGetFlags(&flags, pinned), flags);
    ASK(cudaHostRegister(nullptr, 4096, 0));
    ASK(cudaHostRegister(host, 0, 0));
    ASK(cudaHostRegister(host, 4096, 0x100));
    ASK(cudaHostRegister(pinned, 4096, 0));
    ASK(cudaHostRegister(host, 8192, 0));
    ASK(cudaHostRegister(host, 8192, 0));
    ASK(cudaHostRegister(host + 4096, 8192, 0));
    ASK(cudaFreeHost(host));
    ASK(cudaHostUnregister(host + 4096));
    ASK(cudaHostUnregister(host));
    ASK(cudaHostUnregister(host));
    ASK(cudaHostUnregister(pinned));
    ASK(cudaHostUnregister(nullptr));
    ASK(cudaPointerGetAttributes(nullptr, device));
    ASK(cudaPointerGetAttributes(&attributes, nullptr));
    ASK(cudaPointerGetAttributes(&attributes, host));
    VALUE(attributes.type);
    VALUE(attributes.device);
    VALUE(attributes.hostPointer == host);
    VALUE(cudaPointerGetAttributes(&attributes, device + 9), attributes.type);
    VALUE(attributes.devicePointer == device + 9 && !attributes.hostPointer);
    VALUE(cudaPointerGetAttributes(&attributes, pinned), attributes.type);
    ASK(cudaFree(pinned));
}

void managed_and_pools() {
    prepare();
    cudaMemLocation here{cudaMemLocationTypeDevice, 0}, nowhere{cudaMemLocationTypeDevice, 99};
    cudaMemPool_t pool;
    ASK(cudaMallocManaged(&p, 0));
    ASK(cudaMallocManaged(&p, 4, 0));
    ASK(cudaMallocManaged(&p, 4, cudaMemAttachSingle));
    ASK(cudaMallocManaged(&p, 4096));
    ASK(cudaFreeHost(p));
    ASK(cudaMemPrefetchAsync(p, 4096, here, 0));
    ASK(cudaMemPrefetchAsync(p, 4096, nowhere, 0));
    ASK(cudaMemPrefetchAsync(p, 4096, here, 1));
    ASK(cudaMemPrefetchAsync(p, 0, here, 0));
    ASK(cudaMemPrefetchAsync(device, 4096, here, 0));
    ASK(cudaMemAdvise(p, 4096, cudaMemoryAdvise(99), here));
    ASK(cudaMemAdvise(p, 0, cudaMemAdviseSetReadMostly, here));
    ASK(cudaMemAdvise(device, 4096, cudaMemAdviseSetReadMostly, here));
    ASK(cudaMemAdvise(p, 4096, cudaMemAdviseSetPreferredLocation, nowhere));
    ASK(cudaMemRangeGetAttribute(&number, 8, cudaMemRangeAttributeReadMostly, p, 4096));
    VALUE(cudaMemRangeGetAttribute(&number, 4, cudaMemRangeAttributePreferredLocation, p, 4096), number);
    ASK(cudaStreamAttachMemAsync(stream, device));
    ASK(cudaStreamAttachMemAsync(stream, p, 8));
    ASK(cudaStreamAttachMemAsync(stream, p, 0, 9));
    ASK(cudaStreamAttachMemAsync(0, p, 0, cudaMemAttachSingle));
    ASK(cudaMallocAsync(&p, 0, stream));
    ASK(cudaMallocAsync(&p, HUGE_SIZE, stream));
    ASK(cudaFreeAsync(nullptr, stream));
    ASK(cudaFreeAsync(host, stream));
    ASK(cudaFreeAsync(device, stream));
    ASK(cudaMallocAsync(&p, 4, stream));
    ASK(cudaFree(p));
    ASK(cudaDeviceGetDefaultMemPool(&pool, 99));
    ASK(cudaDeviceGetDefaultMemPool(&pool, 0));
    ASK(cudaMemPoolDestroy(pool));
    ASK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttr(99), &size));
    ASK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &size));
    ASK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &(size = 1)));
    ASK(cudaMemPoolCreate(&pool, nullptr));
}

void copies() {
    prepare();
    ASK(cudaMemcpy(nullptr, nullptr, 0, H2D));
    ASK(cudaMemcpy(nullptr, host, 4, H2D));
    ASK(cudaMemcpy(device, nullptr, 4, H2D));
    ASK(cudaMemcpy(nullptr, device, 4, D2H));
    ASK(cudaMemcpy(device, host, 4, cudaMemcpyKind(9)));
    ASK(cudaMemcpy(device, host, 0, cudaMemcpyKind(9)));
    ASK(cudaMemcpy(device, host, 4097, H2D));
    ASK(cudaMemcpy(device + 4095, host, 2, H2D));
    ASK(cudaMemcpy(host, device, 4097, D2H));
    ASK(cudaMemcpy(device, host, 4, D2H));
    ASK(cudaMemcpy(host, device, 4, H2D));
    ASK(cudaMemcpy(device, host, 4, D2D));
    ASK(cudaMemcpy(host, device, 4, D2D));
    ASK(cudaMemcpy(device, device + 8, 4, H2D));
    ASK(cudaMemcpy(device, device + 8, 4, D2H));
    ASK(cudaMemcpy(host, host + 8, 4, H2D));
    ASK(cudaMemcpy(host, host + 8, 4, D2H));
    ASK(cudaMemcpy(pinned, device, 4, H2D));
    ASK(cudaMemcpy(device, pinned, 4, D2H));
    ASK(cudaMemcpy(device, pinned, 4, D2D));
    ASK(cudaMemcpy(device, host, 4, cudaMemcpyHostToHost));
    ASK(cudaMemcpy(host, host + 8, 4, cudaMemcpyDefault));
    ASK(cudaMemcpy(device, device, 4, D2D));
    ASK(cudaMemcpyAsync(device, host, 4097, H2D, stream));
    ASK(cudaMemcpyPeer(device, 0, device + 8, 0, 4));
    ASK(cudaMemcpyPeer(device, 99, device + 8, 0, 4));
    ASK(cudaMemcpy2D(device, 8, host, 16, 16, 2, H2D));
    ASK(cudaMemcpy2D(device, 16, host, 8, 16, 2, H2D));
    ASK(cudaMemcpy2D(device, 8, host, 8, 16, 1, H2D));
    ASK(cudaMemcpy2D(device, 0, host, 0, 16, 1, H2D));
    ASK(cudaMemcpy2D(device, 0, host, 0, 16, 2, H2D));
    ASK(cudaMemcpy2D(device, 8, host, 8, 16, 0, H2D));
    ASK(cudaMemcpy2D(nullptr, 8, nullptr, 8, 0, 2, H2D));
    ASK(cudaMemcpy2D(device, 4096, host, 16, 16, 2, H2D));
    ASK(cudaMemcpy2D(device, 16, host, 16, 16, 2, cudaMemcpyKind(9)));
    cudaMemcpy3DParms copy{};
    ASK(cudaMemcpy3D(nullptr));
    ASK(cudaMemcpy3D(&copy));
    copy.srcPtr = {host, 16, 16, 2}, copy.dstPtr = {device, 16, 16, 2}, copy.kind = H2D;
    ASK(copy.extent = {16, 2, 0}, cudaMemcpy3D(&copy));
    ASK(copy.extent = {16, 2, 2}, cudaMemcpy3D(&copy));
    ASK(copy.extent = {17, 2, 2}, cudaMemcpy3D(&copy));
    ASK(copy.extent = {16, 3, 2}, cudaMemcpy3D(&copy));
    ASK(copy.extent = {16, 2, 200}, cudaMemcpy3D(&copy));
    ASK(copy.extent = {16, 2, 2}, copy.dstPos = {1, 0, 0}, cudaMemcpy3D(&copy));
    ASK(cudaMemset(nullptr, 0, 0));
    ASK(cudaMemset(nullptr, 0, 4));
    ASK(cudaMemset(device, 0, 4097));
    ASK(cudaMemset(host, 0, 4));
    ASK(cudaMemset(pinned, 0, 4));
    VALUE(cudaMemset(device, 0x1234, 4), cudaMemcpy(&number, device, 4, D2H), number);
    ASK(cudaMemset2D(device, 8, 0, 16, 2));
    ASK(cudaMemset2D(device, 8, 0, 16, 1));
    ASK(cudaMemset2D(device, 4096, 0, 16, 2));
    ASK(cudaMemset2D(nullptr, 0, 0, 0, 0));
    ASK(cudaMemset3D({device, 16, 16, 2}, 0, {17, 2, 2}));
    ASK(cudaMemset3D({device, 16, 16, 2}, 0, {16, 3, 2}));
    ASK(cudaMemcpyToSymbol(variable, host, 17));
    ASK(cudaMemcpyToSymbol(variable, host, 4, 13));
    ASK(cudaMemcpyToSymbol(variable, host, 0, 17));
    ASK(cudaMemcpyToSymbol(variable, host, 4, 0, D2H));
    ASK(cudaMemcpyToSymbol(variable, device, 4, 0, D2D));
    ASK(cudaMemcpyToSymbol(number, host, 4));
    ASK(cudaMemcpyToSymbol(number, host, 0));
    ASK(cudaMemcpyToSymbol("variable", host, 4));
    ASK(cudaMemcpyFromSymbol(host, variable, 4, 0, H2D));
    ASK(cudaMemcpyFromSymbol(nullptr, variable, 4));
    ASK(cudaGetSymbolAddress((void **)&p, number));
    ASK(cudaGetSymbolAddress((void **)&p, (const void *)nullptr));
    ASK(cudaGetSymbolSize(&size, (const void *)nothing));
    ASK(cudaGetSymbolAddress((void **)&p, variable), cudaFree(p));
    ASK(cudaDeviceSynchronize());
}

void streams_and_events() {
    prepare();
    ASK(cudaStreamCreate(nullptr));
    ASK(cudaStreamCreateWithFlags(&other, 2));
    ASK(cudaStreamCreateWithPriority(&other, 0, 99));
    VALUE(cudaStreamGetPriority(other, &number), number);
    ASK(cudaStreamDestroy(0));
    ASK(cudaStreamDestroy(cudaStreamLegacy));
    ASK(cudaStreamDestroy(cudaStreamPerThread));
    ASK(cudaStreamGetFlags(stream, nullptr));
    VALUE(cudaStreamGetFlags(0, &flags), flags);
    VALUE(cudaStreamGetFlags(cudaStreamPerThread, &flags), flags);
    ASK(cudaStreamQuery(stream));
    ASK(cudaStreamWaitEvent(stream, nullptr));
    ASK(cudaStreamWaitEvent(stream, event));
    ASK(cudaStreamWaitEvent(stream, event, 9));
    ASK(cudaStreamAddCallback(stream, nullptr, nullptr, 0));
    ASK(cudaStreamAddCallback(stream, [](cudaStream_t, cudaError_t, void *) {}, nullptr, 1));
    ASK(cudaLaunchHostFunc(stream, nullptr, nullptr));
    ASK(cudaEventCreate(nullptr));
    ASK(cudaEventCreateWithFlags(&second, 0x100));
    ASK(cudaEventCreateWithFlags(&second, cudaEventInterprocess));
    ASK(cudaEventDestroy(nullptr));
    ASK(cudaEventRecord(nullptr));
    ASK(cudaEventQuery(nullptr));
    ASK(cudaEventSynchronize(nullptr));
    ASK(cudaEventQuery(event));
    ASK(cudaEventSynchronize(event));
    ASK(cudaEventElapsedTime(&time_taken, event, event));
    ASK(cudaEventRecordWithFlags(event, stream, 9));
    ASK(cudaEventRecordWithFlags(event, stream, cudaEventRecordExternal));
    ASK(cudaEventRecord(event), cudaEventSynchronize(event), cudaEventElapsedTime(&time_taken, event, event));
    VALUE(time_taken == 0);
    ASK(cudaEventElapsedTime(nullptr, event, event));
    ASK(cudaEventElapsedTime(&time_taken, event, nullptr));
    cudaEventCreateWithFlags(&second, cudaEventDisableTiming), cudaEventRecord(second), cudaDeviceSynchronize();
    ASK(cudaEventElapsedTime(&time_taken, event, second));

    // Work that has not finished is no error.
    static volatile bool open;
    cudaEventCreate(&second);
    cudaLaunchHostFunc(stream, [](void *) { while (!open) usleep(100); }, nullptr), cudaEventRecord(second, stream);
    ASK(cudaStreamQuery(stream));
    ASK(cudaStreamQuery(0));
    ASK(cudaStreamQuery(other));
    ASK(cudaEventQuery(second));
    ASK(cudaEventElapsedTime(&time_taken, event, second));
    ASK(cudaEventDestroy(second));
    ASK(cudaStreamDestroy(stream));
    open = true;
    ASK(cudaDeviceSynchronize());
}

void launches() {
    prepare();
    cudaFuncAttributes attributes;
    LAUNCH(nothing<<<0, 1>>>());
    LAUNCH(nothing<<<1, 0>>>());
    LAUNCH(nothing<<<1, 1025>>>());
    LAUNCH(nothing<<<1, dim3(32, 33)>>>());
    LAUNCH(nothing<<<1, dim3(1, 1, 65)>>>());
    LAUNCH(nothing<<<dim3(1, 65536), 1>>>());
    LAUNCH(nothing<<<dim3(1, 1, 65536), 1>>>());
    LAUNCH(nothing<<<0x80000000u, 1>>>());
    LAUNCH(nothing<<<1, 1, 49152>>>());
    LAUNCH(nothing<<<1, 1, 49153>>>());
    LAUNCH(bounded<<<1, 64>>>());
    LAUNCH(bounded<<<1, 65>>>());
    ASK(cudaLaunchKernel((void *)nullptr, 1, 1, nullptr));
    ASK(cudaLaunchKernel((void *)prepare, 1, 1, nullptr));
    ASK(cudaLaunchKernel((void *)nothing, 1, 1, nullptr));
    ASK(cudaLaunchKernel((void *)store, 1, 1, nullptr));
    ASK(cudaLaunchCooperativeKernel((void *)nothing, 1 << 20, 1024, nullptr));
    ASK(cudaLaunchCooperativeKernel((void *)nothing, 0, 1, nullptr));
    ASK(cudaFuncGetAttributes(nullptr, nothing));
    ASK(cudaFuncGetAttributes(&attributes, (void *)prepare));
    ASK(cudaFuncGetAttributes(&attributes, (void *)nullptr));
    VALUE(cudaFuncGetAttributes(&attributes, bounded), attributes.maxThreadsPerBlock);
    VALUE(attributes.maxDynamicSharedSizeBytes);
    VALUE(attributes.preferredShmemCarveout);
    ASK(cudaFuncSetAttribute(nothing, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 20));
    ASK(cudaFuncSetAttribute(nothing, cudaFuncAttributeMaxDynamicSharedMemorySize, -1));
    ASK(cudaFuncSetAttribute(nothing, cudaFuncAttributeMaxDynamicSharedMemorySize, 100));
    VALUE(cudaFuncGetAttributes(&attributes, nothing), attributes.maxDynamicSharedSizeBytes);
    LAUNCH(nothing<<<1, 1, 101>>>());
    ASK(cudaFuncSetAttribute(nothing, cudaFuncAttributePreferredSharedMemoryCarveout, 101));
    ASK(cudaFuncSetAttribute(nothing, cudaFuncAttributePreferredSharedMemoryCarveout, 50));
    VALUE(cudaFuncGetAttributes(&attributes, nothing), attributes.preferredShmemCarveout);
    ASK(cudaFuncSetAttribute(nothing, cudaFuncAttribute(99), 0));
    ASK(cudaFuncSetCacheConfig(nothing, cudaFuncCache(9)));
    ASK(cudaFuncSetCacheConfig((void *)prepare, cudaFuncCachePreferL1));
    ASK(cudaFuncGetParamInfo((void *)store, 1, &size, &pitch));
    ASK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, store, 0, 0));
    ASK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, store, 2048, 0));
    VALUE(number);
    ASK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, store, 32, 1 << 20));
    VALUE(number);
    ASK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(nullptr, store, 32, 0));
    ASK(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(&number, store, 32, 0, 9));
    ASK(cudaDeviceSynchronize());
}

void arrays() {
    prepare();
    const auto FLOAT = cudaChannelFormatKindFloat, UNSIGNED = cudaChannelFormatKindUnsigned;
    cudaChannelFormatDesc single{32, 0, 0, 0, FLOAT}, word{32, 0, 0, 0, UNSIGNED}, format;
    cudaArray_t array;
    cudaTextureObject_t texture;
    ASK(cudaMallocArray(&array, &(format = {8, 8, 8, 0, UNSIGNED}), 4));
    ASK(cudaMallocArray(&array, &(format = {8, 16, 0, 0, UNSIGNED}), 4));
    ASK(cudaMallocArray(&array, &(format = {8, 0, 0, 0, FLOAT}), 4));
    ASK(cudaMallocArray(&array, &(format = {64, 0, 0, 0, FLOAT}), 4));
    ASK(cudaMallocArray(&array, &single, 0));
    ASK(cudaMallocArray(&array, &single, 1 << 24, 1));
    ASK(cudaMallocArray(&array, &single, 4, 4, 0x1000));
    ASK(cudaMallocArray(&array, &single, 4, 4, cudaArrayLayered));
    ASK(cudaMalloc3DArray(&array, &single, {4, 0, 4}));
    ASK(cudaMalloc3DArray(&array, &single, {4, 4, 0}, cudaArrayLayered));
    ASK(cudaMalloc3DArray(&array, &single, {4, 5, 6}, cudaArrayCubemap));
    ASK(cudaMalloc3DArray(&array, &single, {4, 4, 4}, cudaArrayTextureGather));
    ASK(cudaFreeArray(nullptr));
    ASK(cudaFreeMipmappedArray(nullptr));
    ASK(cudaArrayGetInfo(&format, nullptr, nullptr, nullptr));
    ASK(cudaMallocArray(&array, &word, 4, 4));
    ASK(cudaMemcpy2DToArray(array, 0, 0, host, 32, 20, 1, H2D));
    ASK(cudaMemcpy2DToArray(array, 0, 3, host, 16, 16, 2, H2D));
    ASK(cudaMemcpy2DToArray(array, 0, 0, host, 8, 16, 2, H2D));
    ASK(cudaMemcpy2DToArray(array, 0, 0, host, 16, 16, 2, D2H));
    ASK(cudaMemcpy2DToArray(array, 2, 0, host, 16, 4, 1, H2D));
    ASK(cudaMemcpy2DToArray(nullptr, 0, 0, host, 16, 16, 2, H2D));
    cudaResourceDesc resource{cudaResourceTypeArray};
    cudaTextureDesc how{};
    ASK(cudaCreateTextureObject(&texture, &resource, &how, nullptr));
    resource.res.array.array = array;
    ASK(cudaCreateTextureObject(&texture, nullptr, &how, nullptr));
    ASK(cudaCreateTextureObject(&texture, &resource, nullptr, nullptr));
    ASK(cudaCreateSurfaceObject(&texture, &resource));
    auto create = [&] { return cudaCreateTextureObject(&texture, &resource, &how, nullptr); };
    ASK(how.filterMode = cudaFilterModeLinear, create());
    ASK(how = {}, how.readMode = cudaReadModeNormalizedFloat, create());
    ASK(how = {}, how.addressMode[0] = cudaTextureAddressMode(9), create());
    how = {}, resource.resType = cudaResourceTypeLinear;
    ASK(resource.res.linear = {device, single, 64}, create());
    ASK(resource.res.linear = {device + 4, single, 64}, create());
    ASK(resource.res.linear = {device, single, 0}, create());
    ASK(resource.res.linear = {device, single, 8192}, create());
    ASK(resource.res.linear = {nullptr, single, 64}, create());
    resource.resType = cudaResourceTypePitch2D;
    ASK(resource.res.pitch2D = {device, single, 4, 4, 20}, create());
    ASK(resource.res.pitch2D = {device, single, 16, 4, 32}, create());
    ASK(cudaDestroyTextureObject(0));
    ASK(cudaDestroySurfaceObject(0));
}

void graphs() {
    prepare();
    cudaGraphExecUpdateResultInfo update;
    ASK(cudaGraphCreate(&graph, 1));
    ASK(cudaGraphCreate(nullptr, 0));
    ASK(cudaGraphDestroy(nullptr));
    ASK(cudaGraphExecDestroy(nullptr));
    ASK(cudaGraphLaunch(nullptr, stream));
    ASK(cudaGraphInstantiate(&exec, nullptr));
    cudaGraphCreate(&graph, 0), cudaGraphCreate(&child, 0);
    ASK(cudaGraphInstantiate(&exec, graph, 0x100));
    ASK(cudaGraphInstantiate(&exec, graph), cudaGraphLaunch(exec, stream));
    ASK(cudaGraphAddEmptyNode(&node, graph, nullptr, 1));
    cudaGraphAddEmptyNode(&node, graph, nullptr, 0), cudaGraphAddEmptyNode(&next, graph, &node, 1);
    ASK(cudaGraphExecUpdate(exec, graph, &update));
    VALUE(update.result);
    cudaGraphNode_t twice[]{node, node}, made;
    ASK(cudaGraphAddEmptyNode(&made, graph, twice, 2));
    ASK(cudaGraphAddEmptyNode(&made, child, &node, 1));
    ASK(cudaGraphAddDependencies(graph, &node, &next, nullptr, 1));
    ASK(cudaGraphAddDependencies(graph, &node, &node, nullptr, 1));
    ASK(cudaGraphRemoveDependencies(graph, &next, &node, nullptr, 1));
    ASK(cudaGraphAddDependencies(graph, &next, &node, nullptr, 1));
    ASK(cudaGraphInstantiate(&exec, graph));
    ASK(cudaGraphGetNodes(graph, nullptr, nullptr));
    ASK(cudaGraphNodeFindInClone(&made, node, child));
    cudaKernelNodeParams kernel{(void *)nothing, 1, 2048};
    ASK(cudaGraphKernelNodeGetParams(node, &kernel));
    ASK(kernel = {(void *)nothing, 1, 2048}, cudaGraphAddKernelNode(&made, child, nullptr, 0, &kernel));
    ASK(kernel = {(void *)prepare, 1, 1}, cudaGraphAddKernelNode(&made, child, nullptr, 0, &kernel));
    cudaMemsetParams fill;
    ASK(fill = {device, 0, 0, 3, 4, 1}, cudaGraphAddMemsetNode(&made, child, nullptr, 0, &fill));
    ASK(fill = {device, 0, 0, 4, 0, 1}, cudaGraphAddMemsetNode(&made, child, nullptr, 0, &fill));
    ASK(fill = {device, 0, 0, 4, 2000, 1}, cudaGraphAddMemsetNode(&made, child, nullptr, 0, &fill));
    ASK(cudaGraphAddMemcpyNode1D(&made, child, nullptr, 0, device, host, 0, H2D));
    ASK(cudaGraphAddMemcpyNode1D(&made, child, nullptr, 0, device, host, 4097, H2D));
    ASK(cudaGraphAddMemFreeNode(&made, child, nullptr, 0, device));
}

// What a call gives during a capture, and then what ends the capture.
#define CAPTURING(...)                                           \
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal); \
    ask("capturing " #__VA_ARGS__, [&] { return __VA_ARGS__; }); \
    ask("ending after " #__VA_ARGS__, [&] { return cudaStreamEndCapture(stream, &graph); })

void captures() {
    prepare();
    cudaStreamCaptureStatus status;
    ASK(cudaStreamBeginCapture(0, cudaStreamCaptureModeGlobal));
    ASK(cudaStreamBeginCapture(stream, cudaStreamCaptureMode(9)));
    ASK(cudaStreamEndCapture(stream, &graph));
    ASK(cudaStreamIsCapturing(stream, nullptr));
    CAPTURING(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    CAPTURING(cudaStreamSynchronize(stream));
    CAPTURING(cudaStreamQuery(stream));
    CAPTURING(cudaStreamSynchronize(other));
    CAPTURING(cudaDeviceSynchronize());
    CAPTURING(cudaMalloc(&p, 4));
    CAPTURING(cudaMallocHost(&p, 4));
    CAPTURING(cudaFree(nullptr));
    CAPTURING(cudaMemcpy(device, host, 4, H2D));
    CAPTURING(cudaMemset(device, 0, 4));
    CAPTURING(cudaMemcpyAsync(device, host, 4, H2D, stream));
    CAPTURING(cudaMemcpyAsync(device, host, 4097, H2D, stream));
    CAPTURING(cudaStreamIsCapturing(0, &status));
    CAPTURING(cudaStreamAddCallback(stream, [](cudaStream_t, cudaError_t, void *) {}, nullptr, 0));
    CAPTURING(cudaLaunchKernel((void *)nothing, 0, 1, nullptr, 0, stream));
    CAPTURING(cudaEventRecord(second, other), cudaStreamWaitEvent(stream, second));
    CAPTURING(cudaEventRecord(event, stream), cudaEventQuery(event));
    CAPTURING(cudaEventRecord(event, stream), cudaEventSynchronize(event));
    CAPTURING(cudaEventRecord(event, stream), cudaStreamWaitEvent(other, event), cudaMemsetAsync(device, 0, 4, other));
    CAPTURING(cudaEventRecord(event, stream), cudaStreamWaitEvent(other, event), cudaStreamEndCapture(other, &child));
    CAPTURING(cudaStreamQuery(stream), cudaMemsetAsync(device, 0, 4, stream));
    ASK(cudaDeviceSynchronize());
}

void what_sticks() {
    ASK(cudaDeviceSynchronize());
    ASK(cudaPeekAtLastError());
    ASK(cudaMalloc(&p, 4));
    ASK(cudaFree(device));
    ASK(cudaMallocHost(&p, 4));
    ASK(cudaMemcpy(host, device, 4, D2H));
    ASK(cudaStreamQuery(stream));
    ASK(cudaStreamCreate(&other));
    ASK(cudaEventRecord(event));
    ASK(cudaEventCreate(&second));
    ASK(cudaMemGetInfo(&size, &pitch));
    LAUNCH(nothing<<<1, 1>>>());
    ASK(cudaGetDevice(&number));
    ASK(cudaGetDeviceCount(&number));
    ASK(cudaDeviceGetAttribute(&number, cudaDevAttrWarpSize, 0));
    ASK(cudaSetDevice(0));
    ASK(cudaStreamDestroy(stream));
    ASK(cudaDeviceReset());
    ASK(cudaMalloc(&p, 4));
}

void null_store() { prepare(), store<<<1, 1>>>(nullptr), what_sticks(); }
void misaligned_store() { prepare(), store<<<1, 1>>>(device + 1), ASK(cudaDeviceSynchronize()); }
void beyond_shared() { prepare(), store_shared<<<1, 1, 4>>>(1 << 20, (int *)device), ASK(cudaDeviceSynchronize()); }
void trapped() { trap<<<1, 1>>>(), ASK(cudaDeviceSynchronize()); }
void failed_assertion() { doubt<<<1, 1>>>(0), ASK(cudaDeviceSynchronize()), ASK(cudaMalloc(&p, 4)); }

int main() {
    SECTION(devices);
    SECTION(allocation);
    SECTION(managed_and_pools);
    SECTION(copies);
    SECTION(streams_and_events);
    SECTION(launches);
    SECTION(arrays);
    SECTION(graphs);
    SECTION(captures);
    SECTION(null_store);
    SECTION(misaligned_store);
    SECTION(beyond_shared);
    SECTION(trapped);
    SECTION(failed_assertion);
}
