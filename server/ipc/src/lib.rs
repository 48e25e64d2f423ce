//! How the daemon talks to its engines and compile processes, and the sandbox that they run in.
//!
//! A child's stdin is a socket that carries [`frame`]s both ways, and its stderr is a pipe to the daemon's log.
//! An engine's stdout is the memory of its [`ring`]s and its [`slots`], and the first byte on its socket brings its
//! [`host_memory`].

pub mod compile;
pub mod engine;
pub mod frame;
pub mod host_memory;
pub mod ring;
pub mod sandbox;
pub mod slots;
