//! Ranks blocks so that running the lanes of lowest rank first makes a warp reconverge.
//!
//! The order is topological, with each loop contiguous. Lanes that go round again wait at a rank after the loop's
//! body, so that no lane starts a trip while another is still on the one before.

use std::collections::BTreeSet;

use crate::{BlockId, Function};

#[derive(Clone, Default)]
pub struct Ranks {
    /// By block.
    entry: Vec<u32>,
    /// By the first block of a loop: the rank of lanes that come back to it.
    repeat: Vec<u32>,
}

type Blocks = BTreeSet<BlockId>;

enum Task {
    /// A block, with those that it can both reach and be reached from.
    Component(BlockId, Blocks),
    EndOfLoop(BlockId),
}

impl Ranks {
    pub fn of(function: &Function) -> Ranks {
        let count = function.blocks.len();
        let mut predecessors = vec![Vec::new(); count];
        for from in function.block_ids() {
            function[from].end.edges().iter().for_each(|edge| predecessors[edge.to.index()].push(from));
        }
        let mut ranks = Ranks { entry: vec![0; count], repeat: vec![0; count] };
        let whole = function.block_ids().next().map(|entry| Task::Component(entry, function.block_ids().collect()));
        let mut tasks = Vec::from_iter(whole);
        let mut rank = 0;
        while let Some(task) = tasks.pop() {
            rank += 1;
            match task {
                Task::EndOfLoop(head) => ranks.repeat[head.index()] = rank,
                Task::Component(head, blocks) => {
                    ranks.entry[head.index()] = rank;
                    tasks.push(Task::EndOfLoop(head));
                    tasks.extend(components(function, &predecessors, head, &blocks).into_iter().rev());
                }
            }
        }
        ranks
    }

    pub fn at(&self, block: BlockId) -> u32 {
        self.entry[block.index()]
    }

    /// The rank of a lane that has just gone from one block to another.
    pub fn after(&self, from: BlockId, to: BlockId) -> u32 {
        if self.at(to) <= self.at(from) { self.repeat[to.index()] } else { self.at(to) }
    }
}

/// The strongly connected components of `blocks` without `head`, in topological order, by Kosaraju's algorithm.
fn components(function: &Function, predecessors: &[Vec<BlockId>], head: BlockId, blocks: &Blocks) -> Vec<Task> {
    let order = crate::survey::reverse_postorder(function, head, |block| blocks.contains(&block));
    let mut free: Blocks = order[1..].iter().copied().collect();
    let mut found = Vec::new();
    for &first in &order {
        let (mut members, mut pending) = (Blocks::new(), vec![first]);
        while let Some(block) = pending.pop() {
            if free.remove(&block) {
                members.insert(block);
                pending.extend(&predecessors[block.index()]);
            }
        }
        if !members.is_empty() {
            found.push(Task::Component(first, members));
        }
    }
    found
}
