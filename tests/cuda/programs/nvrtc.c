// A cubin from NVRTC loads, whether the program is linked with NVRTC or looks it up.
#define _GNU_SOURCE
#include <assert.h>
#include <cuda.h>
#include <dlfcn.h>
#include <stdlib.h>

int nvrtcCreateProgram(void **, const char *, const char *, int, void *, void *);
int nvrtcCompileProgram(void *, int, const char **);
int nvrtcGetCUBINSize(void *, size_t *);
int nvrtcGetCUBIN(void *, char *);

static void loads(int compile(void *, int, const char **)) {
    void *program;
    const char *target = "-arch=sm_75";
    size_t bytes;
    assert(!nvrtcCreateProgram(&program, "extern \"C\" __global__ void k(int *p) { *p = 1; }", "k.cu", 0, 0, 0));
    assert(!compile(program, 1, &target) && !nvrtcGetCUBINSize(program, &bytes));
    char *cubin = malloc(bytes);
    CUmodule module;
    CUfunction kernel;
    assert(!nvrtcGetCUBIN(program, cubin) && !cuModuleLoadData(&module, cubin));
    assert(!cuModuleGetFunction(&kernel, module, "k"));
}

int main(void) {
    CUcontext context;
    assert(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxSetCurrent(context));
    loads(nvrtcCompileProgram);
    loads(dlsym(dlopen("libnvrtc.so.12", RTLD_LAZY), "nvrtcCompileProgram"));
    // dlsym still knows its caller: this library is preloaded ahead of the one that stands in for dlsym.
    assert(dlsym(RTLD_NEXT, "cudaMalloc") == dlsym(dlopen("libcudart.so.13", RTLD_LAZY), "cudaMalloc"));
}
