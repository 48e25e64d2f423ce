//! Finds the state space of generic addresses, so that most accesses need no test at run time.

use super::dead::incoming;
use crate::{Function, Inst, Op, Pure, Space, Type, Value};

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// Not reached yet, and so no obstacle.
    Unseen,
    Window(Space),
    Unknown,
}

impl Origin {
    fn join(self, other: Origin) -> Origin {
        match (self, other) {
            (Origin::Unseen, only) | (only, Origin::Unseen) => only,
            _ if self == other => self,
            _ => Origin::Unknown,
        }
    }
}

fn origins(f: &Function) -> Vec<Origin> {
    let incoming = incoming(f);
    let mut origins = vec![Origin::Unseen; f.types.len()];
    f[Function::ENTRY].params.iter().for_each(|param| origins[param.index()] = Origin::Unknown);
    let mut changed = true;
    while std::mem::take(&mut changed) {
        let mut update = |origins: &mut [Origin], value: Value, origin: Origin| {
            let joined = origins[value.index()].join(origin);
            changed |= std::mem::replace(&mut origins[value.index()], joined) != joined;
        };
        for block in &f.blocks {
            for &param in &block.params {
                let all = incoming[param.index()].iter().map(|arg| origins[arg.index()]);
                let origin = all.fold(Origin::Unseen, Origin::join);
                update(&mut origins, param, origin);
            }
            for inst in &block.insts {
                let arg = |i: usize| origins[inst.args[i].index()];
                let origin = match inst.op {
                    Op::ToGeneric(space) => Origin::Window(space),
                    Op::Pure(Pure::Select) => arg(1).join(arg(2)),
                    Op::Pure(Pure::Add | Pure::Sub | Pure::Or) if arg(1) == Origin::Unknown => arg(0),
                    Op::Pure(Pure::Add) if arg(0) == Origin::Unknown => arg(1),
                    _ => Origin::Unknown,
                };
                inst.results.iter().for_each(|&result| update(&mut origins, result, origin));
            }
        }
    }
    origins
}

/// Does the arithmetic on pointers into one window in that window's own addresses. `f` is in SSA form, with its
/// blocks in reverse postorder.
pub fn narrow_addresses(f: &mut Function) {
    if !f.insts().any(|inst| matches!(inst.op, Op::ToGeneric(_))) {
        return;
    }
    let origins = origins(f);
    let window = |value: Value| if let Origin::Window(space) = origins[value.index()] { Some(space) } else { None };

    f.rewrite(|b, mut inst| {
        let narrowed = |b: &mut super::edit::Builder, arg: Value| match window(arg) {
            Some(space) => b.value(Op::FromGeneric(space), Type::B32, &[arg]),
            None if b.ty(arg) == Type::B64 => b.resize(arg, Type::B32),
            None => arg,
        };
        if let Op::Load(space, _) | Op::Store(space, _) | Op::Atomic(space, _) = &mut inst.op
            && *space == Space::Generic
            && let Some(known) = window(inst.args[0])
        {
            *space = known;
            inst.args[0] = narrowed(b, inst.args[0]);
        } else if let Op::Pure(_) = inst.op
            && let Some(space) = window(inst.results[0])
        {
            let args: Vec<Value> = inst.args.iter().map(|&arg| narrowed(b, arg)).collect();
            let offset = b.value(inst.op, Type::B32, &args);
            inst = Inst::new(Op::ToGeneric(space), &[offset], &inst.results, inst.loc);
        }
        b.insts.push(inst);
    });

    for id in f.block_ids() {
        for e in 0..f[id].end.edges().len() {
            let edge = f[id].end.edges()[e].clone();
            for (i, param) in f[edge.to].params.clone().into_iter().enumerate() {
                if let Some(space) = window(param) {
                    let offset = f.append(id).value(Op::FromGeneric(space), Type::B32, &[edge.args[i]]);
                    f[id].end.edges_mut()[e].args[i] = offset;
                }
            }
        }
    }
    for id in f.block_ids() {
        for (i, param) in f[id].params.clone().into_iter().enumerate() {
            if let Some(space) = window(param) {
                let offset = f.new_value(Type::B32);
                let widen = Inst::new(Op::ToGeneric(space), &[offset], &[param], f[id].end_loc);
                f[id].params[i] = offset;
                f[id].insts.insert(0, widen);
            }
        }
    }
}

/// For a kernel that never makes a generic address of a window: all its generic addresses are global.
pub fn assume_global(f: &mut Function) {
    for inst in f.blocks.iter_mut().flat_map(|block| &mut block.insts) {
        if let Op::Load(space, _) | Op::Store(space, _) | Op::Atomic(space, _) = &mut inst.op
            && *space == Space::Generic
        {
            *space = Space::Global;
        }
    }
}
