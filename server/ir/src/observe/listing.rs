//! Recovers a function's PTX instructions from its marks, and finds those that cost a card nothing.

use std::ops::Range;

use rustc_hash::FxHashMap;
use simgpu_abi::{Class, Route, Work};
use smallvec::SmallVec;

use crate::survey::{assignments, free_values, reverse_postorder};
use crate::{BlockId, Function, Inst, Loc, Op, Pure, Space, Special, Terminator};

/// One PTX instruction.
pub struct Line {
    pub class: Class,
    pub loc: Loc,
    /// A card's compiler would fold it into others, or drop it.
    pub free: bool,
    pub predicated: bool,
    /// The line that does its work, which is itself unless it has been merged.
    pub leader: usize,
    /// Its place in the kernel's table, once it has one.
    pub number: Option<u32>,
}

pub struct Listing {
    /// The reachable blocks, in reverse postorder.
    pub order: Vec<BlockId>,
    pub lines: Vec<Line>,
    /// By block: the lines that start in it.
    pub starts: Vec<Range<usize>>,
    /// By block and instruction: the line that it came from.
    pub owners: Vec<Vec<Option<usize>>>,
}

impl Listing {
    pub fn new(f: &Function) -> Listing {
        let order = reverse_postorder(f, Function::ENTRY, |_| true);
        let (assignments, immediate) = (assignments(f), free_values(f, &order));
        let costs = |work: Work, inst: &Inst| match (work, inst.op) {
            (_, Op::Special(Special::BlockSize(_) | Special::GridSize(_))) => false,
            (_, Op::Special(_) | Op::Clock | Op::Timer) => true,
            // A register that is assigned again has to be given its first value.
            (Work::Move, Op::Pure(Pure::Copy)) => {
                immediate[inst.args[0].index()] && assignments[inst.results[0].index()] > 1
            }
            (Work::Move, _) => false,
            // Any instruction can take an operand from a fixed place in a constant bank.
            (Work::Load(Route::Constant), Op::Load(..)) | (_, Op::Load(Space::Param, _)) => {
                !immediate[inst.args[0].index()]
            }
            (_, op) => matches!(op, Op::Load(..) | Op::Store(..)),
        };

        let mut lines: Vec<Line> = Vec::new();
        let (mut starts, mut owners) = (vec![0..0; f.blocks.len()], vec![Vec::new(); f.blocks.len()]);
        let mut latest = FxHashMap::default();
        for &id in &order {
            let first = lines.len();
            for inst in &f[id].insts {
                if let Op::Mark(class) = inst.op {
                    let free = matches!(class.work, Work::Move | Work::Load(_) | Work::Store);
                    let (loc, leader) = (inst.loc, lines.len());
                    latest.insert(loc, leader);
                    lines.push(Line { class, loc, free, predicated: false, leader, number: None });
                }
                // What comes before a block's first mark is the rest of an instruction that has branches of its own.
                let owner = latest.get(&inst.loc).copied();
                if let Some(line) = owner.map(|owner| &mut lines[owner]) {
                    line.free &= !costs(line.class.work, inst);
                }
                owners[id.index()].push(owner);
            }
            starts[id.index()] = first..lines.len();
        }
        Listing { order, lines, starts, owners }
    }

    /// The branch instruction that ends a block, if one does.
    pub fn branch(&self, block: BlockId) -> Option<usize> {
        self.starts[block.index()].clone().last().filter(|&line| self.lines[line].class.work == Work::Branch)
    }

    /// For each line, the others that are not free and that made its operands.
    pub fn needs(&self, f: &Function) -> Vec<SmallVec<[usize; 4]>> {
        /// No instruction has more operands.
        const MOST: usize = 8;
        let add = |to: &mut SmallVec<[usize; 4]>, makers: &[usize]| {
            for maker in makers {
                if !to.contains(maker) && to.len() < MOST {
                    to.push(*maker);
                }
            }
        };
        let mut makers = vec![SmallVec::<[usize; 4]>::new(); f.types.len()];
        let mut needs = vec![SmallVec::new(); self.lines.len()];
        // The second pass sees what the first left in the registers of a loop.
        for &id in self.order.iter().chain(&self.order) {
            let mut own = SmallVec::<[crate::Value; 16]>::new();
            for (inst, owner) in f[id].insts.iter().zip(&self.owners[id.index()]) {
                let Some(line) = owner.map(|owner| self.lines[owner].leader) else { continue };
                if matches!(inst.op, Op::Mark(_)) {
                    own.clear();
                }
                for arg in inst.args.iter().filter(|arg| !own.contains(arg)) {
                    add(&mut needs[line], &makers[arg.index()]);
                }
                let made_by = if self.lines[line].free { needs[line].clone() } else { smallvec::smallvec![line] };
                inst.results.iter().for_each(|result| makers[result.index()] = made_by.clone());
                own.extend(inst.results.iter().copied());
            }
            if let (Terminator::Branch(condition, _), Some(line)) = (&f[id].end, self.branch(id)) {
                add(&mut needs[line], &makers[condition.index()]);
            }
        }
        needs
    }
}
