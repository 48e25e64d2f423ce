//! The jobs that have started, and which worker takes which. Jobs take turns, a time slice each.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use simgpu_ipc::slots::Demand;

use super::queues::QueueId;
use super::work::Work;

/// While there is urgent work, other work gets one turn in this many.
const TURNS_PER_ORDINARY_TURN: u64 = 8;

pub type JobId = u64;

/// A worker's interrupt flag, on a cache line of its own because generated code polls it.
#[derive(Default)]
#[repr(align(128))]
pub struct Interrupt(pub AtomicBool);

pub struct Job {
    pub work: Arc<Work>,
    /// The queue that waits for it, and its device. `None` once its result no longer matters.
    pub owner: Option<(QueueId, Option<usize>)>,
    /// For how long it has had a worker, as of the timer's last look.
    pub ran: Duration,
    urgent: bool,
    /// Whether it is in a line.
    offered: bool,
    /// How often work has been put back. A worker that found none may have looked before the last time.
    offers: u64,
    workers: u64,
}

/// A worker's turn at a job.
pub struct Turn {
    pub job: JobId,
    pub work: Arc<Work>,
    offers: u64,
}

pub struct Board {
    jobs: FxHashMap<JobId, Job>,
    /// The last job's id, which also counts jobs.
    pub started: JobId,
    /// The jobs that could use another worker: ordinary, then urgent.
    lines: [VecDeque<JobId>; 2],
    turns: u64,
    /// What each worker is doing.
    current: Vec<Option<JobId>>,
    /// How many workers have a job, and how many the daemon allows to.
    pub busy: usize,
    pub slots: usize,
    urgent_jobs: usize,
    interrupts: Arc<[Interrupt]>,
}

impl Board {
    pub fn new(interrupts: Arc<[Interrupt]>, slots: usize) -> Self {
        let current = vec![None; interrupts.len()];
        let (jobs, lines) = Default::default();
        Self { jobs, started: 0, lines, turns: 0, current, busy: 0, slots, urgent_jobs: 0, interrupts }
    }

    pub fn workers(&self) -> usize {
        self.current.len()
    }

    pub fn jobs(&self) -> usize {
        self.jobs.len()
    }

    /// How many workers there is work for.
    pub fn demand(&self) -> Demand {
        let enough = self.workers() - self.busy;
        let offered = self.lines.iter().flatten().take(enough).map(|id| &self.jobs[id]);
        let more = offered.map(|job| job.work.width().saturating_sub(job.workers).clamp(1, enough as u64) as usize);
        Demand { workers: (self.busy + more.sum::<usize>().min(enough)) as u32, urgent: self.urgent_jobs > 0 }
    }

    /// How many more workers have both work and a slot, given the demand.
    pub fn vacancies(&self, demand: Demand) -> usize {
        self.slots.min(demand.workers as usize).saturating_sub(self.busy)
    }

    pub fn has_kernel(&self, device: usize) -> bool {
        self.jobs.values().any(|job| job.work.kernel().is_some() && job.owner.is_some_and(|of| of.1 == Some(device)))
    }

    /// With `first` it goes to the head of its line, to use the rest of its stream's time slice.
    pub fn add(&mut self, work: Work, owner: (QueueId, Option<usize>), urgent: bool, first: bool) {
        self.started += 1;
        self.urgent_jobs += usize::from(urgent);
        let (work, owner) = (Arc::new(work), Some(owner));
        let job = Job { work, owner, ran: Duration::ZERO, urgent, offered: true, offers: 0, workers: 0 };
        self.jobs.insert(self.started, job);
        let line = &mut self.lines[usize::from(urgent)];
        if first { line.push_front(self.started) } else { line.push_back(self.started) }
    }

    pub fn begin_turn(&mut self, worker: usize) -> Option<Turn> {
        if self.busy >= self.slots {
            return None;
        }
        let [ordinary, urgent] = &mut self.lines;
        let ordinary_turn = self.turns % TURNS_PER_ORDINARY_TURN == TURNS_PER_ORDINARY_TURN - 1;
        let line = if urgent.is_empty() || (ordinary_turn && !ordinary.is_empty()) { ordinary } else { urgent };
        let id = line.pop_front()?;
        self.turns += 1;
        let job = self.jobs.get_mut(&id).expect("a job leaves its line when it ends");
        job.workers += 1;
        job.offered = job.workers < job.work.width().min(self.current.len() as u64);
        if job.offered {
            line.push_back(id);
        }
        self.current[worker] = Some(id);
        self.busy += 1;
        self.interrupts[worker].0.store(false, Ordering::Relaxed);
        Some(Turn { job: id, work: job.work.clone(), offers: job.offers })
    }

    /// Ends a turn that did not finish the job. `work_remains` if the worker left some for others.
    pub fn end_turn(&mut self, worker: usize, turn: &Turn, work_remains: bool) {
        self.current[worker] = None;
        self.busy -= 1;
        let Some(job) = self.jobs.get_mut(&turn.job) else { return };
        job.workers -= 1;
        if work_remains || job.workers == 0 {
            self.offer(turn.job);
        } else if job.offers == turn.offers {
            self.withdraw(turn.job);
        }
    }

    /// Ends the turn that finished the job.
    pub fn finish(&mut self, worker: usize, turn: &Turn) -> Job {
        self.current[worker] = None;
        self.busy -= 1;
        self.withdraw(turn.job);
        let job = self.jobs.remove(&turn.job).expect("a job finishes once");
        self.urgent_jobs -= usize::from(job.urgent);
        job
    }

    fn offer(&mut self, id: JobId) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        job.offers += 1;
        if !std::mem::replace(&mut job.offered, true) {
            self.lines[usize::from(job.urgent)].push_back(id);
        }
    }

    fn withdraw(&mut self, id: JobId) {
        if let Some(job) = self.jobs.get_mut(&id).filter(|job| job.offered) {
            job.offered = false;
            let line = &mut self.lines[usize::from(job.urgent)];
            // Its last turn put it at the back.
            line.iter().rposition(|&other| other == id).and_then(|place| line.remove(place));
        }
    }

    /// Interrupts the workers of one job, or of all.
    pub fn interrupt(&self, job: Option<JobId>) {
        for (current, interrupt) in self.current.iter().zip(&*self.interrupts) {
            if job.is_none() || *current == job {
                interrupt.0.store(true, Ordering::Release);
            }
        }
    }

    /// Makes a kernel end soon, with `FaultKind::Stopped`.
    pub fn stop(&mut self, id: JobId) {
        if let Some(kernel) = self.jobs.get(&id).and_then(|job| job.work.kernel()) {
            kernel.grid.stop();
            self.interrupt(Some(id));
            self.offer(id);
        }
    }

    /// Stops a device's kernels, and lets its other jobs run out unheeded.
    pub fn disown(&mut self, device: usize) {
        let jobs = self.jobs.iter_mut();
        let owned = jobs.filter_map(|(&id, job)| job.owner.take_if(|owner| owner.1 == Some(device)).map(|_| id));
        for id in owned.collect::<Vec<_>>() {
            self.stop(id);
        }
    }

    /// Whether workers must make way: there are more than slots, or a job has no worker and no slot is free.
    pub fn is_contended(&self) -> bool {
        self.busy > self.slots
            || self.busy == self.slots && self.lines.iter().flatten().any(|id| self.jobs[id].workers == 0)
    }

    /// Counts the time `since` the last look, but no more than `most`, against each kernel that has a worker, and shows
    /// `look` each of them with the time that it had run before.
    pub fn charge_kernels(&mut self, since: Instant, most: Duration, mut look: impl FnMut(JobId, &Job, Duration)) {
        let mut ids: Vec<_> = self.current.iter().flatten().copied().collect();
        ids.sort_unstable();
        ids.dedup();
        for id in ids {
            let Some(job) = self.jobs.get_mut(&id) else { continue };
            let Some(kernel) = job.work.kernel() else { continue };
            let before = job.ran;
            job.ran += kernel.started.max(since).elapsed().min(most);
            look(id, job, before);
        }
    }
}
