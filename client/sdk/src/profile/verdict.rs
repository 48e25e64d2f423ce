//! What holds a kernel back, in a sentence, and the line that has most to do with it.

use simgpu_proto::launch::volume;
use simgpu_proto::names::readable;
use simgpu_proto::v1::{Counters, DeviceProperties, KernelProfile, LineProfile, Resource};

use super::Profile;

/// A waste is named once it is this part of the load/store units' work.
const NOTABLE_WASTE: f64 = 0.25;
/// Efficiencies below this, in percent, are worth a remark.
const POOR: f64 = 70.0;

/// See [`Profile::bottleneck`].
#[derive(Clone, Debug)]
pub struct Bottleneck<'a> {
    /// The one whose bound on the time is longest.
    pub resource: Resource,
    /// Starts with the kernel's name, and ends with a full stop.
    pub sentence: String,
    /// The line to look at.
    pub line: Option<&'a LineProfile>,
}

/// Work for the load/store units that a better kernel would not make.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Waste {
    ScatteredLoads,
    ScatteredStores,
    BankConflicts,
    ContendedAtomics,
    ScatteredConstants,
    LocalMemory,
}

impl Waste {
    const ALL: [Waste; 6] = {
        use Waste::*;
        [ScatteredLoads, ScatteredStores, BankConflicts, ContendedAtomics, ScatteredConstants, LocalMemory]
    };

    /// Those that are notable in a kernel or a line, the worst first.
    pub fn find(card: &DeviceProperties, counters: &Counters) -> Vec<Waste> {
        let notable = |waste: &Waste| waste.passes(card, counters) as f64 > NOTABLE_WASTE * counters.passes() as f64;
        let mut found: Vec<Waste> = Waste::ALL.into_iter().filter(notable).collect();
        found.sort_by_key(|waste| std::cmp::Reverse(waste.passes(card, counters)));
        found
    }

    fn passes(self, card: &DeviceProperties, c: &Counters) -> u64 {
        match self {
            Waste::ScatteredLoads => {
                c.gld_transactions.saturating_sub(fewest(card, c.gld_request, c.gld_requested_bytes))
            }
            Waste::ScatteredStores => {
                c.gst_transactions.saturating_sub(fewest(card, c.gst_request, c.gst_requested_bytes))
            }
            Waste::BankConflicts => c.shared_bank_conflicts,
            Waste::ContendedAtomics => c.atomic_replay,
            Waste::ScatteredConstants => c.constant_replay,
            Waste::LocalMemory => c.local_load_transactions + c.local_store_transactions,
        }
    }

    /// Such as "bank conflicts".
    pub fn name(self) -> &'static str {
        match self {
            Waste::ScatteredLoads => "uncoalesced loads",
            Waste::ScatteredStores => "uncoalesced stores",
            Waste::BankConflicts => "bank conflicts",
            Waste::ContendedAtomics => "contended atomics",
            Waste::ScatteredConstants => "scattered reads of constants",
            Waste::LocalMemory => "local memory",
        }
    }

    /// What it comes to in these counters, such as "32 passes a request, where 1 would do".
    pub fn measure(self, card: &DeviceProperties, c: &Counters) -> String {
        let (what, all, requests) = match self {
            Waste::ScatteredLoads => ("transactions", c.gld_transactions, c.gld_request),
            Waste::ScatteredStores => ("transactions", c.gst_transactions, c.gst_request),
            Waste::BankConflicts => {
                let requests = c.shared_load + c.shared_store;
                ("passes", requests + c.shared_load_replay + c.shared_store_replay, requests)
            }
            Waste::ContendedAtomics => {
                let requests = c.atomic_request + c.shared_atomic;
                ("turns", requests + c.atomic_replay, requests)
            }
            Waste::ScatteredConstants => ("addresses", c.constant_load + c.constant_replay, c.constant_load),
            Waste::LocalMemory => return "an array that is indexed at run time cannot stay in registers".to_owned(),
        };
        let [each, needed] = [all, all.saturating_sub(self.passes(card, c))]
            .map(|count| (10.0 * count as f64 / requests.max(1) as f64).round() / 10.0);
        format!("{each} {what} a request, where {needed} would do")
    }

    /// Whether it can be why `resource` is busy.
    fn burdens(self, resource: Resource, c: &Counters) -> bool {
        let poor = |efficiency| c.metric(efficiency).is_some_and(|percent| percent < POOR);
        match (resource, self) {
            (Resource::Dram | Resource::L2, Waste::ScatteredLoads) => poor("gld_efficiency"),
            (Resource::Dram | Resource::L2, Waste::ScatteredStores) => poor("gst_efficiency"),
            (Resource::Dram | Resource::L2, _) => self == Waste::LocalMemory,
            (Resource::Atomics, _) => self == Waste::ContendedAtomics,
            _ => matches!(resource, Resource::LoadStore | Resource::Issue | Resource::Latency),
        }
    }
}

/// The fewest transactions that could serve some requests. The first cards serve half a warp at a time.
fn fewest(card: &DeviceProperties, requests: u64, bytes: u64) -> u64 {
    (if card.compute_major == 1 { 2 * requests } else { requests }).max(bytes.div_ceil(128))
}

impl Profile {
    /// What holds one of its kernels back.
    pub fn bottleneck<'a>(&self, kernel: &'a KernelProfile) -> Bottleneck<'a> {
        let (card, c) = (&self.devices[kernel.device as usize], kernel.counters.unwrap_or_default());
        let bounds = kernel.time.iter().flat_map(|time| &time.bounds);
        let longest = bounds.max_by(|a, b| a.nanoseconds.total_cmp(&b.nanoseconds));
        let resource = longest.map_or(Resource::Issue, |bound| bound.resource());
        let worst = |by: &dyn Fn(&Counters) -> u64| {
            // Of equal lines, the first.
            kernel
                .lines
                .iter()
                .rev()
                .max_by_key(|line| (line.counters.as_ref().map(by), line.counters.map(|c| c.inst_issued())))
        };
        let of_peak = |what: &str, count: u64, peak: f64| {
            let rate = count as f64 / kernel.seconds().max(f64::MIN_POSITIVE);
            format!("{:.0} {what}, {:.0}% of the card's peak", rate / 1e9, 100.0 * rate / peak.max(1.0))
        };
        let busy_lanes = c.metric("warp_nonpred_execution_efficiency").unwrap_or(100.0);
        let waste = Waste::find(card, &c).into_iter().find(|waste| waste.burdens(resource, &c));

        let (cause, line) = match (waste, resource) {
            (Some(waste), _) => {
                let line = worst(&|c| waste.passes(card, c));
                let there = line.and_then(|line| line.counters).unwrap_or(c);
                (format!("{}: {}", waste.name(), waste.measure(card, &there)), line)
            }
            (_, Resource::Dram) => {
                let rate = of_peak("GB/s", c.dram_bytes(), card.peak_bytes_per_second());
                (format!("DRAM bandwidth: it moves {rate}"), worst(&Counters::dram_bytes))
            }
            (_, Resource::L2) => (
                "L2 bandwidth: keep what it reads again in shared memory or in registers".to_owned(),
                worst(&|c| c.l2_read_transactions + c.l2_write_transactions),
            ),
            (_, Resource::LoadStore) => (
                "the load/store units: it needs fewer or wider accesses for its arithmetic".to_owned(),
                worst(&Counters::passes),
            ),
            (_, Resource::Atomics) => (
                "the rate of atomics".to_owned(),
                worst(&|c| c.atomic_transactions + c.shared_atomic + c.atomic_replay),
            ),
            (_, Resource::Double) => {
                let rate = of_peak("GFLOP/s", c.flop_count_dp, card.peak_flops().1);
                (format!("double-precision arithmetic: it reaches {rate}"), worst(&|c| c.flop_count_dp))
            }
            (_, Resource::SpecialFunctions) => (
                "the special function units, which do roots, reciprocals, logarithms and sines".to_owned(),
                worst(&|c| c.flop_count_sp_special),
            ),
            (_, Resource::Latency) => {
                (format!("latency: {}", why_few_warps(card, kernel)), worst(&|c| c.dram_read_transactions))
            }
            (_, Resource::Launch) => (
                "the cost of starting it and its blocks: give each more to do".to_owned(),
                worst(&Counters::inst_issued),
            ),
            _ if busy_lanes < POOR => (
                format!("idle lanes: only {busy_lanes:.0}% of a warp's threads take part in an instruction"),
                worst(&|c| (32 * c.inst_executed).saturating_sub(c.not_predicated_off_thread_inst_executed)),
            ),
            (_, Resource::Arithmetic) if c.flop_count_sp > c.thread_inst_executed / 2 => {
                let rate = of_peak("GFLOP/s", c.flop_count_sp, card.peak_flops().0);
                (format!("arithmetic: it reaches {rate}"), worst(&|c| c.flop_count_sp))
            }
            _ => (
                format!("its instructions: each warp executes {:.0}", c.metric("inst_per_warp").unwrap_or(0.0)),
                worst(&|c| c.inst_executed),
            ),
        };
        Bottleneck { resource, sentence: format!("{} is limited by {cause}.", readable(&kernel.name)), line }
    }
}

fn why_few_warps(card: &DeviceProperties, kernel: &KernelProfile) -> String {
    let occupancy = kernel.occupancy.unwrap_or_default();
    let room = u64::from(occupancy.blocks) * u64::from(card.multiprocessors);
    match kernel.grid.map(|grid| volume(grid.into())) {
        Some(blocks) if blocks < room => format!("its grid has {blocks} of the {room} blocks that the card could hold"),
        _ if occupancy.fraction() < 0.9 => {
            let (percent, limiter) = (100.0 * occupancy.fraction(), occupancy.limiter());
            format!("a multiprocessor holds only {percent:.0}% of its warps, for want of room for {limiter}")
        }
        _ => "its warps wait for each result, so give each thread several independent loads or sums".to_owned(),
    }
}
