//! The ways in which a launch fails.

use serde::{Deserialize, Serialize};

use crate::{Dim3, Location};

/// A state space. Constant variables live in global memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Space {
    Global,
    /// Any of the others, told apart by the address.
    Generic,
    Shared,
    Local,
    /// The kernel's parameters.
    Param,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum AccessKind {
    Read,
    Write,
    Atomic,
}

/// One thread's access to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BadAccess {
    pub kind: AccessKind,
    /// Never [`Space::Generic`]: the space that the address resolved to.
    pub space: Space,
    pub address: u64,
    pub size: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FaultKind {
    /// Outside every live allocation, or outside the space's window.
    OutOfBounds(BadAccess),
    /// Not a multiple of its size. An access that is also out of bounds is reported as this.
    Misaligned(BadAccess),
    /// A `trap` or `brkpt` instruction.
    Trap,
    /// A device `assert`, with its message.
    Assert(String),
    /// Calls nested deeper than the thread's stack allows.
    StackOverflow,
    /// An indirect call to something that is not a function of that signature.
    BadCall,
    /// Every thread of the block waits at a barrier that cannot complete.
    Deadlock,
    /// The checker has found that every running thread waits in a loop that nothing will end.
    Starved,
    /// A service was given something invalid, such as a pointer that `malloc` did not return.
    BadArgument(String),
    /// The launch was stopped from outside, as by the watchdog, while this thread was running.
    Stopped,
    /// The host has no memory for the block's state.
    OutOfMemory,
}

/// What ended a launch, and where.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    pub kind: FaultKind,
    pub block: Dim3,
    pub thread: Dim3,
    pub location: Option<Location>,
}
