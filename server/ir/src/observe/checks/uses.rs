//! What becomes of each value of a function in register form, whichever assignment made it.

use crate::{AtomicOp, Function, Inst, Op, Pure, Value};

pub struct Uses<'a> {
    /// By value.
    pub assignments: Vec<Vec<&'a Inst>>,
    used: Vec<bool>,
    computed_with: Vec<bool>,
    expected: Vec<bool>,
}

/// Whether it only moves bits about, as packing and unpacking fields do.
fn moves(op: Op) -> bool {
    use Pure::*;
    matches!(op, Op::Shuffle | Op::Pure(Copy | Select | Truncate | Extend(_) | Shl | Shr(_) | And | Or))
}

impl<'a> Uses<'a> {
    pub fn new(f: &'a Function) -> Self {
        let mut assignments = vec![Vec::new(); f.types.len()];
        for inst in f.insts() {
            inst.results.iter().for_each(|result| assignments[result.index()].push(inst));
        }
        // The values from which operations that pass `through` make any of `ends`.
        let sources = |mut ends: Vec<Value>, through: fn(Op) -> bool| {
            let mut found = vec![false; f.types.len()];
            while let Some(value) = ends.pop() {
                if !std::mem::replace(&mut found[value.index()], true) {
                    let makers = assignments[value.index()].iter().filter(|inst| through(inst.op));
                    ends.extend(makers.flat_map(|inst| &inst.args));
                }
            }
            found
        };
        let operands = |of: &dyn Fn(&Inst) -> &[Value]| -> Vec<Value> { f.insts().flat_map(of).copied().collect() };
        let with_ends = |mut values: Vec<Value>| {
            values.extend(f.blocks.iter().flat_map(|block| block.end.uses()));
            values
        };
        let effects = operands(&|inst| if inst.op.is_pure() { &[] } else { &inst.args });
        let computations = operands(&|inst| match inst.op {
            Op::Store(..) => &inst.args[..1],
            op if moves(op) => &[],
            _ => &inst.args,
        });
        let guesses = operands(&|inst| match inst.op {
            Op::Atomic(_, AtomicOp::CompareSwap) => &inst.args[1..2],
            _ => &[],
        });
        Uses {
            used: sources(with_ends(effects), Op::is_pure),
            computed_with: sources(with_ends(computations), moves),
            expected: sources(guesses, moves),
            assignments,
        }
    }

    pub fn is_used(&self, value: Value) -> bool {
        self.used[value.index()]
    }

    /// Whether nothing but stores depend on it.
    pub fn is_only_copied(&self, value: Value) -> bool {
        !self.computed_with[value.index()]
    }

    /// Whether a compare-and-swap expects it.
    pub fn is_guess(&self, value: Value) -> bool {
        self.expected[value.index()]
    }

    /// Whether it is a literal zero, masked or not.
    pub fn is_zero(&self, value: Value) -> bool {
        let only = |value: Value| Some(&self.assignments[value.index()]).filter(|all| all.len() == 1).map(|all| all[0]);
        let literal = |value| only(value).is_some_and(|inst| inst.op == Op::Const(0));
        literal(value) || only(value).is_some_and(|inst| inst.op == Op::Pure(Pure::And) && literal(inst.args[0]))
    }
}
