//! How long a card would have taken: see `docs/timing.md`.
//!
//! Sums over blocks are of integers, and the rest uses only operations that IEEE 754 rounds exactly, so that every host
//! gets the same answer.

mod calendar;
mod cost;
mod kernel;
mod pace;
mod probe;
mod run;
mod timeline;

pub use kernel::Estimate;
pub(crate) use pace::{Pacer, Pacing};
use simgpu_abi::Timing;
use simgpu_proto::v1::DeviceProperties;
pub use timeline::{Activity, Placed, Route, Timeline};

/// A card, as modelled time sees it.
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    timing: Timing,
    /// Such as 35 for compute capability 3.5.
    capability: u32,
    cores: f64,
    double_lanes: f64,
    gigahertz: f64,
    /// Of 64 bits each.
    partitions: f64,
    ecc: bool,
    /// These two are in bytes a nanosecond. DRAM's is what it sustains, and PCIe's is its peak.
    dram_bandwidth: f64,
    pcie_bandwidth: f64,
    copy_engines: u32,
    concurrent_kernels: u32,
    hardware_queues: u32,
}

impl Machine {
    pub fn new(card: &DeviceProperties, timing: Timing) -> Machine {
        let ecc_efficiency = if card.ecc { timing.ecc_efficiency } else { 1.0 };
        // The first two generations spend a fifth of their bits on the code.
        let lane = match card.pcie_generation {
            generation @ ..3 => 0.25 * f64::from(generation.max(1)),
            generation => f64::from(1u32 << (generation - 3)) * 128.0 / 130.0,
        };
        let cores = f64::from(card.cores_per_multiprocessor);
        Machine {
            timing,
            capability: 10 * card.compute_major + card.compute_minor,
            cores,
            // A card without doubles computes with floats in their place.
            double_lanes: cores / f64::from(card.single_to_double_ratio.max(1)),
            gigahertz: f64::from(card.clock_khz) / 1e6,
            partitions: f64::from(card.memory_bus_bits) / 64.0,
            ecc: card.ecc,
            dram_bandwidth: card.peak_bytes_per_second() / 1e9 * timing.dram_efficiency * ecc_efficiency,
            pcie_bandwidth: lane * timing.pcie_lanes,
            copy_engines: card.copy_engines,
            concurrent_kernels: card.concurrent_kernels,
            hardware_queues: card.hardware_queues,
        }
    }

    pub fn cycles(&self, nanoseconds: f64) -> u64 {
        (nanoseconds * self.gigahertz) as u64
    }

    /// The fewest transactions in a full warp's request: the first cards serve half a warp at a time.
    fn least_transactions(&self) -> f64 {
        if self.capability < 20 { 2.0 } else { 1.0 }
    }
}

/// Zero if there is nothing to divide by.
fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}
