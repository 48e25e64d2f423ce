//! The timer thread, which ends time slices, gives slots back and stops kernels that run too long.

use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use simgpu_ipc::engine::Report;
use simgpu_proto::names::readable;

use super::Scheduler;
use super::board::Board;
use super::state::State;
use crate::lock;

const TIME_SLICE: Duration = Duration::from_millis(2);
/// The watchdog's resolution.
const WATCH_PERIOD: Duration = Duration::from_millis(100);
/// With no time limit, a kernel that has run this long is reported once.
const WARN_AFTER: Duration = Duration::from_secs(60);

/// How often the timer wakes, from never up. A lone stream needs no slices, and so runs almost undisturbed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pace {
    Asleep,
    Watching,
    Slicing,
}

impl Pace {
    pub fn of(board: &Board) -> Self {
        match if board.slots == 0 { board.busy.min(1) } else { board.jobs() } {
            0 => Pace::Asleep,
            1 => Pace::Watching,
            _ => Pace::Slicing,
        }
    }
}

impl Scheduler {
    pub(super) fn keep_time(&self) {
        let (mut started, mut since, mut used) = (0, Instant::now(), cpu_time());
        loop {
            let (rings, used_before) = (self.slots.rings(), std::mem::replace(&mut used, cpu_time()));
            let mut state = lock(&self.state);
            // A kernel has not run while the process was stopped, or had no core.
            watch(&mut state, std::mem::replace(&mut since, Instant::now()), used.saturating_sub(used_before));
            state.board.slots = state.board.workers().min(self.slots.granted() as usize);
            if state.board.is_contended() {
                state.board.interrupt(None);
            }

            // While jobs come and go it stays awake, so that a launch need not wake it.
            let recent = std::mem::replace(&mut started, state.board.started) != started;
            state.timer = Pace::of(&state.board).max(if recent { Pace::Watching } else { Pace::Asleep });
            let period = match state.timer {
                Pace::Asleep => None,
                Pace::Watching => Some(WATCH_PERIOD),
                Pace::Slicing => Some(TIME_SLICE),
            };
            self.unlock(state);
            self.outbox.flush();
            self.slots.wait(rings, period);
        }
    }
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

fn watch(state: &mut State, since: Instant, most: Duration) {
    let limit = state.timeout.unwrap_or(WARN_AFTER);
    let mut overdue = Vec::new();
    state.board.charge_kernels(since, most, |id, job, before| {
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
