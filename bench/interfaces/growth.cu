// Whether any cost grows faster than the work: each line gives the time for one thing among n, and among ten times n.
#include <cuda.h>

#include <string>

#include "timing.h"

__global__ void increment(int *word) { atomicAdd(word, 1); }

template <class Work> static void compare(const char *what, int usual, Work work) {
    double few = 1e9, many = 1e9;
    for (int run = 0; run < 2; run++) {
        few = std::min(few, seconds([&] { work(usual); }) / usual);
        many = std::min(many, seconds([&] { work(10 * usual); }) / (10 * usual));
    }
    std::printf("%-44s%8d%12.2f%12.2f%8.2f\n", what, usual, few * 1e6, many * 1e6, many / few);
}

// Loads the text as no cache has seen it, and launches its first `launched` kernels.
static void load(const std::string &kernels, int launched, int *word) {
    const auto now = std::chrono::steady_clock::now().time_since_epoch().count();
    const std::string ptx = ".version 6.0\n.target sm_30\n.address_size 64\n// " + std::to_string(now) + "\n" + kernels;
    CUmodule module;
    CUfunction function;
    void *arguments[] = {&word};
    CHECK(cuModuleLoadData(&module, ptx.c_str()));
    for (int kernel = 0; kernel < launched; kernel++) {
        CHECK(cuModuleGetFunction(&function, module, ("k" + std::to_string(kernel)).c_str()));
        CHECK(cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, nullptr, arguments, nullptr));
    }
    CHECK(cuCtxSynchronize() || cuModuleUnload(module));
}

static std::string kernel(int number, const std::string &body) {
    return ".visible .entry k" + std::to_string(number) + "(.param .u64 to) {\n.reg .b64 %to;\n.reg .b32 %a, %b;\n" +
           ".reg .pred %p;\nld.param.u64 %to, [to];\nmov.u32 %a, %tid.x;\nld.global.u32 %b, [%to];\n" + body +
           "st.global.u32 [%to], %a;\nret;\n}\n";
}

template <class Piece> static std::string repeat(int count, Piece piece) {
    std::string text;
    for (int index = 0; index < count; index++) text += piece(index);
    return text;
}

int main() {
    int *word;
    CHECK(cudaMalloc(&word, 4096));
    increment<<<1, 1>>>(word);
    std::printf("%-44s%8s%12s%12s%8s\n", "Each of", "n", "µs at n", "µs at 10 n", "ratio");

    compare("allocations, each launched on", 1000, [](int count) {
        std::vector<int *> words(count);
        for (int *&own : words) {
            CHECK(cudaMalloc(&own, 256));
            increment<<<1, 1>>>(own);
        }
        for (int *own : words) CHECK(cudaFree(own));
    });
    compare("managed allocations, each launched on", 200, [](int count) {
        std::vector<int *> words(count);
        for (int *&own : words) CHECK(cudaMallocManaged(&own, 256));
        for (int *own : words) increment<<<1, 1>>>(own);
        for (int *own : words) CHECK(cudaFree(own));
    });
    compare("streams, each with a launch and a wait", 200, [&](int count) {
        std::vector<cudaStream_t> streams(count);
        for (cudaStream_t &stream : streams) CHECK(cudaStreamCreate(&stream));
        for (cudaStream_t stream : streams) increment<<<1, 1, 0, stream>>>(word);
        for (cudaStream_t stream : streams) {
            increment<<<1, 1>>>(word);
            CHECK(cudaStreamSynchronize(stream));
        }
        for (cudaStream_t stream : streams) CHECK(cudaStreamDestroy(stream));
        CHECK(cudaDeviceSynchronize());
    });
    compare("events, each recorded after a launch", 2000, [&](int count) {
        std::vector<cudaEvent_t> events(count);
        for (cudaEvent_t &event : events) {
            increment<<<1, 1>>>(word);
            CHECK(cudaEventCreate(&event) || cudaEventRecord(event));
        }
        CHECK(cudaDeviceSynchronize());
        for (cudaEvent_t event : events) CHECK(cudaEventDestroy(event));
    });
    compare("launches in a graph", 1000, [&](int count) {
        cudaGraph_t graph;
        cudaGraphExec_t ready;
        CHECK(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal));
        for (int launch = 0; launch < count; launch++) increment<<<1, 1, 0, cudaStreamPerThread>>>(word);
        CHECK(cudaStreamEndCapture(cudaStreamPerThread, &graph) || cudaGraphInstantiate(&ready, graph));
        CHECK(cudaGraphLaunch(ready, 0) || cudaDeviceSynchronize() || cudaGraphExecDestroy(ready) || cudaGraphDestroy(graph));
    });
    compare("kernels in a module, a tenth launched", 50, [&](int count) {
        load(repeat(count, [](int number) { return kernel(number, ""); }), count / 10, word);
    });
    compare("PTX lines of arithmetic", 2000, [&](int count) {
        load(kernel(0, repeat(count / 2, [](int) { return "mad.lo.u32 %a, %a, %b, 7;\nxor.b32 %b, %b, %a;\n"; })), 1, word);
    });
    compare("PTX lines of loads and branches", 1000, [&](int count) {
        auto piece = [](int index) {
            const std::string label = "L" + std::to_string(index), offset = std::to_string(index % 1024 * 4);
            return "setp.lt.u32 %p, %a, %b;\n@%p bra " + label + ";\nld.global.u32 %b, [%to+" + offset +
                   "];\nmad.lo.u32 %a, %a, 3, %b;\n" + label + ":\n";
        };
        load(kernel(0, repeat(count / 5, piece)), 1, word);
    });
}
