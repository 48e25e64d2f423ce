// What a program sees under --timing simulated, on two Tesla M2050. It prints each figure that it checks.

#include <functional>
#include <thread>

#include "test.h"

static double near(const char *what, double value, double expected, double tolerance) {
    std::printf("%s %.9g\n", what, value), std::fflush(stdout);
    EXPECT(value >= expected * (1 - tolerance) && value <= expected * (1 + tolerance));
    return value;
}

static double microseconds(const std::function<void()> &work) {
    cudaEvent_t start, stop;
    OK(cudaEventCreate(&start));
    OK(cudaEventCreate(&stop));
    OK(cudaEventRecord(start));
    work();
    OK(cudaEventRecord(stop));
    // How often it polls depends on the host.
    while (cudaEventQuery(stop) == cudaErrorNotReady) {}
    OK(cudaEventSynchronize(stop));
    float milliseconds;
    OK(cudaEventElapsedTime(&milliseconds, start, stop));
    return 1000 * milliseconds;
}

__global__ void spin(long long cycles, long long *ends = nullptr) {
    long long start = clock64(), now;
    while ((now = clock64()) - start < cycles) {}
    if (ends) ends[0] = start, ends[1] = now;
}

// Goes round so many lines twice, and times the second round. The words are zero.
__global__ void chase(const int *words, int lines, int *cycles) {
    int at = 0, start = 0;
    for (int round = 0; round < 2; round++) {
        start = clock();
        for (int line = 0; line < lines; line++) at = words[at + 32 * line];
    }
    *cycles = (int(clock()) - start) / lines + at;
}

__global__ void count(unsigned *total, unsigned *places) { places[atomicAdd(total, 1)] = threadIdx.x; }

__global__ void wait_for(volatile int *flag) {
    while (*flag == 0) {}
}

// Its loop looks like one that waits, but each trip takes an item.
__global__ void take_all(int *next, int items) {
    while (atomicAdd(next, 1) < items) {}
}

__global__ void overrun(int *word) { word[1 << 20] = 1; }

static void the_clock_counts_the_cards_cycles() {
    long long *ends = zeroed<long long>(4);
    near("two spins", microseconds([&] { spin<<<1, 1>>>(1147000, ends), spin<<<1, 1>>>(1147000, ends + 2); }), 2000, 0.02);
    auto read = fetch(ends, 4);
    EXPECT(read[1] <= read[2]);

    int *words = zeroed<int>(1 << 20), *cycles = zeroed<int>();
    auto latency = [&](int kilobytes) { return chase<<<1, 1>>>(words, 8 * kilobytes, cycles), fetch(cycles)[0]; };
    // The address's arithmetic is in each step too.
    int l1 = near("L1", latency(8), 120, 0.5);
    near("L2 beyond L1", latency(256) - l1, 360 - 45, 0.05);
    near("DRAM beyond L1", latency(4096) - l1, 513 - 45, 0.05);
}

static void copies_take_the_links_time() {
    constexpr size_t BYTES = 6 << 20;
    char *device = zeroed<char>(2 * BYTES), *pinned, *peer;
    std::vector<char> pageable(BYTES), registered(2 * BYTES);
    OK(cudaMallocHost(&pinned, 2 * BYTES));
    OK(cudaHostRegister(registered.data(), 2 * BYTES, 0));
    cudaStream_t streams[2];
    for (auto &stream : streams) OK(cudaStreamCreate(&stream));
    auto copy = [&](char *to, char *from) { return microseconds([&] { OK(cudaMemcpy(to, from, BYTES, cudaMemcpyDefault)); }); };
    double up = near("pinned up", copy(device, pinned), BYTES / 6000.0, 0.05);
    double down = near("pinned down", copy(pinned, device), BYTES / 6600.0, 0.05);
    near("pageable up", copy(device, pageable.data()), 1.8 * up, 0.15);
    near("pageable down", copy(pageable.data(), device), 1.8 * down, 0.15);
    near("within", copy(device, device + BYTES), 2 * BYTES / 104000.0, 0.15);

    for (char *host : {pinned, registered.data()}) {
        auto both_ways = [&](bool in_order) {
            return microseconds([&] {
                cudaEvent_t uploaded;
                OK(cudaEventCreate(&uploaded));
                OK(cudaMemcpyAsync(device, host, BYTES, cudaMemcpyDefault, streams[0]));
                OK(cudaEventRecord(uploaded, streams[0]));
                if (in_order) OK(cudaStreamWaitEvent(streams[1], uploaded));
                OK(cudaMemcpyAsync(host + BYTES, device + BYTES, BYTES, cudaMemcpyDefault, streams[1]));
            });
        };
        near("both ways at once", both_ways(false), up, 0.02);
        near("one way after the other", both_ways(true), up + down, 0.02);
    }
    OK(cudaHostUnregister(registered.data()));

    OK(cudaSetDevice(1));
    OK(cudaMalloc(&peer, BYTES));
    OK(cudaSetDevice(0));
    near("to a peer", microseconds([&] { OK(cudaMemcpyPeerAsync(peer, 1, device, 0, BYTES)); }), down, 0.02);
}

static void atomics_on_one_word_take_turns() {
    unsigned *total = zeroed<unsigned>(), *places = zeroed<unsigned>(1 << 16);
    near("atomics", microseconds([&] { count<<<256, 256>>>(total, places); }), (1 << 16) * 18 / 1147.0, 0.1);
}

static void failed_polls_count_once() {
    int *flag = zeroed<int>();
    cudaStream_t side;
    OK(cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking));
    auto waiting = [&](int milliseconds) {
        OK(cudaMemset(flag, 0, sizeof(int)));
        OK(cudaDeviceSynchronize());
        return microseconds([&] {
            wait_for<<<2, 64>>>(flag);
            std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
            OK(cudaMemsetAsync(flag, 1, sizeof(int), side));
        });
    };
    double brief = waiting(0);
    near("a long wait", waiting(100), brief, 0);
    auto taking = [](int items) {
        int *next = zeroed<int>();
        return microseconds([&] { take_all<<<1, 1>>>(next, items); });
    };
    near("twice the items", taking(2000) / taking(1000), 2, 0.05);
}

static void time_goes_on_after_a_fault() {
    int *word = zeroed<int>();
    overrun<<<1, 1>>>(word), spin<<<1, 1>>>(1147000);
    RETURNS(cudaErrorIllegalAddress, cudaDeviceSynchronize());
    OK(cudaDeviceReset());
    cudaGetLastError();
    near("after a fault", microseconds([] { spin<<<1, 1>>>(1147000); }), 1000, 0.02);
}

int main() {
    the_clock_counts_the_cards_cycles();
    copies_take_the_links_time();
    atomics_on_one_word_take_turns();
    failed_polls_count_once();
    time_goes_on_after_a_fault();
}
