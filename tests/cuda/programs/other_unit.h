// Part of language.cu: a unit of its own with -rdc=true, and otherwise included.
#include <cstdio>

__managed__ int offset = 100;

__device__ __noinline__ void greet_from_callee(int tag) { printf("%d %f %lld %s\n", tag, 2.5, 1LL << 40, "x"); }
