//! Guesses which addresses are not worth testing for a pattern when they run.

use super::Shape;
use super::cfg::Cfg;
use crate::{Function, Internal, Op, Pure};

/// By value: whether it comes from some of the bits of what lanes have loaded, as an index into a cipher's table or a
/// hash table does.
pub fn values(f: &Function, cfg: &Cfg, shapes: &[Shape]) -> Vec<bool> {
    let (mut loaded, mut scrambled) = (vec![false; f.types.len()], vec![false; f.types.len()]);
    for inst in cfg.order.iter().flat_map(|&id| &f[id].insts) {
        let any = |of: &[bool]| inst.args.iter().any(|arg| of[arg.index()]);
        let (is_loaded, is_scrambled) = match inst.op {
            Op::Load(..) | Op::Internal(Internal::Record(_)) => (true, false),
            Op::Pure(Pure::And | Pure::Shr(_) | Pure::Rem(_)) => (any(&loaded), any(&loaded)),
            Op::Pure(_) | Op::Internal(Internal::Proved) => (any(&loaded), any(&scrambled)),
            _ => (false, false),
        };
        for result in inst.results.iter().filter(|result| shapes[result.index()].step().is_none()) {
            (loaded[result.index()], scrambled[result.index()]) = (is_loaded, is_scrambled);
        }
    }
    scrambled
}
