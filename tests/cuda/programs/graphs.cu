// Graphs, stream capture and stream-ordered allocation.
#include <cstddef>

#include "test.h"

// Appends a digit, so that the result shows the order in which kernels ran.
__global__ void append(int *number, int digit) { *number = *number * 10 + digit; }

__device__ int variable;

#if CUDART_VERSION < 13000
#define EDGES
#else
#define EDGES nullptr,
#endif

static_assert(sizeof(cudaMemcpy3DParms) == 160 && offsetof(cudaMemcpy3DPeerParms, extent) == 144, "");
static_assert(sizeof(cudaMemAllocNodeParams) == 120 && offsetof(cudaMemPoolProps, maxSize) == 24, "");
static_assert(sizeof(cudaKernelNodeParams) == 56 && offsetof(cudaGraphNodeParams, memcpy.copyParams) == 32, "");

static cudaStream_t stream;

static cudaGraphExec_t instantiate(cudaGraph_t graph, int flags = 0) {
    cudaGraphExec_t exec;
    OK(cudaGraphInstantiate(&exec, graph, flags));
    return exec;
}

static void run(cudaGraphExec_t exec) {
    OK(cudaGraphLaunch(exec, stream));
    OK(cudaStreamSynchronize(stream));
}

static cudaGraphNode_t add_append(cudaGraph_t graph, int *number, int digit, std::vector<cudaGraphNode_t> after = {}) {
    void *arguments[] = {&number, &digit};
    cudaKernelNodeParams params = {(void *)append, 1, 1, 0, arguments};
    cudaGraphNode_t node;
    OK(cudaGraphAddKernelNode(&node, graph, after.data(), after.size(), &params));
    return node;
}

static void built_by_hand() {
    int *number = zeroed<int>(), result = 0;
    cudaGraph_t graph, child, clone;
    cudaGraphNode_t clear, nested, copy, host, twin;
    OK(cudaGraphCreate(&graph, 0));
    OK(cudaGraphCreate(&child, 0));
    // The edges decide the order, and not when the nodes were added.
    cudaGraphNode_t second = add_append(graph, number, 2), first = add_append(graph, number, 1);
    cudaGraphNodeParams tagged = {};
    tagged.type = cudaGraphNodeTypeMemset;
    tagged.memset = {number, 0, 9, sizeof(int), 1, 1};
    OK(cudaGraphAddNode(&clear, graph, nullptr, EDGES 0, &tagged));
    cudaGraphNode_t from[] = {clear, first}, to[] = {first, second};
    OK(cudaGraphAddDependencies(graph, from, to, EDGES 2));
    FAILS(cudaErrorInvalidValue, cudaGraphAddDependencies(graph, from, to, EDGES 1));
    add_append(child, number, 3);
    OK(cudaGraphAddChildGraphNode(&nested, graph, &second, 1, child));
    OK(cudaGraphDestroy(child));
    OK(cudaGraphAddMemcpyNode1D(&copy, graph, &nested, 1, &result, number, sizeof result, cudaMemcpyDeviceToHost));
    cudaHostNodeParams negate = {[](void *result) { *(int *)result *= -1; }, &result};
    OK(cudaGraphAddHostNode(&host, graph, &copy, 1, &negate));
    OK(cudaGraphAddMemcpyNodeToSymbol(&copy, graph, &host, 1, variable, &result, sizeof result, 0, cudaMemcpyDefault));
    cudaGraphExec_t exec = instantiate(graph);
    run(exec);
    int stored;
    OK(cudaMemcpyFromSymbol(&stored, variable, sizeof stored));
    EXPECT(result == -9123 && stored == -9123);

    cudaGraphNode_t listed[3];
    size_t count = 3;
    OK(cudaGraphGetRootNodes(graph, listed, &count));
    EXPECT(count == 1 && listed[0] == clear && listed[2] == nullptr);
    OK(cudaGraphGetEdges(graph, nullptr, nullptr, EDGES & count));
    EXPECT(count == 6);
    OK(cudaGraphNodeGetDependentNodes(second, listed, EDGES & (count = 3)));
    EXPECT(count == 1 && listed[0] == nested);

    cudaKernelNodeParams params;
    OK(cudaGraphKernelNodeGetParams(second, &params));
    EXPECT(params.func == (void *)append && *(int *)params.kernelParams[1] == 2);
    FAILS(cudaErrorInvalidValue, cudaGraphKernelNodeGetParams(clear, &params));
    int digit = 7;
    void *arguments[] = {&number, &digit};
    params.kernelParams = arguments;
    OK(cudaGraphExecKernelNodeSetParams(exec, second, &params));
    OK(cudaGraphNodeSetEnabled(exec, first, 0));
    run(exec);
    EXPECT(result == -973);

    OK(cudaGraphClone(&clone, graph));
    OK(cudaGraphNodeFindInClone(&twin, second, clone));
    digit = 5;
    OK(cudaGraphKernelNodeSetParams(twin, &params));
    cudaGraphExecUpdateResultInfo info;
    OK(cudaGraphExecUpdate(exec, clone, &info));
    OK(cudaGraphDestroyNode(twin));
    FAILS(cudaErrorGraphExecUpdateFailure, cudaGraphExecUpdate(exec, clone, &info));
    EXPECT(info.result == cudaGraphExecUpdateErrorTopologyChanged);
    OK(cudaGraphDestroy(clone));
    run(exec);
    EXPECT(result == -953);

    params.blockDim = 2048;
    FAILS(cudaErrorInvalidConfiguration, cudaGraphKernelNodeSetParams(second, &params));
    OK(cudaGraphAddDependencies(graph, &host, &clear, EDGES 1));
    FAILS(cudaErrorInvalidValue, cudaGraphInstantiate(&exec, graph, 0));
}

static void captured() {
    int *left = zeroed<int>(), *right = zeroed<int>(), *pinned, *scratch;
    OK(cudaMallocHost(&pinned, sizeof(int)));
    cudaStream_t side;
    cudaEvent_t fork, join, outside;
    OK(cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking));
    for (cudaEvent_t *event : {&fork, &join, &outside}) OK(cudaEventCreate(event));

    cudaGraph_t graph;
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    OK(cudaMallocAsync(&scratch, sizeof(int), stream));
    OK(cudaMemcpyAsync(scratch, pinned, sizeof(int), cudaMemcpyHostToDevice, stream));
    OK(cudaEventRecord(fork, stream));
    OK(cudaStreamWaitEvent(side, fork));
    append<<<1, 1, 0, side>>>(scratch, 4);
    append<<<1, 1, 0, stream>>>(left, 1);
    OK(cudaEventRecord(join, side));
    OK(cudaStreamWaitEvent(stream, join));
    cudaStreamCaptureStatus status;
    const cudaGraphNode_t *tips;
    size_t count;
    OK(cudaStreamGetCaptureInfo(stream, &status, nullptr, nullptr, &tips, EDGES & count));
    EXPECT(status == cudaStreamCaptureStatusActive && count == 2 && tips[0] != tips[1]);
    OK(cudaMemcpyAsync(right, scratch, sizeof(int), cudaMemcpyDeviceToDevice, stream));
    OK(cudaFreeAsync(scratch, stream));
    OK(cudaEventRecordWithFlags(outside, stream, cudaEventRecordExternal));
    OK(cudaStreamEndCapture(stream, &graph));
    EXPECT(fetch(left)[0] == 0);

    static int destroyed;
    cudaUserObject_t object;
    OK(cudaUserObjectCreate(&object, nullptr, [](void *) { destroyed++; }, 1, cudaUserObjectNoDestructorSync));
    OK(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove));
    cudaGraphExec_t exec = instantiate(graph);
    OK(cudaGraphDestroy(graph));
    for (int value : {2, 3}) {
        *pinned = value;
        OK(cudaGraphLaunch(exec, value == 2 ? stream : side));
        OK(cudaEventSynchronize(outside));
        EXPECT(fetch(right)[0] == value * 10 + 4);
    }
    OK(cudaDeviceSynchronize());
    EXPECT(fetch(left)[0] == 11 && destroyed == 0);
    OK(cudaGraphExecDestroy(exec));
    EXPECT(destroyed == 1);

    FAILS(cudaErrorStreamCaptureUnsupported, cudaStreamBeginCapture(cudaStreamLegacy, cudaStreamCaptureModeGlobal));
#define SPOILS(code, call)                                            \
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal)); \
    FAILS(code, call);                                                \
    FAILS(cudaErrorStreamCaptureInvalidated, cudaStreamEndCapture(stream, &graph));
    SPOILS(cudaErrorStreamCaptureUnsupported, cudaStreamSynchronize(stream));
    SPOILS(cudaErrorStreamCaptureUnsupported, cudaMalloc(&scratch, 4));
    SPOILS(cudaErrorStreamCaptureImplicit, cudaMemcpy(left, right, 4, cudaMemcpyDefault));
    SPOILS(cudaErrorStreamCaptureIsolation, cudaStreamWaitEvent(stream, outside));
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
    OK(cudaMalloc(&scratch, 4));
    OK(cudaEventRecord(fork, stream));
    OK(cudaStreamWaitEvent(side, fork));
    append<<<1, 1, 0, side>>>(left, 1);
    FAILS(cudaErrorStreamCaptureUnjoined, cudaStreamEndCapture(stream, &graph));
    EXPECT(graph == nullptr && fetch(left)[0] == 11);
}

static void memory_that_outlives_its_graph() {
    cudaGraph_t graph;
    int *kept;
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    OK(cudaMallocAsync(&kept, sizeof(int), stream));
    OK(cudaMemsetAsync(kept, 1, sizeof(int), stream));
    OK(cudaStreamEndCapture(stream, &graph));
    cudaGraphExec_t once = instantiate(graph);
    run(once);
    FAILS(cudaErrorInvalidValue, cudaGraphLaunch(once, stream));
    OK(cudaGraphExecDestroy(once));
    cudaGraphExec_t again = instantiate(graph, cudaGraphInstantiateFlagAutoFreeOnLaunch);
    run(again);
    OK(cudaGraphExecDestroy(again));
    OK(cudaGraphDestroy(graph));
    EXPECT(fetch(kept)[0] == 0x01010101);
    OK(cudaFree(kept));
    FAILS(cudaErrorInvalidValue, cudaMemset(kept, 0, 1));
}

static void pools() {
    cudaMemPoolProps properties = {cudaMemAllocationTypePinned, cudaMemHandleTypeNone, {cudaMemLocationTypeDevice}};
    properties.maxSize = 1 << 20;
    cudaMemPool_t pool, current;
    OK(cudaMemPoolCreate(&pool, &properties));
    OK(cudaDeviceSetMemPool(0, pool));
    int *number, *out = zeroed<int>();
    FAILS(cudaErrorMemoryAllocation, cudaMallocAsync(&number, 2 << 20, stream));
    OK(cudaMallocAsync(&number, 4096, stream));
    OK(cudaMemsetAsync(number, 0, sizeof(int), stream));
    append<<<1, 1, 0, stream>>>(number, 6);
    OK(cudaMemcpyAsync(out, number, sizeof(int), cudaMemcpyDefault, stream));
    OK(cudaFreeAsync(number, stream));
    FAILS(cudaErrorInvalidValue, cudaFreeAsync(number, stream));
    unsigned long long used, most;
    OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &used));
    OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &most));
    EXPECT(fetch(out)[0] == 6 && used == 0 && most == 4096);
    OK(cudaMemPoolDestroy(pool));
    OK(cudaDeviceGetMemPool(&current, 0));
    OK(cudaDeviceGetDefaultMemPool(&pool, 0));
    EXPECT(current == pool);
}

int main() {
    OK(cudaStreamCreate(&stream));
    built_by_hand();
    captured();
    memory_that_outlives_its_graph();
    pools();
}
