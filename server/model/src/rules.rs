//! How each generation treats memory. The CUDA C Programming Guide gives these in its appendix on compute capabilities.

use simgpu_abi::Route;
use simgpu_proto::v1::DeviceProperties;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Coalescing {
    /// 1.0 and 1.1: a half-warp coalesces only if thread k touches word k of an aligned run.
    InOrder,
    /// 1.2 and 1.3: a half-warp takes a transaction for each segment that it touches.
    Segments,
    /// Later cards: a request takes one for each line that it touches.
    Lines,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Banks {
    /// 1.x: 16 banks for each half-warp, and one word broadcast in each pass.
    Sixteen,
    Fermi,
    /// 32 banks of 8 bytes. Unless they are `wide`, each holds two words that are 32 apart.
    Kepler {
        wide: bool,
    },
    /// 32 banks of 4 bytes, as on Fermi, with no extra pass for the widest loads.
    Maxwell,
}

impl Banks {
    /// What one pass can serve.
    pub fn bytes(self) -> u64 {
        match self {
            Banks::Sixteen => 64,
            Banks::Fermi | Banks::Maxwell => 128,
            Banks::Kepler { .. } => 256,
        }
    }
}

/// The cache of a multiprocessor in which a load looks first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FirstCache {
    L1,
    Texture,
}

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// Such as 35 for compute capability 3.5.
    pub capability: u32,
    pub coalescing: Coalescing,
    pub banks: Banks,
    pub l1_bytes: u32,
    /// Zero where textures share L1.
    pub texture_bytes: u32,
    pub l2_bytes: u32,
    /// Of the memory bus, with 64 bits each.
    pub partitions: u32,
}

impl Rules {
    /// `shared_bytes` is what a launch has made of each multiprocessor's shared memory.
    pub fn new(card: &DeviceProperties, shared_bytes: u32, wide_banks: bool) -> Rules {
        let capability = 10 * card.compute_major + card.compute_minor;
        // Fermi and Kepler divide one memory between shared memory and at least 16 KB of L1.
        let most_shared = card.shared_bytes_choices.iter().copied().fold(shared_bytes, u32::max);
        let split = (16 << 10) + most_shared - shared_bytes;
        let (coalescing, banks, l1_bytes, texture_bytes) = match capability {
            ..12 => (Coalescing::InOrder, Banks::Sixteen, 0, 8 << 10),
            12..20 => (Coalescing::Segments, Banks::Sixteen, 0, 8 << 10),
            20..30 => (Coalescing::Lines, Banks::Fermi, split, 12 << 10),
            30..50 => (Coalescing::Lines, Banks::Kepler { wide: wide_banks }, split, 48 << 10),
            _ => (Coalescing::Lines, Banks::Maxwell, 24 << 10, 0),
        };
        let (l2_bytes, partitions) = (card.l2_cache_bytes, card.memory_bus_bits.div_ceil(64).max(1));
        Rules { capability, coalescing, banks, l1_bytes, texture_bytes, l2_bytes, partitions }
    }

    /// Where a load from global memory is cached before L2, if anywhere.
    pub fn first_cache(&self, route: Route) -> Option<FirstCache> {
        match (route, self.capability) {
            (Route::Texture, _) | (Route::ReadOnly, 35..) => Some(FirstCache::Texture),
            (Route::Default | Route::ReadOnly, 20..30 | 60..) => Some(FirstCache::L1),
            _ => None,
        }
    }

    /// Whether L1 fetches a whole line on a miss, and not only the sectors that are wanted.
    pub fn fills_lines(&self) -> bool {
        (20..50).contains(&self.capability)
    }
}
