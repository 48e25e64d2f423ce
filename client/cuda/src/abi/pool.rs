//! The arguments that say where memory lies, and that describe pools.

/// `cudaMemLocation`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Location {
    pub kind: u32,
    pub id: i32,
}

impl Location {
    pub const DEVICE: u32 = 1;
    pub const HOST: u32 = 2;
    /// The last of the kinds that name the host or one of its NUMA nodes.
    pub const CURRENT_NUMA_NODE: u32 = 4;

    /// A device, or the host for -1.
    pub fn of_processor(id: i32) -> Self {
        Self { kind: if id == -1 { Self::HOST } else { Self::DEVICE }, id }
    }
}

/// `cudaMemPoolProps`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct PoolProperties {
    pub allocation_kind: u32,
    pub handle_kinds: u32,
    pub location: Location,
    pub windows: usize,
    pub max_bytes: u64,
    pub reserved: [u64; 7],
}

impl PoolProperties {
    /// `cudaMemAllocationTypePinned`, which here means plain device memory.
    pub const PINNED: u32 = 1;
}

/// `cudaMemAccessDesc`.
#[repr(C)]
pub struct Access {
    pub location: Location,
    pub flags: u32,
}
