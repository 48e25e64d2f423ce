//! The operations. Each comment gives `(arguments) -> results`.

use serde::{Deserialize, Serialize};
use simgpu_abi::{AccessKind, Class, Failure};

use crate::{FuncId, Service, Space};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// `() -> value`. Bits above the result's type are zero.
    Const(u64),
    /// `(operands) -> value`
    Pure(Pure),
    /// `() -> value`
    Special(Special),

    /// `() -> B64`: the global address of the module's variable of this index.
    VariableAddress(u32),
    /// `() -> B32`: the shared address of the module's shared variable of this index.
    SharedAddress(u32),
    /// `() -> B32`: the local address of this function's frame.
    FrameAddress,
    /// `(B32) -> B64`: from a shared, local or parameter address to a generic one. Global addresses are generic.
    ToGeneric(Space),
    /// `(B64) -> B32`: the reverse.
    FromGeneric(Space),

    /// `(address) -> 1, 2 or 4 values` of one type, not `B1`, that are adjacent in memory: 32 bytes at most.
    /// Global and generic addresses are `B64`, the others `B32`. It must be aligned to its whole size.
    Load(Space, Order),
    /// `(address, 1, 2 or 4 values) -> ()`. Where lanes of a warp collide, the highest wins.
    Store(Space, Order),
    /// `(address, operand) -> old`, lane by lane from the lowest. The result is there even if nothing reads it.
    Atomic(Space, AtomicOp),
    /// `() -> ()`: orders this thread's accesses, as other blocks and the host see them.
    Fence,

    /// `(id: B32, threads: B32) -> ()`, and see [`Barrier`]. Zero threads means all of the block that have not exited.
    Barrier(Barrier),
    /// `(members: B32) -> ()`: waits for those lanes of the warp. It precedes every `.sync` collective.
    WarpSync,
    /// `(B1) -> B32`: the active lanes of the warp for which the argument is set.
    Ballot,
    /// `(value: B32, lane: B32) -> B32`: that lane's value, which is unspecified if it is inactive. `lane` is below 32.
    Shuffle,
    /// `(value, members: B32) -> B32`, over the active lanes among the thread's `members`.
    Collective(Collective),

    /// `() -> B64`: nanoseconds.
    Timer,
    /// `() -> B64`: the card's cycles.
    Clock,
    /// `() -> ()`: a hint that the thread waits for another.
    Sleep,
    /// `() -> ()`: fails the launch.
    Trap,

    /// `(arguments) -> results`, of the types that the callee has.
    Call(FuncId),
    /// `(pointer: B64, arguments) -> results`. It faults unless the callee has just these types.
    CallIndirect,
    /// `(arguments) -> results`, lane by lane from the lowest.
    Service(Service),

    /// `() -> ()`: a PTX instruction starts here. A front end makes these on request, for [`crate::observe`].
    Mark(Class),
    /// `(B32 and B64 values, at most one B1) -> ()`: the warp reports to the probe of this number.
    Observe(u32, Drain),

    Internal(Internal),
}

/// When the watchers are to see a probe's event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Drain {
    /// A probe that follows sees to it.
    Later,
    IfFull,
    /// Before the warp goes on.
    Now,
}

/// In place of a distance to prefetch at: go by how far the address moves on each trip round its loop.
pub const ALONG_LOOP: i64 = 1;

/// Operations that only the passes in [`crate::opt`] make.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Internal {
    /// `() -> B32`: the lane's place in the block's [`simgpu_abi::Layout`].
    Position,
    /// `() -> value`: the kernel's parameter at this offset.
    Argument(u32),
    /// `() -> B32`: the size of a thread's local memory.
    LocalBytes,
    /// `(address, local_bytes) -> ()`: faults unless a local access of this many bytes is valid.
    CheckLocal(AccessKind, u32),
    /// `(B1) -> ()`: faults where the argument is clear.
    Require(Failure),
    /// `(value) -> ()`: keeps a value in this slot, for a later region.
    Save(u32),
    /// `() -> value`
    Restore(u32),
    /// `(region: B32) -> ()`, just before an `Exit`: the thread goes on at that region, and does not end.
    Suspend,
    /// `(arguments) -> results`: runs this one of [`crate::opt::Plan::by_lane`] for each lane in turn.
    ByLane(u32),
    /// `(address) -> fields` or `(address, fields) -> ()`: a plain access to this one of [`crate::opt::Plan::records`].
    /// It needs only the alignment of one field.
    Record(u32),
    /// `(address, bytes, wanted: B1) -> B1`: whether one allocation has elements of this size both at a global address
    /// and that many bytes on, or the answer is not wanted. It never faults, and is done once for the block.
    Probe(u32),
    /// `(address) -> value`: what read-only global memory holds there, or zero if a load would fault.
    Peek,
    /// `(B1) -> B1`: the same condition, which chooses between the versions of a region for the whole block.
    Interior,
    /// `(address) -> B64`: a multiple of `align`. An access of `size` bytes is good at every smaller multiple of that
    /// beyond this uniform global address. It never faults.
    Room { align: u32, size: u32 },
    /// `(address, ahead, sure: B1) -> address`: the same address, which is good in every lane, active or not, if `sure`.
    /// `ahead` is how far beyond it to prefetch, or zero for not at all, or [`ALONG_LOOP`].
    Proved,
    /// `(B64) -> B64`: how much its argument has grown since the last time, or anything. It only guides prefetching.
    Drift,
    /// `(address) -> ()`: a hint that a global address will soon be read. It never faults.
    Prefetch,
}

/// Operations that depend on their operands alone and never fault.
/// Unless a comment says otherwise, the operands and the result have one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Pure {
    Copy,
    /// `(B1, a, b)`: `a` where the condition is set.
    Select,
    /// These three also take `B1`. The other integer operations do not.
    And,
    Or,
    Xor,
    Add,
    Sub,
    Mul,
    /// The upper half of the full product.
    MulHi(Sign),
    /// Division by zero gives all ones; `MIN / -1` gives `MIN`.
    Div(Sign),
    /// A remainder by zero is all ones.
    Rem(Sign),
    Min(Sign),
    Max(Sign),
    /// The amount is unsigned, and beyond the width it shifts everything out.
    Shl,
    Shr(Sign),
    CountOnes,
    LeadingZeros,
    ReverseBits,
    /// `(a, b) -> B1`
    Compare(Compare),
    /// To a narrower type.
    Truncate,
    /// To a wider type, from any, `B1` included.
    Extend(Sign),

    /// Float arithmetic takes `B32` and `B64`, keeps subnormals, and gives some NaN where IEEE 754 gives one.
    FAdd(Round),
    FSub(Round),
    FMul(Round),
    FDiv(Round),
    Fma(Round),
    FSqrt(Round),
    FNeg,
    FAbs,
    /// The other operand if one is NaN. -0 is below +0.
    FMin,
    FMax,
    /// `(a, b) -> B1`
    FCompare(FloatCompare),
    /// To a whole number of the same format.
    FRound(Round),
    /// Between different formats, `B16` included.
    FConvert(Round),
    /// `B32` or `B64` to `B32` or `B64`, towards zero, saturating. NaN gives zero.
    FloatToInt(Sign),
    /// `B32` or `B64` to `B32` or `B64`.
    IntToFloat(Sign, Round),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Sign {
    Unsigned,
    Signed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Round {
    /// Ties go to even.
    Nearest,
    Zero,
    Down,
    Up,
}

/// Greater-than is less-than with the operands swapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Compare {
    Eq,
    Ne,
    Lt(Sign),
    Le(Sign),
}

/// Each is false if an operand is NaN, but for `Unordered`. Negation gives the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FloatCompare {
    Eq,
    Ne,
    Lt,
    Le,
    Unordered,
}

/// Registers that do not change while a thread runs. They are `B32` unless noted. An axis is 0, 1 or 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Special {
    Thread(u8),
    BlockSize(u8),
    Block(u8),
    GridSize(u8),
    Lane,
    /// The warp's index in its block.
    Warp,
    Multiprocessor,
    Multiprocessors,
    DynamicSharedBytes,
    /// Static and dynamic together.
    SharedBytes,
    /// `B64`
    GridId,
    /// `B64`: see [`simgpu_abi::LaunchConfig::grid_workspace`].
    GridWorkspace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    Plain,
    /// Nothing writes this memory while the kernel runs: parameters, `.const` and `.nc`.
    ReadOnly,
    /// Another thread may be on the other side: volatile, relaxed, acquire, release, `.cg` and `.cv`.
    /// It is never removed, and up to 16 bytes do not tear.
    Volatile,
}

/// `B32` or `B64`; `CompareSwap` also takes `B16`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AtomicOp {
    Add,
    Min(Sign),
    Max(Sign),
    And,
    Or,
    Xor,
    Exchange,
    /// `(address, expected, new) -> old`
    CompareSwap,
    /// `old >= operand ? 0 : old + 1`
    Increment,
    /// `old == 0 || old > operand ? operand : old - 1`
    Decrement,
    /// Rounds to nearest. In global memory, single precision flushes subnormal inputs and results to zero.
    FAdd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Barrier {
    Sync,
    /// Counts as arrived, and does not wait.
    Arrive,
    /// `(id, threads, B1) -> B32`: waits, and gives the number of arriving threads whose argument was set.
    Count,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Collective {
    /// The lanes whose `B32` or `B64` value equals this one's.
    Match,
    /// The rest reduce `B32` values.
    Add,
    Min(Sign),
    Max(Sign),
    And,
    Or,
    Xor,
}
