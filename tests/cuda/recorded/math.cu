// CUDA's math library, as nvcc emits it.
#include <cmath>

#include "series.h"

// Ordinary numbers first, then every pair of special ones, then any bits.
template <class T> T operand(int row, int position) {
    const T special[]{0, -T(0), 1, -1, 0.5, 2, -3, 100, T(1e-40), T(-1e30), INFINITY, -INFINITY, NAN};
    const int ORDINARY = 512, SPECIALS = sizeof special / sizeof(T);
    uint64_t bits = scramble(2 * row + position);
    if (row < ORDINARY) return std::ldexp(T(bits >> 11) / T(1ull << 53), row % 8 - 1) * (row % 3 == 2 ? -1 : 1);
    if ((row -= ORDINARY) < SPECIALS * SPECIALS) return special[position ? row / SPECIALS : row % SPECIALS];
    T any;
    std::memcpy(&any, &bits, sizeof any);
    return any;
}

template <class T, class F> __global__ void apply(T *values, F function) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    values[row] = function(values[COUNT + row], values[2 * COUNT + row]);
}

template <class T, class F> void sweep(const char *question, F function) {
    static T *values;
    if (!values) cudaMallocManaged(&values, 3 * COUNT * sizeof(T));
    for (int i = 0; i < 2 * COUNT; i++) values[COUNT + i] = operand<T>(i % COUNT, i / COUNT);
    apply<<<COUNT / 128, 128>>>(values, function);
    series(question, values);
}

#define SINGLE(...) sweep<float>("float " #__VA_ARGS__, [] __device__(float x, float y) -> float { return __VA_ARGS__; });
#define DOUBLE(...) sweep<double>("double " #__VA_ARGS__, [] __device__(double x, double y) -> double { return __VA_ARGS__; });
#define BOTH(...) SINGLE(__VA_ARGS__) DOUBLE(__VA_ARGS__)

int main(int argc, char **) {
    shown = argc > 1 ? COUNT : 12;
    BOTH(x / y) BOTH(sqrt(x)) BOTH(rsqrt(x)) BOTH(cbrt(x)) BOTH(rcbrt(x)) BOTH(hypot(x, y))
    BOTH(exp(x)) BOTH(exp2(x)) BOTH(exp10(x)) BOTH(expm1(x)) BOTH(pow(x, y))
    BOTH(log(x)) BOTH(log2(x)) BOTH(log10(x)) BOTH(log1p(x)) BOTH(logb(x)) BOTH(ilogb(x))
    BOTH(sin(x)) BOTH(cos(x)) BOTH(tan(x)) BOTH(sinpi(x)) BOTH(cospi(x))
    BOTH(asin(x)) BOTH(acos(x)) BOTH(atan(x)) BOTH(atan2(x, y))
    BOTH(sinh(x)) BOTH(cosh(x)) BOTH(tanh(x)) BOTH(asinh(x)) BOTH(acosh(x)) BOTH(atanh(x))
    BOTH(erf(x)) BOTH(erfc(x)) BOTH(erfinv(x)) BOTH(erfcinv(x)) BOTH(erfcx(x)) BOTH(normcdf(x))
    BOTH(lgamma(x)) BOTH(tgamma(x))
    BOTH(fmod(x, y)) BOTH(remainder(x, y)) BOTH(fdim(x, y)) BOTH(nextafter(x, y)) BOTH(ldexp(x, int(y)))
    BOTH(round(x)) BOTH(llround(x)) BOTH(llrint(x)) BOTH(modf(x, &y))
    SINGLE(__expf(x)) SINGLE(__logf(x)) SINGLE(__powf(x, y)) SINGLE(__fdividef(x, y)) SINGLE(__frsqrt_rn(x))
}
