//! Refuses values that no card could have, so that the rest of the server can divide by them and size buffers by them.

use std::fmt::Display;
use std::ops::RangeInclusive;

use simgpu_abi::WARP;

use crate::Card;

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
/// CUDA reports most limits as a C `int`.
const INT: u64 = i32::MAX as u64;

/// A setting's dotted name, and the rest of a sentence about it.
type Refusal = (&'static str, String);

/// A setting that is one number or several.
trait Numbers {
    fn numbers(&self) -> Vec<u64>;
}

impl Numbers for u32 {
    fn numbers(&self) -> Vec<u64> {
        vec![u64::from(*self)]
    }
}

impl Numbers for u64 {
    fn numbers(&self) -> Vec<u64> {
        vec![*self]
    }
}

impl Numbers for [u32] {
    fn numbers(&self) -> Vec<u64> {
        self.iter().copied().map(u64::from).collect()
    }
}

pub(crate) fn values(card: &Card) -> Result<(), Refusal> {
    macro_rules! within {
        ($($first:ident $(.$rest:ident)?: $range:expr,)*) => {$(
            let setting = concat!(stringify!($first) $(, ".", stringify!($rest))?);
            in_range(setting, card.$first$(.$rest)?.numbers(), $range)?;
        )*};
    }
    within! {
        gpus_per_board: 1..=16,
        multiprocessors: 1..=1024,
        multiprocessors_per_cluster: 1..=1024,
        fp64_lanes: 0..=1024,
        clock_mhz: 1..=100_000,
        copy_engines: 0..=16,
        pcie_generation: 1..=7,
        memory.bytes: MIB..=256 << 30,
        memory.clock_mhz: 1..=100_000,
        memory.bus_bits: 8..=65536,
        memory.l2_bytes: 0..=1024 * MIB,
        limits.cores_per_multiprocessor: 1..=1024,
        limits.threads_per_block: 32..=1024,
        limits.block: 1..=1024,
        limits.grid: 1..=INT,
        limits.blocks_per_multiprocessor: 1..=64,
        limits.warps_per_multiprocessor: 1..=128,
        limits.warp_allocation_unit: 1..=32,
        limits.registers_per_multiprocessor: KIB..=MIB,
        limits.registers_per_block: KIB..=MIB,
        limits.registers_per_thread: 16..=255,
        limits.register_allocation_unit: 1..=KIB,
        limits.shared_bytes_per_multiprocessor: KIB..=MIB,
        limits.shared_bytes_per_block: KIB..=MIB,
        limits.shared_allocation_unit: 1..=KIB,
        limits.local_bytes_per_thread: KIB..=512 * KIB,
        limits.constant_bytes: KIB..=MIB,
        limits.param_bytes: 256..=32764,
        limits.concurrent_kernels: 1..=1024,
        limits.hardware_queues: 1..=1024,
        limits.pitch_bytes: KIB..=INT,
        limits.texture_alignment: 1..=4 * KIB,
        limits.texture_pitch_alignment: 1..=4 * KIB,
        limits.texture_1d: 0..=INT,
        limits.texture_1d_linear: 0..=INT,
        limits.texture_2d: 0..=INT,
        limits.texture_2d_linear: 0..=INT,
        limits.texture_3d: 0..=INT,
        limits.texture_1d_layered: 0..=INT,
        limits.texture_2d_layered: 0..=INT,
        limits.texture_cubemap: 0..=INT,
        limits.texture_cubemap_layered: 0..=INT,
        limits.surface_1d: 0..=INT,
        limits.surface_2d: 0..=INT,
        limits.surface_3d: 0..=INT,
    }
    for (setting, value, range) in card.timing.settings() {
        in_range(setting, vec![value], range)?;
    }
    for (setting, text) in [("name", &card.name), ("chip", &card.chip)] {
        let printable = (1..=255).contains(&text.len()) && !text.contains(char::is_control);
        require(printable, setting, "must be 1 to 255 bytes of printable text")?;
    }

    let limits = &card.limits;
    let shared = &limits.shared_bytes_per_multiprocessor;
    let falling = !shared.is_empty() && shared.is_sorted_by(|a, b| a > b);
    require(falling, "limits.shared_bytes_per_multiprocessor", "must list one size or more, largest first")?;
    for (setting, block, multiprocessor) in [
        ("limits.shared_bytes_per_block", limits.shared_bytes_per_block, shared[0]),
        ("limits.registers_per_block", limits.registers_per_block, limits.registers_per_multiprocessor),
        ("limits.threads_per_block", limits.threads_per_block, limits.warps_per_multiprocessor * WARP),
    ] {
        let complaint = format!("is {block}, but a whole multiprocessor has only {multiprocessor}");
        require(block <= multiprocessor, setting, &complaint)?;
    }
    Ok(())
}

fn in_range<T: PartialOrd + Display>(
    setting: &'static str,
    values: Vec<T>,
    range: RangeInclusive<T>,
) -> Result<(), Refusal> {
    match values.iter().find(|value| !range.contains(*value)) {
        Some(value) => Err((setting, format!("is {value}, but must be from {} to {}", range.start(), range.end()))),
        None => Ok(()),
    }
}

fn require(holds: bool, setting: &'static str, complaint: &str) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err((setting, complaint.to_owned())) }
}
