//! Inlining. Only recursive, indirect and very large calls remain.

use rustc_hash::FxHashMap;

use super::cfg::split_block;
use crate::{BlockId, FRAME_ALIGN, FuncId, Function, Inst, Loc, Module, Op, Pure, Terminator, Type, Value};

/// A function stops taking in its callees at this many instructions.
const SIZE_LIMIT: usize = 100_000;
/// Inlining stops once this many instructions and values have been copied. Each level of a chain of calls copies the rest.
const COPY_LIMIT: usize = 8_000_000;

/// A function with its callees copied in.
struct Absorbed {
    f: Function,
    size: usize,
    recursive: bool,
}

/// `root`, and then the functions that it may still call, each with its callees copied in. All are in register form.
pub fn inline(module: &Module, root: FuncId) -> Vec<(FuncId, Function)> {
    let reachable = module.reachable(root);
    let (mut done, mut room) = (FxHashMap::default(), COPY_LIMIT);
    let mut started = rustc_hash::FxHashSet::default();
    let mut stack: Vec<_> = reachable.iter().rev().map(|&id| (id, false)).collect();
    while let Some((id, callees_done)) = stack.pop() {
        if callees_done {
            // A callee that is still missing is further up this chain of calls, so recursion unrolls at most once.
            let f = absorb_callees(module[id].clone(), &done, &mut room);
            let (size, recursive) = (f.inst_count(), callees(&f).any(|callee| callee == id));
            done.insert(id, Absorbed { f, size, recursive });
        } else if started.insert(id) {
            stack.push((id, true));
            stack.extend(callees(&module[id]).map(|callee| (callee, false)));
        }
    }

    let mut functions = Vec::new();
    let (mut search, mut pointed_to) = (vec![root], reachable.into_iter().filter(|&id| module[id].address_taken));
    while let Some(id) = search.pop() {
        let Some(Absorbed { f, .. }) = done.remove(&id) else { continue };
        search.extend(callees(&f));
        if f.insts().any(|inst| inst.op == Op::CallIndirect) {
            search.extend(&mut pointed_to);
        }
        functions.push((id, f));
    }
    functions
}

impl Module {
    /// The same, in place.
    pub(crate) fn inline(&mut self, root: FuncId) {
        inline(self, root).into_iter().for_each(|(id, f)| self.functions[id.index()] = f);
    }
}

fn callees(f: &Function) -> impl Iterator<Item = FuncId> {
    f.insts().filter_map(|inst| if let Op::Call(callee) = inst.op { Some(callee) } else { None })
}

fn absorb_callees(mut f: Function, ready: &FxHashMap<FuncId, Absorbed>, room: &mut usize) -> Function {
    // Callees do not overlap in time, so all their frames start here.
    let frame_base = f.frame_bytes.next_multiple_of(FRAME_ALIGN);
    let mut size = f.inst_count();
    for id in f.block_ids() {
        for at in (0..f[id].insts.len()).rev() {
            let Op::Call(callee_id) = f[id].insts[at].op else { continue };
            let Some(Absorbed { f: callee, size: more, recursive }) = ready.get(&callee_id) else { continue };
            if !recursive
                && size + more <= SIZE_LIMIT
                && let Some(left) = room.checked_sub(more + callee.types.len())
            {
                (size, *room) = (size + more, left);
                f.frame_bytes = f.frame_bytes.max(frame_base.saturating_add(callee.frame_bytes)).min(u32::MAX / 2);
                copy_in(&mut f, id, at, callee, frame_base);
            }
        }
    }
    f
}

fn copy_in(f: &mut Function, block: BlockId, at: usize, callee: &Function, frame_base: u32) {
    let after = split_block(f, block, at + 1);
    let call = f[block].insts.pop().expect("the block was split just after the call");
    let (first_value, first_block) = (f.types.len() as u32, f.blocks.len() as u32);
    let renamed = |value: Value| Value(value.0 + first_value);
    let placed = |loc: Loc| if loc == Loc::default() { call.loc } else { loc };
    f.types.extend(&callee.types);

    for (&arg, &param) in call.args.iter().zip(&callee[Function::ENTRY].params) {
        f.append(block).copy(arg, renamed(param));
    }
    f[block].end = Terminator::Jump(BlockId(first_block).into());

    for source in &callee.blocks {
        let id = f.new_block();
        f[id].end_loc = placed(source.end_loc);
        let mut b = f.append(id);
        for inst in &source.insts {
            let mut inst = Inst { loc: placed(inst.loc), ..inst.clone() };
            inst.args.iter_mut().chain(&mut inst.results).for_each(|value| *value = renamed(*value));
            if inst.op == Op::FrameAddress {
                let frame = b.value(Op::FrameAddress, Type::B32, &[]);
                inst.args.extend([frame, b.constant(Type::B32, frame_base.into())]);
                inst.op = Op::Pure(Pure::Add);
            }
            b.insts.push(inst);
        }
        let mut end = source.end.clone();
        end.rewrite_uses(renamed);
        end.edges_mut().iter_mut().for_each(|edge| edge.to.0 += first_block);
        if let Terminator::Return(values) = &end {
            values.iter().zip(&call.results).for_each(|(&value, &result)| b.copy(value, result));
            end = Terminator::Jump(after.into());
        }
        f[id].end = end;
    }
}
