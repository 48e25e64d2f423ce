//! What is known about a card.

use std::fmt;

use serde::{Deserialize, Serialize};
use simgpu_abi::Timing;

/// One GPU. A board that holds several counts as that many devices, as it does in CUDA.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Card {
    /// What `--device` calls it: `k20x`, or the stem of its file's name.
    #[serde(default)]
    pub id: String,
    /// What CUDA calls it: `Tesla K20X`.
    pub name: String,
    pub chip: String,
    pub compute_capability: ComputeCapability,
    /// How many such GPUs the real board holds. It sets only `isMultiGpuBoard` and the number of the board.
    #[serde(default = "one")]
    pub gpus_per_board: u32,
    pub multiprocessors: u32,
    /// Multiprocessors in a full TPC (1.x) or GPC (later).
    pub multiprocessors_per_cluster: u32,
    /// Double-precision results per clock and multiprocessor; zero if the card has no doubles.
    pub fp64_lanes: u32,
    /// The shader clock.
    pub clock_mhz: u32,
    pub copy_engines: u32,
    pub pcie_generation: u32,
    pub memory: Memory,
    pub limits: Limits,
    pub timing: Timing,
}

fn one() -> u32 {
    1
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Memory {
    /// `totalGlobalMem`: what is left after ECC.
    pub bytes: u64,
    pub clock_mhz: u32,
    pub bus_bits: u32,
    pub l2_bytes: u32,
    pub ecc: bool,
}

/// What follows from the compute capability, unless the card's file says otherwise. Each limit is a maximum.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub cores_per_multiprocessor: u32,
    pub threads_per_block: u32,
    pub block: [u32; 3],
    pub grid: [u32; 3],
    pub blocks_per_multiprocessor: u32,
    pub warps_per_multiprocessor: u32,
    /// Registers are handed out for a multiple of this many warps.
    pub warp_allocation_unit: u32,
    pub registers_per_multiprocessor: u32,
    pub registers_per_block: u32,
    pub registers_per_thread: u32,
    /// Whether `register_allocation_unit` rounds a block's registers (1.x) or a warp's.
    pub registers_allocated_per_block: bool,
    pub register_allocation_unit: u32,
    /// The sizes that the cache configuration chooses between, largest first. The first is the default.
    pub shared_bytes_per_multiprocessor: Vec<u32>,
    pub shared_bytes_per_block: u32,
    pub shared_allocation_unit: u32,
    pub local_bytes_per_thread: u32,
    pub constant_bytes: u32,
    pub param_bytes: u32,
    pub concurrent_kernels: u32,
    pub hardware_queues: u32,
    pub pitch_bytes: u32,
    pub texture_alignment: u32,
    pub texture_pitch_alignment: u32,
    pub texture_1d: u32,
    pub texture_1d_linear: u32,
    pub texture_2d: [u32; 2],
    /// Width, height and pitch.
    pub texture_2d_linear: [u32; 3],
    pub texture_3d: [u32; 3],
    /// Width and layers.
    pub texture_1d_layered: [u32; 2],
    /// Width, height and layers.
    pub texture_2d_layered: [u32; 3],
    pub texture_cubemap: u32,
    /// Width and layers.
    pub texture_cubemap_layered: [u32; 2],
    pub surface_1d: u32,
    pub surface_2d: [u32; 2],
    pub surface_3d: [u32; 3],
    pub managed_memory: bool,
    pub stream_priorities: bool,
}

/// Written as a string, such as `"3.5"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ComputeCapability {
    pub major: u32,
    pub minor: u32,
}

impl TryFrom<String> for ComputeCapability {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.split_once('.')
            .and_then(|(major, minor)| Some(Self { major: major.parse().ok()?, minor: minor.parse().ok()? }))
            .ok_or_else(|| format!("{text:?} is not a compute capability such as \"3.5\""))
    }
}

impl From<ComputeCapability> for String {
    fn from(capability: ComputeCapability) -> String {
        capability.to_string()
    }
}

impl fmt::Display for ComputeCapability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}
