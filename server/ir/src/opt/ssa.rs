//! Into SSA form and out of it.

use super::cfg::{Cfg, Dominators, compact, split_edge};
use super::live::Liveness;
use super::loops::Loops;
use crate::{Block, BlockId, Edge, Function, Inst, Loc, Op, Terminator, Value, Values};

/// Renames values so that each is assigned once, adding block parameters where assignments meet.
pub fn construct(f: &mut Function) {
    compact(f);
    let cfg = Cfg::new(f);
    let mut live = Liveness::new(f, &cfg);
    let unset = std::mem::take(&mut live.live_in[0]);
    f[Function::ENTRY].insts.splice(..0, unset.iter().map(|&value| Inst::new(Op::Const(0), &[], &[value], Loc(0))));
    unset.iter().for_each(|value| live.assigned_in[value.index()].push(Function::ENTRY));

    let dominators = Dominators::new(&cfg);
    let frontiers = frontiers(&cfg, &dominators);
    let mut joined = vec![Values::new(); f.blocks.len()];
    let mut reached = vec![None; f.blocks.len()];
    for (value, mut search) in (0..).map(Value).zip(std::mem::take(&mut live.assigned_in)) {
        if search.len() < 2 {
            continue;
        }
        while let Some(block) = search.pop() {
            for &join in &frontiers[block.index()] {
                if reached[join.index()].replace(value) != Some(value) && live.is_live_in(value, join) {
                    joined[join.index()].push(value);
                    search.push(join);
                }
            }
        }
    }
    add_params(f, &joined);
    rename(f, &dominators);
}

/// Makes each block take the listed values as parameters, passed under their own names.
fn add_params(f: &mut Function, params: &[Values]) {
    for (block, own) in f.blocks.iter_mut().zip(params) {
        block.params.extend_from_slice(own);
        block.end.edges_mut().iter_mut().for_each(|edge| edge.args.extend_from_slice(&params[edge.to.index()]));
    }
}

fn frontiers(cfg: &Cfg, dominators: &Dominators) -> Vec<Vec<BlockId>> {
    let mut frontiers = vec![Vec::new(); cfg.preds.len()];
    for &join in &cfg.order {
        for &(mut block) in &cfg.preds[join.index()] {
            while block != dominators.parent[join.index()] && frontiers[block.index()].last() != Some(&join) {
                frontiers[block.index()].push(join);
                block = dominators.parent[block.index()];
            }
        }
    }
    frontiers
}

fn rename(f: &mut Function, dominators: &Dominators) {
    let old_types = std::mem::take(&mut f.types);
    let mut current = vec![Value(u32::MAX); old_types.len()];
    let mut shadowed: Vec<(Value, Value)> = Vec::new();
    let mut scopes: Vec<(BlockId, usize)> = Vec::new();
    for &id in &dominators.preorder {
        while let Some((_, mark)) = scopes.pop_if(|scope| !dominators.dominates(scope.0, id)) {
            shadowed.drain(mark..).rev().for_each(|(old, name)| current[old.index()] = name);
        }
        scopes.push((id, shadowed.len()));

        let mut define = |current: &mut [Value], values: &mut Values| {
            for value in values {
                let name = Value(f.types.len() as u32);
                f.types.push(old_types[value.index()]);
                shadowed.push((*value, std::mem::replace(&mut current[value.index()], name)));
                *value = name;
            }
        };
        let block = &mut f.blocks[id.index()];
        define(&mut current, &mut block.params);
        for inst in &mut block.insts {
            inst.args.iter_mut().for_each(|arg| *arg = current[arg.index()]);
            define(&mut current, &mut inst.results);
        }
        block.end.rewrite_uses(|value| current[value.index()]);
    }
}

/// Makes every value that outlives its loop pass through a parameter at the loop's exit.
/// Lanes leave at different times, and that parameter is where each one's last value is kept.
pub fn close_loops(f: &mut Function) {
    part_loops(f);
    let cfg = Cfg::new(f);
    let loops = Loops::new(&cfg);
    let live = Liveness::new(f, &cfg);
    let mut escaping = vec![Values::new(); f.blocks.len()];
    for &from in cfg.order.iter().filter(|from| loops.innermost[from.index()].is_some()) {
        for to in f[from].end.edges().iter().map(|edge| edge.to) {
            let Some(left) = loops.around(from).take_while(|of| !loops.contains(of, to)).last() else { continue };
            let escapes = |value: &&Value| loops.contains(left, live.assigned_in[value.index()][0]);
            escaping[to.index()].extend(live.live_in[to.index()].iter().filter(escapes).copied());
        }
    }
    for values in &mut escaping {
        values.sort();
        values.dedup();
    }
    add_params(f, &escaping);
    construct(f);
}

/// Puts a block before each loop that is entered straight from another. What closes the first loop would otherwise be
/// defined in the second, and leave that one open.
fn part_loops(f: &mut Function) {
    let cfg = Cfg::new(f);
    let loops = Loops::new(&cfg);
    for of in &loops.all {
        let entering = || cfg.preds[of.header.index()].iter().filter(|&&pred| !loops.contains(of, pred));
        if !entering().any(|&pred| loops.around(pred).next().is_some_and(|other| !loops.contains(other, of.header))) {
            continue;
        }
        let (between, header) = (f.new_block(), f[of.header].params.clone());
        let params: Values = header.into_iter().map(|param| f.new_value(f.ty(param))).collect();
        let end = Terminator::Jump(Edge { to: of.header, args: params.clone() });
        f[between] = Block { params, insts: Vec::new(), end, end_loc: f[of.header].end_loc };
        for &pred in entering() {
            f[pred].end.edges_mut().iter_mut().filter(|edge| edge.to == of.header).for_each(|edge| edge.to = between);
        }
    }
}

/// Replaces block parameters by copies, so that edges can be moved freely. The entry keeps its own.
pub fn destruct(f: &mut Function) {
    let mut carriers = vec![Values::new(); f.blocks.len()];
    for id in f.block_ids().skip(1) {
        let params = std::mem::take(&mut f[id].params);
        let rest = std::mem::take(&mut f[id].insts);
        for param in params {
            let carrier = f.new_value(f.ty(param));
            carriers[id.index()].push(carrier);
            f.append(id).copy(carrier, param);
        }
        f[id].insts.extend(rest);
    }
    for id in f.block_ids() {
        for i in 0..f[id].end.edges().len() {
            let edge = &mut f[id].end.edges_mut()[i];
            let (to, args) = (edge.to, std::mem::take(&mut edge.args));
            let twin = f[id].end.edges()[i + 1..].iter().any(|other| other.to == to);
            let from = if twin && !args.is_empty() { split_edge(f, id, i) } else { id };
            args.iter().zip(&carriers[to.index()]).for_each(|(&arg, &carrier)| f.append(from).copy(arg, carrier));
        }
    }
}

/// Checks that each value is assigned once, before every use on every path, and that edges fit their targets.
pub fn check(f: &Function) -> Result<(), String> {
    let cfg = Cfg::new(f);
    if let Some(value) = Liveness::new(f, &cfg).live_in[0].first() {
        return Err(format!("{value:?} may be used before it is assigned"));
    }
    let mut assigned = vec![false; f.types.len()];
    for block in cfg.order.iter().map(|&id| &f[id]) {
        for value in block.params.iter().chain(block.insts.iter().flat_map(|inst| &inst.results)) {
            if std::mem::replace(&mut assigned[value.index()], true) {
                return Err(format!("{value:?} is assigned twice"));
            }
        }
        for edge in block.end.edges() {
            if !edge.args.iter().map(|&arg| f.ty(arg)).eq(f[edge.to].params.iter().map(|&param| f.ty(param))) {
                return Err(format!("an edge does not fit the parameters of {:?}", edge.to));
            }
        }
    }
    Ok(())
}
