//! Removing instructions and block parameters that do nothing, on SSA.

use super::cfg::Cfg;
use crate::{Function, Inst, Op, Pure, Terminator, Value, Values};

/// For each value that is a block parameter, the values that edges pass to it.
pub fn incoming(f: &Function) -> Vec<Values> {
    let mut incoming = vec![Values::new(); f.types.len()];
    for edge in f.blocks.iter().flat_map(|block| block.end.edges()) {
        f[edge.to].params.iter().zip(&edge.args).for_each(|(param, &arg)| incoming[param.index()].push(arg));
    }
    incoming
}

fn retain_params(f: &mut Function, keep: impl Fn(Value) -> bool) {
    let kept: Vec<Vec<bool>> = f.blocks.iter().map(|block| block.params.iter().map(|&p| keep(p)).collect()).collect();
    for (i, block) in f.blocks.iter_mut().enumerate() {
        block.params.retain(|param| i == 0 || keep(*param));
        for edge in block.end.edges_mut() {
            let mut kept = kept[edge.to.index()].iter();
            edge.args.retain(|_| kept.next() == Some(&true));
        }
    }
}

/// Turns each parameter that can only ever hold one value into a copy of it.
pub fn remove_trivial_params(f: &mut Function) {
    let incoming = incoming(f);
    let order = Cfg::new(f).order;
    let mut same: Vec<Value> = (0..f.types.len() as u32).map(Value).collect();
    let root = |same: &[Value], mut value: Value| {
        while same[value.index()] != value {
            value = same[value.index()];
        }
        value
    };
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &param in order[1..].iter().flat_map(|&id| &f[id].params) {
            let mut others = incoming[param.index()].iter().map(|&arg| root(&same, arg)).filter(|&arg| arg != param);
            if same[param.index()] == param
                && let Some(only) = others.next()
                && others.all(|other| other == only)
            {
                same[param.index()] = only;
                changed = true;
            }
        }
    }
    for block in &mut f.blocks {
        let copies = block.params.iter().filter(|&&param| same[param.index()] != param);
        let copies =
            copies.map(|&param| Inst::new(Op::Pure(Pure::Copy), &[root(&same, param)], &[param], block.end_loc));
        block.insts.splice(..0, copies);
    }
    retain_params(f, |param| same[param.index()] == param);
}

pub fn remove_dead(f: &mut Function) {
    let (incoming, defs) = (incoming(f), f.definitions());
    let mut search: Vec<Value> =
        f.insts().filter(|inst| !inst.op.is_removable()).flat_map(|i| i.args.clone()).collect();
    for block in &f.blocks {
        match &block.end {
            Terminator::Branch(condition, _) => search.push(*condition),
            Terminator::Return(values) => search.extend(values),
            _ => {}
        }
    }
    let mut needed = vec![false; f.types.len()];
    while let Some(value) = search.pop() {
        if !std::mem::replace(&mut needed[value.index()], true) {
            search.extend(defs[value.index()].map_or(&incoming[value.index()], |def| &def.args));
        }
    }
    for block in &mut f.blocks {
        block.insts.retain(|inst| !inst.op.is_removable() || inst.results.iter().any(|result| needed[result.index()]));
    }
    retain_params(f, |param| needed[param.index()]);
}
