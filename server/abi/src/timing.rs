//! What modelled time needs to know of a card, beyond what CUDA reports of it.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

macro_rules! settings {
    ($($(#[$meaning:meta])* $name:ident: $range:expr,)*) => {
        /// The `[timing]` table of a card. Cycles are those of the shader clock, and rates are one multiprocessor's.
        #[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
        pub struct Timing {
            $($(#[$meaning])* pub $name: f64,)*
        }

        impl Timing {
            /// Each setting's dotted name, its value, and the values that make sense.
            pub fn settings(&self) -> Vec<(&'static str, f64, RangeInclusive<f64>)> {
                vec![$((concat!("timing.", stringify!($name)), self.$name, $range),)*]
            }
        }
    };
}

const SHARE: RangeInclusive<f64> = 0.0..=1.0;
const EFFICIENCY: RangeInclusive<f64> = 0.01..=1.0;
const DELAY: RangeInclusive<f64> = 0.0..=100_000.0;
const RATE: RangeInclusive<f64> = 0.01..=100_000.0;

settings! {
    /// Between two instructions, with all the schedulers at work.
    issue_cycles: RATE,
    /// Between two independent instructions of one warp.
    warp_issue_cycles: RATE,
    /// The share of independent neighbours that issue as a pair.
    dual_issue: SHARE,
    /// The share of the lesser of arithmetic and load/store work that does not overlap the greater.
    interference: SHARE,

    /// Results a cycle of additions, comparisons and logic.
    integer_lanes: RATE,
    /// Likewise for integer products and bit fields.
    multiply_lanes: RATE,
    shift_lanes: RATE,
    convert_lanes: RATE,
    special_lanes: RATE,
    barrier_lanes: RATE,

    arithmetic_latency: RATE,
    double_latency: DELAY,
    special_latency: DELAY,
    branch_latency: DELAY,
    barrier_latency: DELAY,
    shared_latency: DELAY,
    l1_latency: DELAY,
    texture_latency: DELAY,
    l2_latency: DELAY,
    /// With memory idle.
    dram_latency: RATE,
    /// At a share `u` of its sustained bandwidth, DRAM takes `dram_queue_latency * u / (1 - dram_queue_fill * u)` more.
    dram_queue_latency: DELAY,
    dram_queue_fill: 0.0..=0.99,
    /// For each further line, or pass through the banks, of one request.
    replay_latency: DELAY,
    /// For each turn at an address in shared memory that an atomic takes.
    shared_atomic_latency: DELAY,
    /// From a block's end until another runs in its place, and what each of its warps adds to that.
    block_latency: DELAY,
    warp_start_latency: DELAY,

    /// How long the load/store units take for a pass through the banks, and for a transaction in other memory.
    shared_pass_cycles: DELAY,
    load_cycles: DELAY,
    store_cycles: DELAY,
    /// How long the texture units take for a warp.
    texture_cycles: DELAY,
    /// What passes in a cycle each way between a multiprocessor and the rest of the chip.
    port_bytes: RATE,
    /// What L2 serves in a cycle, for each 64 bits of the memory bus.
    l2_bytes: RATE,
    /// What a partition of L2 takes on top for a write to a part of a sector.
    partial_write_cycles: DELAY,
    /// Between atomics on one address in global memory.
    atomic_cycles: DELAY,

    /// The share of DRAM's peak bandwidth that it sustains, and the share of that which ECC leaves.
    dram_efficiency: EFFICIENCY,
    ecc_efficiency: EFFICIENCY,
    /// Between the openings of two rows, on 32 bits of the bus.
    row_nanoseconds: DELAY,

    /// What the host takes to queue a launch or a copy.
    call_nanoseconds: DELAY,
    /// The length of a kernel or a copy with nothing to do.
    start_nanoseconds: DELAY,
    /// From the end of some work until what waits for it starts, on the card and on the host.
    gap_nanoseconds: DELAY,
    wake_nanoseconds: DELAY,

    pcie_lanes: 1.0..=32.0,
    /// The share of the link's peak that is left for data.
    upload_efficiency: EFFICIENCY,
    download_efficiency: EFFICIENCY,
    /// In GB/s: the host's copy between pageable memory and the driver's pinned buffer.
    staging_bandwidth: RATE,
    /// In GB/s, one way to a peer. Zero if peers are reached over PCIe.
    nvlink_bandwidth: DELAY,
}
