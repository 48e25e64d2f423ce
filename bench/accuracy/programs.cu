// Published measurements of real cards, as programs: see docs/accuracy.md.
//
//     programs "mul 1024 16" "transpose-naive"    prints a figure for each row of measurements.toml

#include <sstream>

#include "peaks.h"
#include "streams.h"
#include "textbook.h"

int main(int argc, char **argv) {
    check(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
    check(cudaDeviceGetAttribute(&clock_khz, cudaDevAttrClockRate, 0));
    add_textbook_rows(), add_peak_rows(), add_stream_rows();
    for (int i = 1; i < argc; i++) {
        std::istringstream words(argv[i]);
        std::string name;
        words >> name;
        Numbers numbers;
        for (long number; words >> number;) numbers.push_back(number);
        double figure = rows.at(name)(numbers);
        check(cudaGetLastError());
        check(cudaDeviceSynchronize());
        std::printf("%.9g\n", figure);
        for (; !allocations.empty(); allocations.pop_back()) check(cudaFree(allocations.back()));
    }
}
