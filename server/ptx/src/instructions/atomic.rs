//! `atom` and `red`.

use simgpu_ir::{AtomicOp, Op, Order, Round, Space, Type};

use super::float::{unpack, widen};
use super::memory::{address, is_shared_with_others};
use crate::error::{Result, invalid};
use crate::lower::{Address, Expr, Exprs, Site, join};
use crate::types::{F16, F16X2, Ty};

pub fn atomic(site: &Site) -> Result<()> {
    if site.lanes() > 1 {
        return Err(site.refuse("is not supported on vectors"));
    }
    let ty = site.ty(|ty| ty.is_float() || (ty.is_integer() && ty.width > Type::B8))?;
    let op = if ty.is_float() {
        site.one_of(&[(".add", AtomicOp::FAdd)])?
    } else if ty.width == Type::B16 {
        site.one_of(&[(".cas", AtomicOp::CompareSwap)])?
    } else {
        site.one_of(&[
            (".add", AtomicOp::Add),
            (".min", AtomicOp::Min(ty.sign())),
            (".max", AtomicOp::Max(ty.sign())),
            (".and", AtomicOp::And),
            (".or", AtomicOp::Or),
            (".xor", AtomicOp::Xor),
            (".exch", AtomicOp::Exchange),
            (".cas", AtomicOp::CompareSwap),
            (".inc", AtomicOp::Increment),
            (".dec", AtomicOp::Decrement),
        ])?
    };
    is_shared_with_others(site);
    let first = usize::from(site.name == "atom");
    let (Address::Memory(space, address), false) = address(site, first)? else {
        return Err(invalid("parameters and constants have no atomic operations"));
    };
    let operand = site.read(first + 1, ty)?;
    let old = if ty == F16 || ty == F16X2 {
        site.ignore(&[".noftz"]);
        add_halves(space, address, ty, operand)
    } else if op == AtomicOp::CompareSwap {
        site.builder.op(Op::Atomic(space, op), &[address, operand, site.read(first + 2, ty)?], ty.width)
    } else {
        site.builder.op(Op::Atomic(space, op), &[address, operand], ty.width)
    };
    if first == 1 { site.write(ty, old) } else { Ok(()) }
}

/// Adds by compare-and-swap, until that succeeds.
fn add_halves<'b>(space: Space, address: Expr<'b>, ty: Ty, operand: Expr<'b>) -> Expr<'b> {
    let builder = address.builder;
    let seen = builder.op(Op::Load(space, Order::Volatile), &[address], ty.width);
    let (again, done) = (builder.new_block(), builder.new_block());
    builder.enter(again);
    let pairs = unpack(seen, ty).into_iter().zip(unpack(operand, ty));
    let sums: Exprs = pairs.map(|(a, b)| widen(a).fadd(widen(b)).reformat(Type::B16, Round::Nearest)).collect();
    let old = builder.op(Op::Atomic(space, AtomicOp::CompareSwap), &[address, seen, join(&sums, ty.width)], ty.width);
    let swapped = old.equals(seen);
    seen.set(old);
    builder.branch(swapped, done, again);
    builder.enter(done);
    seen
}
