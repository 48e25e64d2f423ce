//! The `simgpu.v1` gRPC API, and the rules that client and server share. The `.proto` files specify the behaviour.
//!
//! # Starting a private daemon
//!
//! ```text
//! simgpud --private --listen unix:PATH [--device CARD[:COUNT]]... [--kernel-timeout SECONDS]
//! ```
//!
//! - A CARD is a built-in name or the path of a card file. The default is one `k20x`.
//! - Once it accepts connections, every daemon prints one line to stdout for each `--listen`: [`READY_PREFIX`], then
//!   `unix:PATH` or `HOST:PORT`, with the real port if it was given 0. It prints nothing else there.
//!   If it cannot start, it says why on stderr and exits with a status other than zero.
//! - With `--private` it writes to stderr only when something is wrong with the daemon itself; a kernel's fault is
//!   left for the client to report. It ignores SIGINT, which a terminal sends to the program's whole group. When its
//!   stdin closes it ends its child processes, removes its socket and exits.
//! - `--kernel-timeout` takes fractions, and 0 for no limit. The default is 60, or no limit with `--private`, which
//!   instead warns once about a kernel that has run that long.

mod code;
#[cfg(feature = "grpc")]
mod codec;
mod commands;
mod error;
#[cfg(feature = "files")]
pub mod files;
pub mod job;
pub mod launch;
pub mod metrics;
pub mod mirror;
pub mod names;
mod observe;
mod occupancy;
pub mod texture;
mod weight;

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use code::CudaCode;
pub use commands::Call;
pub use occupancy::occupancy;
pub use prost::bytes::Bytes;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
pub use v1::Error;
pub use weight::Weigh;

/// The generated messages and, with the `grpc` feature, `gpu_service_client` and `gpu_service_server`.
pub mod v1 {
    include!(concat!(env!("OUT_DIR"), "/simgpu.v1.rs"));
}

/// The encoded `FileDescriptorSet`, for reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The metadata key that carries a session's id.
pub const SESSION_METADATA: &str = "simgpu-session";

/// The metadata key that makes a command's plain RPC safe to send again.
pub const CALL_METADATA: &str = "simgpu-call";

/// The metadata key by which a proxy picks one of its daemons.
pub const NODE_METADATA: &str = "simgpu-node";

/// What a daemon prints before its address when it is ready.
pub const READY_PREFIX: &str = "listening on ";

/// Where a daemon listens unless told otherwise.
pub const DEFAULT_ADDRESS: &str = "127.0.0.1:50051";

/// Every device address. It is clear of where Linux puts programs, heaps and libraries, and of ASan's shadow.
pub const DEVICE_ADDRESSES: Range<u64> = 0x2000_0000_0000..0x2100_0000_0000;

/// The part of [`DEVICE_ADDRESSES`] that holds managed and pinned memory.
pub const HOST_ADDRESSES: Range<u64> = DEVICE_ADDRESSES.end - (256 << 30)..DEVICE_ADDRESSES.end;

/// The part of [`HOST_ADDRESSES`] through which a client that shares them passes large copies.
pub const STAGING_ADDRESSES: Range<u64> = HOST_ADDRESSES.start..HOST_ADDRESSES.start + (32 << 20);

/// The name of the file behind a session's [`v1::SharedMemory`].
pub fn shared_memory_name(key: u64) -> String {
    format!("simgpu-{key:016x}")
}

/// The alignment of every allocation.
pub const ALLOCATION_ALIGNMENT: u64 = 512;

/// Clients pick handles below this, and the server from here up.
pub const FIRST_SERVER_HANDLE: u64 = 1 << 32;

/// Stream priorities, from the most urgent to the least.
pub const STREAM_PRIORITIES: std::ops::RangeInclusive<i32> = -1..=0;

/// The sizes that both ends of a connection use.
pub mod wire {
    /// The largest gRPC message, which bounds a module's images.
    pub const MAX_MESSAGE_BYTES: usize = 64 << 20;
    /// The most fields in a message. Decoded, a field may take a hundred times its two bytes on the wire.
    pub const MAX_FIELDS: usize = 1 << 18;
    /// The most data in one copy command.
    pub const MAX_COPY_BYTES: usize = 2 << 20;
    /// The size of copy command that is fastest.
    pub const COPY_CHUNK_BYTES: usize = 256 << 10;
    /// How many of a session's plain RPCs may have [`CALL_METADATA`](super::CALL_METADATA) at once.
    pub const CALL_SLOTS: usize = 16;
    /// HTTP/2's largest frame.
    pub const MAX_FRAME_BYTES: u32 = 1 << 20;
    /// HTTP/2's window for one stream.
    pub const STREAM_WINDOW_BYTES: u32 = 4 << 20;
    /// The same across a network that may be long: 1 GB/s across 30 ms.
    pub const WIDE_WINDOW_BYTES: u32 = 32 << 20;
    /// With a smaller window, h2 closes a connection that holds many small unread frames.
    pub const CONNECTION_WINDOW_BYTES: u32 = 128 * STREAM_WINDOW_BYTES;
}

impl From<[u32; 3]> for v1::Dim3 {
    fn from([x, y, z]: [u32; 3]) -> Self {
        let unless_one = |n| (n != 1).then_some(n);
        Self { x, y: unless_one(y), z: unless_one(z) }
    }
}

impl From<v1::Dim3> for [u32; 3] {
    fn from(dim: v1::Dim3) -> Self {
        [dim.x, dim.y.unwrap_or(1), dim.z.unwrap_or(1)]
    }
}

impl v1::MemoryKind {
    /// Whether it takes nothing from a card.
    pub fn is_pinned(self) -> bool {
        matches!(self, Self::Pinned | Self::PinnedUnmapped)
    }
}

/// The sizes in a message's `Dim3` field. A missing one has an `x` of zero.
pub fn dims(field: Option<v1::Dim3>) -> [u32; 3] {
    field.unwrap_or_default().into()
}

/// Checks a command's `device` against the number that the session has.
pub fn device_index(device: u32, devices: usize) -> Result<usize, Error> {
    Some(device as usize).filter(|&index| index < devices).ok_or_else(|| {
        CudaCode::InvalidDevice
            .error(format!("there is no device {device}: the session has {devices}, numbered from 0"))
    })
}

/// Takes a lock whose value is consistent between statements, so that one thread's panic need not spread to others.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Lets this process have as many descriptors as it may, since each session takes a few.
pub fn raise_descriptor_limit() {
    let most = getrlimit(Resource::Nofile).maximum;
    // Up to the hard limit it needs no privilege. If it fails even so, the calls that lack a descriptor say so.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
}
