// libcuda. The argument is the size of a large buffer.
#include <cuda.h>

#include "timing.h"

static const char PTX[] = ".version 6.0\n.target sm_30\n.address_size 64\n.visible .entry nothing() { ret; }";

int main(int, char **arguments) {
    const size_t large = std::atoll(arguments[1]);
    std::vector<char> sent(large, 1), back(large);
    CUcontext context;
    CUmodule module, again;
    CUfunction nothing;
    CUdeviceptr device, other;
    CHECK(cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context));
    CHECK(cuModuleLoadData(&module, PTX) || cuModuleGetFunction(&nothing, module, "nothing") || cuMemAlloc(&device, large));
    auto launch = [&] { CHECK(cuLaunchKernel(nothing, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr)); };

    report("launch and wait", [&] { launch(); CHECK(cuCtxSynchronize()); });
    report("queued launch", [&] {
        for (int count = 0; count < 50000; count++) launch();
        CHECK(cuCtxSynchronize());
    }, 50000);
    report("allocate and free", [&] { CHECK(cuMemAlloc(&other, SMALL) || cuMemFree(other)); });
    report("load a cached module", [&] { CHECK(cuModuleLoadData(&again, PTX) || cuModuleUnload(again)); });
    report("small copy in", [&] { CHECK(cuMemcpyHtoD(device, sent.data(), SMALL)); });
    report("small copy out", [&] { CHECK(cuMemcpyDtoH(back.data(), device, SMALL)); });
    report("large copy in", [&] { CHECK(cuMemcpyHtoD(device, sent.data(), large) || cuCtxSynchronize()); });
    report("large copy out", [&] { CHECK(cuMemcpyDtoH(back.data(), device, large)); });
    return back != sent;
}
