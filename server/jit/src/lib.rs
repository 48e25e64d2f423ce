//! Kernel IR to vector code, through LLVM.

use simgpu_abi::{Artifact, KernelSpec};
use simgpu_ir::Module;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the module has no kernel named {0}")]
    NoSuchKernel(String),
    /// The kernel uses something that simgpu does not run.
    #[error("{0}")]
    Unsupported(String),
    /// The kernel is past one of the compiler's limits.
    #[error("{0}")]
    OverLimit(String),
    /// A fault of the compiler's own.
    #[error("internal compiler error: {0}")]
    Internal(String),
}

/// Compiles one kernel of `module` for this machine.
pub fn compile(_module: &Module, spec: &KernelSpec) -> Result<Artifact, Error> {
    Err(Error::Unsupported(format!("cannot compile {}: there is no code generator yet", spec.name)))
}
