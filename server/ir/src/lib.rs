//! The kernel IR: a small language of primitives that describes one thread.
//!
//! A front end builds functions in *register form*, where a value may be assigned many times and reads as zero
//! before its first assignment. The interpreter runs that form directly. The JIT first takes it to SSA.

mod describe;
mod eval;
mod function;
pub mod interp;
mod module;
pub mod observe;
mod op;
pub mod opt;
mod print;
mod rare;
mod survey;
mod verify;

pub use describe::describe;
pub use eval::{eval, eval_collective};
pub use function::*;
pub use module::*;
pub use op::*;
pub use rare::Rare;
pub use simgpu_abi::{Failure, Service, Space};
pub use verify::{VerifyError, address_type, service_signature, verify};
