//! `mov`, and the conversions between kinds of address.

use simgpu_abi::{LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW, WINDOW_SIZE};
use simgpu_ir::{Op, Space, Type};

use super::is_wide;
use crate::ast::Operand;
use crate::error::{Result, invalid};
use crate::lower::{Expr, Exprs, Site, join};
use crate::types::{PRED, Ty, U32, U64};

/// The type of each element that the instruction moves, and how many there are.
pub fn vector_type(site: &Site, fits: fn(Ty) -> bool) -> Result<(Ty, usize)> {
    if site.has(".b128") { Ok((U64, 2)) } else { Ok((site.ty(fits)?, site.lanes())) }
}

pub fn read_vector<'b>(site: &Site<'_, 'b>, operand: &Operand<'b>, ty: Ty, count: usize) -> Result<Exprs<'b>> {
    site.elements(operand, count)?.iter().map(|element| site.value(element, ty)).collect()
}

pub fn write_vector<'b>(site: &Site<'_, 'b>, operand: &Operand<'b>, ty: Ty, values: &[Expr<'b>]) -> Result<()> {
    let elements = site.elements(operand, values.len())?;
    elements.iter().zip(values).try_for_each(|(element, &value)| site.assign(element, ty, value))
}

pub fn mov(site: &Site) -> Result<()> {
    let (ty, count) = vector_type(site, |_| true)?;
    let length = |index| match site.operands[index] {
        Operand::Vector(ref elements) => elements.len(),
        _ => count,
    };
    // A vector on one side only, or of other elements than the type says, packs or unpacks.
    let element = |length: usize| {
        let widths = [Type::B1, Type::B8, Type::B16, Type::B32, Type::B64];
        let fits = |width: &Type| width.bits() as usize * length == ty.width.bits() as usize * count;
        let width = widths.into_iter().find(fits).filter(|_| matches!(length, 1 | 2 | 4));
        width.map(|width| if length == count { ty } else { Ty::bits(width) })
    };
    let Some((to, from)) = element(length(0)).zip(element(length(1))) else {
        return Err(invalid("the vector's elements do not add up to the type of this `mov`"));
    };
    let sources = read_vector(site, &site.operands[1], from, length(1))?;
    let values: Exprs = match (to.width.bits(), from.width.bits()) {
        (wide, narrow) if wide >= narrow => {
            sources.chunks((wide / narrow) as usize).map(|pieces| join(pieces, to.width)).collect()
        }
        (narrow, wide) => {
            let starts = || (0..wide).step_by(narrow as usize);
            sources.iter().flat_map(|source| starts().map(|start| source.piece(start, to.width))).collect()
        }
    };
    write_vector(site, &site.operands[0], to, &values)
}

fn named_space(site: &Site) -> Result<Space> {
    match site.space(Space::Param).0 {
        Space::Generic => Err(site.refuse("is not supported for this state space")),
        space => Ok(space),
    }
}

pub fn cvta(site: &Site) -> Result<()> {
    let (ty, space, from_generic) = (site.ty(is_wide)?, named_space(site)?, site.has(".to"));
    if ty.width != Type::B64 {
        return Err(site.refuse("makes a generic address of 32 bits, and only 64 are supported"));
    }
    let address = match space {
        Space::Global => site.read(1, ty)?,
        _ if from_generic => site.builder.op(Op::FromGeneric(space), &[site.read(1, ty)?], Type::B32).to(ty.width),
        _ => site.builder.op(Op::ToGeneric(space), &[site.read(1, U32)?], ty.width),
    };
    site.write(ty, address)
}

/// Constant variables live in global memory, so the answers for those two spaces are the same.
pub fn isspacep(site: &Site) -> Result<()> {
    let address = site.read(1, U64)?;
    let within = |start, size| (address - start).below(size);
    let answer = match named_space(site)? {
        Space::Shared => within(SHARED_WINDOW, WINDOW_SIZE),
        Space::Local => within(LOCAL_WINDOW, WINDOW_SIZE),
        Space::Param => within(PARAM_WINDOW, WINDOW_SIZE),
        // The manual puts the parameter window inside the global one.
        Space::Global | Space::Generic => !within(SHARED_WINDOW, PARAM_WINDOW - SHARED_WINDOW),
    };
    site.write(PRED, answer)
}
