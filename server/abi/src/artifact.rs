//! A request to compile one kernel, and its result.

use serde::{Deserialize, Serialize};

use crate::{Dim3, Interface, Watch};

/// With the module's bytes, the host's CPU and the compiler's version, this decides the code: it is the cache key.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct KernelSpec {
    pub name: String,
    /// Code is specialised on the block's shape.
    pub block: Dim3,
    pub tuning: Tuning,
}

/// Choices that change a kernel's speed and never its results.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Tuning {
    pub effort: Effort,
    pub isa: Isa,
    /// Threads per vector, 32 or 64. By default the compiler chooses.
    pub lanes: Option<u32>,
    /// Use the general form even where the fast one would do.
    pub general: bool,
    /// The probes to compile in.
    pub watch: Watch,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Effort {
    /// Full effort for a small kernel; a large one gets quick code, marked [`Artifact::provisional`].
    #[default]
    Auto,
    Quick,
    Full,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Isa {
    /// All that the host's CPU has.
    #[default]
    Native,
    /// No more than AVX2 and FMA.
    Avx2,
}

/// A compiled kernel. It refers to nothing outside itself, so it can be cached and loaded anywhere.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Artifact {
    /// Compiling again with [`Effort::Full`] would give faster code.
    pub provisional: bool,
    /// Position-independent machine code and its constants.
    pub code: Vec<u8>,
    pub interface: Interface,
}
