//! Shares the machine's worker slots between tenants, by the CPU time that their processes use.
//!
//! A process at rest keeps every slot, so that a launch needs no grant, and costs nothing here. An alarm on its CPU
//! clock tells when it has started to work. From then until it rests again it is *active*: at each tick the active
//! processes are charged, and the slots are dealt afresh between them. With none there is no tick.

mod account;
mod alarm;
mod allowance;
mod backlog;
mod order;
mod process;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use rustix::process::Pid;
use simgpu_ipc::slots::{Demand, Slots};

pub use self::account::{Account, Usage};
use self::alarm::{Clock, Listener};
pub use self::backlog::{Backlog, Backlogs};
use self::order::{Bid, Floor};
use self::process::Process;
use crate::lock;

const TICK: Duration = Duration::from_millis(10);
/// A process that wants no slot rests if it has used less than this in a tick.
const QUIET: Duration = Duration::from_micros(500);
/// How many resting processes are looked at in a tick, in rotation. The kernel checks an alarm only at its own ticks,
/// which a process could sleep through.
const SPOT_CHECKS: usize = 2;
/// Idle workers may spin while no more than one engine has worked in [`LATELY`], or one for each so many slots.
const SLOTS_PER_SPINNER: u32 = 4;
const LATELY: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Scheduler {
    state: Arc<Mutex<State>>,
    listener: Listener,
    crowded: Arc<AtomicBool>,
}

#[derive(Default)]
struct State {
    slots: u32,
    processes: BTreeMap<usize, Process>,
    last_key: usize,
    active: BTreeSet<usize>,
    /// Of the tenants' standings.
    floor: Floor,
    ticks: usize,
    last_checked: usize,
    /// The last few engines to have worked, and when. The latest is first.
    lately: VecDeque<(usize, Instant)>,
}

impl Scheduler {
    /// Starts a thread that runs until the daemon ends.
    pub fn start(slots: u32) -> io::Result<Self> {
        let state = Arc::new(Mutex::new(State { slots, ..Default::default() }));
        let (shared, (ready, listener)) = (state.clone(), mpsc::channel());
        let crowded = Arc::<AtomicBool>::default();
        let told = crowded.clone();
        std::thread::Builder::new().name("scheduler".to_owned()).spawn(move || {
            let listener = Listener::here();
            let _ = ready.send(listener);
            run(&shared, listener, &told)
        })?;
        Ok(Self { state, listener: listener.recv().map_err(io::Error::other)?, crowded })
    }

    /// Whether so many engines have worked lately that no thread should spin.
    pub fn is_crowded(&self) -> bool {
        self.crowded.load(Relaxed)
    }

    fn enrol(&self, id: Pid, usage: Arc<Usage>, words: Option<Slots>) -> io::Result<Member> {
        let mut state = lock(&self.state);
        state.last_key += 1;
        let key = state.last_key;
        words.iter().for_each(|words| words.set_crowded(state.is_crowded(Instant::now())));
        let process = Process::new(id, Clock::of(id, self.listener, key)?, usage, words, state.slots)?;
        state.processes.insert(key, process);
        Ok(Member { state: self.state.clone(), key })
    }
}

/// A process's place in the scheduler, given up when dropped. The process may then be left stopped, so it must be killed.
pub struct Member {
    state: Arc<Mutex<State>>,
    key: usize,
}

impl Member {
    pub fn cpu_time(&self) -> Duration {
        lock(&self.state).processes[&self.key].cpu_time()
    }

    pub fn measure_memory(&self) {
        lock(&self.state).process(self.key).measure_memory();
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        let mut state = lock(&self.state);
        state.processes.remove(&self.key);
        state.active.remove(&self.key);
        state.lately.retain(|engine| engine.0 != self.key);
    }
}

fn run(state: &Mutex<State>, listener: Listener, crowded: &AtomicBool) -> ! {
    let mut next_tick: Option<Instant> = None;
    loop {
        let alarm = listener.wait(next_tick.map(|tick| tick.saturating_duration_since(Instant::now())));
        let mut state = lock(state);
        let now = Instant::now();
        alarm.into_iter().for_each(|key| state.rouse(key, now));
        if next_tick.take_if(|tick| *tick <= now).is_some() {
            state.tick(now);
        }
        crowded.store(state.is_crowded(now), Relaxed);
        next_tick = next_tick.or((!state.active.is_empty()).then_some(now + TICK));
    }
}

impl State {
    fn rouse(&mut self, key: usize, now: Instant) {
        let Some(process) = self.processes.get_mut(&key) else { return };
        process.look(now);
        if !process.has_slots() {
            process.enforce();
        }
        self.active.insert(key);
        self.note_work(key, now);
    }

    fn spinners(&self) -> usize {
        (self.slots / SLOTS_PER_SPINNER).max(1) as usize
    }

    fn note_work(&mut self, key: usize, now: Instant) {
        if self.processes[&key].words.is_some() {
            self.lately.retain(|engine| engine.0 != key);
            self.lately.truncate(self.spinners());
            self.lately.push_front((key, now));
        }
    }

    fn is_crowded(&self, now: Instant) -> bool {
        self.lately.get(self.spinners()).is_some_and(|engine| now - engine.1 < LATELY)
    }

    fn spot_check(&mut self, now: Instant) {
        for _ in 0..SPOT_CHECKS {
            let next = self.processes.range(self.last_checked + 1..).next();
            self.last_checked = next.map_or(0, |(&key, _)| key);
            let resting =
                self.processes.get_mut(&self.last_checked).filter(|_| !self.active.contains(&self.last_checked));
            if resting.is_some_and(|process| process.look(now) >= TICK) {
                self.active.insert(self.last_checked);
            }
        }
    }

    fn tick(&mut self, now: Instant) {
        self.ticks += 1;
        let (mut bids, mut quiet) = (Vec::new(), BTreeSet::new());
        for key in Vec::from_iter(self.active.iter().copied()) {
            let process = self.process(key);
            // One with no slot has an alarm set, or is stopped.
            let worked = process.has_slots() && process.look(now) >= QUIET;
            let overdrawn = process.usage.account.is_overdrawn(now);
            let demand = if overdrawn { Demand::default() } else { process.demand() };
            if !worked && demand.workers == 0 && !process.is_held() {
                quiet.insert(key);
            }
            bids.push(Bid { process: key, usage: process.usage.clone(), demand, slots: 0, weight: 1 });
            if worked {
                self.note_work(key, now);
            }
        }
        // So that a session's engine and its compile processes take turns.
        if self.ticks.is_multiple_of(2) {
            bids.reverse();
        }
        order::deal(&mut bids, self.slots, &self.floor);

        let alone = bids.windows(2).all(|pair| Arc::ptr_eq(&pair[0].usage, &pair[1].usage));
        let (all, crowded) = (self.slots, self.is_crowded(now));
        for bid in &bids {
            let slots = if bid.usage.account.is_overdrawn(now) {
                0
            } else if alone {
                all
            } else {
                bid.slots
            };
            let process = self.process(bid.process);
            process.weight = bid.weight;
            process.words.iter().for_each(|words| words.set_crowded(crowded || slots < all));
            // One whose turn has not come stays active, or it could take a free start again and again.
            if slots > 0 && quiet.contains(&bid.process) {
                process.rest();
                self.active.remove(&bid.process);
            } else {
                process.grant(slots, alone, now);
            }
        }
        self.spot_check(now);
    }

    fn process(&mut self, key: usize) -> &mut Process {
        self.processes.get_mut(&key).expect("a process that goes stops being active")
    }
}
