// Sorts a million keys with Thrust, for timing as a whole process: most of it is compiling, unless the cache is warm.
#include <thrust/device_vector.h>
#include <thrust/sort.h>

#include <algorithm>
#include <random>
#include <vector>

int main() {
    std::vector<unsigned> keys(1000000);
    std::generate(keys.begin(), keys.end(), std::mt19937());
    thrust::device_vector<unsigned> on_device(keys.begin(), keys.end());
    thrust::sort(on_device.begin(), on_device.end());
    thrust::copy(on_device.begin(), on_device.end(), keys.begin());
    return std::is_sorted(keys.begin(), keys.end()) ? 0 : 1;
}
