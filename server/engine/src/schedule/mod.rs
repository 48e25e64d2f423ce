//! Runs queued work in CUDA's order, on a pool of workers.
//!
//! One lock guards the queues and the jobs, and is held only between pieces of work. Only the session adds work,
//! so a stream that it finds idle stays idle until it says otherwise.

mod board;
mod queues;
mod state;
mod timer;
mod work;
mod worker;

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, Weak};
use std::time::Duration;

use simgpu_ipc::engine::Setup;
use simgpu_ipc::slots::Slots;
use simgpu_proto::Error;
use simgpu_proto::v1::reply::Response;

use self::board::{Board, Interrupt};
pub use self::queues::{Kind, Point, QueueId};
use self::queues::{Points, Queues};
use self::state::{COMMANDS_PER_COUNT, State};
use self::timer::Pace;
pub use self::work::{Action, Chore};
use crate::intake::Intake;
use crate::lock;
use crate::outbox::{Outbox, Ticket};

/// Work that can be waited for.
#[derive(Clone, Copy)]
pub enum Scope {
    Stream(QueueId),
    Device,
    /// An event's record, if it has one.
    Event(Option<Point>),
}

pub struct Scheduler {
    state: Mutex<State>,
    /// What spinning workers watch, so that they leave the lock alone.
    has_work: AtomicBool,
    wake_worker: Condvar,
    /// Its bell wakes the timer.
    slots: Slots,
    counts_commands: bool,
    interrupts: Arc<[Interrupt]>,
    outbox: Arc<Outbox>,
    /// What a worker with nothing to do reads orders from.
    pub intake: OnceLock<Weak<Intake>>,
    /// Where frees and unloads wait their turn.
    releases: QueueId,
}

impl Scheduler {
    /// Starts the workers and the timer, which run until the process ends.
    pub fn start(outbox: Arc<Outbox>, slots: Slots, setup: &Setup) -> io::Result<Arc<Self>> {
        let (devices, workers) = (setup.devices.len(), setup.workers as usize);
        let timeout = Duration::try_from_secs_f64(setup.kernel_timeout_seconds).ok().filter(|limit| !limit.is_zero());
        let interrupts: Arc<[_]> = (0..workers).map(|_| Interrupt::default()).collect();
        let mut queues = Queues::new(devices);
        let releases = queues.open(Kind::Internal, None, true);
        let state = Mutex::new(State {
            queues,
            board: Board::new(interrupts.clone(), slots.granted() as usize),
            faults: vec![None; devices],
            host_calls: Default::default(),
            timeout,
            outbox: outbox.clone(),
            congested: false,
            commands: 0,
            retired: 0,
            spinning_workers: 0,
            sleeping_workers: 0,
            timer: Pace::Asleep,
        });
        let ((has_work, wake_worker, intake), counts_commands) = (Default::default(), setup.count_commands);
        let scheduler = Arc::new(Self {
            state,
            has_work,
            wake_worker,
            slots,
            counts_commands,
            interrupts,
            outbox,
            intake,
            releases,
        });
        for worker in 0..workers {
            let scheduler = scheduler.clone();
            std::thread::Builder::new().name(format!("worker {worker}")).spawn(move || scheduler.work(worker))?;
        }
        let timer = scheduler.clone();
        std::thread::Builder::new().name("timer".to_owned()).spawn(move || timer.keep_time())?;
        Ok(scheduler)
    }

    /// Releases the lock, and wakes the threads that the state now needs.
    fn unlock(&self, mut state: MutexGuard<'_, State>) {
        let demand = state.board.demand();
        self.slots.ask(demand);
        let vacancies = state.board.vacancies(demand);
        let sleepers = vacancies.saturating_sub(state.spinning_workers).min(state.sleeping_workers);
        let all_sleepers = sleepers == state.sleeping_workers;
        let pace = Pace::of(&state.board);
        let hurry = pace > state.timer;
        if hurry {
            state.timer = pace;
        }
        if self.has_work.load(Ordering::Relaxed) != (vacancies > 0) {
            self.has_work.store(vacancies > 0, Ordering::Release);
        }
        drop(state);
        if hurry {
            self.slots.ring();
        }
        match sleepers {
            0 => {}
            _ if all_sleepers => self.wake_worker.notify_all(),
            _ => (0..sleepers).for_each(|_| self.wake_worker.notify_one()),
        }
    }

    /// Changes the state, and starts whatever that makes ready.
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = lock(&self.state);
        let result = change(&mut state);
        state.advance(None);
        self.unlock(state);
        result
    }

    /// Fails if the device has.
    pub fn check(&self, device: usize) -> Result<(), Error> {
        lock(&self.state).check(Some(device))
    }

    pub fn default_stream(&self, device: usize) -> QueueId {
        lock(&self.state).queues.default_stream(device)
    }

    pub fn open_stream(&self, device: usize, kind: Kind, urgent: bool) -> QueueId {
        lock(&self.state).queues.open(kind, Some(device), urgent)
    }

    pub fn close_stream(&self, stream: QueueId) {
        self.change(|state| state.queues.close(stream));
    }

    /// Queues `action`, to run once the stream's earlier work is complete and `after` has been reached.
    pub fn submit(&self, stream: QueueId, after: Option<Point>, action: Action) -> Result<Point, Error> {
        self.change(|state| {
            state.check(state.queues.device(stream))?;
            Ok(state.queues.push(stream, after.into_iter().collect(), action))
        })
    }

    /// Whether an action on `stream` would start at once, so that the caller may as well do it itself.
    pub fn is_clear(&self, stream: QueueId) -> Result<bool, Error> {
        let state = lock(&self.state);
        state.check(state.queues.device(stream))?;
        Ok(state.queues.tail(stream).is_none() && state.queues.implied(stream).is_empty())
    }

    pub fn is_done(&self, device: usize, scope: Scope) -> Result<bool, Error> {
        Ok(outstanding(&lock(&self.state), device, scope)?.is_empty())
    }

    /// Sends `response` once the work now in `scope` is complete.
    pub fn reply_when_done(
        &self,
        device: usize,
        scope: Scope,
        ticket: Ticket,
        response: Response,
    ) -> Result<(), Error> {
        self.change(|state| {
            let after = outstanding(state, device, scope)?;
            let queue = state.queues.open(Kind::Internal, Some(device), false);
            state.queues.push(queue, after, Action::Reply { ticket, device: Some(device), response });
            state.queues.close(queue);
            Ok(())
        })
    }

    /// Drops `held` once all the work now queued, on every device, is complete.
    pub fn release(&self, held: impl Send + 'static) {
        let unused = self.change(|state| {
            let after = state.queues.tails(None);
            if after.is_empty() {
                return Some(held);
            }
            state.queues.push(self.releases, after, Action::Chore(Chore::Release(Box::new(held))));
            None
        });
        drop(unused);
    }

    /// Sends `response`, or the device's sticky error, once all that was given to [`Scheduler::release`] has gone.
    pub fn reply_when_released(&self, device: Option<usize>, ticket: Ticket, response: Response) {
        self.change(|state| {
            state.queues.push(self.releases, Points::new(), Action::Reply { ticket, device, response })
        });
    }

    pub fn complete_host_function(&self, call: u64) {
        self.change(|state| state.host_calls.remove(&call).map(|queue| state.queues.complete(queue)));
    }

    /// Looks again at queues that waited for a kernel's code.
    pub fn resume(&self, queues: Vec<QueueId>) {
        self.change(|state| state.queues.woken.extend(queues));
    }

    /// Notes that this many commands have been received, and queued if need be.
    pub fn count_commands(&self, commands: u64) {
        if self.counts_commands && commands.is_multiple_of(COMMANDS_PER_COUNT) {
            self.change(|state| state.commands = commands);
        }
    }

    /// Gives a device a sticky error, unless it has one.
    pub fn fail(&self, device: usize, error: Error) {
        self.change(|state| state.check(Some(device)).map(|()| state.fail(Some(device), error)).ok());
    }

    /// Fails each device on which a kernel is running or queued.
    pub fn stop_kernels(&self, error: &Error) {
        self.change(|state| {
            for device in 0..state.faults.len() {
                if state.board.has_kernel(device) || state.queues.has_launch(device) {
                    state.fail(Some(device), error.clone());
                }
            }
        });
    }

    /// Drops a device's work, giving `error` to whoever waited for it, and forgets its fault.
    pub fn reset(&self, device: usize, error: &Error) {
        self.change(|state| {
            state.abandon(device, error);
            state.faults[device] = None;
        });
    }
}

fn outstanding(state: &State, device: usize, scope: Scope) -> Result<Points, Error> {
    state.check(Some(device))?;
    Ok(match scope {
        Scope::Stream(stream) => state.queues.outstanding(stream),
        Scope::Device => state.queues.tails(Some(device)),
        Scope::Event(record) => record.into_iter().filter(|&point| !state.queues.is_reached(point)).collect(),
    })
}
