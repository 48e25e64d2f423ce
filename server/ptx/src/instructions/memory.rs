//! Loads, stores and fences.
//!
//! The host keeps loads in order and stores in order, so acquiring and releasing accesses need no fence.

use simgpu_ir::{Op, Order, Space, Type};

use super::is_data;
use super::moves::{read_vector, vector_type, write_vector};
use crate::error::{Result, invalid};
use crate::lower::{Address, Exprs, Shape, Site};
use crate::types::U64;

/// Takes the scope and the cache hints, which change no result. Tells whether another thread may be watching.
pub fn is_shared_with_others(site: &Site) -> bool {
    const HINTS: &[&str] = &[".cta", ".cluster", ".gpu", ".sys", ".weak", ".ca", ".cs", ".lu", ".wb", ".wt"];
    const ORDERED: &[&str] = &[".volatile", ".relaxed", ".acquire", ".release", ".acq_rel", ".mmio", ".cg", ".cv"];
    site.take_all(|modifier| {
        HINTS.contains(&modifier) || modifier.starts_with(".L1::") || modifier.starts_with(".L2::")
    });
    site.take_all(|modifier| ORDERED.contains(&modifier))
}

/// The memory operand at `index`, and whether nothing writes there while the kernel runs.
pub fn address<'b>(site: &Site<'_, 'b>, index: usize) -> Result<(Address<'b>, bool)> {
    // The address of a device function's parameter is in its frame.
    let (space, constant) = site.space(if site.body.is_kernel { Space::Param } else { Space::Local });
    let address = site.address(index, space)?;
    let read_only = constant || matches!(address, Address::Memory(Space::Param, _));
    Ok((address, read_only))
}

/// The offset of each of `count` elements in a parameter.
fn offsets_in(shape: Shape, offset: i64, ty: Type, count: usize) -> Result<impl Iterator<Item = u32>> {
    let access = Shape { ty, count: count as u32 };
    // Compilers may widen an access to a scalar of fewer than 32 bits.
    let room = shape.bytes().max(4).checked_sub(access.bytes());
    let start = u32::try_from(offset).ok().filter(|&start| Some(start) <= room);
    let start = start.ok_or_else(|| invalid("this access is outside its parameter"))?;
    Ok(access.offsets().map(move |offset| start + offset))
}

/// `ld` and `ldu`.
pub fn load(site: &Site) -> Result<()> {
    let (ty, count) = vector_type(site, is_data)?;
    let (address, read_only) = address(site, 1)?;
    let order = match (read_only | site.has(".nc") || site.name == "ldu", is_shared_with_others(site)) {
        (true, _) => Order::ReadOnly,
        (_, true) => Order::Volatile,
        _ => Order::Plain,
    };
    let values: Exprs = match address {
        Address::Param(param, offset) => {
            let offsets = offsets_in(param.shape, offset, ty.width, count)?;
            offsets.map(|offset| param.read(site.builder, offset, ty.width)).collect()
        }
        Address::Memory(space, address) => {
            let values: Exprs = (0..count).map(|_| site.builder.fresh(ty.width)).collect();
            site.builder.emit(Op::Load(space, order), &[address], &values);
            values
        }
    };
    write_vector(site, &site.operands[0], ty, &values)
}

pub fn store(site: &Site) -> Result<()> {
    let (ty, count) = vector_type(site, is_data)?;
    let order = if is_shared_with_others(site) { Order::Volatile } else { Order::Plain };
    let mut values = read_vector(site, &site.operands[1], ty, count)?;
    match address(site, 0)? {
        (_, true) => return Err(invalid("constants and a kernel's parameters cannot be written")),
        (Address::Param(param, offset), _) => {
            let offsets = offsets_in(param.shape, offset, ty.width, count)?;
            offsets.zip(values).for_each(|(offset, value)| param.write(offset, value));
        }
        (Address::Memory(space, address), _) => {
            values.insert(0, address);
            site.effect(Op::Store(space, order), &values);
        }
    }
    Ok(())
}

/// `membar` and `fence`.
pub fn fence(site: &Site) -> Result<()> {
    is_shared_with_others(site);
    site.ignore(&[".gl", ".sc", ".proxy", ".alias"]);
    site.effect(Op::Fence, &[]);
    Ok(())
}

/// A cache policy is opaque, and the accesses that take one ignore it.
pub fn createpolicy(site: &Site) -> Result<()> {
    site.take_all(|_| true);
    site.write(U64, site.builder.constant(Type::B64, 0))
}
