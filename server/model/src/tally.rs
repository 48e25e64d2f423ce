//! Counts the events of one block after another.

#![allow(unsafe_code)]

use std::sync::Arc;

use simgpu_abi::{
    AccessKind, Dim3, Event, Events, LOCAL_WINDOW, PARAM_WINDOW, ProbeKind, Route, SHARED_WINDOW, Space, WINDOW_SIZE,
    Watcher, Work, lanes_of,
};

use crate::banks::{Passes, passes, passes_if_compact};
use crate::coalesce::{Coalesced, coalesce};
use crate::memo::Memo;
use crate::rules::FirstCache;
use crate::sample::{Trace, WarpTrace};
use crate::{Counting, LANES, LINE_BYTES, Traffic};

/// How often some instructions were issued.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Issued {
    pub warps: u64,
    pub threads: u64,
    /// The threads that no predicate turned off.
    pub enabled: u64,
    /// The warps whose lanes went both ways at a branch.
    pub divergent: u64,
}

/// What the requests of one instruction to one kind of memory cost.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Requests {
    pub count: u64,
    /// Lines or segments; passes through the banks; or different addresses in constant memory.
    pub transactions: u64,
    pub requested_bytes: u64,
    /// Passes that a better layout of shared memory would save.
    pub conflicts: u64,
    /// The turns after the first that lanes take at one address. They cost something only in an atomic.
    pub repeats: u64,
    /// Only its `sectors` are known until the launch has ended.
    pub traffic: Traffic,
}

/// What an instruction did, or what a probe saw.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Executed {
    pub issued: Issued,
    /// A generic access may go to any of these.
    pub global: Requests,
    pub shared: Requests,
    pub local: Requests,
    pub constant: Requests,
}

impl Executed {
    pub(crate) fn add(&mut self, other: &Executed) {
        self.issued.warps += other.issued.warps;
        self.issued.threads += other.issued.threads;
        self.issued.divergent += other.issued.divergent;
        let spaces = [&mut self.global, &mut self.shared, &mut self.local, &mut self.constant];
        for (sum, more) in spaces.into_iter().zip([other.global, other.shared, other.local, other.constant]) {
            sum.count += more.count;
            sum.transactions += more.transactions;
            sum.requested_bytes += more.requested_bytes;
            sum.conflicts += more.conflicts;
            sum.repeats += more.repeats;
            sum.traffic += more.traffic;
        }
    }
}

pub struct Tally {
    launch: Arc<Counting>,
    state: State,
}

struct State {
    seen: Vec<Executed>,
    lines: Memo<Coalesced>,
    banks: Memo<Passes>,
    local_bytes: u32,
    block: u64,
    /// Empty if the block is not in the sample.
    trace: Trace,
}

impl Tally {
    pub fn new(launch: Arc<Counting>, local_bytes: u32) -> Tally {
        let seen = vec![Executed::default(); launch.probes.all.len()];
        let state = State { seen, lines: Memo::new(), banks: Memo::new(), local_bytes, block: 0, trace: Vec::new() };
        Tally { launch, state }
    }
}

impl Watcher for Tally {
    fn begin(&mut self, block: Dim3) {
        let (setting, state) = (&self.launch.setting, &mut self.state);
        let ([x, y, z], [width, height, _]) = (block.map(u64::from), setting.grid.map(u64::from));
        state.block = x + width * (y + height * z);
        if self.launch.sample.wants(state.block) {
            state.trace = vec![WarpTrace::default(); setting.warps_per_block as usize];
        }
    }

    fn events(&mut self, events: Events) {
        #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
        fn count(state: &mut State, launch: &Counting, events: Events) {
            for event in events {
                state.count(launch, event);
            }
        }
        // SAFETY: the code that made these events needs AVX2, and every CPU with that has the rest.
        unsafe { count(&mut self.state, &self.launch, events) }
    }

    fn end(&mut self, complete: bool) {
        let trace = std::mem::take(&mut self.state.trace);
        if complete && !trace.is_empty() {
            self.launch.sample.add(self.state.block, trace);
        }
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        self.launch.add(&self.state.seen);
    }
}

impl State {
    #[inline(always)]
    fn count(&mut self, launch: &Counting, mut event: Event) {
        match launch.probes.all[event.probe as usize].kind {
            ProbeKind::Run(_) | ProbeKind::Enabled(_) => {
                let issued = &mut self.seen[event.probe as usize].issued;
                issued.warps += 1;
                issued.threads += u64::from(event.lanes.count_ones());
                issued.divergent += u64::from(event.flags != 0 && event.flags != event.lanes);
            }
            ProbeKind::Check(_) => {}
            ProbeKind::Access { instruction, space, size, .. } => {
                let work = launch.probes.instructions[instruction as usize].class.work;
                match space {
                    Space::Shared => self.shared(launch, event, event.take(), size),
                    Space::Global if work != Work::Load(Route::Constant) => {
                        self.global(launch, event, event.take(), size)
                    }
                    Space::Global => self.constant(event, event.take()),
                    Space::Param => self.constant(event, &event.take::<u32>().map(u64::from)),
                    Space::Local => self.local(launch, event, event.take(), size),
                    Space::Generic => self.generic(launch, event, event.take(), size),
                }
            }
        }
    }

    /// Splits the lanes by the windows that they point into.
    #[inline(always)]
    fn generic(&mut self, launch: &Counting, event: Event, addresses: &[u64; LANES], size: u32) {
        let within = |window: u64| {
            let inside = |lane: usize| u32::from(addresses[lane].wrapping_sub(window) < WINDOW_SIZE) << lane;
            event.among((0..LANES).map(inside).fold(0, |lanes, lane| lanes | lane))
        };
        let [shared, local, params] = [SHARED_WINDOW, LOCAL_WINDOW, PARAM_WINDOW].map(within);
        let global = event.among(!(shared.lanes | local.lanes | params.lanes));
        if global.lanes != 0 {
            self.global(launch, global, addresses, size);
        }
        if shared.lanes != 0 {
            self.shared(launch, shared, &addresses.map(|address| address as u32), size);
        }
        if local.lanes != 0 {
            // There, each thread's bytes follow those of the one before.
            let local_bytes = self.local_bytes.max(1);
            self.local(launch, local, &addresses.map(|address| address as u32 % local_bytes), size);
        }
        if params.lanes != 0 {
            self.constant(params, addresses);
        }
    }

    #[inline(always)]
    fn shared(&mut self, launch: &Counting, event: Event, addresses: &[u32; LANES], size: u32) {
        let (banks, kind) = (launch.setting.rules.banks, launch.path(event.probe).kind);
        let compact = passes_if_compact(banks, addresses, event.lanes, size).filter(|_| kind != AccessKind::Atomic);
        let cost = match compact {
            Some(cost) => cost,
            None => *self.banks.get(addresses, (event.lanes, size, kind as u8), |all| passes(banks, kind, all)).1,
        };
        let requests = &mut self.seen[event.probe as usize].shared;
        requests.count += 1;
        requests.transactions += u64::from(cost.all);
        requests.requested_bytes += u64::from(size * event.lanes.count_ones());
        requests.conflicts += u64::from(cost.conflicts);
        requests.repeats += u64::from(cost.repeats - 1);
    }

    #[inline(always)]
    fn global(&mut self, launch: &Counting, event: Event, addresses: &[u64; LANES], size: u32) {
        let rules = &launch.setting.rules;
        let (origin, cost) = self.lines.get(addresses, (event.lanes, size, 0), |all| coalesce(rules.coalescing, all));
        let whole_lines = rules.fills_lines() && launch.path(event.probe).first == Some(FirstCache::L1);
        let requests = &mut self.seen[event.probe as usize].global;
        requests.count += 1;
        requests.transactions += u64::from(cost.transactions);
        requests.requested_bytes += u64::from(cost.requested_bytes);
        requests.repeats += u64::from(cost.repeats - 1);
        requests.traffic.sectors += u64::from(if whole_lines { 4 * cost.transactions } else { cost.sectors });
        if let Some(trace) = open_trace(&mut self.trace, launch, event) {
            let moved = |line: &u64| line.wrapping_add((origin / LINE_BYTES) << 4) | if whole_lines { 0xf } else { 0 };
            trace.push(event.probe, false, cost.lines().iter().map(moved));
        }
    }

    /// A card interleaves the local memory of a warp's threads word by word, and gives each resident warp its own.
    fn local(&mut self, launch: &Counting, event: Event, offsets: &[u32; LANES], size: u32) {
        let setting = &launch.setting;
        let warp = self.block % setting.resident_blocks() * u64::from(setting.warps_per_block) + u64::from(event.warp);
        let first_line = warp * u64::from(self.local_bytes / 4);
        let mut lines: Vec<u64> = Vec::new();
        for lane in lanes_of(event.lanes.into()) {
            let sectors = if setting.rules.fills_lines() { 0xf } else { 1 << (lane / 8) };
            for line in (0..size.div_ceil(4)).map(|word| first_line + u64::from(offsets[lane] / 4 + word)) {
                match lines.iter_mut().find(|known| **known >> 4 == line) {
                    Some(known) => *known |= sectors,
                    None => lines.push(line << 4 | sectors),
                }
            }
        }
        let requests = &mut self.seen[event.probe as usize].local;
        requests.count += 1;
        requests.transactions += lines.len() as u64;
        requests.requested_bytes += u64::from(size * event.lanes.count_ones());
        requests.traffic.sectors += lines.iter().map(|line| u64::from((line & 0xf).count_ones())).sum::<u64>();
        if let Some(trace) = open_trace(&mut self.trace, launch, event) {
            trace.push(event.probe, true, lines.into_iter());
        }
    }

    /// The constant cache serves one address at a time.
    #[inline(always)]
    fn constant(&mut self, event: Event, addresses: &[u64; LANES]) {
        let (_, cost) = self.lines.get(addresses, (event.lanes, 1, 1), |all| Coalesced::of_constants(all.repeats().0));
        let requests = &mut self.seen[event.probe as usize].constant;
        requests.count += 1;
        requests.transactions += u64::from(cost.transactions);
    }
}

/// The warp's trace, if the sample wants more of it.
#[inline(always)]
fn open_trace<'a>(trace: &'a mut Trace, launch: &Counting, event: Event) -> Option<&'a mut WarpTrace> {
    trace.get_mut(event.warp as usize).filter(|trace| launch.sample.wants_more(trace))
}
