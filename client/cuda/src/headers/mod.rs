//! Checks our structs and named constants against NVIDIA's installed headers, by a C++ program made from them.
//! Device properties, attributes and error codes are checked through the library, by `tests/cuda/programs/abi.cu`.

use std::io::Write;
use std::mem::offset_of;
use std::path::Path;
use std::process::Command;

use crate::abi::graph::{AllocParams, InstantiateParams, KernelParams, MemsetParams, Tagged, UpdateResult};
use crate::abi::pool::{Access, Location, PoolProperties};
use crate::abi::volume::{Memcpy3D, Memcpy3DPeer, PitchedPointer, Size3};
use crate::abi::{ChannelFormat, Dim3, FuncAttributes, LaunchAttribute, LaunchConfig};
use crate::driver::volume::{Plane, Planes, Volume, Volumes};
use crate::driver::{context, graph, launch, pointer};
use crate::texture::structs::{DriverArray, DriverArray3d, DriverSampling, Resource, Sampling, View};

/// Gives the checks for `Ours == Theirs { our.field: their.field }`. With `<=`, ours is only the start of theirs.
macro_rules! layouts {
    ($([$ours:ty] $size:tt $theirs:ident { $($($field:tt).+ = $member:literal),* })*) => {
        [$(
            format!("{} {} sizeof({})", size_of::<$ours>(), stringify!($size), stringify!($theirs)),
            $(format!("{} == offsetof({}, {})", offset_of!($ours, $($field).+), stringify!($theirs), $member),)*
        )*]
    };
}

fn structs() -> Vec<String> {
    Vec::from(layouts! {
        [Dim3] == dim3 {}
        [Size3] == cudaExtent {}
        [Size3] == cudaPos {}
        [ChannelFormat] == cudaChannelFormatDesc {}
        [Location] == cudaMemLocation { id = "id" }
        [Access] == cudaMemAccessDesc { flags = "flags" }
        [PoolProperties] == cudaMemPoolProps { handle_kinds = "handleTypes", location = "location", max_bytes = "maxSize" }
        [PitchedPointer] == cudaPitchedPtr { pitch = "pitch", width = "xsize", height = "ysize" }
        [Memcpy3D] == cudaMemcpy3DParms {
            from.position = "srcPos", from.pointer = "srcPtr", to = "dstArray", extent = "extent", kind = "kind"
        }
        [Memcpy3DPeer] == cudaMemcpy3DPeerParms {
            from_device = "srcDevice", to = "dstArray", to_device = "dstDevice", extent = "extent"
        }
        [FuncAttributes] <= cudaFuncAttributes {
            constant_bytes = "constSizeBytes", local_bytes = "localSizeBytes", max_threads_per_block = "maxThreadsPerBlock",
            registers = "numRegs", ptx_version = "ptxVersion", binary_version = "binaryVersion", cache_mode_ca = "cacheModeCA",
            max_dynamic_shared_bytes = "maxDynamicSharedSizeBytes", preferred_carveout = "preferredShmemCarveout"
        }
        [LaunchConfig] == cudaLaunchConfig_t {
            block = "blockDim", shared_bytes = "dynamicSmemBytes", stream = "stream", attributes = "attrs", attribute_count = "numAttrs"
        }
        [launch::Config] == CUlaunchConfig {
            block = "blockDimX", shared_bytes = "sharedMemBytes", stream = "hStream", attributes = "attrs", attribute_count = "numAttrs"
        }
        [LaunchAttribute] == cudaLaunchAttribute { value = "val" }
        [LaunchAttribute] == CUlaunchAttribute { value = "value" }
        [KernelParams] == cudaKernelNodeParams {
            grid = "gridDim", block = "blockDim", shared_bytes = "sharedMemBytes", arguments = "kernelParams", extra = "extra"
        }
        [graph::KernelParams2] == CUDA_KERNEL_NODE_PARAMS_v2 { first.extra = "extra", kernel = "kern", context = "ctx" }
        [MemsetParams] == cudaMemsetParams {
            pitch = "pitch", value = "value", element_bytes = "elementSize", width = "width", height = "height"
        }
        [AllocParams] == cudaMemAllocNodeParams { access = "accessDescs", bytes = "bytesize", address = "dptr" }
        [Tagged<KernelParams>] <= cudaGraphNodeParams { params = "kernel" }
        [InstantiateParams] == cudaGraphInstantiateParams {
            upload_stream = "uploadStream", failed_node = "errNode_out", result = "result_out"
        }
        [UpdateResult] == cudaGraphExecUpdateResultInfo { node = "errorNode", dependency = "errorFromNode" }
        [Resource] <= cudaResourceDesc { handle = "res.array.array", format = "res.linear.desc", sizes = "res.pitch2D.width" }
        [Resource<[u32; 2]>] <= CUDA_RESOURCE_DESC {
            handle = "res.array.hArray", format = "res.linear.format", sizes = "res.pitch2D.width"
        }
        [Sampling] == cudaTextureDesc {
            filter = "filterMode", normalised_reads = "readMode", srgb = "sRGB", border = "borderColor",
            normalised_coordinates = "normalizedCoords", mipmapping = "maxAnisotropy", mipmapping.filter = "mipmapFilterMode",
            mipmapping.bias = "mipmapLevelBias", mipmapping.highest = "maxMipmapLevelClamp",
            exact_trilinear = "disableTrilinearOptimization", seamless = "seamlessCubemap"
        }
        [DriverSampling] == CUDA_TEXTURE_DESC { filter = "filterMode", flags = "flags", mipmapping = "maxAnisotropy", border = "borderColor" }
        [View] <= cudaResourceViewDesc { extent = "width", levels = "firstMipmapLevel", layers = "firstLayer" }
        [View] <= CUDA_RESOURCE_VIEW_DESC { extent = "width", levels = "firstMipmapLevel", layers = "firstLayer" }
        [DriverArray] == CUDA_ARRAY_DESCRIPTOR { height = "Height", format = "Format" }
        [DriverArray3d] == CUDA_ARRAY3D_DESCRIPTOR { format = "Format", flags = "Flags" }
        [Plane] <= CUDA_MEMCPY2D {
            memory = "srcMemoryType", memory.host = "srcHost", memory.device = "srcDevice", memory.array = "srcArray", pitch = "srcPitch"
        }
        [Planes] == CUDA_MEMCPY2D { 1 = "WidthInBytes" }
        [Volume] <= CUDA_MEMCPY3D_PEER {
            level = "srcLOD", memory = "srcMemoryType", context = "srcContext", pitch = "srcPitch", height = "srcHeight"
        }
        [Volumes] == CUDA_MEMCPY3D { 1 = "WidthInBytes" }
        [Volumes] == CUDA_MEMCPY3D_PEER { 1 = "WidthInBytes" }
        [context::CreateParams] == CUctxCreateParams { affinity_count = "numExecAffinityParams", graphics = "cigParams" }
        [[u8; offset_of!(pointer::Attributes, reserved)]] <= cudaPointerAttributes {}
    })
}

/// Most constants are private to a function, so their values are read from the source.
fn constants() -> Vec<String> {
    use simgpu::CachePreference::*;
    let preferences = [(Unspecified, "None"), (Shared, "Shared"), (L1, "L1"), (Equal, "Equal")];
    let mut checks = Vec::from(preferences.map(|(ours, name)| format!("{} == cudaFuncCachePrefer{name}", ours as i32)));
    for line in include_str!("constants.txt").lines().filter(|line| !line.starts_with('#')) {
        let (file, names) = line.split_once(' ').unwrap();
        let source = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(file)).unwrap();
        for (ours, theirs) in names.split(' ').map(|pair| pair.split_once('=').unwrap()) {
            let (_, declaration) =
                source.split_once(&format!("const {ours}:")).unwrap_or_else(|| panic!("{file} has no {ours}"));
            let value = declaration.split(['=', ';']).nth(1).unwrap().replace('_', "");
            checks.push(format!("{value} == (long){theirs}"));
        }
    }
    checks
}

#[test]
fn structs_and_constants_are_nvidias() {
    let checks: String = structs().iter().chain(&constants()).map(|check| format!("CHECK({check});\n")).collect();
    let program = format!(
        "#include <cstddef>\n#include <cstdio>\n#include <cuda.h>\n#include <cuda_runtime.h>\n#include <fatbinary_section.h>
        #define CHECK(...) if (!(__VA_ARGS__)) puts(#__VA_ARGS__)\nint main() {{\n{checks}}}\n"
    );
    for variable in ["NVCC", "NVCC12"] {
        let Some(nvcc) = std::env::var_os(variable).filter(|path| !path.is_empty()) else {
            assert!(std::env::var("CI").as_deref() != Ok("true"), "{variable} is not set");
            let _ = writeln!(std::io::stderr(), "SKIPPED for want of ${variable}: run `make test`");
            continue;
        };
        let binary = std::env::current_exe().unwrap().with_extension(variable);
        let source = binary.with_extension("cpp");
        std::fs::write(&source, &program).unwrap();
        let built = Command::new(nvcc).args(["-w", "-cudart", "none", "-o"]).args([&binary, &source]).output().unwrap();
        assert!(built.status.success(), "{variable}: {}", String::from_utf8_lossy(&built.stderr));
        let ran = Command::new(&binary).output().unwrap();
        assert_eq!((ran.status.success(), String::from_utf8_lossy(&ran.stdout).as_ref()), (true, ""), "{variable}");
    }
}
