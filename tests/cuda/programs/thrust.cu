// Thrust's and CUB's algorithms against the standard library's.
#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sort.h>

#include <algorithm>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>
#include <numeric>
#include <random>

#include "test.h"

using Values = std::vector<unsigned>;

struct Odd {
    __host__ __device__ bool operator()(unsigned value) const { return value % 2; }
};

struct Less {
    __host__ __device__ bool operator()(unsigned a, unsigned b) const { return a < b; }
};

// CUB first says how much scratch memory it needs.
template <class Call> static void with_scratch(Call call) {
    size_t bytes = 0;
    OK(call(nullptr, bytes));
    void *scratch;
    OK(cudaMalloc(&scratch, bytes));
    OK(call(scratch, bytes));
    OK(cudaFree(scratch));
}

static void check(int count) {
    Values values(count), sums(count), odd;
    std::generate(values.begin(), values.end(), std::mt19937(count));
    Values sorted = values;
    std::sort(sorted.begin(), sorted.end());
    std::partial_sum(values.begin(), values.end(), sums.begin());
    std::copy_if(values.begin(), values.end(), std::back_inserter(odd), Odd());

    thrust::device_vector<unsigned> input(values), output(values);
    unsigned *in = input.data().get(), *out = output.data().get();
    thrust::sort(output.begin(), output.end());
    EXPECT(fetch(out, count) == sorted);
    // With a comparison of its own, it merges.
    output = input;
    thrust::sort(output.begin(), output.end(), Less());
    EXPECT(fetch(out, count) == sorted);
    thrust::inclusive_scan(input.begin(), input.end(), output.begin());
    EXPECT(fetch(out, count) == sums);
    EXPECT(thrust::reduce(input.begin(), input.end()) == sums.back());
    EXPECT(fetch(out, thrust::copy_if(input.begin(), input.end(), output.begin(), Odd()) - output.begin()) == odd);

    with_scratch([&](void *scratch, size_t &bytes) { return cub::DeviceRadixSort::SortKeys(scratch, bytes, in, out, count); });
    EXPECT(fetch(out, count) == sorted);
    with_scratch([&](void *scratch, size_t &bytes) { return cub::DeviceScan::InclusiveSum(scratch, bytes, in, out, count); });
    EXPECT(fetch(out, count) == sums);
    with_scratch([&](void *scratch, size_t &bytes) { return cub::DeviceReduce::Sum(scratch, bytes, in, out, count); });
    EXPECT(fetch(out)[0] == sums.back());
    int *selected = zeroed<int>();
    with_scratch([&](void *scratch, size_t &bytes) { return cub::DeviceSelect::If(scratch, bytes, in, out, selected, count, Odd()); });
    EXPECT(fetch(out, fetch(selected)[0]) == odd);
    OK(cudaFree(selected));
}

// Many tiles, the last of them partly filled.
int main() { check(50021); }
