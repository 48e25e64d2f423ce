//! A card, as the API describes it.

use simgpu_cards::Card;
use simgpu_proto::Bytes;
use simgpu_proto::v1::{DeviceProperties, Dim3, TextureLimits};

pub fn of(card: &Card, pool_index: u32) -> DeviceProperties {
    let (limits, memory, capability) = (&card.limits, &card.memory, card.compute_capability);
    let flat = |[x, y]: [u32; 2]| Some(Dim3::from([x, y, 1]));
    let identity = blake3::hash(format!("{} {pool_index}", card.id).as_bytes());
    DeviceProperties {
        name: card.name.clone(),
        card: card.id.clone(),
        pool_index,
        uuid: Bytes::copy_from_slice(&identity.as_bytes()[..16]),
        compute_major: capability.major,
        compute_minor: capability.minor,
        gpus_per_board: card.gpus_per_board,
        pcie_generation: card.pcie_generation,
        hardware_queues: limits.hardware_queues,
        multiprocessors: card.multiprocessors,
        cores_per_multiprocessor: limits.cores_per_multiprocessor,
        clock_khz: card.clock_mhz * 1000,
        warp_size: simgpu_abi::WARP,
        single_to_double_ratio: limits.cores_per_multiprocessor.checked_div(card.fp64_lanes).unwrap_or(0),
        concurrent_kernels: limits.concurrent_kernels,
        copy_engines: card.copy_engines,
        stream_priorities: limits.stream_priorities,
        unified_addressing: capability.major >= 2,
        managed_memory: limits.managed_memory,
        total_memory_bytes: memory.bytes,
        memory_clock_khz: memory.clock_mhz * 1000,
        memory_bus_bits: memory.bus_bits,
        l2_cache_bytes: memory.l2_bytes,
        ecc: memory.ecc,
        constant_memory_bytes: limits.constant_bytes,
        max_pitch_bytes: limits.pitch_bytes.into(),
        max_local_bytes_per_thread: limits.local_bytes_per_thread,
        max_param_bytes: limits.param_bytes,
        max_threads_per_block: limits.threads_per_block,
        max_block: Some(limits.block.into()),
        max_grid: Some(limits.grid.into()),
        max_blocks_per_multiprocessor: limits.blocks_per_multiprocessor,
        max_warps_per_multiprocessor: limits.warps_per_multiprocessor,
        registers_per_multiprocessor: limits.registers_per_multiprocessor,
        registers_per_block: limits.registers_per_block,
        max_registers_per_thread: limits.registers_per_thread,
        register_allocation_unit: limits.register_allocation_unit,
        registers_allocated_per_block: limits.registers_allocated_per_block,
        warp_allocation_granularity: limits.warp_allocation_unit,
        shared_bytes_per_multiprocessor: limits.shared_bytes_per_multiprocessor[0],
        shared_bytes_per_block: limits.shared_bytes_per_block,
        shared_allocation_unit: limits.shared_allocation_unit,
        shared_bytes_choices: limits.shared_bytes_per_multiprocessor.clone(),
        textures: Some(TextureLimits {
            max_1d: limits.texture_1d,
            max_2d: flat(limits.texture_2d),
            max_3d: Some(limits.texture_3d.into()),
            max_1d_layered: flat(limits.texture_1d_layered),
            max_2d_layered: Some(limits.texture_2d_layered.into()),
            alignment_bytes: limits.texture_alignment,
            pitch_alignment_bytes: limits.texture_pitch_alignment,
            max_1d_linear: limits.texture_1d_linear,
            max_2d_linear: Some(limits.texture_2d_linear.into()),
            max_cubemap: limits.texture_cubemap,
            max_cubemap_layered: flat(limits.texture_cubemap_layered),
            max_surface_1d: limits.surface_1d,
            max_surface_2d: flat(limits.surface_2d),
            max_surface_3d: Some(limits.surface_3d.into()),
        }),
    }
}
