//! Takes the accesses out of a loop without branches, and what depends on them, to be run for one lane after another.
//!
//! The vector still counts the trips. A lane that ran the whole loop alone would mispredict its end, while here the
//! CPU sees many short, independent pieces of work, and waits for all their memory at once.

use rustc_hash::FxHashSet;

use super::Region;
use crate::{BlockId, Function, Inst, Internal, Op, Pure, Value, Values};

/// How far beyond a lane's walk to prefetch, for the warps that follow. The CPU sees no order in these accesses.
const AHEAD_BYTES: u64 = 4096;

/// Removes the work from block `id` of `f`, a copy of `region`'s function. Returns it as the only block of a function,
/// which saves the values that are listed in slots of their numbers. `walks` tells the addresses that creep upwards.
pub fn extract(region: &Region, f: &mut Function, id: BlockId, walks: impl Fn(Value) -> bool) -> (Function, Values) {
    let (old, constants) = (&region.function[id], region.function.constants());
    let mut loaded = FxHashSet::<Value>::default();
    let mut moves = |inst: &Inst| {
        let moves = !inst.op.is_pure() || inst.args.iter().any(|arg| loaded.contains(arg));
        loaded.extend(inst.results.iter().filter(|_| moves));
        moves
    };
    f[id].insts.retain(|inst| !moves(inst));

    let mut body = Function { types: f.types.clone(), ..Function::default() };
    let entry = body.new_block();
    // An address is cheaper to compute again than to pass. What is not needed goes later.
    let shared = |inst: &&Inst| inst.op.is_pure() && region.shapes[inst.results[0].index()].is_uniform();
    let stays = |inst: &&Inst| shared(inst) && !loaded.contains(&inst.results[0]);
    body[entry].insts = old.insts.iter().filter(|inst| !stays(inst)).cloned().collect();
    body[entry].end_loc = old.end_loc;

    let base = |address: Value| match old.insts.iter().find(|inst| inst.results.contains(&address)) {
        Some(Inst { op: Op::Pure(Pure::Add), args, .. }) if constants[args[1].index()].is_some() => args[0],
        _ => address,
    };
    let (mut seen, mut b) = (FxHashSet::default(), body.append(entry));
    let addresses = old.insts.iter().filter(|inst| !inst.op.is_pure()).map(|inst| inst.args[0]);
    for address in addresses.filter(|&address| walks(address) && seen.insert(base(address))) {
        let ahead = b.with(Pure::Add, address, AHEAD_BYTES);
        b.emit(Op::Internal(Internal::Prefetch), &[ahead], &[]);
    }
    let results: Values = old.end.uses().filter(|value| loaded.remove(value)).collect();
    (0..).zip(&results).for_each(|(slot, &result)| b.save(slot, result));
    (body, results)
}
