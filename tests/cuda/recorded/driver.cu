// Misuses and edge cases of the driver API. No call here is given a dangling handle, which is undefined.
#include "ask.h"

#define HEAD ".version 6.3\n.target sm_75\n.address_size 64\n"
const char PTX[] = HEAD ".visible .global .u32 word;\n.visible .entry take(.param .u64 p) { ret; }\n"
                        ".visible .entry fail() { trap; }";
const char UNRESOLVED[] = HEAD ".extern .func missing();\n.visible .entry k() { call missing; }";

char host[8192];
int number;
unsigned flags;
size_t size;
void *pointer;
CUdevice ordinal;
CUcontext context, seen;
CUdeviceptr device, p;
CUmodule module, loaded;
CUfunction take, function;
CUstream stream;
CUevent event;

void prepare() {
    cuInit(0), cuDevicePrimaryCtxRetain(&context, 0), cuCtxSetCurrent(context);
    cuMemAlloc(&device, 4096), cuModuleLoadData(&module, PTX), cuModuleGetFunction(&take, module, "take");
}

void before_init() {
    const char *text;
    ASK(cuDriverGetVersion(&number));
    ASK(cuGetErrorName(CUresult(12345), &text));
    ASK(cuGetErrorString(CUresult(12345), &text));
    ASK(cuDeviceGetCount(&number));
    ASK(cuDeviceGet(&ordinal, 0));
    ASK(cuCtxGetCurrent(&seen));
    ASK(cuMemAlloc(&p, 4));
    ASK(cuInit(1));
    ASK(cuInit(0));
}

void without_a_context() {
    cuInit(0);
    ASK(cuDeviceGet(&ordinal, 99));
    ASK(cuDeviceGet(nullptr, 0));
    ASK(cuDeviceGetCount(nullptr));
    ASK(cuDeviceGetName(host, 64, 99));
    ASK(cuDeviceGetName(nullptr, 64, 0));
    ASK(cuDeviceGetName(host, 0, 0));
    ASK(cuDeviceTotalMem(&size, 99));
    ASK(cuDeviceGetAttribute(&number, CUdevice_attribute(9999), 0));
    ASK(cuDeviceGetAttribute(&number, CU_DEVICE_ATTRIBUTE_WARP_SIZE, 99));
    ASK(cuCtxGetCurrent(&seen));
    ASK(cuCtxGetDevice(&ordinal));
    ASK(cuCtxSynchronize());
    ASK(cuCtxPopCurrent(&seen));
    ASK(cuCtxPushCurrent(nullptr));
    ASK(cuCtxSetCurrent(nullptr));
    ASK(cuCtxDestroy(nullptr));
    ASK(cuCtxGetLimit(&size, CU_LIMIT_STACK_SIZE));
    ASK(cuCtxGetApiVersion(nullptr, &flags));
    ASK(cuMemAlloc(&p, 4));
    ASK(cuMemFree(0));
    ASK(cuMemAllocHost(&pointer, 4));
    ASK(cuMemGetInfo(&size, &size));
    ASK(cuModuleLoadData(&module, PTX));
    ASK(cuStreamCreate(&stream, 0));
    ASK(cuStreamSynchronize(nullptr));
    ASK(cuEventCreate(&event, 0));
    ASK(cuDevicePrimaryCtxRelease(0));
    ASK(cuDevicePrimaryCtxReset(0));
    ASK(cuDevicePrimaryCtxRetain(&context, 99));
    ASK(cuDevicePrimaryCtxSetFlags(0, 0xffff));
    VALUE(cuDevicePrimaryCtxGetState(0, &flags, &number), number);
    ASK(cuCtxCreate(&context, nullptr, 0, 99));
    ASK(cuCtxCreate(&context, nullptr, 0xffff, 0));
    ASK(cuGetProcAddress("cuNothing", &pointer, 12000, 0, nullptr));
    ASK(cuGetProcAddress("cuInit", &pointer, 99000, 0, nullptr));
}

void contexts() {
    prepare();
    CUcontext own;
    VALUE(cuDevicePrimaryCtxGetState(0, &flags, &number), number);
    VALUE(cuCtxGetApiVersion(context, &flags), flags);
    VALUE(cuCtxGetFlags(&flags), flags);
    ASK(cuDevicePrimaryCtxSetFlags(0, CU_CTX_SCHED_YIELD));
    ASK(cuCtxGetLimit(&size, CUlimit(99)));
    ASK(cuCtxEnablePeerAccess(context, 0));
    ASK(cuCtxDisablePeerAccess(context));
    ASK(cuCtxCreate(&own, nullptr, 0, 0));
    VALUE(cuCtxGetCurrent(&seen), seen == own);
    ASK(cuMemsetD8(device, 0, 4));
    ASK(cuCtxDestroy(own));
    VALUE(cuCtxGetCurrent(&seen), seen == context);
    ASK(cuCtxDestroy(context));
    ASK(cuDevicePrimaryCtxRelease(0));
    VALUE(cuDevicePrimaryCtxGetState(0, &flags, &number), number);
    ASK(cuMemAlloc(&p, 4));
    ASK(cuDevicePrimaryCtxRelease(0));
}

void memory() {
    prepare();
    ASK(cuMemAlloc(&p, 0));
    ASK(cuMemAlloc(nullptr, 4));
    ASK(cuMemAlloc(&p, size_t(1) << 50));
    ASK(cuMemAllocHost(&pointer, 0));
    ASK(cuMemAllocManaged(&p, 0, CU_MEM_ATTACH_GLOBAL));
    ASK(cuMemAllocManaged(&p, 4, 0));
    ASK(cuMemAllocPitch(&p, &size, 4, 4, 3));
    ASK(cuMemAllocPitch(&p, &size, 0, 4, 4));
    ASK(cuMemAllocAsync(&p, 0, nullptr));
    ASK(cuMemFree(0));
    ASK(cuMemFree(device + 4));
    ASK(cuMemFreeHost(nullptr));
    ASK(cuMemFreeHost(host));
    ASK(cuMemGetAddressRange(&p, &size, device + 9));
    VALUE(p == device && size == 4096);
    ASK(cuMemGetAddressRange(nullptr, nullptr, device));
    ASK(cuMemGetAddressRange(&p, &size, CUdeviceptr(host)));
    ASK(cuMemcpyHtoD(0, nullptr, 0));
    ASK(cuMemcpyHtoD(0, host, 4));
    ASK(cuMemcpyHtoD(device, nullptr, 4));
    ASK(cuMemcpyHtoD(device, host, 4097));
    ASK(cuMemcpyDtoH(host, device + 4095, 2));
    ASK(cuMemcpyDtoD(device, CUdeviceptr(host), 4));
    ASK(cuMemcpy(device, CUdeviceptr(host), 4));
    ASK(cuMemsetD8(device, 0, 4097));
    ASK(cuMemsetD16(device + 1, 0, 1));
    ASK(cuMemsetD32(device + 2, 0, 1));
    ASK(cuMemsetD32(device + 2, 0, 0));
    ASK(cuMemsetD2D32(device, 18, 0, 4, 2));
    ASK(cuMemsetD2D32(device, 8, 0, 4, 2));
    CUDA_MEMCPY2D copy{};
    ASK(cuMemcpy2D(&copy));
    copy.srcMemoryType = CU_MEMORYTYPE_HOST, copy.srcHost = host;
    copy.dstMemoryType = CU_MEMORYTYPE_DEVICE, copy.dstDevice = device, copy.WidthInBytes = 16;
    ASK(copy.Height = 1, cuMemcpy2D(&copy));
    ASK(copy.Height = 2, cuMemcpy2D(&copy));
    ASK(copy.srcPitch = copy.dstPitch = 8, cuMemcpy2D(&copy));
    ASK(cuPointerGetAttribute(&number, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CUdeviceptr(host)));
    ASK(cuPointerGetAttribute(&pointer, CU_POINTER_ATTRIBUTE_HOST_POINTER, device));
    ASK(cuPointerGetAttribute(&number, CUpointer_attribute(99), device));
    VALUE(cuPointerGetAttribute(&size, CU_POINTER_ATTRIBUTE_RANGE_SIZE, device + 9), size);
    CUpointer_attribute type = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    ASK(cuPointerGetAttributes(1, &type, &(pointer = &number), CUdeviceptr(host)));
    VALUE(number);
}

void modules() {
    prepare();
    CUlinkState linker;
    ASK(cuModuleLoad(&loaded, "/nonexistent.ptx"));
    ASK(cuModuleLoad(&loaded, nullptr));
    ASK(cuModuleLoadData(&loaded, nullptr));
    ASK(cuModuleLoadData(nullptr, PTX));
    ASK(cuModuleLoadData(&loaded, ""));
    ASK(cuModuleLoadData(&loaded, "this is not a module"));
    ASK(cuModuleLoadData(&loaded, HEAD));
    ASK(cuModuleLoadData(&loaded, HEAD ".entry k() { nonsense; }"));
    ASK(cuModuleLoadData(&loaded, HEAD ".entry k() { mov.u32 undeclared, 1; }"));
    ASK(cuModuleLoadData(&loaded, HEAD ".entry k() { ret; } .entry k() { ret; }"));
    ASK(cuModuleLoadData(&loaded, ".version 99.0\n.target sm_75\n.address_size 64\n"));
    ASK(cuModuleLoadData(&loaded, UNRESOLVED));
    ASK(cuModuleUnload(nullptr));
    ASK(cuModuleGetFunction(&function, module, "missing"));
    ASK(cuModuleGetFunction(&function, module, "word"));
    ASK(cuModuleGetFunction(&function, module, ""));
    ASK(cuModuleGetFunction(&function, module, nullptr));
    ASK(cuModuleGetFunction(&function, nullptr, "take"));
    VALUE(cuModuleGetFunction(&function, module, "take"), function == take);
    ASK(cuModuleGetGlobal(&p, &size, module, "missing"));
    ASK(cuModuleGetGlobal(&p, &size, module, "take"));
    ASK(cuModuleGetGlobal(nullptr, &size, module, "word"));
    ASK(cuModuleGetGlobal(nullptr, nullptr, module, "word"));
    ASK(cuFuncGetAttribute(&number, CUfunction_attribute(99), take));
    ASK(cuFuncGetAttribute(&number, CU_FUNC_ATTRIBUTE_NUM_REGS, nullptr));
    ASK(cuFuncSetAttribute(take, CU_FUNC_ATTRIBUTE_NUM_REGS, 1));
    ASK(cuLinkCreate(0, nullptr, nullptr, &linker));
    ASK(cuLinkAddFile(linker, CU_JIT_INPUT_PTX, "/nonexistent.ptx", 0, nullptr, nullptr));
    ASK(cuLinkAddData(linker, CU_JIT_INPUT_PTX, (void *)UNRESOLVED, sizeof UNRESOLVED, "", 0, nullptr, nullptr));
    ASK(cuLinkComplete(linker, &pointer, &size));
}

CUresult launch(CUfunction kernel, unsigned grid, unsigned block, unsigned shared, void **params, void **extra = nullptr) {
    return cuLaunchKernel(kernel, grid, 1, 1, block, 1, 1, shared, nullptr, params, extra);
}

void launches() {
    prepare();
    void *params[]{&device};
    void *extra[]{CU_LAUNCH_PARAM_BUFFER_POINTER, host, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
    ASK(launch(nullptr, 1, 1, 0, params));
    ASK(launch(take, 0, 1, 0, params));
    ASK(launch(take, 1, 0, 0, params));
    ASK(launch(take, 1, 1025, 0, params));
    ASK(launch(take, 1, 1, 49153, params));
    ASK(launch(take, 1, 1, 0, nullptr));
    ASK(size = 8, launch(take, 1, 1, 0, params, extra));
    ASK(size = 8, launch(take, 1, 1, 0, nullptr, extra));
    ASK(size = 4, launch(take, 1, 1, 0, nullptr, extra));
    ASK(size = 16, launch(take, 1, 1, 0, nullptr, extra));
    ASK(cuStreamCreate(&stream, 9));
    ASK(cuStreamDestroy(nullptr));
    ASK(cuEventCreate(&event, 0x100));
    ASK(cuEventRecord(nullptr, nullptr));
    ASK(cuModuleGetFunction(&function, module, "fail"), launch(function, 1, 1, 0, nullptr), cuCtxSynchronize());
    ASK(cuMemAlloc(&p, 4));
    ASK(cuCtxGetDevice(&ordinal));
    ASK(cuModuleLoadData(&loaded, PTX));
    ASK(cuDevicePrimaryCtxReset(0));
}

int main() {
    SECTION(before_init);
    SECTION(without_a_context);
    SECTION(contexts);
    SECTION(memory);
    SECTION(modules);
    SECTION(launches);
}
