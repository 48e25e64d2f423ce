//! Runs real CUDA programs through `simgpu run`, and the SDK against a real daemon.
//!
//! These use the binaries in the target directory, so build first: `make test` does.
//! To add a test, put a program that checks itself in `programs/`, and name it in `runtime.rs`.

mod check;
mod cli;
mod clients;
mod compatibility;
mod driver;
mod examples;
mod profile;
mod recorded;
mod runtime;
mod sdk;
mod static_runtime;
mod support;
mod timing;
