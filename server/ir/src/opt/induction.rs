//! Values that each trip round a loop adds the same amounts to.

use super::cfg::Cfg;
use super::edit::Builder;
use super::loops::{EdgeId, Loop, Loops};
use crate::{BlockId, Function, Inst, Internal, Op, Pure, Value};

/// A loop with one way in and one way round, in a function in SSA form.
pub struct Cycle<'a> {
    pub f: &'a Function,
    pub defs: &'a [Option<&'a Inst>],
    pub homes: &'a [BlockId],
    pub loops: &'a Loops,
    pub of: &'a Loop,
}

impl Cycle<'_> {
    /// The edge that enters the loop, and its back edge.
    pub fn edges(&self, cfg: &Cfg) -> Option<[EdgeId; 2]> {
        let mut preds: [BlockId; 2] = cfg.preds[self.of.header.index()][..].try_into().ok()?;
        preds.sort_by_key(|&pred| self.contains(pred));
        let index = |pred: BlockId| self.f[pred].end.edges().iter().position(|edge| edge.to == self.of.header);
        let single = |&block: &BlockId| cfg.preds[block.index()].iter().all(|&pred| self.contains(pred));
        (!self.contains(preds[0]) && self.loops.blocks(self.of)[1..].iter().all(single)).then_some(())?;
        Some([(preds[0], index(preds[0])?), (preds[1], index(preds[1])?)])
    }

    pub fn contains(&self, block: BlockId) -> bool {
        self.loops.contains(self.of, block)
    }

    pub fn is_invariant(&self, value: Value) -> bool {
        !self.contains(self.homes[value.index()])
    }

    /// What `edge` passes to each of the header's parameters.
    pub fn args(&self, (from, index): EdgeId) -> &[Value] {
        &self.f[from].end.edges()[index].args
    }

    /// The index of a parameter of the header, and the values from outside the loop that make `value` with it.
    pub fn sum(&self, mut value: Value) -> Option<(usize, Vec<Value>)> {
        let mut terms = Vec::new();
        while let Some(def) = self.defs[value.index()] {
            let outside = def.args.iter().rposition(|&arg| self.is_invariant(arg));
            let outside = outside.filter(|_| def.op == Op::Pure(Pure::Add) && terms.len() < 64)?;
            terms.push(def.args[outside]);
            value = def.args[1 - outside];
        }
        Some((self.f[self.of.header].params.iter().position(|&param| param == value)?, terms))
    }

    /// What each trip adds to the parameter of this index.
    pub fn steps(&self, back: EdgeId, param: usize) -> Option<Vec<Value>> {
        self.sum(self.args(back)[param]).filter(|sum| sum.0 == param && !sum.1.is_empty()).map(|sum| sum.1)
    }
}

/// In loops with barriers, makes each thread's running index the sum of its first value and a count that the block
/// shares. The first can be computed again, so it needs no slot, and stays in sight of the analyses of a region.
/// Returns whether it changed anything.
pub fn share_counts(f: &mut Function) -> bool {
    if !f.insts().any(|inst| matches!(inst.op, Op::Barrier(_))) {
        return false;
    }
    let (old, cfg) = (f.clone(), Cfg::new(f));
    let (loops, defs, homes) = (Loops::new(&cfg), old.definitions(), old.homes());
    let mut shared = vec![false; old.types.len()];
    for inst in cfg.order.iter().flat_map(|&id| &old[id].insts).filter(|inst| inst.op.is_pure()) {
        let own = matches!(inst.op, Op::Internal(Internal::Position) | Op::FrameAddress);
        shared[inst.results[0].index()] = !own && inst.args.iter().all(|arg| shared[arg.index()]);
    }
    let waits = |&id: &BlockId| old[id].insts.iter().any(|inst| matches!(inst.op, Op::Barrier(_)));
    for of in loops.all.iter().filter(|of| loops.blocks(of).iter().any(waits)) {
        let cycle = Cycle { f: &old, defs: &defs, homes: &homes, loops: &loops, of };
        let Some([entering, back]) = cycle.edges(&cfg) else { continue };
        for (i, (&param, &first)) in old[of.header].params.iter().zip(cycle.args(entering)).enumerate() {
            let steps = cycle.steps(back, i).filter(|steps| steps.iter().all(|step| shared[step.index()]));
            let Some(steps) = steps.filter(|_| !shared[first.index()]) else { continue };
            let count = f.new_value(f.ty(param));
            let zero = f.append(entering.0).constant(old.ty(param), 0);
            let next = steps.iter().fold(count, |sum, &step| f.append(back.0).binary(Pure::Add, sum, step));
            f[entering.0].end.edges_mut()[entering.1].args[i] = zero;
            f[back.0].end.edges_mut()[back.1].args[i] = next;
            f[of.header].params[i] = count;
            let (mut sum, loc) = (Vec::new(), old[of.header].end_loc);
            Builder { types: &mut f.types, insts: &mut sum, loc }.emit(Op::Pure(Pure::Add), &[first, count], &[param]);
            f[of.header].insts.splice(..0, sum);
        }
    }
    f.types.len() > old.types.len()
}
