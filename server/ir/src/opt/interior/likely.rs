//! Takes a branch round an edge out of the interior version altogether, where it is clear which way most blocks go.

use super::Analysis;
use crate::opt::cfg::Cfg;
use crate::{BlockId, Compare, Inst, Op, Pure, Terminator, Type, Value};

/// A constant no larger than this is the width of a border, and not the size of a problem.
const BORDER: u64 = 64;

impl Analysis<'_> {
    /// What a condition that the guard decides is in most blocks: an index is past the border, and short of the size.
    pub(super) fn guess(&self, inst: &Inst) -> Option<bool> {
        let result = *inst.results.first().filter(|&&result| self.region.function.ty(result) == Type::B1)?;
        if let Some(constant) = self.guard.constant(self.exact(result)?) {
            return Some(constant != 0);
        }
        let likely = |arg: usize| self.likely.get(&inst.args[arg]).copied();
        let is_border = |value: Value| {
            self.exact(value).and_then(|exact| self.guard.constant(exact)).is_some_and(|at| at.unsigned_abs() <= BORDER)
        };
        match inst.op {
            Op::Pure(Pure::And) => Some(likely(0)? & likely(1)?),
            Op::Pure(Pure::Or) => Some(likely(0)? | likely(1)?),
            Op::Pure(Pure::Xor) => Some(likely(0)? ^ likely(1)?),
            Op::Pure(Pure::Compare(Compare::Lt(_) | Compare::Le(_))) => {
                let limit = inst.args.iter().position(|&arg| self.exact(arg).is_some())?;
                self.sweeps(inst.args[1 - limit]).then(|| (limit == 1) != is_border(inst.args[limit]))
            }
            _ => None,
        }
    }

    /// Only where the other way skips some work, since a block that takes it is then an edge, or has little to do.
    pub(super) fn assume(&mut self, id: BlockId, cfg: &Cfg) -> Option<()> {
        let f = &self.region.function;
        let Terminator::Branch(condition, edges) = &f[id].end else { return None };
        let (holds, exact) = (*self.likely.get(condition)?, self.exact(*condition)?);
        let [taken, other] = [!holds, holds].map(|second| edges[usize::from(second)].to);
        let skips = cfg.preds[other.index()].len() > 1 || f[other].end == Terminator::Exit && f[other].insts.is_empty();
        (skips && cfg.preds[taken.index()].len() == 1 && !self.exits.contains(condition)).then_some(())?;
        let g = &mut self.guard;
        let (agrees, skipped) = (if holds { exact } else { g.not(exact) }, g.not(self.reached[id.index()]));
        self.needs.insert(g.binary(Pure::Or, skipped, agrees));
        self.assumed.push((id, usize::from(!holds)));
        Some(())
    }
}
