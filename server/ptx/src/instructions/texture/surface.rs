//! `suld`, `sust` and `sured`.

use simgpu_ir::{AtomicOp, Op, Order, Space, Type};
use simgpu_proto::texture::level;

use super::{Geometry, Place, within};
use crate::error::Result;
use crate::instructions::control::trap;
use crate::instructions::moves::{read_vector, write_vector};
use crate::instructions::{is_data, is_wide};
use crate::lower::{Expr, Exprs, Site};
use crate::types::{S32, Ty};

/// What an access beyond the surface does.
#[derive(Clone, Copy)]
enum Beyond {
    Trap,
    Clamp,
    Zero,
}

pub fn load(site: &Site) -> Result<()> {
    let (ty, count) = unformatted(site)?;
    let order = if site.choice(&[(".cg", ()), (".cv", ())]).is_some() { Order::Volatile } else { Order::Plain };
    site.ignore(&[".ca", ".cs"]);
    let values: Exprs = (0..count).map(|_| site.builder.constant(ty.width, 0)).collect();
    access(site, 1, ty.width.bytes() * count as u32, 1, |address| {
        site.builder.emit(Op::Load(Space::Global, order), &[address], &values);
    })?;
    write_vector(site, site.operand(0)?, ty, &values)
}

pub fn store(site: &Site) -> Result<()> {
    let (ty, count) = unformatted(site)?;
    site.ignore(&[".wb", ".cg", ".cs", ".wt"]);
    let values = read_vector(site, site.operand(1)?, ty, count)?;
    access(site, 0, ty.width.bytes() * count as u32, 1, |address| {
        site.effect(Op::Store(Space::Global, Order::Plain), &[&[address], &values[..]].concat());
    })
}

pub fn reduce(site: &Site) -> Result<()> {
    let ty = site.ty(is_wide)?;
    let by_samples = site.one_of(&[(".b", false), (".p", true)])?;
    let bitwise = [(".add", AtomicOp::Add), (".and", AtomicOp::And), (".or", AtomicOp::Or)];
    let ordered = [(".min", AtomicOp::Min(ty.sign())), (".max", AtomicOp::Max(ty.sign()))];
    // By samples, the sign would be the format's.
    let op = site.one_of(&[&bitwise[..], if by_samples { &[] } else { &ordered }].concat())?;
    let (value, bytes) = (read_vector(site, site.operand(1)?, ty, 1)?[0], ty.width.bytes());
    access(site, 0, bytes, if by_samples { bytes } else { 1 }, |address| {
        site.builder.op(Op::Atomic(Space::Global, op), &[address, value], ty.width);
    })
}

fn unformatted(site: &Site) -> Result<(Ty, usize)> {
    site.one_of(&[(".b", ())])?;
    Ok((site.ty(is_data)?, site.lanes()))
}

/// Lets `touch` have the address of `bytes` bytes, at the place that is operand `index`, whose x counts in `unit`s.
fn access<'b>(site: &Site<'_, 'b>, index: usize, bytes: u32, unit: u32, touch: impl FnOnce(Expr<'b>)) -> Result<()> {
    let geometry = Geometry::of(site)?;
    if geometry.cube {
        return Err(site.refuse("is not supported on cubemaps, whose faces are addressed as layers"));
    }
    let beyond = site.choice(&[(".trap", Beyond::Trap), (".clamp", Beyond::Clamp), (".zero", Beyond::Zero)]);
    let Place { object, layer, coordinates } = Place::read(site, index, geometry, S32)?;
    let (texel_bytes, level) = (object.sampler().texel_bytes(), object.first_level());
    let [width, height, depth] = level.sizes();
    let coordinate = |axis: usize| coordinates.get(axis).copied().unwrap_or_else(|| width.with(0));
    let mut at = [coordinate(0), coordinate(1), layer.unwrap_or_else(|| coordinate(2))];
    let whole_accesses = (width * texel_bytes) & !u64::from(bytes - 1);
    let last = [(whole_accesses - u64::from(bytes)) >> u64::from(unit.ilog2()), height - 1, depth - 1];

    let inside = |axis: usize| at[axis].below(last[axis] + 1);
    let inside = inside(0) & inside(1) & inside(2) & whole_accesses.differs(0);
    let address = |at: [Expr<'b>; 3]| {
        let row = (at[2] * height + at[1]).to(Type::B64) * (level.get(level::PITCH) * texel_bytes).to(Type::B64);
        level.get(level::ADDRESS) + (row + at[0].to(Type::B64) * u64::from(unit))
    };
    match beyond.unwrap_or(Beyond::Trap) {
        Beyond::Zero => site.builder.when(inside, || touch(address(at))),
        Beyond::Clamp => {
            at = std::array::from_fn(|axis| within(at[axis], last[axis]));
            touch(address(at));
        }
        Beyond::Trap => {
            site.builder.when(!inside, || trap(site))?;
            touch(address(at));
        }
    }
    Ok(())
}
