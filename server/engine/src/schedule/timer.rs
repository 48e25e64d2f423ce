//! The timer thread, which ends time slices and stops kernels that run too long.

use std::sync::PoisonError;
use std::time::{Duration, Instant};

use simgpu_ipc::engine::Report;

use super::Scheduler;
use super::state::State;
use crate::code::readable;
use crate::lock;

const TIME_SLICE: Duration = Duration::from_millis(2);
/// The watchdog's resolution.
const WATCH_PERIOD: Duration = Duration::from_millis(100);
/// With no time limit, a kernel that has run this long is reported once.
const WARN_AFTER: Duration = Duration::from_secs(60);

/// How often the timer wakes, from never up. A lone stream needs no slices, and so runs almost undisturbed.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Pace {
    Asleep,
    Watching,
    Slicing,
}

impl Pace {
    pub fn for_jobs(jobs: usize) -> Self {
        match jobs {
            0 => Pace::Asleep,
            1 => Pace::Watching,
            _ => Pace::Slicing,
        }
    }
}

impl Scheduler {
    pub(super) fn keep_time(&self) {
        let mut started = 0;
        loop {
            let mut state = lock(&self.state);
            // While jobs come and go it stays awake, so that a launch need not wake it.
            let recent = usize::from(started != state.board.started);
            started = state.board.started;
            state.timer = Pace::for_jobs(state.board.jobs().max(recent));

            let since = Instant::now();
            let period = match state.timer {
                Pace::Asleep => Duration::MAX,
                Pace::Watching => WATCH_PERIOD,
                Pace::Slicing => TIME_SLICE,
            };
            state = self.wake_timer.wait_timeout(state, period).unwrap_or_else(PoisonError::into_inner).0;
            if state.board.is_contended() && state.spinning_workers + state.sleeping_workers == 0 {
                state.board.interrupt(None);
            }
            watch(&mut state, since);
            self.unlock(state);
            self.outbox.flush();
        }
    }
}

fn watch(state: &mut State, since: Instant) {
    let limit = state.timeout.unwrap_or(WARN_AFTER);
    let mut overdue = Vec::new();
    state.board.charge_kernels(since, |id, job, before| {
        if before < limit && job.ran >= limit {
            overdue.extend(job.work.kernel().map(|kernel| (id, readable(&kernel.code.name))));
        }
    });
    for (id, name) in overdue {
        match state.timeout {
            Some(_) => state.board.stop(id),
            None => state.outbox.post(Report::Warning(format!(
                "kernel {name} has run for {limit:?}; if it is stuck, --kernel-timeout will stop it and say where"
            ))),
        }
    }
}
