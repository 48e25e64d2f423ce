// Virtual functions, malloc and printf in kernels, and grid-wide barriers. Also built with -G and with -rdc=true.
#include <cooperative_groups.h>

#include "test.h"

#ifdef __CUDACC_RDC__
extern __managed__ int offset;
__device__ void greet_from_callee(int tag);
#else
#include "other_unit.h"
#endif

struct Shape {
    __device__ virtual int area() const = 0;
    __device__ virtual ~Shape() {}
};
struct Square : Shape {
    int side;
    __device__ Square(int side) : side(side) {}
    __device__ int area() const override { return side * side; }
};
struct Strip : Shape {
    int length;
    __device__ Strip(int length) : length(length) {}
    __device__ int area() const override { return length + offset; }
};

__global__ void make(Shape **shapes) {
    int i = threadIdx.x;
    shapes[i] = i % 3 ? (Shape *)new Square(i) : new Strip(i);
}

// The objects, and their tables of functions, come from an earlier kernel.
__global__ void measure(Shape **shapes, int *areas) {
    areas[threadIdx.x] = shapes[threadIdx.x]->area();
    delete shapes[threadIdx.x];
}

__global__ void exhaust(int *refused, int tag) {
    *refused = malloc(1 << 30) == nullptr;
    greet_from_callee(tag);
}

// Each round, every block takes what its neighbour wrote in the last.
__global__ void rotate(int *values) {
    auto grid = cooperative_groups::this_grid();
    for (int round = 0; round < 3; round++) {
        int taken = values[(blockIdx.x + 1) % gridDim.x];
        grid.sync();
        if (threadIdx.x == 0) values[blockIdx.x] = taken + blockIdx.x;
        grid.sync();
    }
}

int main(int, char **arguments) {
    Shape **shapes = zeroed<Shape *>(40);
    int *out = zeroed<int>(40);
    offset += 5;
    make<<<1, 40>>>(shapes);
    measure<<<1, 40>>>(shapes, out);
    std::vector<int> areas = fetch(out, 40);
    for (int i = 0; i < 40; i++) EXPECT(areas[i] == (i % 3 ? i * i : i + 105));
    exhaust<<<1, 1>>>(out, std::atoi(arguments[1]));
    EXPECT(fetch(out)[0] == 1);

    int *values = zeroed<int>(28);
    void *pointers[] = {&values};
    OK(cudaLaunchCooperativeKernel((void *)rotate, 28, 64, pointers));
    std::vector<int> rotated = fetch(values, 28);
    for (int i = 0; i < 28; i++) EXPECT(rotated[i] == i + (i + 1) % 28 + (i + 2) % 28);

    // A captured cooperative launch stays one when its node is given another grid.
    cudaGraph_t graph;
    cudaGraphExec_t exec;
    cudaGraphNode_t node;
    size_t count = 1;
    OK(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal));
    OK(cudaLaunchCooperativeKernel((void *)rotate, 28, 64, pointers, 0, cudaStreamPerThread));
    OK(cudaStreamEndCapture(cudaStreamPerThread, &graph));
    OK(cudaGraphGetNodes(graph, &node, &count));
    cudaKernelNodeParams params = {(void *)rotate, 2, 64, 0, pointers};
    OK(cudaGraphKernelNodeSetParams(node, &params));
    cudaKernelNodeAttrValue attribute;
    OK(cudaGraphKernelNodeGetAttribute(node, cudaKernelNodeAttributeCooperative, &attribute));
    OK(cudaGraphInstantiate(&exec, graph, 0));
    OK(cudaGraphLaunch(exec, 0));
    EXPECT(attribute.cooperative == 1 && fetch(values)[0] == rotated[1] + 1);
    FAILS(cudaErrorCooperativeLaunchTooLarge, cudaLaunchCooperativeKernel((void *)rotate, 100000, 64, pointers));

    OK(cudaDeviceReset());
    EXPECT(offset == 100);
}
