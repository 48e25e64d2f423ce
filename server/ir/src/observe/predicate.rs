//! A card's compiler replaces a branch around a few instructions by a predicate on each. The warp then issues them
//! all, and does not diverge.

use simgpu_abi::Work;

use super::listing::Listing;
use crate::{BlockId, Function, Terminator};

/// The CUDA C Programming Guide's limit for a condition that may split a warp.
const MOST_PREDICATED: usize = 7;

/// Marks the lines that are predicated. Returns, by block, the blocks whose lines are issued after its own.
pub fn predicate(f: &Function, listing: &mut Listing) -> Vec<Vec<BlockId>> {
    let mut entries = vec![0; f.blocks.len()];
    listing.order.iter().flat_map(|&id| f[id].end.edges()).for_each(|edge| entries[edge.to.index()] += 1);
    // The blocks that one side of a branch has to itself, and where it then goes.
    let arm = |mut at: BlockId| {
        let mut blocks = Vec::new();
        while let (1, Terminator::Jump(edge)) = (entries[at.index()], &f[at].end) {
            blocks.push(std::mem::replace(&mut at, edge.to));
        }
        (blocks, at)
    };

    let mut arms = vec![Vec::new(); f.blocks.len()];
    for id in listing.order.clone() {
        let Terminator::Branch(_, edges) = &f[id].end else { continue };
        let [(first, join), (second, other_join)] = edges.each_ref().map(|edge| arm(edge.to));
        let branch = listing.branch(id);
        if let Some(line) = branch.filter(|_| edges.iter().any(|edge| only_exits(f, listing, edge.to))) {
            listing.lines[line].class.work = Work::Exit;
            continue;
        }
        let blocks = [first, second].concat();
        let lines: Vec<usize> = blocks.iter().flat_map(|block| listing.starts[block.index()].clone()).collect();
        let kept = || lines.iter().map(|&line| &listing.lines[line]).filter(|line| !line.free);
        let works: Vec<Work> = kept().map(|line| line.class.work).filter(|&work| work != Work::Branch).collect();
        let plain = |work: &Work| !matches!(work, Work::Barrier | Work::Call | Work::Divide | Work::FloatDivide);
        if join == other_join && works.len() <= MOST_PREDICATED && works.iter().all(plain) {
            for line in lines.into_iter().chain(branch) {
                let line = &mut listing.lines[line];
                line.predicated = true;
                line.free |= line.class.work == Work::Branch;
            }
            arms[id.index()] = blocks;
        }
    }
    arms
}

/// A branch to such a block becomes a predicated exit.
fn only_exits(f: &Function, listing: &Listing, block: BlockId) -> bool {
    let lines = &listing.lines[listing.starts[block.index()].clone()];
    f[block].end == Terminator::Exit && lines.iter().all(|line| line.free || line.class.work == Work::Exit)
}
