//! Simple facts about a function in register form.

use crate::{BlockId, Function, Op, Order, Pure, Space};

/// The blocks that `root` reaches through those that are `allowed`.
pub fn reverse_postorder(function: &Function, root: BlockId, allowed: impl Fn(BlockId) -> bool) -> Vec<BlockId> {
    let mut seen = std::collections::HashSet::from([root]);
    let mut stack = vec![(root, 0)];
    let mut order = Vec::new();
    while let Some((block, next)) = stack.pop() {
        let Some(edge) = function[block].end.edges().get(next) else {
            order.push(block);
            continue;
        };
        stack.push((block, next + 1));
        if allowed(edge.to) && seen.insert(edge.to) {
            stack.push((edge.to, 0));
        }
    }
    order.reverse();
    order
}

/// By value, how many instructions assign it.
pub fn assignments(function: &Function) -> Vec<u32> {
    let mut assignments = vec![0; function.types.len()];
    function.insts().flat_map(|inst| &inst.results).for_each(|result| assignments[result.index()] += 1);
    assignments
}

/// Values that a card reads from an immediate or a constant bank, and keeps in no register.
pub fn free_values(function: &Function, order: &[BlockId]) -> Vec<bool> {
    let assignments = assignments(function);
    let mut free = vec![false; function.types.len()];
    for inst in order.iter().flat_map(|&block| &function[block].insts) {
        let is_free = match inst.op {
            Op::Const(_) | Op::Load(Space::Param, Order::ReadOnly) | Op::VariableAddress(_) | Op::SharedAddress(_) => {
                true
            }
            Op::Pure(Pure::Copy | Pure::Add | Pure::Truncate | Pure::Extend(_)) => {
                inst.args.iter().all(|arg| free[arg.index()])
            }
            _ => false,
        };
        inst.results.iter().for_each(|result| free[result.index()] = is_free && assignments[result.index()] == 1);
    }
    free
}
