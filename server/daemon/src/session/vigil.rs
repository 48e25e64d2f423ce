//! Keeps the daemon awake between the commands and the answers of a session that has the machine to itself.
//!
//! Waking a thread from another core takes longer than relaying a command does.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use simgpu_ipc::slots::Slots;
use tokio::sync::Notify;

use crate::scheduler::Scheduler;

/// Enough for a short kernel, or for the client to think of its next command.
const SPIN: Duration = Duration::from_micros(100);

pub struct Vigil {
    scheduler: Scheduler,
    stirred: AtomicBool,
    roused: Notify,
}

impl Vigil {
    pub fn new(scheduler: &Scheduler) -> Arc<Self> {
        Arc::new(Self { scheduler: scheduler.clone(), stirred: AtomicBool::new(false), roused: Notify::new() })
    }

    /// Says that something has been relayed.
    pub fn stir(&self) {
        if !self.scheduler.is_crowded() && !self.stirred.swap(true, Relaxed) {
            self.roused.notify_one();
        }
    }

    /// While this task is ready, the runtime looks at its sockets without sleeping.
    pub async fn keep(self: Arc<Self>, engine: Slots, workers: u32) {
        loop {
            self.roused.notified().await;
            let mut end = Instant::now();
            loop {
                if self.stirred.swap(false, Relaxed) {
                    end = Instant::now() + SPIN;
                } else if Instant::now() >= end || engine.demand().workers >= workers.max(2) {
                    // A thread that yields to a busy worker waits out its time slice. One that sleeps is woken at once.
                    break;
                } else {
                    std::thread::yield_now();
                }
                tokio::task::yield_now().await;
            }
        }
    }
}
