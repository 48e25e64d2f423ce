//! CUDA's C interfaces over the SDK. This one library holds a process's state, whichever interfaces it uses.
//!
//! - `faces/` becomes `libcudart.so.12`, `.13` and `libcuda.so.1`, which only forward here, by name, through [`exports`].
//! - [`runtime`] is the runtime API: a few lines of safe Rust for each function.
//! - [`driver`] is the driver API, which converts its arguments and calls the runtime's functions.
//! - [`adopt`] makes a program that links NVIDIA's runtime statically call this one.
//! - [`state`] is what every API shares: the session, the devices' contexts, memory, streams and code.
//! - [`texture`] is arrays, and texture and surface objects, in both APIs.
//! - [`abi`] is C's types, and the only place that reads through the caller's pointers but for copies and PTX text.

mod abi;
mod adopt;
mod capability;
mod check;
mod current;
mod driver;
mod exports;
#[cfg(test)]
mod headers;
mod report;
mod runtime;
mod state;
mod texture;
