//! Runs compiled kernels. It owns no threads: workers lend theirs to [`Grid::work`].

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use simgpu_abi::{Artifact, Fault, Host, LaunchConfig};

/// A compiled kernel, mapped and ready to run.
pub struct Kernel {}

impl Kernel {
    /// # Safety
    ///
    /// The artifact's code will be executed, so it must come from the JIT, for this CPU.
    pub unsafe fn load(_artifact: Artifact) -> std::io::Result<Arc<Kernel>> {
        Err(std::io::ErrorKind::Unsupported.into())
    }
}

/// Why [`Grid::work`] returned.
#[derive(Debug, PartialEq)]
pub enum Progress {
    /// The interrupt flag was set. Work remains, which any worker may take up.
    Interrupted,
    /// Every block that this worker could run is polling. Work remains, but other grids should get a turn.
    Spinning,
    /// Other workers hold all that is left. One of them will get `Finished`, or leave its work and say so.
    Idle,
    /// The launch is over and no worker is in it. Exactly one call returns this.
    Finished(Result<(), Fault>),
}

/// One launch, shared by the workers that run it.
pub struct Grid {}

impl Grid {
    /// `config` has passed the card's limits, and its block is the shape that `kernel` was compiled for.
    pub fn new(_kernel: Arc<Kernel>, _config: LaunchConfig, _host: Arc<dyn Host>, _workers: usize) -> Grid {
        Grid {}
    }

    /// Runs blocks on this thread. `worker` is below the count given to [`Grid::new`], and one thread's alone.
    /// It returns within microseconds of `interrupt` being set, even from an endless loop, and leaves the flag set.
    pub fn work(&self, _worker: usize, _interrupt: &AtomicBool) -> Progress {
        Progress::Idle
    }

    /// Makes the launch finish with [`simgpu_abi::FaultKind::Stopped`], naming a thread that was running.
    /// Interrupt its workers afterwards, and keep calling [`Grid::work`] until it is `Finished`.
    /// Do the same for the other workers when [`Grid::failed`] turns true, since they may be in an endless loop.
    pub fn stop(&self) {}

    /// Whether a thread has faulted. The worker that ran it gets `Idle` while others are still in the grid.
    pub fn failed(&self) -> bool {
        false
    }
}
