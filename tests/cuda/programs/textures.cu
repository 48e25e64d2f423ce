// Arrays, textures and surfaces. Expected values follow the programming guide's appendix on texture fetching.
#include <cuda.h>
#include <dlfcn.h>

#include <algorithm>
#include <cmath>

#include "test.h"

using Texture = cudaTextureObject_t;

// Where to sample. The last is a layer, a level of detail or a gradient.
struct Point {
    float x, y, z, w;
};

enum Form { Indexed, Integers, Line, Plane, Volume, Layer, Cube, CubeLayer, Level, Gradient, CubeGradient, Gather };

template <Form form> __global__ void probe(Texture texture, const Point *points, float4 *out) {
    auto [x, y, z, w] = points[threadIdx.x];
    float4 &texel = out[threadIdx.x];
    if (form == Indexed) texel = tex1Dfetch<float4>(texture, x);
    if (form == Integers) {
        int4 whole = tex1Dfetch<int4>(texture, x);
        texel = make_float4(whole.x, whole.y, whole.z, whole.w);
    }
    if (form == Line) texel = tex1D<float4>(texture, x);
    if (form == Plane) texel = tex2D<float4>(texture, x, y);
    if (form == Volume) texel = tex3D<float4>(texture, x, y, z);
    if (form == Layer) texel = tex2DLayered<float4>(texture, x, y, w);
    if (form == Cube) texel = texCubemap<float4>(texture, x, y, z);
    if (form == CubeLayer) texel = texCubemapLayered<float4>(texture, x, y, z, w);
    if (form == Level) texel = tex2DLod<float4>(texture, x, y, w);
    if (form == Gradient) texel = tex2DGrad<float4>(texture, x, y, make_float2(z, 0), make_float2(0, w));
    if (form == CubeGradient) texel = texCubemapGrad<float4>(texture, x, y, z, make_float4(w, 0, 0, 0), float4{});
    if (form == Gather) texel = tex2Dgather<float4>(texture, x, y, 0);
}

template <class T> T *uploaded(const std::vector<T> &values) {
    T *device = zeroed<T>(values.size());
    OK(cudaMemcpy(device, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
    return device;
}

// The first `channels` channels at each point.
template <Form form> std::vector<float> sample(Texture texture, std::vector<Point> points, int channels = 1) {
    float4 *out = zeroed<float4>(points.size());
    probe<form><<<1, points.size()>>>(texture, uploaded(points), out);
    std::vector<float> values;
    for (float4 texel : fetch(out, points.size())) values.insert(values.end(), &texel.x, &texel.x + channels);
    return values;
}

bool are(std::vector<float> values, std::vector<float> expected, float tolerance = 0) {
    auto close = [=](float a, float b) { return a == b || std::fabs(a - b) <= tolerance; };
    if (std::equal(values.begin(), values.end(), expected.begin(), expected.end(), close)) return true;
    for (float value : values) std::fprintf(stderr, "%.9g ", value);
    return false;
}

std::vector<float> ramp(size_t count, float first = 0) {
    std::vector<float> values;
    while (values.size() < count) values.push_back(first++);
    return values;
}

const cudaChannelFormatDesc FLOAT{32, 0, 0, 0, cudaChannelFormatKindFloat};

void fill(cudaArray_t array, const std::vector<float> &values) {
    cudaMemcpy3DParms copy{};
    OK(cudaArrayGetInfo(nullptr, &copy.extent, nullptr, array));
    auto &[width, height, depth] = copy.extent;
    height += !height, depth += !depth;
    EXPECT(values.size() == width * height * depth);
    copy.srcPtr = {(void *)values.data(), width * sizeof(float), width, height};
    copy.dstArray = array;
    copy.kind = cudaMemcpyHostToDevice;
    OK(cudaMemcpy3D(&copy));
}

cudaResourceDesc array_of(cudaExtent extent, const std::vector<float> &values, unsigned flags = 0) {
    cudaResourceDesc resource{cudaResourceTypeArray};
    OK(cudaMalloc3DArray(&resource.res.array.array, &FLOAT, extent, flags));
    fill(resource.res.array.array, values);
    return resource;
}

template <class T> cudaResourceDesc linear(cudaChannelFormatDesc format, std::vector<T> values) {
    cudaResourceDesc resource{cudaResourceTypeLinear};
    resource.res.linear = {uploaded(values), format, values.size() * sizeof(T)};
    return resource;
}

cudaTextureDesc sampling(cudaTextureFilterMode filter, cudaTextureAddressMode mode = cudaAddressModeClamp,
                         int normalised = 0) {
    cudaTextureDesc how{{mode, mode, mode}, filter};
    how.normalizedCoords = normalised;
    return how;
}

const auto POINT = cudaFilterModePoint, LINEAR = cudaFilterModeLinear;

Texture texture(cudaResourceDesc resource, cudaTextureDesc how = {}, const cudaResourceViewDesc *view = nullptr) {
    Texture made;
    OK(cudaCreateTextureObject(&made, &resource, &how, view));
    return made;
}

void addressing_and_filtering() {
    auto line = array_of({4, 0, 0}, {10, 20, 40, 80});
    auto at = [&](cudaTextureDesc how, std::vector<Point> points) { return sample<Line>(texture(line, how), points); };
    EXPECT(are(at(sampling(POINT), {{-5}, {0.99}, {1}, {3.5}, {4}, {1e30}, {NAN}}), {10, 10, 20, 80, 80, 80, 10}));
    EXPECT(are(at(sampling(LINEAR), {{0}, {0.5}, {1}, {2.25}, {9}}), {10, 10, 15, 35, 80}));
    // A third is 85/256 in the filter's eight bits.
    EXPECT(are(at(sampling(LINEAR), {{0.5f + 1 / 3.f}}), {10 + 10 * 85 / 256.f}));

    std::vector<Point> around{{-0.375}, {-0.125}, {0.375}, {1.125}, {1.375}, {2.125}};
    EXPECT(are(at(sampling(POINT, cudaAddressModeWrap, 1), around), {40, 80, 20, 10, 20, 10}));
    EXPECT(are(at(sampling(POINT, cudaAddressModeMirror, 1), around), {20, 10, 20, 80, 40, 10}));
    EXPECT(are(at(sampling(LINEAR, cudaAddressModeWrap, 1), {{0}, {1}, {-3}}), {45, 45, 45}));
    EXPECT(are(at(sampling(LINEAR, cudaAddressModeMirror, 1), {{0}, {1}, {1.25}}), {10, 80, 60}));
    // Only normalised coordinates wrap.
    EXPECT(are(at(sampling(POINT, cudaAddressModeWrap), {{-1}, {4}}), {10, 80}));
    auto border = sampling(LINEAR, cudaAddressModeBorder);
    border.borderColor[0] = 2;
    // An H200 also blends a line with the border above it. The programming guide has no such term.
    EXPECT(are(at(border, {{-9}, {0}, {4}, {4.5}}), {2, 6, 41, 2}));

    auto infinite = texture(array_of({2, 0, 0}, {1, INFINITY}), sampling(LINEAR));
    EXPECT(are(sample<Line>(infinite, {{0.5}, {1}}), {1, INFINITY}));
}

void shapes() {
    auto plane = texture(array_of({3, 2, 0}, ramp(6), cudaArrayTextureGather), sampling(LINEAR));
    EXPECT(are(sample<Plane>(plane, {{2.5, 1.5}, {1, 1}, {1.75, 0.75}}), {5, 2, 2}));
    EXPECT(are(sample<Gather>(plane, {{1, 1}, {1.49805, 0.5}}, 4), {3, 4, 1, 0, 4, 5, 2, 1}));
    auto volume = texture(array_of({2, 3, 4}, ramp(24)), sampling(LINEAR));
    EXPECT(are(sample<Volume>(volume, {{1.5, 2.5, 3.5}, {1, 1, 1}, {0.5, 0.5, 1.75}}), {23, 4.5, 7.5}));

    auto stack = array_of({2, 2, 3}, ramp(12), cudaArrayLayered);
    EXPECT(are(sample<Layer>(texture(stack, sampling(LINEAR)), {{1, 1, 0, 0}, {1, 1, 0, 2}, {1, 1, 0, 7}}),
               {1.5, 9.5, 9.5}));
    cudaResourceViewDesc middle{cudaResViewFormatFloat1, 2, 2, 3, 0, 0, 1, 1};
    EXPECT(are(sample<Layer>(texture(stack, {}, &middle), {{0, 0, 0, 0}, {1, 1, 0, 1}}), {4, 7}));

    // Each points at its face's texel (1, 0), where s is positive and t negative.
    std::vector<Point> faces{{2, 1, -1}, {-2, 1, 1}, {1, 2, -1}, {1, -2, 1}, {1, 1, 2}, {-1, 1, -2}};
    auto on_faces = sampling(POINT, cudaAddressModeClamp, 1);
    EXPECT(are(sample<Cube>(texture(array_of({2, 2, 6}, ramp(24), cudaArrayCubemap), on_faces), faces),
               {1, 5, 9, 13, 17, 21}));
    auto cubes = texture(array_of({2, 2, 12}, ramp(48), cudaArrayCubemap | cudaArrayLayered), on_faces);
    EXPECT(are(sample<CubeLayer>(cubes, {{-2, 1, 1, 0}, {-2, 1, 1, 1}, {-2, 1, 1, 9}}), {5, 29, 29}));

    cudaResourceDesc pitched{cudaResourceTypePitch2D};
    pitched.res.pitch2D = {uploaded(ramp(32)), FLOAT, 3, 2, 64};
    EXPECT(are(sample<Plane>(texture(pitched), {{1, 1}, {9, 0}}), {17, 2}));
}

// Every texel of level n holds 10 n.
cudaResourceDesc mipmap_of(cudaExtent extent, unsigned flags = 0) {
    cudaResourceDesc resource{cudaResourceTypeMipmappedArray};
    OK(cudaMallocMipmappedArray(&resource.res.mipmap.mipmap, &FLOAT, extent, 99, flags));
    cudaArray_t level;
    for (unsigned n = 0; n < 4; n++) {
        OK(cudaGetMipmappedArrayLevel(&level, resource.res.mipmap.mipmap, n));
        size_t texels =
            (extent.width >> n) * std::max<size_t>(extent.height >> n, 1) * std::max<size_t>(extent.depth, 1);
        fill(level, std::vector<float>(texels, 10 * n));
    }
    FAILS(cudaErrorInvalidValue, cudaFreeArray(level));
    FAILS(cudaErrorInvalidValue, cudaGetMipmappedArrayLevel(&level, resource.res.mipmap.mipmap, 4));
    return resource;
}

void mipmaps() {
    auto levels = mipmap_of({8, 4, 0});
    auto how = sampling(LINEAR, cudaAddressModeClamp, 1);
    how.maxMipmapLevelClamp = 99;
    std::vector<Point> details{{0.5, 0.5, 0, -1}, {0.5, 0.5, 0, 0.25}, {0.5, 0.5, 0, 1.75}, {0.5, 0.5, 0, 9}};
    EXPECT(are(sample<Level>(texture(levels, how), details), {0, 0, 20, 30}));
    how.mipmapFilterMode = LINEAR;
    EXPECT(are(sample<Level>(texture(levels, how), details), {0, 2.5, 17.5, 30}));
    EXPECT(are(sample<Gradient>(texture(levels, how), {{0, 0, 0, 0}, {0, 0, 0.5, 0.25}, {0, 0, 0.125, 0.5}}),
               {0, 20, 10}));
    // At a distance of 2 a face of 8 texels is 4 wide.
    EXPECT(are(sample<CubeGradient>(texture(mipmap_of({8, 8, 6}, cudaArrayCubemap), how), {{0, 0, 2, 2}}), {20}));
    how.mipmapLevelBias = 0.5, how.minMipmapLevelClamp = 0.5, how.maxMipmapLevelClamp = 2;
    EXPECT(are(sample<Level>(texture(levels, how), details), {5, 7.5, 20, 20}));
    OK(cudaFreeMipmappedArray(levels.res.mipmap.mipmap));
    FAILS(cudaErrorInvalidResourceHandle, cudaFreeMipmappedArray(levels.res.mipmap.mipmap));
}

void formats() {
    const auto SIGNED = cudaChannelFormatKindSigned, UNSIGNED = cudaChannelFormatKindUnsigned;
    // Three bytes are no whole word, and beyond them is zero.
    auto bytes = linear<int8_t>({8, 0, 0, 0, SIGNED}, {-128, 127, -64});
    EXPECT(are(sample<Integers>(texture(bytes), {{-1}, {0}, {2}, {3}}), {0, -128, -64, 0}));
    auto shorts = linear<int16_t>({16, 16, 16, 16, SIGNED}, {0, 0, 0, 0, -1, 2, -3, 32767});
    EXPECT(are(sample<Integers>(texture(shorts), {{1}}, 4), {-1, 2, -3, 32767}));
    EXPECT(are(sample<Integers>(texture(linear<int>({32, 32, 0, 0, SIGNED}, {1, 2, -3, 4})), {{1}}, 2), {-3, 4}));
    EXPECT(are(sample<Indexed>(texture(linear({32, 32, 32, 32, FLOAT.f}, ramp(8))), {{1}}, 4), {4, 5, 6, 7}));
    EXPECT(are(sample<Indexed>(texture(linear<uint16_t>({16, 16, 0, 0, FLOAT.f}, {0x3e00, 0xc000})), {{0}}, 2),
               {1.5, -2}));

    cudaTextureDesc fractions{};
    fractions.readMode = cudaReadModeNormalizedFloat;
    EXPECT(are(sample<Indexed>(texture(bytes, fractions), {{0}, {1}, {2}}), {-1, 1, -64 / 127.f}));
    auto colour = linear<uint8_t>({8, 8, 8, 8, UNSIGNED}, {5, 128, 255, 51});
    EXPECT(are(sample<Indexed>(texture(colour, fractions), {{0}}, 4), {5 / 255.f, 128 / 255.f, 1, 0.2}));
    auto always = linear<uint16_t>({16, 0, 0, 0, cudaChannelFormatKindUnsignedNormalized16X1}, {13107, 65535});
    EXPECT(are(sample<Indexed>(texture(always), {{0}, {1}}), {0.2, 1}));
    fractions.sRGB = 1;
    EXPECT(are(sample<Indexed>(texture(colour, fractions), {{0}}, 4), {0.00151763, 0.2158605, 1, 0.2}, 2e-6));
}

__global__ void shift(cudaSurfaceObject_t surface, cudaSurfaceObject_t layers, float *out) {
    int x = (int(threadIdx.x) - 1) * 4;
    out[threadIdx.x] = surf2Dread<float>(surface, x, 0, cudaBoundaryModeZero) +
                       surf2Dread<float>(surface, x, 7, cudaBoundaryModeClamp);
    surf1DLayeredwrite(float(x), layers, x, 1, cudaBoundaryModeZero);
}

void surfaces() {
    auto plane = array_of({3, 2, 0}, ramp(6, 1), cudaArraySurfaceLoadStore);
    auto stack = array_of({3, 0, 2}, ramp(6), cudaArrayLayered);
    cudaSurfaceObject_t surface, layers;
    OK(cudaCreateSurfaceObject(&surface, &plane));
    OK(cudaCreateSurfaceObject(&layers, &stack));
    float *out = zeroed<float>(5);
    shift<<<1, 5>>>(surface, layers, out);
    EXPECT(are(fetch(out, 5), {4, 5, 7, 9, 6}));
    EXPECT(are(sample<Layer>(texture(stack), {{2, 0, 0, 0}, {0, 0, 0, 1}, {2, 0, 0, 1}}), {2, 0, 8}));
    FAILS(cudaErrorInvalidValue, cudaDestroyTextureObject(surface));
    OK(cudaDestroySurfaceObject(surface));
    auto memory = linear(FLOAT, ramp(1));
    FAILS(cudaErrorInvalidValue, cudaCreateSurfaceObject(&surface, &memory));
}

void copies() {
    cudaArray_t a = array_of({3, 3, 0}, ramp(9)).res.array.array, b = array_of({3, 3, 0}, ramp(9, 10)).res.array.array;
    std::vector<float> host{-1, -2, -3, -4};
    OK(cudaMemcpy2DToArrayAsync(a, 4, 1, host.data(), 8, 4, 2, cudaMemcpyHostToDevice));
    OK(cudaMemcpy2DArrayToArray(b, 0, 0, a, 4, 1, 8, 2));
    OK(cudaMemcpy2DFromArray(host.data(), 8, b, 0, 1, 8, 2, cudaMemcpyDefault));
    EXPECT(are(host, {-3, 8, 16, 17}));
    // One row needs no pitch.
    OK(cudaMemcpy2DFromArray(host.data(), 0, a, 0, 0, 12, 1, cudaMemcpyDeviceToHost));
    EXPECT(are(host, {0, 1, 2, 17}));
    // A plain count runs on into the next row.
    OK(cudaMemcpyFromArray(host.data(), b, 8, 0, 16, cudaMemcpyDeviceToHost));
    EXPECT(are(host, {12, -3, 8, 15}));
    FAILS(cudaErrorInvalidValue, cudaMemcpyFromArray(host.data(), b, 0, 2, 16, cudaMemcpyDeviceToHost));
    FAILS(cudaErrorInvalidValue, cudaMemcpy2DToArray(a, 8, 0, host.data(), 8, 8, 1, cudaMemcpyHostToDevice));
    FAILS(cudaErrorInvalidMemcpyDirection, cudaMemcpy2DToArray(a, 0, 0, host.data(), 8, 8, 1, cudaMemcpyDeviceToHost));
}

// Calls `get`, which must write all of a `T` and nothing after it.
template <class T, class Get> T described(Get get, Texture object) {
    T pair[2];
    std::memset(pair, 0x55, sizeof pair);
    EXPECT(int(get(pair, object)) == 0);
    EXPECT(((char *)(pair + 1))[-1] != 0x55 && ((char *)(pair + 1))[0] == 0x55);
    return pair[0];
}

void queries_and_mistakes() {
    auto plane = array_of({2, 2, 0}, ramp(4));
    cudaResourceViewDesc view{cudaResViewFormatSignedInt1, 2, 2};
    Texture object = texture(plane, sampling(POINT, cudaAddressModeMirror, 1), &view);
    EXPECT(described<cudaResourceDesc>(cudaGetTextureObjectResourceDesc,
            object).res.array.array == plane.res.array.array);
    EXPECT(described<cudaTextureDesc>(cudaGetTextureObjectTextureDesc, object).addressMode[2] == cudaAddressModeMirror);
    EXPECT(described<cudaResourceViewDesc>(cudaGetTextureObjectResourceViewDesc, object).format == view.format);
    OK(cudaDestroyTextureObject(object));
    FAILS(cudaErrorInvalidValue, cudaDestroyTextureObject(object));
    auto blended = sampling(LINEAR);
    FAILS(cudaErrorInvalidFilterSetting, cudaCreateTextureObject(&object, &plane, &blended, &view));

    cudaArray_t array;
    cudaChannelFormatDesc three{8, 8, 8, 0, cudaChannelFormatKindUnsigned};
    FAILS(cudaErrorInvalidChannelDescriptor, cudaMallocArray(&array, &three, 4));
    FAILS(cudaErrorInvalidValue, cudaMallocArray(&array, &FLOAT, 0));
    FAILS(cudaErrorInvalidValue, cudaMallocArray(&array, &FLOAT, 65537, 1));
    FAILS(cudaErrorInvalidValue, cudaMalloc3DArray(&array, &FLOAT, {4, 4, 5}, cudaArrayCubemap));
    OK(cudaDeviceReset());
    FAILS(cudaErrorInvalidResourceHandle, cudaFreeArray(plane.res.array.array));
}

#define NAME(function) #function
#define DRIVER(function) ((decltype(&function))dlsym(dlopen("libcuda.so.1", RTLD_NOW), NAME(function)))

void driver() {
    CUDA_RESOURCE_DESC resource{CU_RESOURCE_TYPE_ARRAY};
    CUarray &array = resource.res.array.hArray;
    CUDA_ARRAY_DESCRIPTOR shape{2, 0, CU_AD_FORMAT_UNSIGNED_INT8, 2}, seen;
    EXPECT(!DRIVER(cuArrayCreate)(&array, &shape) && !DRIVER(cuArrayGetDescriptor)(&seen, array));
    EXPECT(!std::memcmp(&shape, &seen, sizeof shape) && !DRIVER(cuMemcpyHtoA)(array, 0, "\0\xff\xff\xff", 4));
    CUDA_TEXTURE_DESC how{{CU_TR_ADDRESS_MODE_BORDER}, CU_TR_FILTER_MODE_LINEAR, CU_TRSF_NORMALIZED_COORDINATES};
    how.borderColor[1] = 7;
    CUtexObject object;
    EXPECT(!DRIVER(cuTexObjectCreate)(&object, &resource, &how, nullptr));
    EXPECT(are(sample<Line>(object, {{0.5}, {2}}, 2), {0.5, 1, 0, 7}));
    auto again = described<CUDA_TEXTURE_DESC>(DRIVER(cuTexObjectGetTextureDesc), object);
    EXPECT(!std::memcmp(&how, &again, sizeof how));
    EXPECT(!DRIVER(cuTexObjectDestroy)(object) && !DRIVER(cuArrayDestroy)(array));

    resource.resType = CU_RESOURCE_TYPE_PITCH2D;
    resource.res.pitch2D = {CUdeviceptr(uploaded(ramp(32))), CU_AD_FORMAT_FLOAT, 1, 3, 2, 64};
    EXPECT(!DRIVER(cuTexObjectCreate)(&object, &resource, &how, nullptr));
    EXPECT(are(sample<Plane>(object, {{0.5, 0.75}}), {17}));
    EXPECT(described<CUDA_RESOURCE_DESC>(DRIVER(cuTexObjectGetResourceDesc), object).res.pitch2D.pitchInBytes == 64);
}

const char KEPLER[] = R"(
.version 4.2
.target sm_35
.address_size 64
.global .texref source;
.global .surfref sink;
.visible .entry relay() {
    .reg .b32 %t, %v<4>;
    mov.u32 %t, %tid.x;
    tex.1d.v4.u32.s32 {%v0, %v1, %v2, %v3}, [source, {%t}];
    shl.b32 %t, %t, 2;
    sust.b.1d.b32.trap [sink, {%t}], {%v0};
})";

void references() {
    CUmodule module;
    CUfunction relay;
    CUtexref source;
    CUsurfref sink;
    EXPECT(!DRIVER(cuModuleLoadData)(&module, KEPLER) && !DRIVER(cuModuleGetFunction)(&relay, module, "relay"));
    EXPECT(DRIVER(cuModuleGetTexRef)(&source, module, "missing") == CUDA_ERROR_NOT_FOUND);
    EXPECT(!DRIVER(cuModuleGetTexRef)(&source, module, "source") && !DRIVER(cuModuleGetSurfRef)(&sink, module, "sink"));
    auto array = CUarray(array_of({3, 0, 0}, ramp(3), cudaArraySurfaceLoadStore).res.array.array);
    EXPECT(!DRIVER(cuSurfRefSetArray)(sink, array, 0));
    auto relayed = [&] {
        std::vector<float> host(3);
        EXPECT(!DRIVER(cuLaunchKernel)(relay, 1, 1, 1, 3, 1, 1, 0, nullptr, nullptr, nullptr));
        CUDA_MEMCPY2D copy{};
        copy.srcMemoryType = CU_MEMORYTYPE_ARRAY, copy.srcArray = array;
        copy.dstMemoryType = CU_MEMORYTYPE_HOST, copy.dstHost = host.data();
        copy.WidthInBytes = 12, copy.Height = 1;
        EXPECT(!DRIVER(cuMemcpy2D)(&copy));
        return host;
    };

    // The binding starts at the aligned address below, and its format may come after it.
    size_t offset;
    EXPECT(!DRIVER(cuTexRefSetAddress)(&offset, source, CUdeviceptr(uploaded<uint16_t>({13107, 65535}) + 1), 2));
    EXPECT(offset == 2 && !DRIVER(cuTexRefSetFormat)(source, CU_AD_FORMAT_UNSIGNED_INT16, 1));
    EXPECT(are(relayed(), {0.2, 1, 0}));
    EXPECT(!DRIVER(cuTexRefSetArray)(source, CUarray(array_of({2, 0, 0}, {7, 8}).res.array.array),
            CU_TRSA_OVERRIDE_FORMAT));
    EXPECT(are(relayed(), {7, 8, 8}));
    CUaddress_mode mode;
    EXPECT(!DRIVER(cuTexRefSetAddressMode)(source, 0, CU_TR_ADDRESS_MODE_BORDER));
    EXPECT(!DRIVER(cuTexRefGetAddressMode)(&mode, source, 0) && mode == CU_TR_ADDRESS_MODE_BORDER);
    EXPECT(are(relayed(), {7, 8, 0}));
    EXPECT(!DRIVER(cuModuleUnload)(module) && DRIVER(cuTexRefSetFlags)(source, 0) == CUDA_ERROR_INVALID_HANDLE);
}

int main() {
    addressing_and_filtering();
    shapes();
    mipmaps();
    formats();
    surfaces();
    copies();
    driver();
    references();
    queries_and_mistakes();
}
