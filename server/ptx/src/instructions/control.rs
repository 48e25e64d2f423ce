//! Branches, and the ways out of a function.

use simgpu_ir::{BlockId, Op, Terminator};

use crate::ast::Operand;
use crate::error::{Result, invalid};
use crate::lower::{Expr, Site, Symbol};
use crate::types::U32;

fn label<'b>(site: &Site<'_, 'b>, name: &'b str) -> Result<BlockId> {
    match site.symbol(name)? {
        Symbol::Label(block) => Ok(block),
        _ => Err(invalid(format!("`{name}` is not a label"))),
    }
}

pub fn bra(site: &Site) -> Result<()> {
    site.ignore(&[".uni"]);
    let Operand::Name(name) = site.operands[0] else { return Err(invalid("`bra` needs a label")) };
    let (builder, target) = (site.builder, label(site, name)?);
    let Some((condition, negated)) = site.split_guard()? else {
        builder.end(Terminator::Jump(target.into()));
        return Ok(());
    };
    let next = builder.new_block();
    let (then, otherwise) = if negated { (next, target) } else { (target, next) };
    builder.branch(condition, then, otherwise);
    builder.enter(next);
    Ok(())
}

/// `brx.idx`. An index beyond the list takes its last label.
pub fn brx(site: &Site) -> Result<()> {
    site.ignore(&[".idx", ".uni"]);
    let list = if let Operand::Name(name) = site.operands[1] { Some(site.symbol(name)?) } else { None };
    let Some(Symbol::Targets(names @ [_, ..])) = list else {
        return Err(invalid("`brx.idx` needs a `.branchtargets` list"));
    };
    let targets = names.iter().map(|name| label(site, name)).collect::<Result<Vec<_>>>()?;
    bisect(site.read(0, U32)?, 0, &targets);
    Ok(())
}

/// Branches on `index`, where `targets` are for the indices from `first`.
fn bisect(index: Expr, first: u64, targets: &[BlockId]) {
    let builder = index.builder;
    if let [only] = *targets {
        return builder.end(Terminator::Jump(only.into()));
    }
    let (low, high) = targets.split_at(targets.len() / 2);
    let middle = first + low.len() as u64;
    let (low_block, high_block) = (builder.new_block(), builder.new_block());
    builder.branch(index.below(middle), low_block, high_block);
    builder.enter(low_block);
    bisect(index, first, low);
    builder.enter(high_block);
    bisect(index, middle, high);
}

/// `ret` and `exit`.
pub fn leave(site: &Site) -> Result<()> {
    site.ignore(&[".uni"]);
    match site.name {
        "ret" => site.body.leave(),
        _ => site.builder.end(Terminator::Exit),
    }
    Ok(())
}

/// `trap` and `brkpt`.
pub fn trap(site: &Site) -> Result<()> {
    site.effect(Op::Trap, &[]);
    site.builder.end(Terminator::Exit);
    Ok(())
}

pub fn nanosleep(site: &Site) -> Result<()> {
    site.read(0, site.ty(|ty| ty == U32)?)?;
    site.effect(Op::Sleep, &[]);
    Ok(())
}

/// An instruction that only advises a cache, a profiler or a scheduler.
pub fn hint(site: &Site) -> Result<()> {
    site.take_all(|_| true);
    Ok(())
}
