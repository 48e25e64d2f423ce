//! What a running kernel needs from whoever runs it. The JIT's code and the interpreter use the same interface.

#![allow(unsafe_code)]

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Dim3, FaultKind};

/// The memory and the services of a device.
///
/// # Safety
///
/// A device address is also its address in this process. Every range that [`Host::allocation`] returns must stay
/// mapped, readable and writable until every launch that was running at the time has ended.
pub unsafe trait Host: Send + Sync {
    /// The bytes that kernels may touch of the live allocation that holds `address`.
    fn allocation(&self, address: u64) -> Option<Range<u64>>;

    /// Changes whenever an allocation is freed, and is never the same for two hosts that run one kernel.
    /// Answers of [`Host::allocation`] are remembered from launch to launch while it stays the same.
    fn epoch(&self) -> u64;

    /// Runs `service` for one thread. Narrow arguments are zero-extended.
    fn serve(&self, service: Service, args: &[u64], results: &mut [u64], thread: &dyn Thread) -> Result<(), FaultKind>;

    /// Nanoseconds since some fixed time.
    fn nanoseconds(&self) -> u64;
}

/// The thread that asked for a service.
pub trait Thread {
    fn block(&self) -> Dim3;
    fn thread(&self) -> Dim3;
    /// Reads from a generic address, checking bounds but not alignment.
    fn read(&self, address: u64, into: &mut [u8]) -> Result<(), FaultKind>;
}

/// Work that a kernel hands to its host, one thread at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Service {
    /// `vprintf(format, arguments) -> count`
    Printf,
    /// `__assertfail(message, file, line, function, char_size)`
    AssertFail,
    /// `malloc(size) -> pointer`
    Malloc,
    /// `free(pointer)`
    Free,
}

/// The most arguments, and the most results, that a [`Service`] has.
pub const MAX_SERVICE_VALUES: usize = 16;

/// Everything about a launch but its code and its memory.
#[derive(Clone, Debug, Default)]
pub struct LaunchConfig {
    pub grid: Dim3,
    pub block: Dim3,
    pub dynamic_shared_bytes: u32,
    /// Packed as [`crate::KernelInfo::params`] says.
    pub params: Vec<u8>,
    /// The address of each of [`crate::ModuleInfo::variables`].
    pub variables: std::sync::Arc<[u64]>,
    /// Bytes per thread for the frames of recursive and indirect calls: `cudaLimitStackSize`.
    pub stack_bytes: u32,
    /// The card's multiprocessors. A block's `%smid` is its linear index modulo this.
    pub multiprocessors: u32,
    /// The card's shader clock, which turns [`Host::nanoseconds`] into `%clock`.
    pub clock_khz: u32,
    /// How many blocks the card holds at once. No more than this many wait for one another.
    pub resident_blocks: u32,
    /// `%gridid`.
    pub grid_id: u64,
    /// A cooperative launch's workspace for `grid.sync()`, else zero. `%envreg1` is its high half, `%envreg2` its low.
    pub grid_workspace: u64,
}
