// Pinned, mapped, registered and managed memory, and host functions. Run on one host, and over TCP.
#include <sys/mman.h>

#include <atomic>
#include <numeric>
#include <string>
#include <thread>
#include <utility>

#include "test.h"

__managed__ int counter = 40;
__managed__ int *indirect;

__global__ void add(int *values, int count, int amount) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) values[i] += amount;
}
__global__ void use_variables() { *indirect += ++counter; }
__global__ void spin(volatile int *flag) {
    while (flag[0] == 0) {}
    flag[1] = 7;
}
__global__ void trap() { __trap(); }
template <int N> __global__ void numbered(int *out) { *out = N; }

// Holds a stream up until it is opened.
struct Gate {
    std::atomic<bool> open{false};
    explicit Gate(cudaStream_t stream) {
        OK(cudaLaunchHostFunc(stream, [](void *gate) { while (!((Gate *)gate)->open) std::this_thread::yield(); }, this));
    }
};

static cudaPointerAttributes about(const void *pointer) {
    cudaPointerAttributes attributes;
    OK(cudaPointerGetAttributes(&attributes, pointer));
    return attributes;
}

static void managed(cudaStream_t stream) {
    // More than one message's worth of changes, each way.
    const int count = 700001;
    int *values;
    OK(cudaMallocManaged(&values, count * sizeof(int)));
    EXPECT(about(values).type == cudaMemoryTypeManaged && about(values + 1).hostPointer == values + 1);
    std::iota(values, values + count, 0);
    add<<<8, 128>>>(values, count, 5);
    OK(cudaDeviceSynchronize());
    for (int i = 0; i < count; i++) EXPECT(values[i] == i + 5);

    // The host and a kernel change neighbouring words between the same two synchronisations.
    Gate gate(stream);
    add<<<8, 128, 0, stream>>>(values, 3, 100);
    values[3] = -1;
    gate.open = true;
    OK(cudaStreamSynchronize(stream));
    EXPECT(values[2] == 107 && values[3] == -1);

    OK(cudaMemset(values, 0, sizeof(int)));
    EXPECT(values[0] == 0 && fetch(values, 4)[3] == -1);
    OK(cudaStreamAttachMemAsync(stream, values));

#if CUDART_VERSION < 13000
    int device = 0;
#else
    cudaMemLocation device = {cudaMemLocationTypeDevice, {0}};
#endif
    int answer;
    OK(cudaMemAdvise(values, 8192, cudaMemAdviseSetReadMostly, device));
    OK(cudaMemRangeGetAttribute(&answer, 4, cudaMemRangeAttributeReadMostly, values, 8192));
    EXPECT(answer == 1);
    OK(cudaMemRangeGetAttribute(&answer, 4, cudaMemRangeAttributeReadMostly, values, 65536));
    EXPECT(answer == 0);
    OK(cudaMemPrefetchAsync(values, 4096, device, 0));
    OK(cudaMemRangeGetAttribute(&answer, 4, cudaMemRangeAttributeLastPrefetchLocation, values, 4096));
    EXPECT(answer == 0);
    FAILS(cudaErrorInvalidValue, cudaMemPrefetchAsync(zeroed<int>(), 4, device, 0));
    FAILS(cudaErrorInvalidValue, cudaFreeHost(values));

    // One variable, at one address, on both devices.
    EXPECT(counter == 40);
    indirect = values;
    for (int ordinal : {1, 0}) {
        OK(cudaSetDevice(ordinal));
        use_variables<<<1, 1>>>();
        OK(cudaDeviceSynchronize());
    }
    OK(cudaMemcpyFromSymbol(&answer, counter, sizeof answer));
    EXPECT(counter == 42 && answer == 42 && values[0] == 41 + 42);
    OK(cudaFree(values));
    FAILS(cudaErrorInvalidValue, cudaFree(values));
}

// What must hold for any page-locked memory. `host` has 64 ints.
static void stream_order(int *host, cudaStream_t stream) {
    int *device = zeroed<int>(64);
    const size_t half = 32 * sizeof(int);
    std::fill(host, host + 64, 1);
    Gate gate(stream);
    OK(cudaMemcpyAsync(device, host, half, cudaMemcpyHostToDevice, stream));
    add<<<8, 128, 0, stream>>>(device, 32, 10);
    OK(cudaMemcpyAsync(host + 32, device, half, cudaMemcpyDeviceToHost, stream));
    // A host function sees what its stream has just copied, and the next copy sees what it writes.
    OK(cudaLaunchHostFunc(stream, [](void *host) { ((int *)host)[63] *= 2; }, host));
    OK(cudaMemcpyAsync(device + 32, host + 32, half, cudaMemcpyHostToDevice, stream));
    RETURNS(cudaErrorNotReady, cudaStreamQuery(stream));
    gate.open = true;
    OK(cudaStreamSynchronize(stream));
    EXPECT(host[32] == 11 && host[63] == 22 && fetch(device, 64)[62] == 11 && fetch(device, 64)[63] == 22);

    OK(cudaMemsetAsync(host, 0, half, stream));
    OK(cudaMemcpyAsync(host + 32, host, sizeof(int), cudaMemcpyHostToHost, stream));
    OK(cudaStreamSynchronize(stream));
    EXPECT(host[31] == 0 && host[32] == 0 && host[33] == 11);
    OK(cudaFree(device));
}

static void page_locked(cudaStream_t stream) {
    int *pinned, *alias;
    OK(cudaMallocHost(&pinned, 64 * sizeof(int)));
    stream_order(pinned, stream);
    // With unified addressing a kernel may use any pinned memory.
    add<<<8, 128>>>(pinned, 64, 3);
    OK(cudaDeviceSynchronize());
    EXPECT(pinned[0] == 3 && pinned[33] == 14 && about(pinned).devicePointer == pinned);
    stream_order(pinned, stream);
    FAILS(cudaErrorInvalidValue, cudaFree(pinned));
    OK(cudaFreeHost(pinned));
    FAILS(cudaErrorMemoryAllocation, cudaMallocHost(&pinned, 1ULL << 50));

    std::vector<int> own(66);
    int *registered = own.data() + 1;
    OK(cudaHostRegister(registered, 64 * sizeof(int), cudaHostRegisterMapped));
    FAILS(cudaErrorHostMemoryAlreadyRegistered, cudaHostRegister(own.data(), 8, 0));
    stream_order(registered, stream);
    OK(cudaHostGetDevicePointer(&alias, registered + 1, 0));
    EXPECT(about(registered + 1).devicePointer == alias && about(alias).hostPointer == registered + 1);
    add<<<8, 128>>>(alias, 63, 3);
    OK(cudaDeviceSynchronize());
    EXPECT(own[1] == 0 && own[2] == 3 && own[64] == 25 && own[65] == 0);
    stream_order(registered, stream);
    OK(cudaHostUnregister(registered));
    FAILS(cudaErrorHostMemoryNotRegistered, cudaHostUnregister(registered));
    FAILS(cudaErrorInvalidValue, cudaHostRegister((void *)0x1000, 64, 0));

    // Programs do release memory that is still registered.
    void *page = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    OK(cudaHostRegister(page, 4096, cudaHostRegisterMapped));
    OK(cudaHostGetDevicePointer(&alias, page, 0));
    munmap(page, 4096);
    OK(cudaDeviceSynchronize());
    OK(cudaHostUnregister(page));
}

static void flag_set_after_the_launch(bool shared) {
    volatile int *flag;
    OK(cudaHostAlloc((void **)&flag, 2 * sizeof(int), cudaHostAllocMapped));
    flag[0] = flag[1] = 0;
    spin<<<1, 1>>>(flag);
    RETURNS(cudaErrorNotReady, cudaStreamQuery(0));
    flag[0] = 1;
    // On one host no call is needed for either side to see the other's write.
    while (shared && flag[1] == 0) std::this_thread::yield();
    OK(cudaDeviceSynchronize());
    EXPECT(flag[1] == 7);
}

static void memset_from_another_thread_lands_last(cudaStream_t stream) {
    int *out = zeroed<int>(4096);
    for (int round = 0; round < 20; round++) {
        std::atomic<bool> launched{false};
        std::thread other([&] {
            while (!launched) std::this_thread::yield();
            OK(cudaMemsetAsync(out, 0, 4096 * sizeof(int), stream));
        });
        add<<<8, 128, 0, stream>>>(out, 4096, 1);
        launched = true;
        other.join();
        EXPECT(fetch(out, 4096) == std::vector<int>(4096));
    }
}

static void large_and_pitched_copies() {
    // More than all the slots that one copy may hold, with rows that divide no chunk.
    const size_t width = 1000, height = 101, depth = 97;
    std::vector<unsigned char> sent(width * height * depth), back(sent.size());
    for (size_t i = 0; i < sent.size(); i++) sent[i] = i % 251;
    cudaPitchedPtr volume;
    cudaMemcpy3DParms copy = {};
    copy.extent = make_cudaExtent(width, height, depth);
    OK(cudaMalloc3D(&volume, copy.extent));
    copy.srcPtr = make_cudaPitchedPtr(sent.data(), width, width, height);
    copy.dstPtr = volume;
    copy.kind = cudaMemcpyHostToDevice;
    OK(cudaMemcpy3D(&copy));
    OK(cudaMemset3D(volume, 0xff, make_cudaExtent(2, 3, 2)));
    OK(cudaMemcpy2D(back.data(), width, volume.ptr, volume.pitch, width, height * depth, cudaMemcpyDeviceToHost));
    for (size_t i = 0; i < sent.size(); i++) {
        EXPECT(back[i] == (i % width < 2 && i / width % height < 3 && i / width / height < 2 ? 0xff : sent[i]));
    }

    unsigned char box[2][2][2];
    copy = {nullptr, make_cudaPos(5, 6, 7), volume, nullptr, {}, make_cudaPitchedPtr(box, 2, 2, 2), {2, 2, 2}, cudaMemcpyDefault};
    OK(cudaMemcpy3D(&copy));
    EXPECT(box[1][1][1] == sent[(8 * height + 7) * width + 6]);
    copy.srcPos.z = depth - 1;
    FAILS(cudaErrorInvalidValue, cudaMemcpy3D(&copy));
}

static void peers() {
    int can, ordinal;
    char bus[16];
    OK(cudaDeviceCanAccessPeer(&can, 0, 1));
    OK(cudaDeviceEnablePeerAccess(1, 0));
    FAILS(cudaErrorPeerAccessAlreadyEnabled, cudaDeviceEnablePeerAccess(1, 0));
    OK(cudaDeviceDisablePeerAccess(1));
    FAILS(cudaErrorPeerAccessNotEnabled, cudaDeviceDisablePeerAccess(1));
    OK(cudaDeviceGetPCIBusId(bus, sizeof bus, 1));
    OK(cudaDeviceGetByPCIBusId(&ordinal, bus));
    EXPECT(can == 1 && ordinal == 1);
    int too_many[64] = {};
    FAILS(cudaErrorInvalidValue, cudaSetValidDevices(too_many, 64));
}

static void a_callback_is_told_of_a_fault(cudaStream_t stream) {
    static std::atomic<int> told{-1};
    OK(cudaLaunchHostFunc(stream, [](void *) { RETURNS(cudaErrorNotPermitted, cudaDeviceSynchronize()); }, nullptr));
    Gate gate(stream);
    trap<<<1, 1, 0, stream>>>();
    OK(cudaLaunchHostFunc(stream, [](void *) { std::abort(); }, nullptr));
    OK(cudaStreamAddCallback(stream, [](cudaStream_t, cudaError_t status, void *) { told = status; }, nullptr, 0));
    gate.open = true;
    RETURNS(cudaErrorLaunchFailure, cudaStreamSynchronize(stream));
    while (told == -1) std::this_thread::yield();
    EXPECT(told == cudaErrorLaunchFailure);
    OK(cudaDeviceReset());
    // The other device still has the module, and so the variable.
    EXPECT(counter == 42);
}

template <int... N> static void many_questions(std::integer_sequence<int, N...>) {
    cudaFuncAttributes attributes;
    for (auto kernel : {numbered<N>...}) OK(cudaFuncGetAttributes(&attributes, kernel));
    for (int i = 0, value; i < 10000; i++) OK(cudaDeviceGetAttribute(&value, cudaDevAttrWarpSize, 0));
}

int main(int, char **arguments) {
    const std::string mode = arguments[1];
    if (mode == "questions") return many_questions(std::make_integer_sequence<int, 100>()), 0;
    cudaStream_t stream;
    OK(cudaStreamCreate(&stream));
    managed(stream);
    page_locked(stream);
    flag_set_after_the_launch(mode == "shared");
    memset_from_another_thread_lands_last(stream);
    large_and_pitched_copies();
    peers();
    a_callback_is_told_of_a_fault(stream);
}
