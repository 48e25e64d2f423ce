//! What the checker's probes report.

use serde::{Deserialize, Serialize};

use crate::{AccessKind, Space};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Check {
    /// `(address)`, which may be invalid. A write that may be to shared memory adds a `u32` hash of its data.
    Access(CheckedAccess),
    /// The lanes come to `__syncthreads()`.
    SyncThreads,
    /// `(id, threads)`: they come to any other barrier.
    Barrier {
        waits: bool,
    },
    /// They go on from a barrier.
    Released,
    /// A branch, with its condition, whose sides meet again only after a barrier and before the thread's end.
    Fork,
    /// `(members)`. It is `bare` if no shuffle or vote follows.
    WarpSync {
        bare: bool,
    },
    /// `(origin)`: the flagged lanes store something made from an [`Undefined`] value.
    Undefined,
    Fence,
    /// It is there only to have the log drained.
    Drain,
    /// A trip round a loop that nothing but a change in memory can end.
    Wait,
    /// The flagged lanes have changed memory in such a loop, or have read a clock.
    Progress,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckedAccess {
    pub kind: AccessKind,
    pub space: Space,
    pub element_bytes: u32,
    pub elements: u32,
    /// A bit for each element whose old value matters to the thread.
    pub needed: u8,
    /// Those of them that are only copied, along with their neighbours, and so may be a struct's padding.
    pub maybe_padding: u8,
    pub volatile: bool,
    /// It reads the first guess of a compare-and-swap, which may be stale.
    pub guess: bool,
    /// It is in a loop that has a [`Check::Wait`].
    pub waiting: bool,
}

impl CheckedAccess {
    #[inline]
    pub fn bytes(&self) -> u32 {
        self.element_bytes * self.elements
    }
}

/// The origin of a value that a shuffle took from a lane that had no part in it. Zero stands for none.
pub struct Undefined(pub u32);

impl Undefined {
    /// The lane that was read is in the lowest bits, and the lane that read it in the next.
    pub const LANE_BITS: u32 = 5;

    /// What the two lanes are added to. `location` indexes [`crate::Probes::locations`].
    pub fn at(location: u32) -> u32 {
        (location + 1) << (2 * Self::LANE_BITS)
    }

    pub fn location(&self) -> u32 {
        (self.0 >> (2 * Self::LANE_BITS)) - 1
    }

    /// The reader, and the lane that it read.
    pub fn lanes(&self) -> [u32; 2] {
        [self.0 >> Self::LANE_BITS & 31, self.0 & 31]
    }
}
