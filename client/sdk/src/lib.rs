//! Runs CUDA kernels on the simulated GPUs of a `simgpud`.
//!
//! Whatever can wait returns an [`Op`]: `.await` it on any executor, or block on it with [`Op::wait`].
//!
//! ```no_run
//! use simgpu::{Launch, Session};
//!
//! async fn double(ptx: &str, values: &[f32]) -> simgpu::Result<Vec<f32>> {
//!     let device = Session::from_env().await?.device(0)?;
//!     let kernel = device.load_module(ptx).await?.kernel("double")?;
//!     let buffer = device.upload(values).await?;
//!     device.default_stream().launch(&kernel, Launch::new(1, values.len() as u32), &[&buffer]).await?;
//!     buffer.to_vec().await
//! }
//! ```
//!
//! Every handle is `Send` and `Sync`, keeps its session open, and releases what it names when dropped.

#![warn(missing_docs)]

mod address;
mod buffer;
mod capability;
mod check;
mod client;
#[doc(hidden)]
pub mod closed;
mod copy;
mod daemon;
mod debug;
mod device;
mod event;
mod job;
mod launch;
mod link;
mod module;
mod op;
mod options;
mod profile;
mod receipt;
mod reports;
mod session;
mod shared;
mod stream;
mod typed;
mod unclaimed;

pub use address::Address;
pub use buffer::Buffer;
pub use bytemuck::Pod;
pub use capability::{CAPABILITY_VARIABLE, Capability};
pub use client::Client;
pub use copy::Region;
pub use daemon::PrivateDaemon;
pub use device::Device;
pub use event::Event;
pub use job::{Job, JobArgument, JobBuffer, JobFilter, JobOutput, JobResult, JobSpec, JobState, JobWatch};
pub use launch::{Argument, Launch, Shape};
pub use module::{Kernel, Module};
pub use op::Op;
pub use options::*;
pub use profile::{Bottleneck, Profile, Transfers, Waste};
pub use receipt::{RECEIPTS_VARIABLE, close_abandoned_sessions};
pub use reports::{Report, read_reports};
pub use session::Session;
pub use simgpu_proto as proto;
pub use simgpu_proto::v1::{
    CachePreference, DeviceProperties, Finding, FindingKind, FindingSite, Limit, MemoryKind, Observe,
};
pub use simgpu_proto::{CudaCode, Error};
pub use stream::{Stream, StreamOptions};
pub use typed::{Parameters, TypedKernel};

/// Every error has CUDA's code, in [`Error::code`], and a sentence that names the cause.
pub type Result<T> = std::result::Result<T, Error>;

/// Compiles the guide's examples.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust-sdk.md")]
struct Guide;
