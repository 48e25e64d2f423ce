// Texture fetches and surface reads at many places, inside and outside, in every mode.
#include <algorithm>
#include <string>
#include <vector>

#include "series.h"

enum Form { Line, Plane, Volume, Layer, Cube, Gather, Level, Gradient, Channel, Index, Clamped, Zeroed };

// From -1.5 to 2.5 times `size`, and mostly inside. Every other one is a multiple of an eighth.
__device__ float coordinate(int row, int axis, float size) {
    uint64_t bits = scramble(4 * row + axis);
    float unit = (bits >> 40) / 16777216.f;
    unit = row % 4 == 3 ? __fmaf_rn(unit, 4, -1.5f) : unit;
    return __fmul_rn(row % 8 < 4 ? unit : rintf(unit * 32) / 32, size);
}

template <Form form> __global__ void probe(cudaTextureObject_t t, float size, float *out) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    float x = coordinate(row, 0, size), y = coordinate(row, 1, size), z = coordinate(row, 2, size);
    auto one = [=](float4 v) { return row % 4 == 0 ? v.x : row % 4 == 1 ? v.y : row % 4 == 2 ? v.z : v.w; };
    if (form == Line) out[row] = tex1D<float>(t, x);
    if (form == Plane) out[row] = tex2D<float>(t, x, y);
    if (form == Volume) out[row] = tex3D<float>(t, x, y, z);
    if (form == Layer) out[row] = tex2DLayered<float>(t, x, y, row % 7 - 1);
    if (form == Cube) out[row] = texCubemap<float>(t, x - 0.5f, y - 0.5f, z - 0.515625f * (row & 1) - 0.5f * (~row & 1));
    if (form == Gather) out[row] = one(tex2Dgather<float4>(t, x, y));
    if (form == Level) out[row] = tex2DLod<float>(t, x, y, 2 * z);
    if (form == Gradient) out[row] = tex2DGrad<float>(t, 0.5, 0.5, {x, 0}, {0, row & 8 ? y : 0});
    if (form == Channel) out[row] = one(tex1D<float4>(t, row / 4 + size));
    if (form == Index) out[row] = one(tex1Dfetch<float4>(t, row / 4 - 2));
    if (form == Clamped) out[row] = surf2Dread<float>(t, 4 * int(floorf(x)), floorf(y), cudaBoundaryModeClamp);
    if (form == Zeroed) out[row] = surf2Dread<float>(t, 4 * int(floorf(x)), floorf(y), cudaBoundaryModeZero);
}

const cudaChannelFormatDesc FLOAT{32, 0, 0, 0, cudaChannelFormatKindFloat};
float *out;

template <Form form> void ask(std::string question, cudaResourceDesc resource, cudaTextureDesc how, float size) {
    cudaTextureObject_t object;
    cudaError_t status = form >= Clamped ? cudaCreateSurfaceObject(&object, &resource)
                                         : cudaCreateTextureObject(&object, &resource, &how, nullptr);
    if (status) return (void)std::printf("%s -> %s\n", question.c_str(), cudaGetErrorName(cudaGetLastError()));
    probe<form><<<COUNT / 128, 128>>>(object, size, out);
    series(question.c_str(), out);
}

template <class Value> void fill(cudaArray_t array, Value value) {
    cudaMemcpy3DParms copy{};
    cudaArrayGetInfo(nullptr, &copy.extent, nullptr, array);
    auto &[width, height, depth] = copy.extent;
    height += !height, depth += !depth;
    std::vector<float> values;
    while (values.size() < width * height * depth) values.push_back(value(values.size()));
    copy.srcPtr = {values.data(), width * sizeof(float), width, height}, copy.dstArray = array;
    copy.kind = cudaMemcpyHostToDevice;
    cudaMemcpy3D(&copy);
}

template <class Value> cudaResourceDesc array_of(cudaExtent extent, unsigned flags, Value value) {
    cudaResourceDesc resource{cudaResourceTypeArray};
    cudaMalloc3DArray(&resource.res.array.array, &FLOAT, extent, flags);
    fill(resource.res.array.array, value);
    return resource;
}

float whole(size_t index) { return scramble(index) % 256; }

void modes() {
    const char *names[]{"wrap", "clamp", "mirror", "border"};
    auto line = array_of({5, 0, 0}, 0, whole), volume = array_of({4, 3, 5}, 0, whole);
    auto plane = array_of({4, 5, 0}, cudaArrayTextureGather, whole), layers = array_of({4, 4, 3}, cudaArrayLayered, whole);
    for (int linear : {0, 1}) {
        for (int normalised : {0, 1}) {
            for (int mode = 0; mode < 4; mode++) {
                auto address = cudaTextureAddressMode(mode);
                cudaTextureDesc how{{address, address, address}, cudaTextureFilterMode(linear)};
                how.normalizedCoords = normalised, how.borderColor[0] = 300;
                auto name = std::string(linear ? " linear " : " point ") + names[mode] + (normalised ? " normalised" : "");
                float size = normalised ? 1 : 4;
                ask<Line>("1d" + name, line, how, size);
                ask<Plane>("2d" + name, plane, how, size);
                ask<Volume>("3d" + name, volume, how, size);
                if (mode == 1) ask<Layer>("layered" + name, layers, how, size);
                if (!linear) ask<Gather>("gather" + name, plane, how, size);
                if (normalised) ask<Cube>("cube" + name, array_of({4, 4, 6}, cudaArrayCubemap, whole), how, 1);
            }
        }
    }
    auto surface = array_of({4, 5, 0}, cudaArraySurfaceLoadStore, whole);
    ask<Clamped>("surface clamp", surface, {}, 4);
    ask<Zeroed>("surface zero", surface, {}, 4);
}

// With one texel lit, the result is that texel's weight.
void weights() {
    cudaTextureDesc how{{cudaAddressModeClamp, cudaAddressModeClamp, cudaAddressModeClamp}, cudaFilterModeLinear};
    for (size_t lit = 0; lit < 8; lit++) {
        auto value = [=](size_t index) { return index == lit ? 256 : 0; };
        auto name = " weight of texel " + std::to_string(lit);
        if (lit < 2) ask<Line>("1d" + name, array_of({2, 0, 0}, 0, value), how, 2);
        if (lit < 4) ask<Plane>("2d" + name, array_of({2, 2, 0}, 0, value), how, 2);
        ask<Volume>("3d" + name, array_of({2, 2, 2}, 0, value), how, 2);
    }
    auto fractions = [](size_t index) { return float(scramble(index) >> 40) / 1000; };
    ask<Line>("1d of fractions", array_of({5, 0, 0}, 0, fractions), how, 4);
    ask<Plane>("2d of fractions", array_of({4, 5, 0}, 0, fractions), how, 4);
}

void mipmaps() {
    cudaResourceDesc levels{cudaResourceTypeMipmappedArray};
    cudaMallocMipmappedArray(&levels.res.mipmap.mipmap, &FLOAT, {8, 8, 0}, 4);
    for (unsigned n = 0; n < 4; n++) {
        cudaArray_t level;
        cudaGetMipmappedArrayLevel(&level, levels.res.mipmap.mipmap, n);
        fill(level, [=](size_t) { return 256 * n; });
    }
    for (int linear : {0, 1}) {
        cudaTextureDesc how{};
        how.normalizedCoords = 1, how.maxMipmapLevelClamp = 9, how.mipmapFilterMode = cudaTextureFilterMode(linear);
        std::string name = linear ? "between levels" : "nearest level";
        ask<Level>(name, levels, how, 1);
        ask<Gradient>(name + " by gradient", levels, how, 1);
        how.mipmapLevelBias = 0.25, how.minMipmapLevelClamp = 0.5, how.maxMipmapLevelClamp = 1.75;
        ask<Level>(name + " with bias and bounds", levels, how, 1);
    }
}

void formats() {
    const auto SIGNED = cudaChannelFormatKindSigned, UNSIGNED = cudaChannelFormatKindUnsigned;
    const std::pair<const char *, cudaChannelFormatDesc> formats[]{
        {"u8", {8, 0, 0, 0, UNSIGNED}}, {"u8x4", {8, 8, 8, 8, UNSIGNED}},  {"s8x4", {8, 8, 8, 8, SIGNED}},
        {"u16x2", {16, 16, 0, 0, UNSIGNED}}, {"s16x4", {16, 16, 16, 16, SIGNED}}, {"f16x2", {16, 16, 0, 0, FLOAT.f}},
        {"f32x2", {32, 32, 0, 0, FLOAT.f}}};
    uint8_t *bytes;
    cudaMallocManaged(&bytes, 4096);
    for (int i = 0; i < 4096; i++) bytes[i] = scramble(i);
    for (auto [name, format] : formats) {
        size_t size = 256 * (format.x + format.y + format.z + format.w) / 8;
        cudaResourceDesc array{cudaResourceTypeArray}, memory{cudaResourceTypeLinear};
        cudaMallocArray(&array.res.array.array, &format, 256);
        cudaMemcpy2DToArray(array.res.array.array, 0, 0, bytes, size, size, 1, cudaMemcpyDefault);
        memory.res.linear = {bytes, format, size / 2};
        cudaTextureDesc how{{cudaAddressModeClamp}};
        how.readMode = format.f == FLOAT.f ? cudaReadModeElementType : cudaReadModeNormalizedFloat;
        ask<Index>(name + std::string(" in linear memory"), memory, how, 0);
        ask<Channel>(name + std::string(" in an array"), array, how, 0.5);
        how.filterMode = cudaFilterModeLinear;
        ask<Channel>(name + std::string(" blended"), array, how, 0.8);
        how.filterMode = cudaFilterModePoint, how.sRGB = 1;
        if (format.x == 8 && format.f == UNSIGNED) ask<Channel>(name + std::string(" as sRGB"), array, how, 0.5);
    }
}

int main(int argc, char **) {
    shown = argc > 1 ? COUNT : 16;
    cudaMallocManaged(&out, COUNT * sizeof(float));
    modes();
    weights();
    mipmaps();
    formats();
}
