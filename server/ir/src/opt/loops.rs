//! Loops: finding them, and giving each one way in and one way round.

use super::cfg::{Cfg, split_edge};
use crate::{BlockId, Compare, Function, Op, Pure, Terminator, Type};

pub struct Loop {
    pub header: BlockId,
    /// Its stretch of [`Loops::order`], which starts with the header.
    pub span: std::ops::Range<usize>,
    /// The loop around it, as an index into [`Loops::all`].
    pub parent: Option<usize>,
}

pub struct Loops {
    /// Every reachable block, after all that lead to it other than by a back edge, with each loop in one piece.
    pub order: Vec<BlockId>,
    /// Each block's place in `order`.
    pub rank: Vec<usize>,
    /// Outer loops come before the loops in them.
    pub all: Vec<Loop>,
    /// By block, as an index into `all`.
    pub innermost: Vec<Option<usize>>,
}

impl Loops {
    pub fn new(cfg: &Cfg) -> Loops {
        Loops::within(cfg, usize::MAX).expect("no loops are that deep")
    }

    /// Gives up at loops that nest more than `depth` deep, since each level takes another pass.
    pub fn within(cfg: &Cfg, depth: usize) -> Option<Loops> {
        let count = cfg.preds.len();
        let mut loops =
            Loops { order: Vec::new(), rank: vec![0; count], all: Vec::new(), innermost: vec![None; count] };
        let mut depth_first = vec![0; count];
        for (i, block) in cfg.order.iter().enumerate() {
            depth_first[block.index()] = i;
        }

        // Each entry holds the blocks of one loop that are still to be placed, the next one last.
        let mut stack = vec![(None, cfg.order.iter().rev().copied().collect::<Vec<_>>())];
        let mut placed = vec![false; count];
        while let Some((around, waiting)) = stack.last_mut() {
            let around = *around;
            let Some(block) = waiting.pop() else {
                stack.pop();
                continue;
            };
            if placed[block.index()] {
                continue;
            }
            placed[block.index()] = true;
            loops.rank[block.index()] = loops.order.len();
            loops.order.push(block);

            // The unplaced blocks that lead to this one are those of its cycle, as in Kosaraju's algorithm.
            let id = Some(loops.all.len());
            let mut members = Vec::new();
            let mut search = cfg.preds[block.index()].clone();
            let cyclic = search.iter().any(|&pred| pred == block || !placed[pred.index()]);
            while let Some(member) = search.pop() {
                if !placed[member.index()] && loops.innermost[member.index()] == around {
                    loops.innermost[member.index()] = id;
                    members.push(member);
                    search.extend(&cfg.preds[member.index()]);
                }
            }
            if cyclic && (!members.is_empty() || cfg.preds[block.index()].contains(&block)) {
                let start = loops.rank[block.index()];
                loops.innermost[block.index()] = id;
                loops.all.push(Loop { header: block, span: start..start + 1 + members.len(), parent: around });
                members.sort_by_key(|member| std::cmp::Reverse(depth_first[member.index()]));
                (stack.len() <= depth).then(|| stack.push((id, members)))?;
            }
        }
        Some(loops)
    }

    pub fn blocks(&self, of: &Loop) -> &[BlockId] {
        &self.order[of.span.clone()]
    }

    /// The loops that hold `block`, from the innermost.
    pub fn around(&self, block: BlockId) -> impl Iterator<Item = &Loop> {
        std::iter::successors(self.innermost[block.index()], |&id| self.all[id].parent).map(|id| &self.all[id])
    }

    pub fn contains(&self, of: &Loop, block: BlockId) -> bool {
        of.span.contains(&self.rank[block.index()])
    }
}

/// An edge, as its source and its index there.
pub type EdgeId = (BlockId, usize);

fn edges_into(f: &Function, cfg: &Cfg, to: BlockId) -> Vec<EdgeId> {
    let mut preds = cfg.preds[to.index()].clone();
    preds.sort();
    preds.dedup();
    let of = |pred: BlockId| f[pred].end.edges().iter().enumerate().filter(|e| e.1.to == to).map(move |e| (pred, e.0));
    preds.into_iter().flat_map(of).collect()
}

/// Gives every loop one edge in and one back edge. No block of `f` has parameters, but for the entry.
pub fn normalise(f: &mut Function) {
    while give_one_entry(f) {}

    // Values that are the same on all the merged edges then stay the same in all lanes.
    let cfg = Cfg::new(f);
    let loops = Loops::new(&cfg);
    for of in &loops.all {
        let (back, entering): (Vec<_>, Vec<_>) =
            edges_into(f, &cfg, of.header).into_iter().partition(|edge| loops.contains(of, edge.0));
        for edges in [back, entering].into_iter().filter(|edges| edges.len() > 1) {
            let merged = split_edge(f, edges[0].0, edges[0].1);
            edges[1..].iter().for_each(|&(from, i)| f[from].end.edges_mut()[i].to = merged);
        }
    }
}

/// Gives one entry to each outermost cycle that has several. Returns whether there was any.
fn give_one_entry(f: &mut Function) -> bool {
    let cfg = Cfg::new(f);
    let loops = Loops::new(&cfg);
    let mut changed_to = 0;
    for of in &loops.all {
        if of.span.start >= changed_to {
            let entered = |block: &BlockId| cfg.preds[block.index()].iter().any(|&pred| !loops.contains(of, pred));
            let entries: Vec<BlockId> = loops.blocks(of).iter().copied().filter(entered).collect();
            if entries.len() > 1 {
                put_switch_before(f, &cfg, &entries);
                changed_to = of.span.end;
            }
        }
    }
    changed_to > 0
}

fn put_switch_before(f: &mut Function, cfg: &Cfg, entries: &[BlockId]) {
    let choice = f.new_value(Type::B32);
    let switch = f.new_block();
    let mut test = switch;
    for (number, &entry) in entries.iter().enumerate() {
        for (from, i) in edges_into(f, cfg, entry) {
            let middle = split_edge(f, from, i);
            f.append(middle).emit(Op::Const(number as u64), &[], &[choice]);
            f[middle].end = Terminator::Jump(switch.into());
        }
        if number + 1 == entries.len() {
            f[test].end = Terminator::Jump(entry.into());
        } else {
            let chosen = f.append(test).with(Pure::Compare(Compare::Eq), choice, number as u64);
            let next = f.new_block();
            f[test].end = Terminator::Branch(chosen, [entry.into(), next.into()]);
            test = next;
        }
    }
}
