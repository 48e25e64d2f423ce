//! Chooses how a block's threads are laid across vectors.

use simgpu_abi::{Dim3, Layout, WARP};

use crate::{Function, Op, Order, Special};

/// Whether a program could tell which of its threads share a warp, by other means than a race.
fn sees_warps(op: Op) -> bool {
    matches!(
        op,
        Op::Ballot
            | Op::Shuffle
            | Op::Collective(_)
            | Op::WarpSync
            | Op::Special(Special::Lane | Special::Warp)
            | Op::Load(_, Order::Volatile)
            | Op::Store(_, Order::Volatile)
    )
}

/// Rows shorter than this cost more in scalar work than they save.
const SHORTEST_ROW: u32 = 8;

/// The layout, one warp wide, and the lanes in a row.
pub fn choose<'a>(block: Dim3, mut functions: impl Iterator<Item = &'a Function>) -> (Layout, u32) {
    let flat = block[1] * block[2] == 1;
    let mut padded_width = block[0];
    // Idle lanes at the end of each row keep addresses affine, but they change who shares a warp.
    if !flat
        && block[0] > SHORTEST_ROW / 2
        && !functions.any(|f| counts_threads(f) || f.insts().any(|i| sees_warps(i.op)))
    {
        padded_width = block[0].next_multiple_of(SHORTEST_ROW);
    }
    let row = 1 << padded_width.trailing_zeros().min(WARP.ilog2());
    (Layout { block, padded_width, lanes: WARP }, if flat || row < SHORTEST_ROW { WARP } else { row })
}

/// Whether a barrier may wait for a number of threads, which is counted in whole warps.
fn counts_threads(f: &Function) -> bool {
    let nonzero: rustc_hash::FxHashSet<_> =
        f.insts().filter(|i| i.op != Op::Const(0)).flat_map(|i| &i.results).collect();
    let given = |value| nonzero.contains(value) || f[Function::ENTRY].params.contains(value);
    f.insts().any(|inst| matches!(inst.op, Op::Barrier(_)) && given(&inst.args[1]))
}
