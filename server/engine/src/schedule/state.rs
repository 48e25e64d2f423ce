//! Moves queues forward: starts each action that has become ready, and deals with what ends.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use simgpu_abi::Fault;
use simgpu_ipc::engine::{RETIRED_LAG, Report};
use simgpu_proto::Error;
use simgpu_proto::v1::{DeviceFault, HostFunctionCall, notice};

use super::board::{Board, Job};
use super::queues::{QueueId, Queues};
use super::timer::Pace;
use super::work::{Action, Work};
use crate::check;
use crate::outbox::Outbox;
use crate::simt::Kernel;

/// The daemon holds back new work from when the queues hold this much host memory until they hold half of it.
const MAX_QUEUED_BYTES: usize = 64 << 20;
/// Commands are counted this many at a time, and reported when twice as many have left the queues.
pub const COMMANDS_PER_COUNT: u64 = RETIRED_LAG / 3;

/// Everything under the scheduler's lock.
pub struct State {
    pub queues: Queues,
    pub board: Board,
    /// Each device's sticky error.
    pub faults: Vec<Option<Error>>,
    /// The queues that wait for the client to finish a host function, by call.
    pub host_calls: FxHashMap<u64, QueueId>,
    pub timeout: Option<Duration>,
    pub outbox: Arc<Outbox>,
    pub congested: bool,
    /// The commands counted so far, and how many of them the daemon knows to have left the queues.
    pub commands: u64,
    pub retired: u64,
    pub spinning_workers: usize,
    pub sleeping_workers: usize,
    pub timer: Pace,
}

impl State {
    pub fn check(&self, device: Option<usize>) -> Result<(), Error> {
        device.and_then(|device| self.faults[device].clone()).map_or(Ok(()), Err)
    }

    /// Starts all that is ready. `in_turn` is a queue whose time slice is not yet over.
    pub fn advance(&mut self, in_turn: Option<QueueId>) {
        while let Some(id) = self.queues.woken.pop() {
            let kernel = match self.queues.peek(id) {
                None => continue,
                Some(Action::Launch(launch)) => match launch.code.get(id) {
                    None => continue,
                    Some(Ok(kernel)) => Some(kernel),
                    Some(Err(error)) => {
                        self.fail(self.queues.device(id), error);
                        continue;
                    }
                },
                Some(_) => None,
            };
            let action = self.queues.take(id);
            if let Some(work) = self.start(id, action, kernel) {
                self.board.add(work, (id, self.queues.device(id)), self.queues.is_urgent(id), in_turn == Some(id));
            }
        }
        let limit = if self.congested { MAX_QUEUED_BYTES / 2 } else { MAX_QUEUED_BYTES };
        if self.congested != (self.queues.bytes > limit) {
            self.congested = !self.congested;
            self.outbox.post(Report::Congested(self.congested));
        }
        let retired = self.commands.saturating_sub(self.queues.actions);
        if retired >= self.retired + 2 * COMMANDS_PER_COUNT {
            self.retired = retired;
            self.outbox.post(Report::Retired(retired));
        }
    }

    /// Does what needs no worker, and returns what does.
    fn start(&mut self, id: QueueId, action: Action, kernel: Option<Arc<Kernel>>) -> Option<Work> {
        match action {
            Action::Launch(launch) => return Some(Work::Kernel(launch.start(kernel?, self.board.workers()))),
            Action::Transfer(transfer) => return Some(Work::Transfer(transfer)),
            Action::Chore(chore) => return Some(Work::Chore(Mutex::new(Some(chore)))),
            Action::HostFunction(call) => {
                self.outbox.notify(notice::Kind::HostFunction(HostFunctionCall { call, error: None }));
                // A client that reuses an open call's number could never complete the earlier one.
                if let Some(earlier) = self.host_calls.insert(call, id) {
                    self.queues.complete(earlier);
                }
                return None;
            }
            Action::Wait => {}
            Action::Stamp(time) => drop(time.set(Instant::now())),
            Action::Reply { ticket, device, response } => {
                self.outbox.reply(ticket, self.check(device).map(|()| response))
            }
        }
        self.queues.complete(id);
        None
    }

    /// `in_turn` if the job ended within its time slice.
    pub fn finish(&mut self, job: Job, result: Result<(), Fault>, in_turn: bool) {
        let Some((queue, device)) = job.owner else { return };
        let mut failure = None;
        if let Some(kernel) = job.work.kernel() {
            kernel.code.ran_for(kernel.started.elapsed());
            kernel.services.send_output(&self.outbox);
            failure = result.as_ref().err().map(|fault| kernel.explain(fault, self.timeout));
            if let Some(checking) = &kernel.checking {
                check::finish(checking, result.as_ref().err().zip(failure.as_ref()), &self.outbox);
            }
        }
        match failure {
            Some(error) => self.fail(device, error),
            None => self.queues.complete(queue),
        }
        self.advance(in_turn.then_some(queue));
    }

    pub fn fail(&mut self, device: Option<usize>, error: Error) {
        let device = device.expect("kernels are queued on a device's streams");
        let error = Error { sticky: true, ..error };
        self.outbox.notify(notice::Kind::Fault(DeviceFault { device: device as u32, error: Some(error.clone()) }));
        self.abandon(device, &error);
        self.faults[device] = Some(error);
    }

    /// Drops all of a device's work, and gives `error` to whoever waited for it.
    pub fn abandon(&mut self, device: usize, error: &Error) {
        self.board.disown(device);
        self.host_calls.retain(|_, queue| self.queues.device(*queue) != Some(device));
        for action in self.queues.clear(device) {
            action.abandon(error, &self.outbox);
        }
    }
}
