// What device printf makes of each kind of conversion, and what it returns.
#include <cmath>
#include <cstdio>

#define SHOW(...)                                 \
    printf("%s -> [", #__VA_ARGS__);              \
    count = printf(__VA_ARGS__);                  \
    printf("] %d\n", count)

__global__ void formats(const char *null, double nan) {
    int count;
    SHOW("plain");
    SHOW("");
    SHOW("100%%");
    SHOW("%d %i %u", -1, -2, -3);
    SHOW("%5d|%-5d|%05d|%+d|% d", 42, 42, -42, 42, 42);
    SHOW("%.3d|%8.3d|%08.3d|%.0d", 5, -5, 5, 0);
    SHOW("%x %X %#x %#X %#x", 255, 255, 255, 255, 0);
    SHOW("%o %#o %#010x", 8, 8, 255);
    SHOW("%hd %hu %hx", 70000, -1, -1);
    SHOW("%hhd %hhu", 200, -1);
    SHOW("%ld %lu %lx", -1L, -1L, 1L << 40);
    SHOW("%lld %llu %llx", -(1LL << 62), -1LL, -1LL);
    SHOW("%d %lld %d", 1, 2LL, 3);
    SHOW("%zu %d", sizeof(int), 7);
    SHOW("%zd", size_t(-5));
    SHOW("%jd", 5L);
    SHOW("%td", 5L);
    SHOW("%c%c|%3c|%-3c|", 'a', 256 + 'b', 'c', 'd');
    SHOW("%s|%8s|%-8s|%.2s|%8.2s", "abc", "abc", "abc", "abc", "abc");
    SHOW("%s|%s", "", "%d");
    SHOW("%s", null);
    SHOW("%.3s|%10s", null, null);
    SHOW("%p %p", (void *)0x1234, null);
    SHOW("%12p|%-12p|", (void *)0x1234, (void *)0x1234);
    SHOW("%f %f %f", 1.5, -0.0, 1e15);
    SHOW("%f %lf", 0.1f, 0.1);
    SHOW("%.0f %.0f %.0f %#.0f", 0.5, 1.5, 2.5, 3.0);
    SHOW("%10.3f|%-10.3f|%010.3f|%+.1f|% .1f", 3.14159, 3.14159, -3.14159, 1.25, 1.35);
    SHOW("%.30f", 0.1);
    SHOW("%f", 1e100);
    SHOW("%e %E %.0e %#.0e", 12345.678, 1e-300, 25.0, 1.0);
    SHOW("%g %g %g %g %G", 100000.0, 1000000.0, 0.0001, 0.00001, 1e-10);
    SHOW("%#g %.0g %.17g %g", 1.0, 15.0, 0.1, 5e-324);
    SHOW("%a %A %.2a %a", 1.0, 0.1, 1.999, 5e-324);
    SHOW("%F", 1.5);
    SHOW("%f %e %g %E", INFINITY, -INFINITY, INFINITY, INFINITY);
    SHOW("%f %G %8f|%08f", nan, nan, nan, INFINITY);
    SHOW("%*d|", 5, 42);
    SHOW("%*d|", -5, 42);
    SHOW("%.*f|", 2, 3.14159);
    SHOW("%*.*f|%d", 8, 2, 3.14159, 7);
    SHOW("%.*s|", 2, "abc");
    SHOW("%d", 1, 2);
    SHOW("%y %d", 1);
    SHOW("%5%|%d", 1);
    SHOW("%'d", 1234567);
    SHOW("ends with %");
    SHOW(null);
#define EIGHT "%d%d%d%d%d%d%d%d"
    SHOW(EIGHT EIGHT EIGHT EIGHT, 1, 2, 3, 4, 5, 6, 7, 8, 1, 2, 3, 4, 5, 6, 7, 8, 1, 2, 3, 4, 5, 6, 7, 8, 1, 2, 3, 4, 5, 6, 7, 8);
}

__global__ void lanes() {
    if (threadIdx.x == 0) printf("the lanes of a warp -> ");
    __syncwarp();
    printf("%d ", threadIdx.x);
    __syncwarp();
    if (threadIdx.x == 0) printf("\n");
}

int main() {
    formats<<<1, 1>>>(nullptr, NAN);
    lanes<<<1, 32>>>();
    return cudaDeviceSynchronize();
}
