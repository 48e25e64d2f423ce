//! CUDA's occupancy calculation, as NVIDIA's Occupancy Calculator and `cuda_occupancy.h` do it.

use crate::v1::{CachePreference, DeviceProperties, Kernel, Occupancy};

/// How many blocks of `threads` threads one multiprocessor holds at once, and why. None, if such a block cannot run.
pub fn occupancy(
    card: &DeviceProperties,
    kernel: &Kernel,
    threads: u32,
    dynamic_shared: u32,
    cache: CachePreference,
) -> Occupancy {
    let round_up = |n: u64, unit: u32| n.next_multiple_of(unit.max(1).into());
    let warps = threads.div_ceil(card.warp_size.max(1)).max(1);

    let own = u64::from(kernel.static_shared_bytes) + u64::from(dynamic_shared);
    // The first cards pass parameters in shared memory.
    let params = if card.compute_major == 1 { kernel.param_bytes } else { 0 };
    let shared = round_up(own + u64::from(params), card.shared_allocation_unit);
    // Fermi and Kepler divide one memory between shared memory and L1.
    let preferred = match (&card.shared_bytes_choices[..], cache) {
        (&[.., least], CachePreference::L1) => Some(least),
        (&[_, middle, _], CachePreference::Equal) => Some(middle),
        _ => None,
    };
    // A preference that leaves no room for one block is overruled.
    let available = preferred.filter(|&bytes| shared <= bytes.into()).unwrap_or(card.shared_bytes_per_multiprocessor);
    let by_shared = u64::from(available).checked_div(shared);
    let by_shared = by_shared.map(|blocks| if own > card.shared_bytes_per_block.into() { 0 } else { blocks as u32 });

    let (registers, granularity) =
        (u64::from(card.registers_per_multiprocessor), card.warp_allocation_granularity.max(1));
    let unit = match (card.compute_major, kernel.registers) {
        (2, 21 | 22 | 29 | 30 | 37 | 38 | 45 | 46) => 2 * card.register_allocation_unit,
        _ => card.register_allocation_unit,
    };
    let (per_warp, held) =
        (u64::from(kernel.registers) * u64::from(card.warp_size), round_up(warps.into(), granularity));
    let (per_block, by_registers) = if card.registers_allocated_per_block {
        let per_block = round_up(held * per_warp, unit);
        (per_block, registers.checked_div(per_block))
    } else {
        let fit = registers.checked_div(round_up(per_warp, unit));
        (held * round_up(per_warp, unit), fit.map(|fit| (fit - fit % u64::from(granularity)) / u64::from(warps)))
    };
    let too_many = kernel.registers > card.max_registers_per_thread || per_block > card.registers_per_block.into();
    let by_registers = by_registers.map(|blocks| if too_many { 0 } else { blocks as u32 });

    let (by_blocks, max_warps) = (card.max_blocks_per_multiprocessor, card.max_warps_per_multiprocessor);
    let by_warps = if (1..=card.max_threads_per_block).contains(&threads) { max_warps / warps } else { 0 };
    let blocks = [by_registers, by_shared].into_iter().flatten().fold(by_blocks.min(by_warps), u32::min);
    Occupancy {
        blocks,
        warps: blocks * warps,
        max_warps,
        by_blocks,
        by_warps,
        by_registers,
        by_shared_memory: by_shared,
        shared_bytes_per_multiprocessor: available,
    }
}

impl Occupancy {
    /// The resident warps as a part of the most that there can be.
    pub fn fraction(&self) -> f64 {
        f64::from(self.warps) / f64::from(self.max_warps.max(1))
    }

    /// Each resource that the kernel uses, and how many blocks it allows.
    pub fn limits(&self) -> impl Iterator<Item = (&'static str, u32)> {
        let limits = [
            ("warps", Some(self.by_warps)),
            ("blocks", Some(self.by_blocks)),
            ("registers", self.by_registers),
            ("shared memory", self.by_shared_memory),
        ];
        limits.into_iter().filter_map(|(resource, blocks)| Some((resource, blocks?)))
    }

    /// What stops a multiprocessor from holding another block.
    pub fn limiter(&self) -> &'static str {
        self.limits().find(|limit| limit.1 == self.blocks).map_or("warps", |limit| limit.0)
    }
}
