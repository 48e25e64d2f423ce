//! A worker thread.

use std::sync::atomic::Ordering;
use std::sync::{MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::Scheduler;
use super::state::State;
use crate::lock;
use crate::simt::Progress;

/// How long a worker looks for more work before it sleeps. Waking one costs about as much as a short kernel, and this
/// covers a client's round trip between two launches. It does not look while other sessions want the cores.
const SPIN: Duration = Duration::from_micros(300);

impl Scheduler {
    pub(super) fn work(&self, worker: usize) {
        let interrupt = &self.interrupts[worker].0;
        let mut state = lock(&self.state);
        // Kept until the lock is released, since dropping the last of a launch may be slow.
        let mut last_turn = None;
        loop {
            let turn = state.board.begin_turn(worker);
            let Some(turn) = turn else {
                state.spinning_workers += 1;
                self.unlock(state);
                self.outbox.flush();
                last_turn = None;
                state = self.wait_for_work();
                continue;
            };
            self.unlock(state);
            self.outbox.flush();
            drop(last_turn.take());

            let progress = turn.work.run(worker, interrupt, &self.outbox);
            if progress == Progress::Spinning && !self.slots.is_crowded() {
                // What it polls for may have to come through the daemon, which needs a core. Among other
                // sessions a yield would keep the slot without paying for it.
                std::thread::yield_now();
            }
            state = lock(&self.state);
            if let Progress::Finished(result) = progress {
                let job = state.board.finish(worker, &turn);
                state.finish(job, result, !interrupt.load(Ordering::Relaxed));
            } else {
                state.board.end_turn(worker, &turn, progress != Progress::Idle);
                if turn.work.kernel().is_some_and(|kernel| kernel.grid.failed()) {
                    state.board.interrupt(Some(turn.job));
                }
            }
            last_turn = Some(turn);
        }
    }

    /// Called as a spinning worker. Returns when there may be work.
    fn wait_for_work(&self) -> MutexGuard<'_, State> {
        let deadline = Instant::now() + if self.slots.is_crowded() { Duration::ZERO } else { SPIN };
        // Yielding, because the client and the daemon may have no other core.
        while !self.has_work.load(Ordering::Acquire) && Instant::now() < deadline {
            std::thread::yield_now();
        }
        let mut state = lock(&self.state);
        state.spinning_workers -= 1;
        if Instant::now() >= deadline && state.board.vacancies(state.board.demand()) == 0 {
            state.sleeping_workers += 1;
            state = self.wake_worker.wait(state).unwrap_or_else(PoisonError::into_inner);
            state.sleeping_workers -= 1;
        }
        state
    }
}
