//! Guesses which blocks hardly ever run.
//!
//! `sin`, `cos` and their like have a long and slow way to reduce a huge argument, and it is inlined at every call.

use super::cfg::{Cfg, Dominators};
use crate::FloatCompare::{Le, Lt};
use crate::{Block, Function, Op, Pure, Terminator, Type, Value};

const HUGE: f64 = 65536.0;

/// By block: whether it only runs for floats of a huge magnitude.
pub fn blocks(f: &Function, cfg: &Cfg) -> Vec<bool> {
    let (defs, constants) = (f.definitions(), f.constants());
    let number = |value: Value| match (f.ty(value), constants[value.index()]?) {
        (Type::B32, bits) => Some(f32::from_bits(bits as u32).into()),
        (_, bits) => Some(f64::from_bits(bits)),
    };
    let for_huge = |block: &Block| {
        let Terminator::Branch(on, edges) = &block.end else { return None };
        let test = defs[on.index()].filter(|def| matches!(def.op, Op::Pure(Pure::FCompare(Lt | Le))))?;
        let is_magnitude = |arg: &Value| defs[arg.index()].is_some_and(|def| def.op == Op::Pure(Pure::FAbs));
        let other = 1 - test.args.iter().position(is_magnitude)?;
        let to = edges[other].to;
        (cfg.preds[to.index()].len() == 1 && number(test.args[other])? >= HUGE).then_some(to)
    };
    let mut cold = vec![false; f.blocks.len()];
    f.blocks.iter().filter_map(for_huge).for_each(|id| cold[id.index()] = true);
    if cold.contains(&true) {
        let dominators = Dominators::new(cfg);
        for &id in &dominators.preorder[1..] {
            cold[id.index()] |= cold[dominators.parent[id.index()].index()];
        }
    }
    cold
}
