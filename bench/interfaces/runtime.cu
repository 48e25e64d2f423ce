// libcudart. The argument is the size of a large buffer.
#include "timing.h"

__global__ void nothing() {}
__global__ void increment(int *word) { ++*word; }
__global__ void say() { printf("%s", ""); }

static void managed(const char *what, size_t bytes) {
    int *words, expected = 0;
    CHECK(cudaMallocManaged(&words, bytes));
    std::fill(words, words + bytes / 4, 0);
    report(what, [&] {
        ++*words;
        increment<<<1, 1>>>(words);
        CHECK(cudaDeviceSynchronize());
        CHECK(*words != (expected += 2));
    });
    CHECK(cudaFree(words));
}

int main(int, char **arguments) {
    const size_t large = std::atoll(arguments[1]);
    std::vector<char> sent(large, 1), back(large);
    char *device, *other, *pinned;
    cudaEvent_t start, stop;
    cudaStream_t stream;
    CHECK(cudaMalloc(&device, large));
    CHECK(cudaEventCreate(&start) || cudaEventCreate(&stop) || cudaStreamCreate(&stream));
    auto copy = [](void *to, const void *from, size_t bytes) { CHECK(cudaMemcpy(to, from, bytes, cudaMemcpyDefault)); };

    report("launch and wait", [] { nothing<<<1, 1>>>(); CHECK(cudaDeviceSynchronize()); });
    report("queued launch", [] {
        for (int launch = 0; launch < 50000; launch++) nothing<<<1, 1>>>();
        CHECK(cudaDeviceSynchronize());
    }, 50000);
    report("allocate and free", [&] { CHECK(cudaMalloc(&other, SMALL) || cudaFree(other)); });
    report("allocate and free, in a stream", [&] { CHECK(cudaMallocAsync(&other, SMALL, stream) || cudaFreeAsync(other, stream)); });
    report("small copy in", [&] { copy(device, sent.data(), SMALL); });
    report("small copy out", [&] { copy(back.data(), device, SMALL); });
    report("large copy in", [&] { copy(device, sent.data(), large); CHECK(cudaDeviceSynchronize()); });
    report("large copy out", [&] { copy(back.data(), device, large); });
    CHECK(back != sent);
    report("large fill", [&] { CHECK(cudaMemset(device, 1, large) || cudaDeviceSynchronize()); });
    report("time with events", [&] {
        float milliseconds;
        CHECK(cudaEventRecord(start) || cudaEventRecord(stop) || cudaEventSynchronize(stop));
        CHECK(cudaEventElapsedTime(&milliseconds, start, stop));
    });
    report("printf", [] { say<<<1, 32>>>(); CHECK(cudaDeviceSynchronize()); });
    report("host function", [&] { CHECK(cudaLaunchHostFunc(stream, [](void *) {}, nullptr) || cudaStreamSynchronize(stream)); });

    cudaGraph_t graph;
    cudaGraphExec_t ready;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int launch = 0; launch < 100; launch++) nothing<<<1, 1, 0, stream>>>();
    CHECK(cudaStreamEndCapture(stream, &graph) || cudaGraphInstantiate(&ready, graph));
    report("graph of 100 launches", [&] { CHECK(cudaGraphLaunch(ready, stream) || cudaStreamSynchronize(stream)); });

    CHECK(cudaMallocHost(&pinned, large));
    report("large pinned copy out", [&] { copy(pinned, device, large); });
    report("large pinned copy in", [&] { copy(device, pinned, large); CHECK(cudaDeviceSynchronize()); });
    CHECK(cudaFreeHost(pinned));
    managed("managed word, of a small buffer", SMALL);
    managed("managed word, of a large buffer", large);
}
