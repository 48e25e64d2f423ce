//! The contract between generated code and the engine that runs it.

use std::sync::atomic::AtomicBool;

use serde::{Deserialize, Serialize};

use crate::{AccessKind, Dim3, Location, MAX_SERVICE_VALUES, Probes, Service, Space, WARP};

/// The most threads that one vector holds.
pub const MAX_LANES: usize = 64;

/// The furthest apart that the lanes of a [`Row`] can be, and the longest [`Access`].
pub const MAX_ROW_STRIDE: u32 = 64;

/// Generated code may touch this much on either side of a window, for lanes that are not active.
pub const WINDOW_MARGIN: usize = MAX_ROW_STRIDE as usize * MAX_LANES;

/// The most local memory that a thread may have, its call stack included.
pub const MAX_LOCAL_BYTES: u32 = 1 << 20;

/// How a block's threads lie across vectors. A lane's *position* counts through x, then y, then z.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub block: Dim3,
    /// Positions per row of the block. Those past the block's width are idle.
    pub padded_width: u32,
    /// Positions per vector.
    pub lanes: u32,
}

impl Layout {
    pub fn positions(&self) -> u32 {
        self.padded_width * self.block[1] * self.block[2]
    }

    pub fn vectors(&self) -> u32 {
        self.positions().div_ceil(self.lanes)
    }

    pub fn thread(&self, position: u32) -> Dim3 {
        let row = position / self.padded_width;
        [position % self.padded_width, row % self.block[1], row / self.block[1]]
    }

    /// A bit for each lane of a vector that holds a thread.
    pub fn threads_in(&self, vector: u32) -> u64 {
        let holds_thread = |position| position < self.positions() && position % self.padded_width < self.block[0];
        (0..self.lanes).map(|lane| u64::from(holds_thread(vector * self.lanes + lane)) << lane).sum()
    }
}

/// What the engine needs to know of a kernel's code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interface {
    pub layout: Layout,
    pub entries: Entries,
    pub sites: Vec<Site>,
    pub locations: Vec<Location>,
    pub param_bytes: u32,
    pub static_shared_bytes: u32,
    /// How many of [`Context::variables`] it may read.
    pub variables: u32,
    /// Local memory per thread, to which a kernel with `calls` adds a stack.
    pub frame_bytes: u32,
    pub calls: bool,
    pub polls: bool,
    /// There are none unless it was compiled to be observed.
    pub probes: Probes,
}

/// Offsets into the code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Entries {
    /// A [`BlocksFn`].
    Fast(u32),
    /// A [`RegionFn`] for each region. Each warp needs `state_bytes` for its slots, the [`Control`] ones first.
    General { regions: Vec<(u32, Wait)>, state_bytes: u32 },
}

/// Runs the blocks whose x is in `first..end`, at the y and z of [`Context::block`].
pub type BlocksFn = unsafe extern "C" fn(context: *mut Context, shared: *mut u8, local: *mut u8, first: u32, end: u32);

/// Runs some lanes of one warp until each has suspended or exited.
/// Returns the [`Control::Next`] that they all have now, or [`SCATTERED`].
pub type RegionFn = unsafe extern "C" fn(
    context: *mut Context,
    shared: *mut u8,
    local: *mut u8,
    state: *mut u8,
    warp: u32,
    lanes: u32,
) -> u32;

/// Does what `site` says for the vector whose first lane is at `position`. It does not return from a fault.
pub type HelperFn =
    unsafe extern "C" fn(context: *mut Context, site: u64, position: u64, lanes: u64, a: u64, b: u64) -> u64;

/// What threads wait for before they start a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wait {
    Nothing,
    /// They are going round a polling loop, and others should have a turn.
    Poll,
    /// For the lanes in their [`Control::Operand`].
    Warp,
    /// At the barrier in their [`Control::Operand`], for [`Control::Threads`].
    Barrier,
    /// Likewise, with a [`Control::Vote`].
    Vote,
    /// Likewise, but they go on as soon as they are counted.
    Arrive,
}

/// The slots that the scheduler of the general form reads. Each has 32 bits per lane.
#[derive(Clone, Copy)]
pub enum Control {
    /// The region at which the thread goes on.
    Next,
    Operand,
    Threads,
    /// The thread's predicate on the way into a barrier; the count of those that were set on the way out.
    Vote,
    /// The local address of the running function's frame.
    Stack,
}

impl Control {
    pub const COUNT: usize = Control::Stack as usize + 1;
}

/// In [`Control::Next`], for a thread that has ended.
pub const EXITED: u32 = u32::MAX;

/// From a [`RegionFn`], if its lanes may not have gone on alike.
pub const SCATTERED: u32 = EXITED - 1;

/// The start of a warp's state.
pub type Controls = [[u32; WARP as usize]; Control::COUNT];

/// What a site remembers of the allocation that it last touched.
/// An access is inside it if `(address - start).rotate_right(log2(align)) < count`, which checks its alignment too.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Bounds {
    pub start: u64,
    pub count: u64,
    /// Added to a generic address, this gives the address in the engine.
    pub shift: u64,
}

/// Rows of lanes through which generated code and the helper pass vectors.
#[repr(C, align(64))]
pub struct Scratch(pub [[u64; MAX_LANES]; MAX_SERVICE_VALUES]);

/// One runner's view of a launch. A [`Bounds`] for each site follows it in memory.
#[repr(C)]
pub struct Context {
    pub helper: HelperFn,
    /// Read at every back edge.
    pub interrupt: *const AtomicBool,
    pub params: *const u8,
    pub variables: *const u64,
    pub block: Dim3,
    pub grid: Dim3,
    pub dynamic_shared_bytes: u32,
    pub shared_bytes: u32,
    pub local_bytes: u32,
    pub multiprocessors: u32,
    pub grid_id: u64,
    pub grid_workspace: u64,
    /// Where the next probe puts its [`crate::EventHead`]. Past `log_full`, it asks for a [`Task::Drain`].
    pub log: *mut u64,
    pub log_full: *const u64,
    pub scratch: Scratch,
}

/// A place in the code that may call the helper.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub task: Task,
    /// An index into [`Interface::locations`].
    pub location: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Task {
    /// The interrupt flag is set.
    Yield,
    Fail(Failure),
    /// An access to a window of `a` bytes is invalid in each of the lanes. Their addresses are in the scratch's first row.
    Reject(Access),
    /// A row of a global or generic access missed the site's bounds. Checks it, and returns a pointer to its lowest
    /// lane, perhaps in a copy in the scratch. `a` is lane 0's address. If a store's index may wrap, its data is at the
    /// start of the scratch, laid out as it will be in memory.
    Row(Access, Row),
    /// Likewise for lanes whose addresses are in the scratch's first row. Replaces them with the engine's addresses.
    Lanes(Access),
    /// Likewise for atomic additions to global memory whose results nothing reads. It leaves the addresses alone.
    /// If it gives the site a [`Bounds::shift`], that leads to memory of the caller's own, which needs no lock.
    Tally(Access),
    /// Makes the site remember the allocation at `a`, if there is one, for accesses of this size.
    Probe(u32),
    /// Operands are in the scratch's first rows, and the result replaces the first.
    Evaluate(Operation),
    /// Likewise.
    Serve {
        service: Service,
        args: u8,
        results: u8,
    },
    Timer,
    Clock,
    /// Hands the log to the watchers, and empties it.
    Drain,
}

/// A pure or collective operation of the IR, with its types, in the IR's own encoding.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Operation(pub [u8; 8]);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Failure {
    Trap,
    StackOverflow,
    BadCall,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Access {
    pub kind: AccessKind,
    pub space: Space,
    pub size: u32,
    pub align: u32,
    /// If not zero, this stands for several accesses of `align` bytes, at the multiples of that whose bits are set.
    /// The site and those after it then give their locations.
    pub fields: u64,
}

impl Access {
    /// One access, aligned to its size.
    pub fn single(kind: AccessKind, space: Space, size: u32) -> Access {
        Access { kind, space, size, align: size, fields: 0 }
    }
}

/// Lanes whose addresses are `stride` apart.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub lanes: u32,
    pub stride: i32,
    /// If not zero, the addresses come from a 32-bit index that grows by this from lane to lane, and may wrap.
    /// The helper's `b` is lane 0's index, offset so that it wraps as an unsigned number.
    pub index_stride: i32,
}

impl Row {
    /// The bytes from the lowest lane's address to the highest's.
    pub fn reach(&self) -> u64 {
        u64::from(self.stride.unsigned_abs()) * u64::from(self.lanes - 1)
    }

    /// The bytes that are read or written at once, for lanes of `size` bytes each.
    pub fn span(&self, size: u32) -> u64 {
        self.reach() + u64::from(size.max(self.stride.unsigned_abs()))
    }

    /// The bytes from the lowest lane's address to lane 0's.
    pub fn below(&self) -> u64 {
        if self.stride < 0 { self.reach() } else { 0 }
    }
}
