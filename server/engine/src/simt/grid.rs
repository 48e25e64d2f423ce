//! One launch, shared by the workers that run it.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use simgpu_abi::{Dim3, Fault, Host, LaunchConfig, Observer};

use super::dealer::Dealer;
use super::kernel::Kernel;
use super::runner::{Outcome, Task};
use super::warps::Block;
use crate::lock;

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

/// What the tasks of a grid share.
pub(super) struct Launch {
    pub kernel: Arc<Kernel>,
    pub config: LaunchConfig,
    pub host: Arc<dyn Host>,
    pub observers: Vec<Arc<dyn Observer>>,
    pub dealer: Dealer,
    /// Blocks that are polling and that no worker is running, the one that has waited longest first.
    parked: Mutex<VecDeque<Box<Block>>>,
    /// How many more blocks may start before one ends.
    pub vacancies: AtomicU32,
    pub stopped: AtomicBool,
    pub fault: OnceLock<Fault>,
}

impl Launch {
    pub fn parked(&self) -> MutexGuard<'_, VecDeque<Box<Block>>> {
        lock(&self.parked)
    }

    pub fn block(&self, index: u64) -> Dim3 {
        let [width, height, _] = self.config.grid.map(u64::from);
        [index % width, index / width % height, index / width / height].map(|i| i as u32)
    }

    /// Whether tasks should end without finishing their blocks.
    pub fn is_over(&self) -> bool {
        self.stopped.load(Acquire) || self.fault.get().is_some()
    }
}

#[derive(Default)]
struct Crew {
    /// Workers in [`Grid::work`].
    inside: usize,
    /// Tasks that were interrupted.
    paused: Vec<Task>,
    finished: bool,
}

pub struct Grid {
    launch: Arc<Launch>,
    crew: Mutex<Crew>,
}

impl Grid {
    /// `config` has passed the card's limits, and its block is the shape that `kernel` was compiled for.
    pub fn new(kernel: Arc<Kernel>, config: LaunchConfig, host: Arc<dyn Host>, workers: usize) -> Grid {
        assert_eq!(config.block, kernel.interface.layout.block);
        assert!(config.variables.len() >= kernel.interface.variables as usize);
        let blocks = config.grid.iter().map(|&size| u64::from(size)).product();
        let launch = Launch {
            // A block may wait for an earlier one, as in a single-pass scan, which must then have started.
            dealer: Dealer::new(blocks, if kernel.interface.polls { 1 } else { workers }),
            parked: Mutex::default(),
            vacancies: config.resident_blocks.max(workers as u32).into(),
            stopped: false.into(),
            fault: OnceLock::new(),
            observers: Vec::new(),
            kernel,
            config,
            host,
        };
        Grid { launch: Arc::new(launch), crew: Mutex::default() }
    }

    /// Has `observers` see the events of the kernel's probes.
    pub fn observed_by(mut self, observers: Vec<Arc<dyn Observer>>) -> Grid {
        Arc::get_mut(&mut self.launch).expect("no task has started").observers = observers;
        self
    }

    /// Runs blocks on this thread. `worker` is below the count given to [`Grid::new`], and one thread's alone.
    /// It returns within microseconds of `interrupt` being set, even from an endless loop, and leaves the flag set.
    pub fn work(&self, worker: usize, interrupt: &AtomicBool) -> Progress {
        let launch = &self.launch;
        let unstarted = || !launch.dealer.is_empty() || !launch.parked().is_empty();
        let mut crew = lock(&self.crew);
        crew.inside += 1;
        let mut progress = Progress::Idle;
        let mut fresh = true;
        while progress == Progress::Idle && !self.failed() {
            let new_task = || (std::mem::take(&mut fresh) && unstarted()).then(|| Task::new(launch, worker))?;
            let Some(task) = crew.paused.pop().or_else(new_task) else { break };
            drop(crew);
            let outcome = task.resume(interrupt);
            crew = lock(&self.crew);
            match outcome {
                Outcome::Paused(task) => {
                    crew.paused.push(task);
                    progress = Progress::Interrupted;
                }
                Outcome::Spinning => progress = Progress::Spinning,
                Outcome::Done => {}
            }
        }

        crew.inside -= 1;
        if crew.inside == 0 && !crew.finished {
            if self.failed() || crew.paused.is_empty() && !unstarted() {
                crew.finished = true;
                crew.paused.clear();
                return Progress::Finished(launch.fault.get().cloned().map_or(Ok(()), Err));
            }
            // The worker that left what remains has gone, and this one is the last to know of it.
            if progress == Progress::Idle {
                return Progress::Spinning;
            }
        }
        progress
    }

    /// Makes the launch finish with [`simgpu_abi::FaultKind::Stopped`], naming a thread that was running.
    /// Interrupt its workers afterwards, and keep calling [`Grid::work`] until it is `Finished`.
    /// Do the same for the other workers when [`Grid::failed`] turns true, since they may be in an endless loop.
    pub fn stop(&self) {
        self.launch.stopped.store(true, Release);
    }

    /// Whether a thread has faulted. The worker that ran it gets `Idle` while others are still in the grid.
    pub fn failed(&self) -> bool {
        self.launch.fault.get().is_some()
    }
}
