//! A worker thread.

use std::sync::atomic::Ordering;
use std::sync::{MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use super::Scheduler;
use super::board::Turn;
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
        let mut last_turn: Option<Turn> = None;
        loop {
            let turn = state.board.begin_turn(worker);
            let Some(turn) = turn else {
                // One worker is enough to wait for work that only one can do.
                let needed = state.spinning_workers == 0 || last_turn.as_ref().is_none_or(|turn| turn.work.width() > 1);
                let spins = needed && !self.slots.is_crowded();
                let reads = spins && state.board.jobs() == 0;
                state.spinning_workers += 1;
                self.unlock(state);
                self.outbox.flush();
                last_turn = None;
                state = self.wait_for_work(spins, reads);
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
    fn wait_for_work(&self, spins: bool, reads: bool) -> MutexGuard<'_, State> {
        let seen = spins && self.spin(reads);
        let mut state = lock(&self.state);
        state.spinning_workers -= 1;
        if !seen && state.board.vacancies(state.board.demand()) == 0 {
            state.sleeping_workers += 1;
            state = self.wake_worker.wait(state).unwrap_or_else(PoisonError::into_inner);
            state.sleeping_workers -= 1;
        }
        state
    }

    /// Returns whether work has come. It takes in the daemon's orders meanwhile, if it `reads`.
    fn spin(&self, reads: bool) -> bool {
        let intake = self.intake.get().filter(|_| reads).and_then(Weak::upgrade);
        let mut watch = intake.as_ref().and_then(|intake| intake.watch());
        let mut deadline = Instant::now() + SPIN;
        while !self.has_work.load(Ordering::Acquire) {
            match watch.as_mut().map(|watch| watch.glance()) {
                Some(Some(true)) if !self.slots.is_crowded() => deadline = Instant::now() + SPIN,
                Some(None) => watch = None,
                _ if Instant::now() >= deadline => return false,
                // The client and the daemon may have no other core.
                _ => std::thread::yield_now(),
            }
        }
        true
    }
}
