//! nvprof's metrics, from its events. The CUDA Profiler User's Guide defines them.

use std::ops::AddAssign;

use crate::names::readable;
use crate::v1::{Counters, DeviceProperties, KernelProfile, LineProfile, Resource, Span, SpanKind};

macro_rules! events {
    ($($name:ident)*) => {
        impl Counters {
            /// Each event, by name.
            pub fn events(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
                let Counters { $($name),* } = *self;
                [$((stringify!($name), $name)),*].into_iter()
            }
        }

        impl AddAssign<&Counters> for Counters {
            fn add_assign(&mut self, other: &Counters) {
                $(self.$name = self.$name.saturating_add(other.$name);)*
            }
        }
    };
}

events! {
    warps_launched inst_executed thread_inst_executed not_predicated_off_thread_inst_executed branch divergent_branch
    flop_count_sp flop_count_dp flop_count_sp_special
    gld_request gld_transactions gld_requested_bytes gld_moved_bytes
    gst_request gst_transactions gst_requested_bytes gst_moved_bytes
    shared_load shared_store shared_load_replay shared_store_replay
    shared_requested_bytes shared_moved_bytes shared_bank_conflicts
    local_load local_store local_load_transactions local_store_transactions
    atomic_request atomic_transactions shared_atomic atomic_replay constant_load constant_replay
    l1_global_load_hit l1_global_load_miss l1_local_load_hit l1_local_load_miss
    tex_cache_sector_queries tex_cache_sector_misses
    l2_read_transactions l2_write_transactions dram_read_transactions dram_write_transactions
}

/// The size of the transactions of L2 and DRAM.
pub const SECTOR_BYTES: u64 = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    Ratio,
    Percent,
    BytesPerSecond,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Metric {
    pub name: &'static str,
    pub value: f64,
    pub unit: Unit,
}

/// A metric's name and unit, and what is divided by what.
type Quotient = (&'static str, Unit, f64, f64);

/// Those of every metric, and then of every event.
pub fn names() -> impl Iterator<Item = &'static str> {
    let metrics = Counters::default().quotients().chain(KernelProfile::default().quotients(0.0));
    metrics.map(|quotient| quotient.0).chain(Counters::default().events().map(|event| event.0))
}

fn quotient((name, unit, above, below): Quotient) -> Option<Metric> {
    let scale = if unit == Unit::Percent { 100.0 } else { 1.0 };
    (below > 0.0).then(|| Metric { name, value: scale * above / below, unit })
}

impl Counters {
    /// The metrics that need no time. One whose denominator is zero is left out.
    pub fn metrics(&self) -> impl Iterator<Item = Metric> + use<> {
        self.quotients().filter_map(quotient)
    }

    fn quotients(&self) -> impl Iterator<Item = Quotient> + use<> {
        use Unit::{Percent, Ratio};
        let (c, f) = (self, |count: u64| count as f64);
        let ratio = |name, above: u64, below: u64| (name, Ratio, f(above), f(below));
        let percent = |name, above: u64, below: u64| (name, Percent, f(above), f(below));
        let passes = |name, requests: u64, replays: u64| (name, Ratio, f(requests) + f(replays), f(requests));
        let hits = |name, hits: u64, misses: u64| (name, Percent, f(hits), f(hits) + f(misses));
        let without = |name, bad: u64, all: u64| percent(name, all.saturating_sub(bad), all);
        let lanes = |name, threads: u64| (name, Percent, f(threads), 32.0 * f(c.inst_executed));
        [
            ratio("inst_per_warp", c.inst_executed, c.warps_launched),
            ratio("inst_replay_overhead", c.replays(), c.inst_executed),
            without("branch_efficiency", c.divergent_branch, c.branch),
            lanes("warp_execution_efficiency", c.thread_inst_executed),
            lanes("warp_nonpred_execution_efficiency", c.not_predicated_off_thread_inst_executed),
            percent("gld_efficiency", c.gld_requested_bytes, c.gld_moved_bytes),
            percent("gst_efficiency", c.gst_requested_bytes, c.gst_moved_bytes),
            ratio("gld_transactions_per_request", c.gld_transactions, c.gld_request),
            ratio("gst_transactions_per_request", c.gst_transactions, c.gst_request),
            percent("shared_efficiency", c.shared_requested_bytes, c.shared_moved_bytes),
            passes("shared_load_transactions_per_request", c.shared_load, c.shared_load_replay),
            passes("shared_store_transactions_per_request", c.shared_store, c.shared_store_replay),
            ("shared_replay_overhead", Ratio, f(c.shared_load_replay) + f(c.shared_store_replay), f(c.inst_executed)),
            ratio("local_load_transactions_per_request", c.local_load_transactions, c.local_load),
            ratio("local_store_transactions_per_request", c.local_store_transactions, c.local_store),
            ratio("atomic_transactions_per_request", c.atomic_transactions, c.atomic_request),
            hits("l1_cache_global_hit_rate", c.l1_global_load_hit, c.l1_global_load_miss),
            hits("l1_cache_local_hit_rate", c.l1_local_load_hit, c.l1_local_load_miss),
            without("tex_cache_hit_rate", c.tex_cache_sector_misses, c.tex_cache_sector_queries),
            without("l2_l1_read_hit_rate", c.dram_read_transactions, c.l2_read_transactions),
        ]
        .into_iter()
    }

    /// One of [`Counters::metrics`].
    pub fn metric(&self, name: &str) -> Option<f64> {
        self.metrics().find(|metric| metric.name == name).map(|metric| metric.value)
    }

    fn requests(&self) -> u64 {
        let shared = self.shared_load + self.shared_store + self.shared_atomic;
        self.gld_request + self.gst_request + self.local_load + self.local_store + self.atomic_request + shared
    }

    /// How often the load/store units were used.
    pub fn passes(&self) -> u64 {
        self.requests() + self.constant_load + self.replays()
    }

    /// How often a request had to be issued again, for another line, row of a bank or address.
    pub fn replays(&self) -> u64 {
        let global = self.gld_transactions + self.gst_transactions + self.atomic_transactions;
        let shared = self.shared_load + self.shared_store + self.shared_atomic;
        let lines = global + shared + self.local_load_transactions + self.local_store_transactions;
        let turns = self.shared_load_replay + self.shared_store_replay + self.atomic_replay + self.constant_replay;
        lines.saturating_sub(self.requests()) + turns
    }

    pub fn inst_issued(&self) -> u64 {
        self.inst_executed + self.replays()
    }

    pub fn dram_bytes(&self) -> u64 {
        self.dram_read_transactions.saturating_add(self.dram_write_transactions).saturating_mul(SECTOR_BYTES)
    }
}

impl KernelProfile {
    /// The file of one of its lines, if the module has line information.
    pub fn file(&self, line: &LineProfile) -> Option<&str> {
        self.files.get(line.file? as usize).map(String::as_str)
    }

    /// The modelled time of all its launches.
    pub fn seconds(&self) -> f64 {
        self.time.as_ref().map_or(0.0, |time| time.nanoseconds * 1e-9)
    }

    /// Those of its counters, and those that need its time. `cycles_per_second` sums its card's multiprocessors.
    pub fn metrics(&self, cycles_per_second: f64) -> impl Iterator<Item = Metric> + use<> {
        self.counters.unwrap_or_default().metrics().chain(self.quotients(cycles_per_second).filter_map(quotient))
    }

    fn quotients(&self, cycles_per_second: f64) -> impl Iterator<Item = Quotient> + use<> {
        let (c, seconds) = (self.counters.unwrap_or_default(), self.seconds());
        let throughput = |name, count: u64, bytes: u64| {
            (name, Unit::BytesPerSecond, count as f64 * bytes as f64, if count > 0 { seconds } else { 0.0 })
        };
        let achieved = self.time.as_ref().map_or(0.0, |time| time.achieved_occupancy);
        [
            ("achieved_occupancy", Unit::Ratio, achieved, f64::from(seconds > 0.0)),
            ("ipc", Unit::Ratio, c.inst_executed as f64, seconds * cycles_per_second),
            throughput("gld_requested_throughput", c.gld_requested_bytes, 1),
            throughput("gld_throughput", c.gld_moved_bytes, 1),
            throughput("gst_requested_throughput", c.gst_requested_bytes, 1),
            throughput("gst_throughput", c.gst_moved_bytes, 1),
            throughput("l2_read_throughput", c.l2_read_transactions, SECTOR_BYTES),
            throughput("l2_write_throughput", c.l2_write_transactions, SECTOR_BYTES),
            throughput("dram_read_throughput", c.dram_read_transactions, SECTOR_BYTES),
            throughput("dram_write_throughput", c.dram_write_transactions, SECTOR_BYTES),
        ]
        .into_iter()
    }
}

impl DeviceProperties {
    pub fn peak_bytes_per_second(&self) -> f64 {
        2e3 * f64::from(self.memory_clock_khz) * f64::from(self.memory_bus_bits / 8)
    }

    /// In single and in double precision, with a fused multiply-add in every core on every cycle.
    pub fn peak_flops(&self) -> (f64, f64) {
        let single = 2e3
            * f64::from(self.clock_khz)
            * f64::from(self.multiprocessors)
            * f64::from(self.cores_per_multiprocessor);
        (single, if self.single_to_double_ratio == 0 { 0.0 } else { single / f64::from(self.single_to_double_ratio) })
    }
}

impl Span {
    /// What nvprof calls it.
    pub fn title(&self) -> String {
        if self.kind() == SpanKind::Kernel { readable(&self.name) } else { self.kind().title().to_owned() }
    }
}

impl SpanKind {
    pub fn title(self) -> &'static str {
        match self {
            SpanKind::CopyToDevice => "[CUDA memcpy HtoD]",
            SpanKind::CopyFromDevice => "[CUDA memcpy DtoH]",
            SpanKind::CopyOnDevice => "[CUDA memcpy DtoD]",
            SpanKind::CopyToPeer => "[CUDA memcpy PtoP]",
            SpanKind::Fill => "[CUDA memset]",
            SpanKind::Kernel | SpanKind::Unspecified => "[CUDA]",
        }
    }

    /// Such as `copy_to_device`.
    pub fn word(self) -> String {
        self.as_str_name().trim_start_matches("SPAN_KIND_").to_lowercase()
    }
}

impl Resource {
    /// Such as `load_store`.
    pub fn word(self) -> String {
        self.as_str_name().trim_start_matches("RESOURCE_").to_lowercase()
    }
}
