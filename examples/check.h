// Ends the program with a message if a CUDA call fails.
#pragma once

#include <cstdio>
#include <cstdlib>

#define CHECK(call)                                                                                      \
    do {                                                                                                 \
        cudaError_t status = (call);                                                                     \
        if (status != cudaSuccess) {                                                                     \
            std::fprintf(stderr, "%s:%d: %s: %s\n", __FILE__, __LINE__, #call, cudaGetErrorString(status)); \
            std::exit(1);                                                                                \
        }                                                                                                \
    } while (0)
