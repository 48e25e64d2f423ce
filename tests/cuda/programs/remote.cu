// For a shared daemon. `work` prints a trace that would show any command that was lost or run twice. `wait` holds a
// session until it reads a line. `catch` catches SIGINT, as Python does, and asks for a session.
#include <csignal>

#include "test.h"

__global__ void stir(unsigned *data, unsigned k, bool print) {
    data[threadIdx.x] = data[threadIdx.x] * 3 + k;
    if (print && threadIdx.x == 0) printf("kernel %u: %u\n", k, data[0]);
}

// It is made before the session is, and so destroyed after any handler that the library registers.
static struct Holder {
    unsigned *data = nullptr;
    ~Holder() {
        if (data) std::printf("freed: %s\n", cudaGetErrorName(cudaFree(data)));
    }
} holder;

static void work() {
    const size_t count = 200000;
    unsigned *words = holder.data, *managed;
    OK(cudaMallocManaged(&managed, 128));
    std::memset(managed, 0, 128);
    for (unsigned round = 0; round < 30; round++) {
        std::vector<unsigned> host(round % 3 ? 100 : count - 16, round);
        OK(cudaMemcpy(words + 16, host.data(), host.size() * 4, cudaMemcpyHostToDevice));
        managed[round] += round;
        for (unsigned k = 0; k < 10; k++) stir<<<1, 32>>>(words, round * 10 + k, k == 9);
        stir<<<1, 32>>>(managed, round, false);
        OK(cudaLaunchHostFunc(0, [](void *managed) { static_cast<unsigned *>(managed)[31] += 5; }, managed));
        stir<<<1, 32>>>(managed, 1, false);
        OK(cudaDeviceSynchronize());
        unsigned sum = 0;
        for (unsigned word : fetch(words, round % 3 == 1 ? count : 200)) sum = sum * 31 + word;
        for (int i = 0; i < 32; i++) sum = sum * 31 + managed[i];
        std::printf("round %u: %u\n", round, sum);
    }
}

static volatile std::sig_atomic_t caught;

int main(int, char **arguments) {
    if (!std::strcmp(arguments[1], "catch")) {
        std::signal(SIGINT, [](int) { caught = 1; });
        RETURNS(cudaErrorDevicesUnavailable, cudaFree(nullptr));
        return !caught;
    }
    holder.data = zeroed<unsigned>(200000);
    if (!std::strcmp(arguments[1], "work")) {
        work();
    } else {
        std::puts("waiting");
        std::fflush(stdout);
        std::getchar();
    }
}
