//! The kernel IR: a small language of primitives that describes one thread.
//!
//! A front end builds functions in *register form*, where a value may be assigned many times and reads as zero
//! before its first assignment. The interpreter runs that form directly. The JIT first takes it to SSA.

mod function;
mod module;
mod op;

pub use function::*;
pub use module::*;
pub use op::*;
pub use simgpu_abi::{Service, Space};
