//! The profiler's probes: one for each straight run of instructions, and one for each access to memory.
//!
//! They count the instructions of a card and not of PTX, as far as [`super::listing`], [`super::predicate`] and
//! [`super::merge`] can tell what its compiler would do.

use std::ops::Range;

use rustc_hash::FxHashSet;
use simgpu_abi::{AccessKind, Instruction, ProbeKind, Route, Work};

use super::Table;
use super::listing::{Line, Listing};
use super::merge::{Merged, merge};
use super::predicate::predicate;
use super::waiting::idle_blocks;
use crate::{BlockId, Drain, Function, Inst, Op, Pure, SharedLayout, Space, Terminator, Type};

pub fn insert(f: &mut Function, shared: &SharedLayout, table: &mut Table) {
    table.probes.depends_on_order |= depends_on_order(f);
    table.probes.reads_clock |= f.insts().any(|inst| matches!(inst.op, Op::Clock | Op::Timer));
    let idle = idle_blocks(f);
    let mut listing = Listing::new(f);
    let merged = merge(f, shared, &mut listing);
    let arms = predicate(f, &mut listing);
    let numbers = number(f, &mut listing, &arms, table);
    let is_arm: FxHashSet<BlockId> = arms.iter().flatten().copied().collect();

    for &id in &listing.order {
        let own = &numbers[id.index()];
        let run_kind = if is_arm.contains(&id) { ProbeKind::Enabled } else { ProbeKind::Run };
        let (mut unreported, first_probe) = (own.start, table.probes.all.len());
        let mut insts = Vec::new();
        for (inst, owner) in std::mem::take(&mut f[id].insts).into_iter().zip(&listing.owners[id.index()]) {
            if let Some((owner, Some(number))) = owner.map(|owner| (owner, listing.lines[owner].number)) {
                // Other warps, other functions and the clock see what the warp has done so far.
                let ends_run =
                    matches!(inst.op, Op::Barrier(_) | Op::Call(_) | Op::CallIndirect | Op::Clock | Op::Timer);
                if ends_run && (unreported..own.end).contains(&number) {
                    let run = run_kind(std::mem::replace(&mut unreported, number + 1)..number + 1);
                    insts.push(table.insert(run, &[], inst.loc, Drain::IfFull));
                }
                insts.extend(access(f, &inst, &listing.lines[owner], merged.get(&owner), table).into_iter().flatten());
            }
            insts.extend((!matches!(inst.op, Op::Mark(_))).then_some(inst));
        }
        let end = arms[id.index()].last().map_or(own.end, |arm| numbers[arm.index()].end);
        if unreported < end {
            let branches = listing.branch(id).is_some_and(|line| !listing.lines[line].free);
            let condition = match f[id].end {
                Terminator::Branch(condition, _) if branches => Some(condition),
                _ => None,
            };
            insts.push(table.insert(run_kind(unreported..end), condition.as_slice(), f[id].end_loc, Drain::IfFull));
        }
        table.probes.all[first_probe..].iter_mut().for_each(|probe| probe.idle = idle.contains(&id));
        f[id].insts = insts;
    }
}

fn depends_on_order(f: &Function) -> bool {
    // A result is first copied to its register.
    let is_copy = |inst: &&Inst| inst.op == Op::Pure(Pure::Copy);
    let atomics = f.insts().filter(|inst| matches!(inst.op, Op::Atomic(Space::Global | Space::Generic, _)));
    let results: FxHashSet<_> = atomics.map(|inst| inst.results[0]).collect();
    let copies = f.insts().filter(is_copy).filter(|copy| results.contains(&copy.args[0]));
    let registers: FxHashSet<_> = copies.map(|copy| copy.results[0]).collect();
    f.uses().any(|value| registers.contains(&value))
}

/// Enters the lines that are not free in the table, each block's followed by those that it predicates.
/// Returns each block's numbers.
fn number(f: &Function, listing: &mut Listing, arms: &[Vec<BlockId>], table: &mut Table) -> Vec<Range<u32>> {
    let mut numbers: Vec<Option<Range<u32>>> = vec![None; f.blocks.len()];
    for &id in listing.order.iter().flat_map(|id| [id].into_iter().chain(&arms[id.index()])) {
        numbers[id.index()].get_or_insert_with(|| {
            let first = table.probes.instructions.len() as u32;
            for line in listing.lines[listing.starts[id.index()].clone()].iter_mut().filter(|line| !line.free) {
                let Line { class, predicated, .. } = *line;
                let instruction = Instruction { class, location: table.location(line.loc), predicated, needs: vec![] };
                line.number = Some(table.probes.instructions.len() as u32);
                table.probes.instructions.push(instruction);
            }
            first..table.probes.instructions.len() as u32
        });
    }
    for (line, needs) in listing.lines.iter().zip(listing.needs(f)) {
        if let Some(number) = line.number {
            let needs = needs.into_iter().filter_map(|maker| listing.lines[maker].number);
            table.probes.instructions[number as usize].needs = needs.collect();
        }
    }
    numbers.into_iter().map(Option::unwrap_or_default).collect()
}

/// What reports `inst`, if it is the access to memory that `line` stands for.
fn access(f: &mut Function, inst: &Inst, line: &Line, merged: Option<&Merged>, table: &mut Table) -> Option<Vec<Inst>> {
    let (kind, space, data) = match (inst.op, line.class.work) {
        // A texture's descriptor is read in wider pieces than its texels, and a card does not read it from memory.
        (Op::Load(..), Work::Load(Route::Texture)) if inst.results.len() > 1 => return None,
        (Op::Load(space, _), Work::Load(_)) => (AccessKind::Read, space, &inst.results[..]),
        (Op::Store(space, _), Work::Store) => (AccessKind::Write, space, &inst.args[1..]),
        (Op::Atomic(space, _), Work::Atomic) => (AccessKind::Atomic, space, &inst.results[..]),
        _ => return None,
    };
    let (mut address, mut size) = (inst.args[0], f.ty(data[0]).bytes() * data.len() as u32);
    let mut insts = Vec::new();
    if let Some(merged) = merged {
        let [offset, start] = [(); 2].map(|()| f.new_value(Type::B32));
        insts.push(Inst::new(Op::Const(merged.offset as u64 & Type::B32.mask()), &[], &[offset], inst.loc));
        insts.push(Inst::new(Op::Pure(Pure::Add), &[address, offset], &[start], inst.loc));
        (address, size) = (start, merged.size);
    }
    let probe = ProbeKind::Access { instruction: line.number?, kind, space, size };
    insts.push(table.insert(probe, &[address], inst.loc, Drain::IfFull));
    Some(insts)
}
