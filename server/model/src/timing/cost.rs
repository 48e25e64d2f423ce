//! What one instruction asks of a multiprocessor's units, and how long its warp waits for the result.

use simgpu_abi::{AccessKind, Class, Instruction, ProbeKind, Probes, Route, Space, WARP, Work};

use super::{Machine, ratio};
use crate::machine::{Unit, expand};
use crate::{Executed, FirstCache, Requests, Rules, SECTOR_BYTES};

/// The machine instructions of a sequence are about half as deep as they are many.
const SEQUENCE_DEPTH: f64 = 0.5;
/// Before Maxwell an atomic in shared memory is a loop: a locking load, the operation, a store and a branch.
const LOCKED_INSTRUCTIONS: f64 = 4.0;

/// The cycles for which each of a multiprocessor's units is busy.
#[derive(Clone, Copy, Debug, Default)]
pub struct Demand {
    pub issue: f64,
    pub cores: f64,
    /// Those of the cores that multiply integers, shift and convert.
    pub slow_cores: f64,
    pub double: f64,
    pub special: f64,
    pub load_store: f64,
    pub texture: f64,
    pub port_in: f64,
    pub port_out: f64,
}

impl Demand {
    pub fn add(&mut self, more: &Demand, times: f64) {
        self.issue += times * more.issue;
        self.cores += times * more.cores;
        self.slow_cores += times * more.slow_cores;
        self.double += times * more.double;
        self.special += times * more.special;
        self.load_store += times * more.load_store;
        self.texture += times * more.texture;
        self.port_in += times * more.port_in;
        self.port_out += times * more.port_out;
    }

    /// How long the multiprocessor takes, if it never lacks a warp that is ready.
    pub fn busy(&self, machine: &Machine) -> f64 {
        let arithmetic = self.issue.max(self.cores).max(self.slow_cores).max(self.double).max(self.special);
        let memory = self.load_store.max(self.texture).max(self.port_in).max(self.port_out);
        arithmetic.max(memory) + machine.timing.interference * arithmetic.min(memory)
    }
}

/// One warp's execution of an instruction, on average.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub demand: Demand,
    /// In machine instructions.
    pub length: f64,
    /// Until its result is there, with all that does not depend on DRAM.
    pub latency: f64,
    /// The chance that it waits for DRAM as well.
    pub misses: f64,
    /// It waits for memory outside the multiprocessor, or for a cache of that.
    pub is_far: bool,
    pub is_shared: bool,
}

/// By instruction, what one warp does if its accesses are coalesced, free of conflicts, and miss the caches.
pub fn ideal(machine: &Machine, probes: &Probes) -> Vec<Executed> {
    let mut all = vec![Executed::default(); probes.instructions.len()];
    all.iter_mut().for_each(|executed| executed.issued.warps = 1);
    for probe in &probes.all {
        let ProbeKind::Access { instruction, kind, space, .. } = probe.kind else { continue };
        let executed = &mut all[instruction as usize];
        let is_constant = probes.instructions[instruction as usize].class.work == Work::Load(Route::Constant);
        let requests = match space {
            Space::Shared => &mut executed.shared,
            Space::Local => &mut executed.local,
            _ if is_constant || space == Space::Param => &mut executed.constant,
            _ => &mut executed.global,
        };
        (requests.count, requests.transactions, requests.traffic.sectors) = (1, machine.least_transactions() as u64, 1);
        let global = &mut executed.global;
        (global.traffic.l2, global.traffic.dram_reads) =
            (global.count, global.count * u64::from(kind != AccessKind::Write));
    }
    all
}

pub fn costs(machine: &Machine, rules: &Rules, probes: &Probes, executed: &[Executed]) -> Vec<Cost> {
    let mut is_address = vec![false; probes.instructions.len()];
    // The first cards have pointers of 32 bits, so an index is scaled by one shift and added by one addition.
    for instruction in probes.instructions.iter().filter(|_| machine.capability < 20) {
        if instruction.class == (Class { work: Work::Add, wide: true }) {
            instruction.needs.iter().for_each(|&need| is_address[need as usize] = true);
        }
    }
    let cost = |((instruction, executed), is_address): ((&Instruction, &Executed), bool)| {
        let class = match instruction.class.work {
            Work::Multiply if is_address => Class { work: Work::Shift, wide: false },
            Work::Add | Work::Shift if machine.capability < 20 => Class { wide: false, ..instruction.class },
            _ => instruction.class,
        };
        let mut cost = arithmetic(machine, class);
        if matches!(class.work, Work::Load(_) | Work::Store | Work::Atomic) && executed.issued.warps > 0 {
            access(machine, rules, class.work, executed, &mut cost);
        }
        cost
    };
    probes.instructions.iter().zip(executed).zip(is_address).map(cost).collect()
}

fn arithmetic(machine: &Machine, class: Class) -> Cost {
    let (timing, mut cost) = (&machine.timing, Cost::default());
    for &(unit, count) in expand(class, machine.capability) {
        let (count, demand) = (f64::from(count), &mut cost.demand);
        let cycles = |lanes: f64| count * f64::from(WARP) / lanes;
        let mut latency = timing.arithmetic_latency;
        demand.issue += count * timing.issue_cycles;
        match unit {
            Unit::Single => demand.cores += cycles(machine.cores),
            Unit::Add | Unit::Compare | Unit::Logic => demand.cores += cycles(timing.integer_lanes),
            Unit::Multiply | Unit::Bits => demand.slow_cores += cycles(timing.multiply_lanes),
            Unit::Shift => demand.slow_cores += cycles(timing.shift_lanes),
            Unit::Convert => demand.slow_cores += cycles(timing.convert_lanes),
            Unit::Double | Unit::ConvertWide => {
                demand.double += cycles(machine.double_lanes);
                // On Fermi it holds up the other scheduler too.
                demand.issue += if (20..30).contains(&machine.capability) { count * timing.issue_cycles } else { 0.0 };
                latency = timing.double_latency;
            }
            Unit::Special => {
                demand.special += cycles(timing.special_lanes);
                latency = timing.special_latency;
            }
            Unit::Shuffle => {
                demand.load_store += count * timing.shared_pass_cycles;
                latency = timing.shared_latency;
            }
            Unit::Barrier => {
                demand.issue = demand.issue.max(cycles(timing.barrier_lanes));
                latency = timing.barrier_latency;
            }
            Unit::Control if class.work == Work::Exit => {}
            Unit::Control => latency = timing.branch_latency,
            Unit::LoadStore | Unit::Texture if class.work == Work::Fence => latency = timing.l2_latency,
            Unit::LoadStore | Unit::Texture => latency = 0.0,
        }
        cost.latency +=
            latency * (SEQUENCE_DEPTH * count + if cost.length == 0.0 { 1.0 - SEQUENCE_DEPTH } else { 0.0 });
        cost.length += count;
    }
    cost
}

fn access(machine: &Machine, rules: &Rules, work: Work, executed: &Executed, cost: &mut Cost) {
    let (timing, Executed { issued, global, shared, local, constant }) = (&machine.timing, executed);
    let each = |count: u64| count as f64 / issued.warps as f64;
    let first = if let Work::Load(route) = work { rules.first_cache(route) } else { None };
    let extra = |requests: &Requests| {
        (each(requests.transactions) - machine.least_transactions() * each(requests.count)).max(0.0)
    };
    let (demand, mut replays) = (&mut cost.demand, extra(shared) + extra(constant));

    // A request whose lanes are all predicated off still takes its pass.
    let idle = issued.warps.saturating_sub(global.count + shared.count + local.count + constant.count);
    demand.load_store += timing.shared_pass_cycles * each(shared.transactions + idle);
    cost.latency += timing.replay_latency * (each(shared.conflicts) + extra(constant));
    cost.is_shared = shared.count > global.count;
    if work != Work::Store {
        cost.latency += timing.shared_latency * each(shared.count + if cost.is_shared { idle } else { 0 });
        cost.latency += timing.l1_latency * each(constant.count);
    }
    if work == Work::Atomic {
        let turns = each(shared.count + shared.repeats);
        cost.latency += timing.shared_atomic_latency * turns + timing.atomic_cycles * each(global.repeats);
        let (instructions, passes) = if machine.capability < 50 { (LOCKED_INSTRUCTIONS, 2.0) } else { (0.0, 1.0) };
        demand.issue += instructions * timing.issue_cycles * turns;
        demand.load_store += timing.shared_pass_cycles * (passes * turns - each(shared.count));
    }

    for (requests, first) in [(global, first), (local, Some(FirstCache::L1))] {
        let (Requests { count, transactions, traffic, .. }, textured) = (*requests, first == Some(FirstCache::Texture));
        if count == 0 {
            continue;
        }
        let port = each(traffic.l2 * SECTOR_BYTES) / timing.port_bytes;
        // A texture fetch has a request for each texel, and the units filter those at no cost.
        let share = each(count).min(1.0);
        if textured {
            demand.texture += share * timing.texture_cycles.max(transactions as f64 / count as f64);
        } else {
            let cycles = if work == Work::Store { timing.store_cycles } else { timing.load_cycles };
            demand.load_store += cycles * each(transactions);
            cost.latency += timing.replay_latency * extra(requests);
            replays += extra(requests);
        }
        if work == Work::Store {
            demand.port_out += port;
            continue;
        }
        demand.port_in += port;
        // A request waits for the slowest of its transactions.
        let lines = (transactions as f64 / count as f64 / machine.least_transactions()).max(1.0);
        let any = |sectors: u64| {
            let one = ratio(sectors as f64, traffic.sectors as f64).min(1.0);
            one * lines / (1.0 + one * (lines - 1.0))
        };
        let near = if textured { timing.texture_latency } else { timing.l1_latency };
        let (past_near, past_l2) = (any(traffic.l2), any(traffic.dram_reads));
        cost.latency += share * ((1.0 - past_near) * near + (past_near - past_l2) * timing.l2_latency);
        cost.misses += share * past_l2;
        cost.is_far |= std::ptr::eq(requests, global);
    }
    // Until Maxwell, the schedulers issue each replay.
    if machine.capability < 50 {
        demand.issue += replays * timing.issue_cycles / machine.least_transactions();
    }
}
