//! Chooses how a block's threads are laid across vectors.

use simgpu_abi::{Dim3, Layout, WARP};

use super::{Region, Shape};
use crate::{BlockId, Function, Inst, Internal, Op, Order, Special, Terminator, Type, Value};

/// Whether a program could tell which of its threads share a warp, by other means than a race.
fn sees_warps(op: Op) -> bool {
    matches!(
        op,
        Op::Ballot
            | Op::Shuffle
            | Op::Collective(_)
            | Op::WarpSync
            | Op::Observe(..)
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

/// The other lengths of row that would do.
pub fn shorter_rows(row_lanes: u32) -> impl Iterator<Item = u32> {
    (SHORTEST_ROW.ilog2()..row_lanes.ilog2()).rev().map(|log| 1 << log)
}

/// Whether a barrier may wait for a number of threads, which is counted in whole warps.
fn counts_threads(f: &Function) -> bool {
    let nonzero: rustc_hash::FxHashSet<_> =
        f.insts().filter(|i| i.op != Op::Const(0)).flat_map(|i| &i.results).collect();
    let given = |value| nonzero.contains(value) || f[Function::ENTRY].params.contains(value);
    f.insts().any(|inst| matches!(inst.op, Op::Barrier(_)) && given(&inst.args[1]))
}

/// Whether vectors of two warps should run `regions` faster, going by their shapes for vectors of one.
///
/// They halve the cost of going round loops and through regions, and give a chain of dependent operations a second
/// chain to overlap with. They lose where they run out of registers, or where warps would go different ways.
pub fn prefers_two_warps(regions: &[Region], layout: &Layout, row_lanes: u32) -> bool {
    /// Each takes four of AVX-512's 32 registers.
    const MOST_LIVE_VECTORS: u32 = 7;
    /// Past this many instructions, the CPU no longer overlaps one warp with the next by itself.
    const LONG_CHAIN: usize = 150;
    /// More gathers and scatters than this take all the time, at any width, and twice as long to compile at this one.
    const MOST_SCATTERED: usize = 12;
    /// Past this many instructions, twice the code no longer fits in the caches.
    const MOST_INSTRUCTIONS: usize = 2000;

    let suits = |region: &Region| {
        let (f, shape) = (&region.function, |value: Value| region.shapes[value.index()]);
        // Neighbouring warps go round a loop about as often, if it runs to a constant.
        let (defs, constants) = (f.definitions(), f.constants());
        let counts = |id: BlockId, on: Value| {
            let constant = |test: &Inst| test.args.iter().any(|arg| constants[arg.index()].is_some());
            f[id].end.edges().iter().any(|edge| edge.to == id) && defs[on.index()].is_some_and(constant)
        };
        let parts_warps = |id: BlockId| matches!(f[id].end, Terminator::Branch(on, _) if shape(on) == Shape::Uniform && !counts(id, on));
        let light = |id: BlockId| {
            let live = region.live_in[id.index()].iter().chain(&f[id].params);
            let vectors = live.filter(|&&value| shape(value) == Shape::Varying && f.ty(value) != Type::B1);
            let words: u32 = vectors.map(|&value| f.ty(value).bytes().div_ceil(4)).sum();
            let walks = |inst: &Inst| {
                matches!(inst.op, Op::Internal(Internal::Record(_))) && shape(inst.args[0]).step().is_none()
            };
            words <= MOST_LIVE_VECTORS && !f[id].insts.iter().any(walks)
        };
        !region.is_serial()
            && !f.block_ids().any(parts_warps)
            && f.block_ids().all(|id| region.cold[id.index()] || light(id))
    };
    let repeats = regions.len() > 1 || regions[0].schedule.repeat_of.iter().any(Option::is_some);
    let long = regions[0].function.inst_count() > LONG_CHAIN;
    // Four rows' bases are a lot to carry from barrier to barrier.
    let shortest_row = if regions.len() > 1 { WARP } else { WARP / 2 };
    layout.positions().is_multiple_of(2 * WARP)
        && row_lanes >= shortest_row
        && (repeats || long)
        && regions.iter().all(|region| region.scattered() <= MOST_SCATTERED)
        && regions.iter().flat_map(Region::warm_insts).count() <= MOST_INSTRUCTIONS
        && regions.iter().all(suits)
}
