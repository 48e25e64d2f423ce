//! CUDA's C interfaces over the SDK. This one library holds a process's state, whichever interfaces it uses.
//!
//! - `faces/` becomes `libcudart.so.12` and `.13`, which only forward here, by name, through [`exports`].
//! - [`runtime`] is the runtime API: a few lines of safe Rust for each function.
//! - [`state`] is what every API shares: the session, the devices' contexts, memory, streams and code.
//! - [`abi`] is C's types, and the only place that reads through the caller's pointers but for copies.

mod abi;
mod exports;
mod report;
mod runtime;
mod state;
