// What clang emits when it has no CUDA toolkit: cudaConfigureCall, cudaSetupArgument and cudaLaunch.
struct dim3 {
    unsigned x, y, z;
    dim3(unsigned x) : x(x), y(1), z(1) {}
};

extern "C" {
int cudaConfigureCall(dim3 grid, dim3 block, unsigned long shared = 0, void *stream = nullptr);
int cudaSetupArgument(const void *argument, unsigned long size, unsigned long offset);
int cudaLaunch(const void *kernel);
int cudaMalloc(void *pointer, unsigned long bytes);
int cudaMemcpy(void *to, const void *from, unsigned long bytes, int kind);
}

__attribute__((global)) void scale(char factor, int *out) {
    int thread = __nvvm_read_ptx_sreg_tid_x();
    out[thread] = factor * thread;
}

int main() {
    const int device_to_host = 2;
    int *device, host[40];
    if (cudaMalloc(&device, sizeof host)) return 1;
    scale<<<1, 40>>>(3, device);
    return cudaMemcpy(host, device, sizeof host, device_to_host) || host[39] != 117;
}
