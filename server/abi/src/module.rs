//! What a module holds, as far as loading it and launching its kernels need to know.

use serde::{Deserialize, Serialize};

use crate::Dim3;

/// A module's kernels and variables.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ModuleInfo {
    /// The `.target`, such as 75 for `sm_75`.
    pub target: u32,
    pub kernels: Vec<KernelInfo>,
    /// A launch passes the address of each of these, in this order.
    pub variables: Vec<Variable>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KernelInfo {
    pub name: String,
    pub params: Vec<Param>,
    /// The size of the packed parameters.
    pub param_bytes: u32,
    pub static_shared_bytes: u32,
    /// Local memory per thread, without the frames of recursive calls.
    pub local_bytes: u32,
    /// An estimate from liveness: PTX has no real registers.
    pub registers: u32,
    /// The product of `.maxntid`.
    pub max_threads: Option<u32>,
    /// `.reqntid`.
    pub required_block: Option<Dim3>,
    /// Why this kernel cannot run, naming the instruction and its line. The module's other kernels still can.
    pub unsupported: Option<String>,
    /// The latest of the features that it uses and that the first card lacked.
    pub feature: Option<Feature>,
}

/// Something that only later cards can do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Feature {
    /// Of the first card with it, such as 13 for compute capability 1.3.
    pub capability: u32,
    /// The instruction and its line.
    pub what: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Param {
    pub offset: u32,
    pub size: u32,
    pub kind: ParamKind,
}

/// What the PTX declares a parameter to be. A pointer is an integer, and a struct an aggregate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ParamKind {
    Bits,
    Integer,
    Float,
    Aggregate,
}

/// A `.global` or `.const` variable. The loader gives each an allocation of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    pub kind: VariableKind,
    pub size: u64,
    pub align: u32,
    /// The first bytes of its value; the rest is zero.
    pub initial: Vec<u8>,
    pub pointers: Vec<Pointer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum VariableKind {
    Global,
    Constant,
    Managed,
}

/// Bytes of an initial value that the loader fills with the address of another variable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pointer {
    /// Where in the variable the bytes go.
    pub offset: u64,
    /// An index into [`ModuleInfo::variables`].
    pub variable: u32,
    pub addend: i64,
    /// Which bytes of the little-endian address: `0..8`, but packed structs take them one at a time.
    pub bytes: std::ops::Range<u8>,
}

/// Where an instruction came from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Location {
    pub ptx_line: u32,
    /// File and line, when the PTX has `.loc` directives.
    pub source: Option<(String, u32)>,
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.source {
            Some((file, line)) => write!(f, "{file}:{line}"),
            None => write!(f, "PTX line {}", self.ptx_line),
        }
    }
}

/// Whether a file is one of the toolkit's headers that define `atomicAdd`, the shuffles and the like.
pub fn is_intrinsic_header(path: &str) -> bool {
    /// What follows `include/` in the paths of the headers.
    const INTRINSICS: [&str; 14] = [
        "sm_",
        "crt/",
        "cuda/",
        "cccl/cuda/",
        "cooperative_groups",
        "cuda_fp16.",
        "cuda_bf16.",
        "device_atomic_functions.",
        "device_double_functions.",
        "surface_indirect_functions.",
        "texture_fetch_functions.",
        "texture_indirect_functions.",
        "vector_functions.",
        "__clang_cuda_",
    ];
    path.rsplit_once("include/").is_some_and(|(_, name)| INTRINSICS.iter().any(|start| name.starts_with(start)))
}
