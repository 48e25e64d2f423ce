//! The control-flow graph: order, dominators, and tidying.

use crate::{BlockId, Edge, Function, Inst, Op, Pure, Terminator};

/// The reachable part of a function's graph.
pub struct Cfg {
    /// Reverse postorder.
    pub order: Vec<BlockId>,
    /// One entry per edge, so a block may be listed twice.
    pub preds: Vec<Vec<BlockId>>,
}

impl Cfg {
    pub fn new(f: &Function) -> Cfg {
        let mut preds = vec![Vec::new(); f.blocks.len()];
        let mut order = Vec::new();
        let mut stack = vec![(Function::ENTRY, 0)];
        while let Some((block, next)) = stack.pop() {
            let Some(edge) = f[block].end.edges().get(next) else {
                order.push(block);
                continue;
            };
            stack.push((block, next + 1));
            if preds[edge.to.index()].is_empty() {
                stack.push((edge.to, 0));
            }
            preds[edge.to.index()].push(block);
        }
        order.reverse();
        Cfg { order, preds }
    }
}

pub struct Dominators {
    pub parent: Vec<BlockId>,
    /// The tree in preorder.
    pub preorder: Vec<BlockId>,
    /// The stretch of `preorder` that each block dominates.
    span: Vec<std::ops::Range<u32>>,
}

impl Dominators {
    /// The iterative algorithm of Cooper, Harvey and Kennedy.
    pub fn new(cfg: &Cfg) -> Dominators {
        let count = cfg.preds.len();
        let mut rank = vec![0; count];
        for (i, block) in cfg.order.iter().enumerate() {
            rank[block.index()] = i;
        }
        let mut parent = vec![Function::ENTRY; count];
        let mut known = vec![false; count];
        known[0] = true;
        // By block: the search that last climbed through it. That keeps a join of many edges from climbing again.
        let (mut climbed, mut search) = (vec![0; count], 0usize);
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in &cfg.order[1..] {
                let seen = cfg.preds[block.index()].iter().copied().filter(|pred| known[pred.index()]);
                search += 1;
                let common = seen.reduce(|mut a, mut b| {
                    while a != b && climbed[b.index()] != search {
                        let lower = if rank[a.index()] > rank[b.index()] { &mut a } else { &mut b };
                        climbed[lower.index()] = search;
                        *lower = parent[lower.index()];
                    }
                    a
                });
                let common = common.expect("a predecessor comes earlier in reverse postorder");
                changed |= !known[block.index()] || parent[block.index()] != common;
                (parent[block.index()], known[block.index()]) = (common, true);
            }
        }

        let mut size = vec![1; count];
        for block in cfg.order[1..].iter().rev() {
            size[parent[block.index()].index()] += size[block.index()];
        }
        let mut span = vec![0..0; count];
        let mut free = vec![1; count];
        let mut preorder = vec![Function::ENTRY; cfg.order.len()];
        span[0] = 0..size[0];
        for &block in &cfg.order[1..] {
            let start = free[parent[block.index()].index()];
            free[parent[block.index()].index()] += size[block.index()];
            free[block.index()] = start + 1;
            span[block.index()] = start..start + size[block.index()];
            preorder[start as usize] = block;
        }
        Dominators { parent, preorder, span }
    }

    pub fn dominates(&self, a: BlockId, b: BlockId) -> bool {
        self.span[a.index()].contains(&self.span[b.index()].start)
    }
}

/// Drops unreachable blocks, and numbers the rest in reverse postorder.
pub fn compact(f: &mut Function) {
    let order = Cfg::new(f).order;
    let mut renumbered = vec![BlockId(0); f.blocks.len()];
    for (i, block) in order.iter().enumerate() {
        renumbered[block.index()] = BlockId(i as u32);
    }
    f.blocks = order.iter().map(|&block| std::mem::take(&mut f[block])).collect();
    for edge in f.blocks.iter_mut().flat_map(|block| block.end.edges_mut()) {
        edge.to = renumbered[edge.to.index()];
    }
}

/// Joins straight lines of blocks, and skips empty ones. `f` is in SSA form.
pub fn tidy(f: &mut Function) {
    let cfg = Cfg::new(f);
    let alone = |block: BlockId| cfg.preds[block.index()].len() == 1;
    for &id in &cfg.order {
        while matches!(&f[id].end, Terminator::Jump(edge) if alone(edge.to)) {
            let Edge { to, args } = f[id].end.edges()[0].clone();
            let next = std::mem::take(&mut f[to]);
            let block = &mut f[id];
            for (&param, arg) in next.params.iter().zip(args) {
                block.insts.push(Inst::new(Op::Pure(Pure::Copy), &[arg], &[param], block.end_loc));
            }
            block.insts.extend(next.insts);
            (block.end, block.end_loc) = (next.end, next.end_loc);
        }
    }
    for &id in &cfg.order {
        for i in 0..f[id].end.edges().len() {
            let to = f[id].end.edges()[i].to;
            if let Terminator::Jump(onward) = &f[to].end
                && alone(to)
                && f[to].insts.is_empty()
                && f[to].params.is_empty()
            {
                f[id].end.edges_mut()[i] = onward.clone();
            }
        }
    }
    compact(f);
}

/// Puts an empty block on an edge, and returns it.
pub fn split_edge(f: &mut Function, from: BlockId, edge: usize) -> BlockId {
    let middle = f.new_block();
    let onward = std::mem::replace(&mut f[from].end.edges_mut()[edge], middle.into());
    (f[middle].end, f[middle].end_loc) = (Terminator::Jump(onward), f[from].end_loc);
    middle
}

/// Moves the instructions from `at` on, and the terminator, to a new block that the old one jumps to.
pub fn split_block(f: &mut Function, block: BlockId, at: usize) -> BlockId {
    let rest = f.new_block();
    f[rest].insts = f[block].insts.split_off(at);
    f[rest].end = std::mem::replace(&mut f[block].end, Terminator::Jump(rest.into()));
    f[rest].end_loc = f[block].end_loc;
    rest
}
