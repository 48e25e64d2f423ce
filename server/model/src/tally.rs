//! Counts the events of one block after another.

use simgpu_abi::{AccessKind, Dim3, Event, LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW, Space, WINDOW_SIZE, lanes_of};

use crate::banks::{Passes, is_compact, passes, passes_if_compact};
use crate::coalesce::{Coalesced, coalesce};
use crate::counting::{Access, Counting};
use crate::memo::Memo;
use crate::sample::{Trace, WarpTrace};
use crate::{LANES, LINE_BYTES, Traffic};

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

impl Requests {
    #[inline(always)]
    fn add_passes(&mut self, cost: &Passes, bytes: u32) {
        self.count += 1;
        self.transactions += u64::from(cost.all);
        self.requested_bytes += u64::from(bytes);
        self.conflicts += u64::from(cost.conflicts);
        self.repeats += u64::from(cost.repeats - 1);
    }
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
    /// By probe.
    pub seen: Vec<Executed>,
    lines: Memo<Coalesced>,
    banks: Memo<Passes>,
    local_bytes: u32,
    block: u64,
    /// Empty if the block is not in the sample.
    trace: Trace,
}

impl Tally {
    pub fn new(launch: &Counting, local_bytes: u32) -> Tally {
        let seen = vec![Executed::default(); launch.probes.all.len()];
        Tally { seen, lines: Memo::default(), banks: Memo::default(), local_bytes, block: 0, trace: Vec::new() }
    }

    pub fn begin(&mut self, launch: &Counting, block: Dim3) {
        let ([x, y, z], [width, height, _]) = (block.map(u64::from), launch.setting.grid.map(u64::from));
        self.block = x + width * (y + height * z);
        if launch.sample.wants(self.block) {
            self.trace = vec![WarpTrace::default(); launch.setting.warps_per_block as usize];
        }
    }

    pub fn end(&mut self, launch: &Counting, complete: bool) {
        let trace = std::mem::take(&mut self.trace);
        if complete && !trace.is_empty() {
            launch.sample.add(self.block, trace);
        }
    }

    #[inline(always)]
    pub fn issue(&mut self, event: &Event) {
        let issued = &mut self.seen[event.probe as usize].issued;
        issued.warps += 1;
        issued.threads += u64::from(event.lanes.count_ones());
        issued.divergent += u64::from(event.flags != 0 && event.flags != event.lanes);
    }

    #[inline(always)]
    pub fn access(&mut self, launch: &Counting, mut event: Event, access: Access) {
        match access.space {
            Space::Shared => self.shared(launch, event, access),
            Space::Global if access.is_constant => self.constant::<u64>(event),
            Space::Global => self.global(launch, event, access),
            Space::Param => self.constant::<u32>(event),
            Space::Local => self.local(launch, event.copied(), &event.take(), access.size),
            Space::Generic => self.generic(launch, event.copied(), access),
        }
    }

    /// Splits the lanes by the windows that they point into.
    fn generic(&mut self, launch: &Counting, event: Event, access: Access) {
        let addresses: [u64; LANES] = { event }.take();
        let within = |window: u64| {
            let inside = |lane: usize| u32::from(addresses[lane].wrapping_sub(window) < WINDOW_SIZE) << lane;
            event.among((0..LANES).map(inside).fold(0, |lanes, lane| lanes | lane))
        };
        let [shared, local, params] = [SHARED_WINDOW, LOCAL_WINDOW, PARAM_WINDOW].map(within);
        let global = event.among(!(shared.lanes | local.lanes | params.lanes));
        if global.lanes != 0 {
            self.global(launch, global, access);
        }
        if shared.lanes != 0 {
            let (banks, size) = (launch.setting.rules.banks, access.size);
            let offsets = addresses.map(|address| address as u32);
            let cost = self
                .banks
                .of_lanes(&offsets, (shared.lanes, size, access.kind as u8), |all| passes(banks, access.kind, all));
            self.seen[event.probe as usize].shared.add_passes(cost.1, size * shared.lanes.count_ones());
        }
        if local.lanes != 0 {
            // There, each thread's bytes follow those of the one before.
            let local_bytes = self.local_bytes.max(1);
            self.local(launch, local, &addresses.map(|address| address as u32 % local_bytes), access.size);
        }
        if params.lanes != 0 {
            self.constant::<u64>(params);
        }
    }

    #[inline(always)]
    fn shared(&mut self, launch: &Counting, event: Event, Access { kind, size, .. }: Access) {
        let (banks, requests) = (launch.setting.rules.banks, &mut self.seen[event.probe as usize].shared);
        let bytes = size * event.lanes.count_ones();
        if kind != AccessKind::Atomic
            && is_compact(event)
            && let Some(cost) = passes_if_compact(banks, event.lanes, size)
        {
            return requests.add_passes(&cost, bytes);
        }
        requests.add_passes(self.banks.get::<u32>(event, size, kind as u8, |all| passes(banks, kind, all)).1, bytes);
    }

    #[inline(always)]
    fn global(&mut self, launch: &Counting, event: Event, Access { size, whole_lines, .. }: Access) {
        let (origin, cost) =
            self.lines.get::<u64>(event, size, 0, |all| coalesce(launch.setting.rules.coalescing, all));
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
    fn constant<A: simgpu_abi::Word>(&mut self, event: Event) {
        let (_, cost) =
            self.lines.get::<A>(event, 1, size_of::<A>() as u8, |all| Coalesced::of_constants(all.repeats().0));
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
