// The driver API, with NVIDIA's own structs and constants, on two Tesla K20X.
#include <cuda.h>
#include <dlfcn.h>

#include <string>
#include <thread>

#include "test.h"

#define GIVES(expected, call) EXPECT((call) == CUDA_ERROR_##expected)
#define DONE(call) EXPECT((call) == CUDA_SUCCESS)

#define PTX ".version 6.3\n.target sm_75\n.address_size 64\n"

// out[thread] = twice(value) + bias
static const char CALLER[] = PTX R"(
.extern .func (.param .b32 r) twice(.param .b32 x);
.visible .global .s32 bias = 100;
.visible .entry store(.param .u8 value, .param .u64 out) {
    .reg .b32 a, b; .reg .b64 p;
    ld.param.u8 a, [value];
    { .param .b32 x; .param .b32 r; st.param.b32 [x], a; call (r), twice, (x); ld.param.b32 a, [r]; }
    ld.global.s32 b, [bias];
    add.s32 a, a, b;
    ld.param.u64 p, [out];
    mov.u32 b, %tid.x;
    mad.wide.u32 p, b, 4, p;
    st.s32 [p], a;
    ret;
})";
static const char CALLEE[] = PTX R"(
.visible .func (.param .b32 r) twice(.param .b32 x) {
    .reg .b32 a; ld.param.b32 a, [x]; add.s32 a, a, a; st.param.b32 [r], a; ret;
})";
static const char TRAP[] = PTX ".visible .entry fail() { trap; }";

__global__ void seven(int *out) { *out = 7; }

static int at(CUdeviceptr address) {
    int value;
    DONE(cuMemcpyDtoH(&value, address, sizeof value));
    return value;
}

static CUcontext current() {
    CUcontext context;
    DONE(cuCtxGetCurrent(&context));
    return context;
}

static CUcontext create(CUdevice device) {
    CUcontext context;
#if CUDA_VERSION >= 13000
    DONE(cuCtxCreate(&context, nullptr, CU_CTX_SCHED_YIELD, device));
#else
    DONE(cuCtxCreate(&context, CU_CTX_SCHED_YIELD, device));
#endif
    return context;
}

static void devices() {
    int count, value;
    const char *text;
    GIVES(NOT_INITIALIZED, cuDeviceGetCount(&count));
    DONE(cuDriverGetVersion(&value));
    EXPECT(value / 1000 == 13);
#define NAMED(code) DONE(cuGetErrorName(code, &text)); EXPECT(!strcmp(text, #code));
    ERRORS
    DONE(cuGetErrorString(CUDA_ERROR_OUT_OF_MEMORY, &text));
    EXPECT(!strcmp(text, "out of memory"));

    DONE(cuInit(0));
    DONE(cuDeviceGetCount(&count));
    CUdevice device;
    GIVES(INVALID_DEVICE, cuDeviceGet(&device, count));
    char name[6];
    DONE(cuDeviceGetName(name, sizeof name, 1));
    DONE(cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 1));
    EXPECT(count == 2 && !strcmp(name, "Tesla") && value == 14);
    CUdevprop old;
    DONE(cuDeviceGetProperties(&old, 0));
    EXPECT(old.maxThreadsDim[2] == 64 && old.SIMDWidth == 32 && old.regsPerBlock == 65536 && old.textureAlign == 512);
    CUuuid id = {};
    CUdeviceptr pointer;
    GIVES(INVALID_CONTEXT, cuMemAlloc(&pointer, 4));
    DONE(cuDeviceGetUuid(&id, 0));
    EXPECT(memcmp(&id, &(const CUuuid &)CUuuid{}, sizeof id));
}

static void contexts() {
    CUcontext first = create(0), second = create(1), context;
    CUdevice device;
    unsigned flags;
    DONE(cuCtxGetDevice(&device));
    DONE(cuCtxGetFlags(&flags));
    EXPECT(current() == second && device == 1 && flags == CU_CTX_SCHED_YIELD);
    std::thread([] { EXPECT(current() == nullptr); }).join();
    DONE(cuCtxPopCurrent(&context));
    EXPECT(context == second && current() == first);

    // A context takes with it what was made in it, and nothing else.
    CUdeviceptr kept, lost;
    CUstream stream;
    DONE(cuMemAlloc(&kept, 4));
    DONE(cuMemsetD32(kept, 5, 1));
    CUcontext third = create(0);
    DONE(cuMemAlloc(&lost, 4));
    DONE(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    DONE(cuStreamGetCtx(stream, &context));
    EXPECT(context == third);
    DONE(cuCtxDestroy(third));
    EXPECT(current() == first && at(kept) == 5);
    GIVES(INVALID_VALUE, cuMemFree(lost));
    GIVES(INVALID_HANDLE, cuStreamQuery(stream));
    GIVES(INVALID_CONTEXT, cuCtxPushCurrent(third));

    // Nor does it take what now lies where the runtime freed some of its memory.
    static int words[1024];
    third = create(0);
    DONE(cuMemHostRegister(words, sizeof words, 0));
    OK(cudaHostUnregister(words));
    DONE(cuCtxPopCurrent(&context));
    OK(cudaHostRegister(words, sizeof words, 0));
    DONE(cuCtxDestroy(third));
    OK(cudaHostUnregister(words));

    // A fault lasts as long as the context.
    CUmodule module;
    CUfunction fail;
    DONE(cuModuleLoadData(&module, TRAP));
    DONE(cuModuleGetFunction(&fail, module, "fail"));
    DONE(cuLaunchKernel(fail, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr));
    EXPECT(cuCtxSynchronize() >= CUDA_ERROR_ILLEGAL_ADDRESS && cuMemAlloc(&lost, 4) >= CUDA_ERROR_ILLEGAL_ADDRESS);
    DONE(cuCtxDestroy(first));
    DONE(cuCtxDestroy(second));
    GIVES(INVALID_CONTEXT, cuCtxPopCurrent(&context));

    int active;
    DONE(cuDevicePrimaryCtxRetain(&context, 0));
    DONE(cuDevicePrimaryCtxGetState(0, &flags, &active));
    EXPECT(active && current() == nullptr);
    GIVES(INVALID_CONTEXT, cuCtxDestroy(context));
    DONE(cuDevicePrimaryCtxRelease(0));
    DONE(cuDevicePrimaryCtxGetState(0, &flags, &active));
    EXPECT(!active);
    GIVES(INVALID_CONTEXT, cuDevicePrimaryCtxRelease(0));
}

static void shares_the_primary_context_with_the_runtime() {
    int *out = zeroed<int>(), ordinal;
    seven<<<1, 1>>>(out);
    CUcontext primary;
    DONE(cuDevicePrimaryCtxRetain(&primary, 0));
    DONE(cuDevicePrimaryCtxRelease(0));
    EXPECT(current() == primary && at((CUdeviceptr)out) == 7);
    CUfunction function;
    void *arguments[] = {&out};
    OK(cudaMemset(out, 0, 4));
    OK(cudaGetFuncBySymbol(&function, (void *)seven));
    DONE(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
    EXPECT(fetch(out)[0] == 7);
    GIVES(INVALID_VALUE, cuMemFree(1));
    OK(cudaGetLastError());

    DONE(cuDevicePrimaryCtxRetain(&primary, 1));
    DONE(cuCtxPushCurrent(primary));
    OK(cudaGetDevice(&ordinal));
    EXPECT(ordinal == 1);
    CUdeviceptr far;
    DONE(cuMemAlloc(&far, 4));
    DONE(cuCtxPopCurrent(&primary));
    DONE(cuMemcpyPeer(far, primary, (CUdeviceptr)out, current(), 4));
    EXPECT(at(far) == 7);
    DONE(cuCtxEnablePeerAccess(primary, 0));
    GIVES(PEER_ACCESS_ALREADY_ENABLED, cuCtxEnablePeerAccess(primary, 0));
}

// `callee` is a file that defines `twice`, or null.
static std::string linked(const char *callee) {
    char errors[512];
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {errors, (void *)sizeof errors}, *cubin;
    CUmodule module;
    GIVES(INVALID_PTX, cuModuleLoadDataEx(&module, PTX ".entry k() { nonsense", 2, options, values));
    EXPECT(strlen(errors) > 0 && (size_t)values[1] == strlen(errors));
    GIVES(FILE_NOT_FOUND, cuModuleLoad(&module, "/nonexistent.ptx"));

    CUlinkState link;
    size_t bytes;
    DONE(cuLinkCreate(2, options, values, &link));
    auto add = [&](const char *ptx) {
        return cuLinkAddData(link, CU_JIT_INPUT_PTX, (void *)ptx, strlen(ptx), "unit", 0, nullptr, nullptr);
    };
    DONE(add(CALLER));
    DONE(callee ? cuLinkAddFile(link, CU_JIT_INPUT_LIBRARY, callee, 0, nullptr, nullptr) : add(CALLEE));
    DONE(cuLinkComplete(link, &cubin, &bytes));
    std::string copy((char *)cubin, bytes);
    DONE(cuLinkDestroy(link));
    return copy;
}

static void launches(const std::string &code) {
    CUmodule module, holder;
    CUfunction store;
    CUdeviceptr out, bias;
    size_t bytes;
    DONE(cuModuleLoadData(&module, code.data()));
    GIVES(NOT_FOUND, cuModuleGetFunction(&store, module, "absent"));
    DONE(cuModuleGetFunction(&store, module, "store"));
    DONE(cuFuncGetModule(&holder, store));
    DONE(cuModuleGetGlobal(&bias, &bytes, module, "bias"));
    EXPECT(holder == module && bytes == 4 && at(bias) == 100);
    DONE(cuMemAlloc(&out, 128));

    struct {
        char value;
        CUdeviceptr out;
    } packed = {1, out};
    size_t size = sizeof packed;
    void *arguments[] = {&packed.value, &packed.out};
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_END};
    auto ran = [&] { EXPECT(at(out + 124) == 100 + 2 * packed.value++); };
    DONE(cuLaunchKernel(store, 1, 1, 1, 32, 1, 1, 0, nullptr, arguments, nullptr));
    ran();
    DONE(cuLaunchKernel(store, 1, 1, 1, 32, 1, 1, 0, nullptr, nullptr, extra));
    ran();
    DONE(cuLaunchCooperativeKernel(store, 1, 1, 1, 32, 1, 1, 0, nullptr, arguments));
    ran();
    CUlaunchAttribute cooperative = {CU_LAUNCH_ATTRIBUTE_COOPERATIVE};
    cooperative.value.cooperative = 1;
    CUlaunchConfig config = {1, 1, 1, 32, 1, 1, 0, nullptr, &cooperative, 1};
    DONE(cuLaunchKernelEx(&config, store, nullptr, extra));
    ran();
    DONE(cuFuncSetBlockShape(store, 32, 1, 1));
    DONE(cuParamSetv(store, 0, &packed, size));
    DONE(cuParamSetSize(store, size));
    DONE(cuLaunchGrid(store, 1, 1));
    ran();

    // Each is refused by that very call, and leaves no trace.
    config.gridDimX = 1 << 20;
    GIVES(COOPERATIVE_LAUNCH_TOO_LARGE, cuLaunchKernelEx(&config, store, arguments, nullptr));
    GIVES(INVALID_VALUE, cuLaunchKernel(store, 0, 1, 1, 32, 1, 1, 0, nullptr, arguments, nullptr));
    GIVES(INVALID_VALUE, cuLaunchKernel(store, 1, 1, 1, 2048, 1, 1, 0, nullptr, arguments, nullptr));
    GIVES(INVALID_VALUE, cuLaunchKernel(store, 1, 1, 1, 32, 1, 1, 0, nullptr, arguments, extra));
    size = 24;
    GIVES(LAUNCH_OUT_OF_RESOURCES, cuLaunchKernel(store, 1, 1, 1, 32, 1, 1, 0, nullptr, nullptr, extra));
    DONE(cuCtxSynchronize());

    // Calls from two threads reach a stream in the order in which they were made.
    CUstream stream;
    CUevent done;
    CUcontext context = current();
    DONE(cuStreamCreate(&stream, 0));
    DONE(cuEventCreate(&done, CU_EVENT_DISABLE_TIMING));
    DONE(cuLaunchKernel(store, 1, 1, 1, 32, 1, 1, 0, stream, arguments, nullptr));
    std::thread([&] {
        DONE(cuCtxSetCurrent(context));
        DONE(cuMemsetD32Async(out, 9, 32, stream));
        DONE(cuEventRecord(done, stream));
    }).join();
    DONE(cuEventSynchronize(done));
    DONE(cuStreamQuery(stream));
    EXPECT(at(out) == 9);

    int value, grid, block;
    DONE(cuFuncSetAttribute(store, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 40000));
    DONE(cuFuncGetAttribute(&value, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, store));
    EXPECT(value == 40000);
    DONE(cuOccupancyMaxPotentialBlockSize(&grid, &block, store, nullptr, 0, 0));
    EXPECT(grid == 28 && block == 1024);
    DONE(cuOccupancyMaxPotentialBlockSize(&grid, &block, store, [](int threads) -> size_t { return 96 * threads; }, 0, 300));
    EXPECT(grid == 28 && block == 256);

    // A library has its own variables, and the runtime can launch its kernels.
    CUlibrary library;
    CUkernel kernel;
    const char *name;
    DONE(cuMemsetD32(bias, 0, 1));
    DONE(cuLibraryLoadData(&library, code.data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    DONE(cuLibraryEnumerateKernels(&kernel, 1, library));
    DONE(cuKernelGetName(&name, kernel));
    DONE(cuKernelGetAttribute(&value, CU_FUNC_ATTRIBUTE_PTX_VERSION, kernel, 1));
    EXPECT(!strcmp(name, "store") && value == 75);
    OK(cudaLaunchKernel((void *)kernel, 1, 32, arguments, 0, nullptr));
    ran();
    DONE(cuLibraryUnload(library));
    DONE(cuModuleUnload(module));
    GIVES(INVALID_HANDLE, cuLaunchKernel(store, 1, 1, 1, 32, 1, 1, 0, nullptr, arguments, nullptr));
    GIVES(INVALID_HANDLE, cuModuleUnload(module));
}

static void memory() {
    CUdeviceptr rows, start;
    size_t pitch, bytes;
    GIVES(INVALID_VALUE, cuMemAlloc(&rows, 0));
    DONE(cuMemAllocPitch(&rows, &pitch, 16, 6, 4));
    DONE(cuMemsetD8(rows, 0, 6 * pitch));
    DONE(cuMemsetD2D16(rows + 2, pitch, 0x1234, 1, 2));
    EXPECT(at(rows + pitch) == 0x12340000 && at(rows + pitch + 4) == 0 && at(rows + 2 * pitch) == 0);
    GIVES(INVALID_VALUE, cuMemsetD32(rows + 2, 0, 1));
    DONE(cuMemGetAddressRange(&start, &bytes, rows + 9));
    EXPECT(start == rows && bytes == 6 * pitch);

    CUcontext context;
    CUmemorytype type;
    int ordinal = -1;
    CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_CONTEXT, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    void *answers[] = {&context, &type, &ordinal, &bytes};
    DONE(cuPointerGetAttributes(4, asked, answers, rows + 9));
    EXPECT(context == current() && type == CU_MEMORYTYPE_DEVICE && ordinal == 0 && bytes == 6 * pitch);
#if CUDA_VERSION >= 13050
    DONE(cuPointerGetAttribute(&ordinal, CU_POINTER_ATTRIBUTE_LOCALITY_DOMAIN_ORDINAL, rows));
    EXPECT(ordinal == -1);
#endif
    GIVES(INVALID_VALUE, cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (CUdeviceptr)&type));

    int *pinned;
    DONE(cuMemAllocHost((void **)&pinned, 4));
    DONE(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (CUdeviceptr)pinned));
    DONE(cuMemcpyAsync((CUdeviceptr)pinned, rows, 4, nullptr));
    DONE(cuStreamSynchronize(nullptr));
    EXPECT(type == CU_MEMORYTYPE_HOST && *pinned == 0x12340000);
    DONE(cuMemFreeHost(pinned));
}

static void volumes() {
    int host[2][3][4], back[2][2] = {};
    for (int i = 0; i < 24; i++) host[i / 12][i / 4 % 3][i % 4] = i;
    CUdeviceptr device;
    DONE(cuMemAlloc(&device, 2 * 4 * 32));
    CUDA_MEMCPY3D up = {};
    up.srcMemoryType = CU_MEMORYTYPE_HOST, up.srcHost = host, up.srcPitch = 16, up.srcHeight = 3;
    up.dstMemoryType = CU_MEMORYTYPE_DEVICE, up.dstDevice = device, up.dstPitch = 32, up.dstHeight = 4;
    up.srcXInBytes = 4, up.srcY = 1, up.dstY = 2, up.WidthInBytes = 12, up.Height = 2, up.Depth = 2;
    DONE(cuMemcpy3D(&up));
    EXPECT(at(device + 2 * 32) == 5 && at(device + 7 * 32 + 8) == 23);
    up.dstZ = 1;
    GIVES(INVALID_VALUE, cuMemcpy3D(&up));

    CUarray array;
    CUDA_ARRAY_DESCRIPTOR shape = {3, 3, CU_AD_FORMAT_SIGNED_INT32, 1};
    DONE(cuArrayCreate(&array, &shape));
    CUDA_MEMCPY2D in = {}, out = {};
    in.srcMemoryType = CU_MEMORYTYPE_UNIFIED, in.srcDevice = device, in.srcPitch = 32, in.srcY = 6;
    in.dstMemoryType = CU_MEMORYTYPE_ARRAY, in.dstArray = array, in.dstY = 1, in.WidthInBytes = 12, in.Height = 2;
    out.srcMemoryType = CU_MEMORYTYPE_ARRAY, out.srcArray = array, out.srcXInBytes = 4, out.srcY = 1;
    out.dstMemoryType = CU_MEMORYTYPE_HOST, out.dstHost = back, out.dstPitch = 8, out.WidthInBytes = 8, out.Height = 2;
    DONE(cuMemcpy2DAsync(&in, nullptr));
    DONE(cuMemcpy2D(&out));
    EXPECT(back[0][0] == 18 && back[0][1] == 19 && back[1][0] == 22 && back[1][1] == 23);
}

static void memory_that_both_sides_reach(CUfunction store) {
    alignas(4096) static int registered[1024];
    int *mapped;
    CUdeviceptr managed, alias;
    DONE(cuMemAllocManaged(&managed, 4, CU_MEM_ATTACH_GLOBAL));
    DONE(cuMemHostAlloc((void **)&mapped, 4, CU_MEMHOSTALLOC_DEVICEMAP));
    DONE(cuMemHostRegister(registered, sizeof registered, CU_MEMHOSTREGISTER_DEVICEMAP));
    for (int *host : {(int *)managed, mapped, registered}) {
        int is_managed = 0;
        DONE(cuPointerGetAttribute(&alias, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, (CUdeviceptr)host));
        DONE(cuPointerGetAttribute(&is_managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, (CUdeviceptr)host));
        void *arguments[] = {&alias};
        DONE(cuLaunchKernel(store, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
        DONE(cuCtxSynchronize());
        EXPECT(*host == 7 && is_managed == (host == (int *)managed));
    }
    DONE(cuMemHostUnregister(registered));

    // A host function sees what its stream has just copied.
    DONE(cuMemAllocAsync(&alias, 4, nullptr));
    DONE(cuMemsetD32Async(alias, 20, 1, nullptr));
    DONE(cuMemcpyDtoHAsync(mapped, alias, 4, nullptr));
    DONE(cuLaunchHostFunc(nullptr, [](void *value) { *(int *)value += 1; }, mapped));
    DONE(cuStreamAddCallback(nullptr, [](CUstream, CUresult error, void *value) { *(int *)value *= 2 + error; }, mapped, 0));
    DONE(cuMemFreeAsync(alias, nullptr));
    DONE(cuStreamSynchronize(nullptr));
    EXPECT(*mapped == 42);
}

static void graphs(CUfunction store) {
    CUdeviceptr out;
    int *result;
    DONE(cuMemAlloc(&out, 8));
    DONE(cuMemAllocHost((void **)&result, 8));
    size_t size = sizeof out;
    CUdeviceptr target = out;
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &target, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
    CUDA_MEMSET_NODE_PARAMS fill = {out, 0, 1, 4, 2, 1};
    CUDA_KERNEL_NODE_PARAMS kernel = {store, 1, 1, 1, 1, 1, 1, 0, nullptr, extra}, read;
    CUDA_MEMCPY3D copy = {};
    copy.srcMemoryType = CU_MEMORYTYPE_DEVICE, copy.srcDevice = out;
    copy.dstMemoryType = CU_MEMORYTYPE_HOST, copy.dstHost = result, copy.WidthInBytes = 8, copy.Height = copy.Depth = 1;

    CUgraph graph;
    CUgraphNode nodes[3];
    CUgraphExec exec;
    DONE(cuGraphCreate(&graph, 0));
    DONE(cuGraphAddMemsetNode(&nodes[0], graph, nullptr, 0, &fill, current()));
    DONE(cuGraphAddKernelNode(&nodes[1], graph, &nodes[0], 1, &kernel));
    DONE(cuGraphAddMemcpyNode(&nodes[2], graph, &nodes[1], 1, &copy, current()));
    DONE(cuGraphKernelNodeGetParams(nodes[1], &read));
    EXPECT(read.func == store && *(CUdeviceptr *)read.kernelParams[0] == out);
    DONE(cuGraphInstantiate(&exec, graph, 0));
    for (int index : {0, 1}) {
        DONE(cuGraphLaunch(exec, nullptr));
        DONE(cuStreamSynchronize(nullptr));
        EXPECT(result[index] == 7 && result[1 - index] == 1);
        target += 4;
        DONE(cuGraphExecKernelNodeSetParams(exec, nodes[1], &kernel));
    }
}

static void entry_points() {
    auto finds = [](const char *name, int version, int flags, const char *exported) {
        void *function;
        DONE(cuGetProcAddress(name, &function, version, flags, nullptr));
        return function && function == dlsym(RTLD_DEFAULT, exported);
    };
    EXPECT(finds("cuCtxCreate", 11030, 0, "cuCtxCreate_v2") && finds("cuCtxCreate", 12050, 0, "cuCtxCreate_v4"));
    EXPECT(finds("cuMemcpy", 12000, CU_GET_PROC_ADDRESS_LEGACY_STREAM, "cuMemcpy"));
    EXPECT(finds("cuMemcpyHtoD", 12000, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, "cuMemcpyHtoD_v2_ptds"));
    void *function = &function;
    CUdriverProcAddressQueryResult status;
    DONE(cuGetProcAddress("cuMem", &function, 12000, 0, &status));
    EXPECT(!function && status == CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
    OK(cudaGetDriverEntryPointByVersion("cuInit", &function, 12000, cudaEnableDefault));
    EXPECT(function == (void *)cuInit);
    CUipcMemHandle handle;
    GIVES(NOT_SUPPORTED, cuIpcGetMemHandle(&handle, 0));
}

// Questions about devices and kernels cost no round trip: they are answered with the daemon gone.
static void questions() {
    std::string ptx = PTX;
    for (int i = 0; i < 100; i++) ptx += ".entry k" + std::to_string(i) + "() { ret; }\n";
    CUmodule module;
    DONE(cuInit(0));
    create(0);
    DONE(cuModuleLoadData(&module, ptx.c_str()));
    EXPECT(puts("loaded") > 0 && !fflush(stdout) && getchar() == EOF);
    for (int i = 0, value; i < 10000; i++) {
        CUfunction function;
        DONE(cuModuleGetFunction(&function, module, ("k" + std::to_string(i % 100)).c_str()));
        DONE(cuFuncGetAttribute(&value, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function));
        DONE(cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_WARP_SIZE, 0));
    }
    GIVES(DEVICE_UNAVAILABLE, cuCtxSynchronize());
}

int main(int argc, char **argv) {
    if (argc > 1 && !strcmp(argv[1], "questions")) return questions(), 0;
    if (argc > 2 && !strcmp(argv[1], "link")) return cudaSetDevice(0), launches(linked(argv[2])), 0;
    if (argc > 1) {
        cudaDeviceProp properties;
        OK(cudaGetDeviceProperties(&properties, 0));
        return printf("%d %d\n", properties.major, properties.minor) < 0;
    }
    devices();
    contexts();
    shares_the_primary_context_with_the_runtime();
    launches(linked(nullptr));
    memory();
    volumes();
    CUfunction store;
    OK(cudaGetFuncBySymbol(&store, (void *)seven));
    memory_that_both_sides_reach(store);
    graphs(store);
    entry_points();
}
