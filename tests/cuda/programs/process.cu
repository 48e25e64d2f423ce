// The library in a process's awkward moments. The argument names one.
#include <sys/wait.h>
#include <unistd.h>

#include <string>

#include "test.h"

__global__ void set(int *out, int value) { *out = value; }
__global__ void farewell() { printf("unsynchronized\n"); }
__global__ void hold(volatile int *flag) {
    while (*flag == 0) {}
}

static void use_device() {
    int *out = zeroed<int>();
    set<<<1, 1>>>(out, 9);
    EXPECT(fetch(out)[0] == 9);
    OK(cudaFree(out));
}

// Constructed before main and destroyed after it.
struct Owner {
    int *memory = nullptr;
    ~Owner() {
        if (!memory) return;
        EXPECT(fetch(memory)[0] == 3);
        OK(cudaFree(memory));
        std::printf("destroyed\n");
    }
} owner;

template <class Body> static void in_child(Body body) {
    pid_t child = fork();
    if (child == 0) {
        body();
        std::exit(0);
    }
    int status;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
}

int main(int, char **argv) {
    std::string moment = argv[1];
    if (moment == "exit") {
        owner.memory = zeroed<int>();
        set<<<1, 1>>>(owner.memory, 3);
        std::atexit(use_device);
    } else if (moment == "fork") {
        in_child(use_device);
        use_device();
        in_child([] {
            void *memory;
            RETURNS(cudaErrorInitializationError, cudaMalloc(&memory, 4));
        });
        use_device();
    } else if (moment == "unsupported") {
        cudaIpcMemHandle_t handle;
        for (int i = 0; i < 2; i++) FAILS(cudaErrorNotSupported, cudaIpcGetMemHandle(&handle, nullptr));
    } else if (moment == "reset") {
        farewell<<<1, 1>>>();
        OK(cudaDeviceReset());
    } else if (moment == "wait") {
        hold<<<1, 1>>>(zeroed<int>());
        RETURNS(cudaErrorNotReady, cudaStreamQuery(0));
        std::printf("waiting\n");
        std::fflush(stdout);
        EXPECT(cudaDeviceSynchronize() != cudaSuccess);
    } else {
        return 1;
    }
}
