// Kernels whose counters can be worked out on paper. suite/profile/counters.rs has the sums.

// Their header is in a package of its own.
extern "C" cudaError_t cudaProfilerStart();
extern "C" cudaError_t cudaProfilerStop();

__constant__ float table[32];
__device__ int ticket, lock, total;

// Odd lanes loop three times and even lanes once.
extern "C" __global__ void uneven(float *data) {
    float value = data[threadIdx.x];
#pragma unroll 1
    for (int trip = 0; trip < 1 + 2 * (threadIdx.x & 1); trip++) value = value * value + 1;
    data[threadIdx.x] = value;
}

// Rows of 20 threads, which a plain run pads.
extern "C" __global__ void narrow(float *data) {
    data[threadIdx.y * 20 + threadIdx.x] = 1;
}

// The index of the first lane, which sits out, wraps. The others read again what the warp has just read.
extern "C" __global__ void wrapping(const volatile float *in, float *out) {
    float value = in[threadIdx.x];
    if (threadIdx.x > 0) value += in[threadIdx.x - 1];
    out[threadIdx.x] = value;
}

// One block reads 32 KB four times over.
#define REREAD(name)                                                        \
    extern "C" __global__ void name(float *data, int words) {               \
        float sum = 0;                                                      \
        for (int i = threadIdx.x; i < 4 * words; i += 256) sum += data[i % words]; \
        data[words + threadIdx.x] = sum;                                    \
    }
REREAD(small_l1)
REREAD(large_l1)

// Shared words 32 apart.
#define COLUMN(name)                                                       \
    extern "C" __global__ void name(double *data, int stride) {            \
        __shared__ double cells[1024];                                     \
        cells[threadIdx.x * stride] = data[threadIdx.x];                   \
        __syncthreads();                                                   \
        data[threadIdx.x] = 2 * cells[(31 - threadIdx.x) * stride] + 1;    \
    }
COLUMN(narrow_banks)
COLUMN(wide_banks)

// Four lanes to each bin and to each constant, and an array that cannot stay in registers.
extern "C" __global__ void assorted(int *bins, const float *__restrict__ in, float *out, int pick) {
    float own[8];
    for (int i = 0; i < 8; i++) own[i] = table[threadIdx.x / 4 + i];
    atomicAdd(bins + threadIdx.x / 4, 1);
    out[threadIdx.x] = __sinf(own[pick] + __ldg(in + threadIdx.x));
}

// A pointer that is shared in some lanes and global in others, through a call that is not inlined.
__device__ __noinline__ float follow(const float *pointer, int depth) {
    return depth ? follow(pointer, depth - 1) * follow(pointer, 0) : *pointer;
}

extern "C" __global__ void generic(float *data, int depth) {
    __shared__ float cells[32];
    cells[threadIdx.x] = 1;
    __syncthreads();
    data[threadIdx.x] = follow(threadIdx.x < 8 ? cells + threadIdx.x : data + threadIdx.x, depth);
}

// What each block does depends on which came before it.
extern "C" __global__ void queued(float *data) {
    data[atomicAdd(&ticket, 1 + blockIdx.x % 3) % 65536] = 1;
    if (threadIdx.x == 0) {
        while (atomicCAS(&lock, 0, 1)) {}
        *(volatile int *)&total += 1;
        atomicExch(&lock, 0);
    }
}

// Far more than the caches' sample holds, with some reuse.
extern "C" __global__ void scattered(const float *in, float *out) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = in[i * 2654435761u >> 13];
}

extern "C" __global__ void fetched(cudaTextureObject_t texture, float *out) {
    out[threadIdx.x] = tex1Dfetch<float>(texture, threadIdx.x);
}

// Work before, between and after the profiler's two calls. The kernel between them is a node that is built by hand.
static int in_parts(float *data) {
    uneven<<<1, 32>>>(data);
    cudaProfilerStart();
    int words = 8192;
    void *arguments[] = {&data, &words};
    cudaKernelNodeParams params = {(void *)large_l1, 1, 256, 0, arguments};
    cudaGraph_t graph;
    cudaGraphNode_t node;
    cudaGraphExec_t exec;
    cudaFuncSetCacheConfig(large_l1, cudaFuncCachePreferL1);
    cudaGraphCreate(&graph, 0);
    cudaGraphAddKernelNode(&node, graph, nullptr, 0, &params);
    cudaGraphInstantiate(&exec, graph, 0);
    cudaGraphLaunch(exec, 0);
    cudaProfilerStop();
    narrow<<<1, dim3(20, 8)>>>(data);
    cudaMemset(data, 0, 64);
    return cudaGetLastError();
}

int main(int argc, char **) {
    float *data, *more;
    cudaMalloc(&data, 4 << 20);
    cudaMalloc(&more, 4 << 20);
    if (argc > 1) return in_parts(data);
    uneven<<<1, 32>>>(data);
    narrow<<<1, dim3(20, 8)>>>(data);
    wrapping<<<1, 32>>>(data, more);
    cudaFuncSetCacheConfig(large_l1, cudaFuncCachePreferL1);
    small_l1<<<1, 256>>>(data, 8192);
    large_l1<<<1, 256>>>(data, 8192);
    narrow_banks<<<1, 32>>>((double *)data, 3);
    cudaFuncSetSharedMemConfig(wide_banks, cudaSharedMemBankSizeEightByte);
    wide_banks<<<1, 32>>>((double *)data, 3);
    assorted<<<1, 32>>>((int *)more, data, data + 32, 3);
    generic<<<1, 32>>>(data, 2);
    queued<<<500, 64>>>(data);

    cudaResourceDesc resource = {cudaResourceTypeLinear};
    resource.res.linear = {data, cudaCreateChannelDesc<float>(), 4096};
    cudaTextureDesc sampling = {};
    cudaTextureObject_t texture;
    cudaCreateTextureObject(&texture, &resource, &sampling, nullptr);
    fetched<<<1, 32>>>(texture, more);

    // The program does not wait for this one.
    scattered<<<2048, 256>>>(data, more);
    return cudaGetLastError();
}
