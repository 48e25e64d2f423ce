//! Textures and surfaces, as loads, stores and arithmetic on a [`simgpu_proto::texture`] descriptor.
//!
//! An object is nearly always the same for a whole warp, so branches and loops on what its descriptor says are scalar.
//! Loops over texels keep each instruction's code small.

mod descriptor;
mod filter;
pub mod sample;
pub mod surface;
mod texel;

use simgpu_ir::{Pure, Round, Sign, Type};
use simgpu_proto::texture::{level, sampler};

use self::descriptor::Object;
use super::is_word;
use crate::ast::Operand;
use crate::error::{Result, invalid};
use crate::lower::{Expr, Exprs, Site};
use crate::types::{S32, Ty, U32};

#[derive(Clone, Copy)]
struct Geometry {
    /// How many coordinates follow the layer.
    axes: usize,
    layered: bool,
    cube: bool,
}

impl Geometry {
    fn of(site: &Site) -> Result<Self> {
        let shape = |axes, layered, cube| Geometry { axes, layered, cube };
        site.one_of(&[
            (".1d", shape(1, false, false)),
            (".2d", shape(2, false, false)),
            (".3d", shape(3, false, false)),
            (".a1d", shape(1, true, false)),
            (".a2d", shape(2, true, false)),
            (".cube", shape(3, false, true)),
            (".acube", shape(3, true, true)),
        ])
    }
}

/// The operand `[object, {layer, coordinates}]`.
struct Place<'b> {
    object: Object<'b>,
    layer: Option<Expr<'b>>,
    coordinates: Exprs<'b>,
}

impl<'b> Place<'b> {
    fn read(site: &Site<'_, 'b>, index: usize, geometry: Geometry, ty: Ty) -> Result<Self> {
        let (object, coordinates) = match site.operand(index)? {
            Operand::Image(parts) => match &parts[..] {
                [Operand::Name(object), coordinates] => (object, coordinates),
                _ => return Err(site.refuse("is not supported with a separate sampler")),
            },
            _ => return Err(invalid(format!("`{}` needs an object and coordinates in square brackets", site.name))),
        };
        let object = Object::named(site, object)?;
        let mut coordinates = leading(site, coordinates, usize::from(geometry.layered) + geometry.axes, ty)?;
        let layer = geometry.layered.then(|| coordinates.remove(0));
        Ok(Place { object, layer, coordinates })
    }
}

/// The first `count` elements of a vector, which may be padded.
fn leading<'b>(site: &Site<'_, 'b>, vector: &Operand<'b>, count: usize, ty: Ty) -> Result<Exprs<'b>> {
    let length = if let Operand::Vector(elements) = vector { elements.len().max(count) } else { count };
    site.elements(vector, length)?[..count].iter().map(|element| site.value(element, ty)).collect()
}

/// The signed `value`, kept between zero and `last`.
fn within<'b>(value: Expr<'b>, last: Expr<'b>) -> Expr<'b> {
    value.binary(Pure::Min(Sign::Signed), last).binary(Pure::Max(Sign::Signed), 0)
}

fn to_float(integer: Expr) -> Expr {
    integer.unary(Pure::IntToFloat(Sign::Signed, Round::Nearest))
}

/// `txq` and `suq`.
pub fn query(site: &Site) -> Result<()> {
    let ty = site.ty(is_word)?;
    let Operand::Address(Some(name), 0) = *site.operand(1)? else {
        return Err(invalid(format!("`{}` needs an object in square brackets", site.name)));
    };
    let object = Object::named(site, name)?;
    let of_sampler = [
        (".normalized_coords", sampler::NORMALISED_COORDINATES),
        (".filter_mode", sampler::LINEAR),
        (".num_mipmap_levels", sampler::LEVELS),
    ];
    if let Some(field) = site.choice(&of_sampler) {
        return site.write(ty, object.sampler().get(field));
    }
    let [width, height, depth] = level::SIZES;
    let field =
        site.choice(&[(".width", width), (".height", height), (".depth", depth), (".array_size", level::LAYERS)]);
    let field = field.ok_or_else(|| site.refuse("is not supported for this attribute"))?;
    let number = match site.has(".level") {
        true => within(site.read(2, S32)?, object.sampler().get(sampler::LEVELS) - 1),
        false => site.builder.constant(U32.width, 0),
    };
    site.write(ty, object.level(number).get(field))
}

/// A register that starts at zero, for a loop or a branch to assign.
fn zeroed(like: Expr) -> Expr {
    like.builder.constant(Type::B32, 0)
}
