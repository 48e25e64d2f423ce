// Streams, events and host threads. Also built with per-thread default streams.
#include <thread>

#include "test.h"

__global__ void append(long long *digits, int digit) { *digits = *digits * 10 + digit; }
__global__ void add(int *total, int amount) { atomicAdd(total, amount); }
__global__ void release(volatile int *flag) { *flag = 1; }
__global__ void hold(volatile int *flag) {
    while (*flag == 0) {}
}

static cudaStream_t stream(unsigned flags = cudaStreamNonBlocking) {
    cudaStream_t made;
    OK(cudaStreamCreateWithFlags(&made, flags));
    return made;
}

// The first stream cannot move until the third lets it, so every order that is checked here is forced.
static void ordering() {
    int *flag = zeroed<int>();
    long long *digits = zeroed<long long>(), *pinned;
    OK(cudaMallocHost(&pinned, 2 * sizeof(long long)));
    pinned[0] = pinned[1] = 0;
    OK(cudaDeviceSynchronize());
    cudaStream_t first = stream(), second = stream(), third = stream();
    cudaEvent_t start, done, untimed;
    OK(cudaEventCreate(&start));
    OK(cudaEventCreate(&done));
    OK(cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming));
    float milliseconds = -1;
    OK(cudaEventQuery(done));
    FAILS(cudaErrorInvalidResourceHandle, cudaEventElapsedTime(&milliseconds, start, done));

    OK(cudaEventRecord(start, first));
    hold<<<1, 1, 0, first>>>(flag);
    append<<<1, 1, 0, first>>>(digits, 1);
    OK(cudaEventRecord(done, first));
    OK(cudaStreamWaitEvent(second, done));
    append<<<1, 1, 0, second>>>(digits, 2);
    OK(cudaMemcpyAsync(pinned, digits, sizeof *digits, cudaMemcpyDeviceToHost, second));
    OK(cudaEventRecord(untimed, second));

    RETURNS(cudaErrorNotReady, cudaStreamQuery(second));
    RETURNS(cudaErrorNotReady, cudaEventQuery(done));
    RETURNS(cudaErrorNotReady, cudaEventElapsedTime(&milliseconds, start, done));
    OK(cudaGetLastError());
    EXPECT(pinned[0] == 0);

    release<<<1, 1, 0, third>>>(flag);
    OK(cudaEventSynchronize(untimed));
    EXPECT(pinned[0] == 12);
    OK(cudaStreamQuery(second));
    OK(cudaEventElapsedTime(&milliseconds, start, done));
    EXPECT(milliseconds > 0);
    FAILS(cudaErrorInvalidResourceHandle, cudaEventElapsedTime(&milliseconds, start, untimed));

    OK(cudaEventDestroy(done));
    FAILS(cudaErrorInvalidResourceHandle, cudaEventRecord(done));
    OK(cudaStreamDestroy(first));
    FAILS(cudaErrorInvalidResourceHandle, cudaStreamSynchronize(first));
}

// An upload from page-locked memory reads it when its turn comes, after the download before it has filled it.
static void staging() {
    int *from = zeroed<int>(), *to = zeroed<int>(), *pinned;
    OK(cudaMallocHost(&pinned, sizeof(int)));
    cudaStream_t queue = stream(cudaStreamDefault);
    *pinned = 0;
    OK(cudaDeviceSynchronize());
    add<<<1, 32, 0, queue>>>(from, 2);
    OK(cudaMemcpyAsync(pinned, from, sizeof(int), cudaMemcpyDeviceToHost, queue));
    OK(cudaMemcpyAsync(to, pinned, sizeof(int), cudaMemcpyHostToDevice, queue));
    OK(cudaStreamSynchronize(queue));
    EXPECT(fetch(to)[0] == 64);
}

static void legacy_stream() {
    long long *digits = zeroed<long long>();
    OK(cudaDeviceSynchronize());
    cudaStream_t blocking = stream(cudaStreamDefault);
    for (int digit = 1; digit <= 8; digit++)
        append<<<1, 1, 0, digit % 2 ? blocking : cudaStreamLegacy>>>(digits, digit);
    OK(cudaStreamSynchronize(cudaStreamLegacy));
    EXPECT(fetch(digits)[0] == 12345678);

    unsigned flags;
    OK(cudaStreamGetFlags(stream(), &flags));
    EXPECT(flags == cudaStreamNonBlocking);
    FAILS(cudaErrorInvalidValue, cudaStreamCreateWithFlags(&blocking, 2));
    int least, greatest, priority;
    OK(cudaDeviceGetStreamPriorityRange(&least, &greatest));
    OK(cudaStreamCreateWithPriority(&blocking, 0, greatest - 5));
    OK(cudaStreamGetPriority(blocking, &priority));
    EXPECT(priority == greatest);
}

static void threads() {
    std::vector<std::thread> all;
    for (int id = 0; id < 32; id++)
        all.emplace_back([id] {
            int *total = zeroed<int>();
            cudaStream_t own = id % 2 ? cudaStreamPerThread : 0;
            for (int i = 0; i < 20; i++) add<<<1, 2, 0, own>>>(total, id);
            OK(cudaStreamSynchronize(own));
            EXPECT(fetch(total)[0] == 40 * id);
            OK(cudaFree(total));
            // The last error is the thread's own.
            RETURNS(cudaErrorInvalidDevice, cudaSetDevice(99));
        });
    for (std::thread &thread : all) thread.join();
    OK(cudaGetLastError());
}

int main() {
    ordering();
    staging();
    legacy_stream();
    threads();
}
