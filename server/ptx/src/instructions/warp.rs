//! Barriers, and the instructions that work across a warp.

use simgpu_ir::Type::{B1, B32};
use simgpu_ir::{Barrier, Collective, Compare, Op, Pure, Sign, Special};

use super::{is_wide, is_word};
use crate::error::Result;
use crate::lower::{Expr, Site};
use crate::types::{PRED, U32};

/// How many barriers a block has.
const BARRIERS: u64 = 16;

/// Waits for the lanes that the operand at `index` names, and gives their mask.
fn synchronise<'b>(site: &Site<'_, 'b>, index: usize) -> Result<Expr<'b>> {
    site.ignore(&[".sync"]);
    let members = site.read(index, U32)?;
    site.effect(Op::WarpSync, &[members]);
    Ok(members)
}

/// The same, for an instruction that also has an older form with no mask.
fn synchronise_if_asked<'b>(site: &Site<'_, 'b>, index: usize) -> Result<Option<Expr<'b>>> {
    site.has(".sync").then(|| synchronise(site, index)).transpose()
}

fn ballot(predicate: Expr) -> Expr {
    predicate.builder.op(Op::Ballot, &[predicate], B32)
}

/// `bar` and `barrier`.
pub fn barrier(site: &Site) -> Result<()> {
    if site.has(".warp") {
        return synchronise(site, 0).map(drop);
    }
    if site.has(".cluster") {
        return Err(site.refuse("needs a later GPU than any that is simulated"));
    }
    site.ignore(&[".cta", ".aligned"]);
    let kind = site.one_of(&[(".sync", Barrier::Sync), (".arrive", Barrier::Arrive), (".red", Barrier::Count)])?;
    // A reduction has a destination before the barrier's operands, and a predicate after them.
    let first = usize::from(kind == Barrier::Count);
    let id = site.read(first, U32)? & (BARRIERS - 1);
    let threads = if site.operands.len() > 1 + 2 * first { site.read(first + 1, U32)? } else { id.with(0) };
    if kind != Barrier::Count {
        site.effect(Op::Barrier(kind), &[id, threads]);
        return Ok(());
    }
    let predicate = site.read(site.operands.len() - 1, PRED)?;
    let count = |predicate| site.builder.op(Op::Barrier(kind), &[id, threads, predicate], B32);
    match site.one_of(&[(".popc", None), (".and", Some(true)), (".or", Some(false))])? {
        None => site.write(site.ty(is_word)?, count(predicate)),
        Some(true) => site.write(site.ty(|ty| ty == PRED)?, count(!predicate).equals(0)),
        Some(false) => site.write(site.ty(|ty| ty == PRED)?, count(predicate).differs(0)),
    }
}

pub fn vote<'b>(site: &Site<'_, 'b>) -> Result<()> {
    let members = synchronise_if_asked(site, 2)?;
    let votes = |predicate: Expr<'b>| members.map_or_else(|| ballot(predicate), |members| ballot(predicate) & members);
    let predicate = site.read(1, PRED)?;
    if site.has(".ballot") {
        return site.write(site.ty(is_word)?, votes(predicate));
    }
    let answer = match site.one_of(&[(".any", Some(false)), (".all", Some(true)), (".uni", None)])? {
        Some(false) => votes(predicate).differs(0),
        Some(true) => votes(!predicate).equals(0),
        None => votes(predicate).equals(0) | votes(!predicate).equals(0),
    };
    site.write(site.ty(|ty| ty == PRED)?, answer)
}

fn active<'b>(site: &Site<'_, 'b>) -> Expr<'b> {
    ballot(site.builder.constant(B1, 1))
}

pub fn activemask(site: &Site) -> Result<()> {
    site.write(site.ty(is_word)?, active(site))
}

#[derive(Clone, Copy, PartialEq)]
enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}

pub fn shfl(site: &Site) -> Result<()> {
    let modes =
        [(".up", Shuffle::Up), (".down", Shuffle::Down), (".bfly", Shuffle::Butterfly), (".idx", Shuffle::Index)];
    let (ty, mode) = (site.ty(is_word)?, site.one_of(&modes)?);
    synchronise_if_asked(site, 4)?;
    let [value, b, c] = site.sources(ty)?;
    let lane = site.builder.op(Op::Special(Special::Lane), &[], B32);
    let (b, segment) = (b & 31, c >> 8 & 31);
    let start = lane & segment;
    let bound = start | c & 31 & !segment;
    let source = match mode {
        Shuffle::Up => lane - b,
        Shuffle::Down => lane + b,
        Shuffle::Butterfly => lane ^ b,
        Shuffle::Index => start | b & !segment,
    };
    let (low, high) = if mode == Shuffle::Up { (bound, source) } else { (source, bound) };
    let inside = low.binary(Pure::Compare(Compare::Le(Sign::Signed)), high);
    site.write_pair(ty, site.builder.op(Op::Shuffle, &[value, inside.select(source, lane)], B32), || inside)
}

/// `match`.
pub fn matching(site: &Site) -> Result<()> {
    let (ty, members) = (site.ty(is_wide)?, synchronise(site, 2)?);
    let same = site.builder.op(Op::Collective(Collective::Match), &[site.read(1, ty)?, members], B32);
    if site.one_of(&[(".any", true), (".all", false)])? {
        return site.write(U32, same);
    }
    let all = same.equals(active(site) & members);
    site.write_pair(U32, all.select(same, 0), || all)
}

pub fn redux(site: &Site) -> Result<()> {
    let (ty, members) = (site.ty(is_word)?, synchronise(site, 2)?);
    let op = site.one_of(&[
        (".add", Collective::Add),
        (".min", Collective::Min(ty.sign())),
        (".max", Collective::Max(ty.sign())),
        (".and", Collective::And),
        (".or", Collective::Or),
        (".xor", Collective::Xor),
    ])?;
    site.write(ty, site.builder.op(Op::Collective(op), &[site.read(1, ty)?, members], B32))
}
