//! `tex` and `tld4`: their operands, the face of a cubemap, and the level of a mipmap.

use simgpu_ir::{Pure, Round, Sign, Type};
use simgpu_proto::texture::{choice, sampler};
use smallvec::smallvec;

use super::descriptor::Object;
use super::filter::{Point, accumulate, quantise, share, split};
use super::texel::Texel;
use super::{Geometry, Place, leading, to_float, zeroed};
use crate::ast::Operand;
use crate::error::Result;
use crate::instructions::approx::log2;
use crate::instructions::is_word;
use crate::instructions::moves::write_vector;
use crate::lower::{Expr, Exprs, Site, join};
use crate::types::{F16, F16X2, F32, PRED, S32, Ty};

#[derive(Clone, Copy)]
enum Detail {
    Base,
    Level,
    Gradients,
}

pub fn tex(site: &Site) -> Result<()> {
    let details = [(".base", Detail::Base), (".level", Detail::Level), (".grad", Detail::Gradients)];
    let detail = site.choice(&details).unwrap_or(Detail::Base);
    let fetch = Fetch::read(site, 2 + detail as usize)?;
    let texel = match detail {
        Detail::Base => fetch.point.filter(fetch.object.first_level()),
        Detail::Level if fetch.point.normalised.is_none() => fetch.between_levels(to_float(site.read(2, S32)?)),
        Detail::Level => fetch.between_levels(site.read(2, F32)?),
        Detail::Gradients => {
            let [across, down] = [2, 3].map(|index| leading(site, site.operand(index)?, fetch.geometry.axes, F32));
            let longest = fetch.squared_texels(&across?).binary(Pure::FMax, fetch.squared_texels(&down?));
            fetch.between_levels(log2(longest).fmul(0.5))
        }
    };
    write(site, fetch.result, texel)
}

pub fn tld4(site: &Site) -> Result<()> {
    let channel = site.one_of(&[(".r", 0), (".g", 1), (".b", 2), (".a", 3)])?;
    let fetch = Fetch::read(site, 2)?;
    if fetch.point.coordinates.len() != 2 {
        return Err(site.refuse("is supported only in two dimensions"));
    }
    write(site, fetch.result, fetch.point.gather(fetch.object.first_level(), channel))
}

struct Fetch<'b> {
    object: Object<'b>,
    geometry: Geometry,
    point: Point<'b>,
    face: Option<Face<'b>>,
    result: Ty,
}

impl<'b> Fetch<'b> {
    /// The offsets, if there are any, are the operand at `offsets`.
    fn read(site: &Site<'_, 'b>, offsets: usize) -> Result<Self> {
        let geometry = Geometry::of(site)?;
        let result = site.ty(|ty| is_word(ty) || [F32, F16, F16X2].contains(&ty))?;
        site.one_of(&[(if result == F16X2 { ".v2" } else { ".v4" }, ())])?;
        let ty = site.ty(|ty| ty == F32 || (ty == S32 && !geometry.cube))?;
        let Place { object, layer, coordinates } = Place::read(site, 1, geometry, ty)?;
        let offsets = match site.operands.get(offsets..).unwrap_or_default() {
            [] => Exprs::new(),
            [offsets @ Operand::Vector(_)] if !geometry.cube => leading(site, offsets, geometry.axes, S32)?,
            _ => return Err(site.refuse("is not supported with a depth to compare")),
        };
        let sampler = object.sampler();
        let normalised = (ty == F32).then(|| sampler.is_set(sampler::NORMALISED_COORDINATES));
        let mut point = Point { sampler, coordinates, offsets, normalised, slice: layer };
        let face = geometry.cube.then(|| Face::towards(&point.coordinates));
        if let Some(face) = &face {
            point.coordinates = face.on_face.iter().map(|along| along.fma(0.5, 0.5)).collect();
            point.normalised = Some(site.builder.constant(Type::B1, 1));
            let last_layer = || object.first_level().sizes()[2].binary(Pure::Div(Sign::Unsigned), 6) - 1;
            point.slice = Some(layer.map_or(face.number, |layer| layer.at_most(last_layer()) * 6 + face.number));
        }
        Ok(Fetch { object, geometry, point, face, result })
    }

    /// The square of a gradient's length, in texels of the first level.
    fn squared_texels(&self, gradient: &[Expr<'b>]) -> Expr<'b> {
        let gradient = self.face.as_ref().map_or_else(|| gradient.into(), |face| face.gradient(gradient));
        let sizes = self.object.first_level().sizes();
        gradient.iter().zip(sizes).fold(sizes[0].with(0.0), |sum, (&change, size)| {
            let scale = self.point.normalised.map_or(size.with(1.0), |scaled| scaled.select(to_float(size), 1.0));
            let texels = change.fmul(scale);
            texels.fma(texels, sum)
        })
    }

    fn between_levels(&self, detail: Expr<'b>) -> Texel<'b> {
        let choice = self.object.choice();
        let detail = detail.fadd(choice.get(choice::BIAS));
        let detail =
            detail.binary(Pure::FMax, choice.get(choice::LOWEST)).binary(Pure::FMin, choice.get(choice::HIGHEST));
        let linear = choice.is_set(choice::LINEAR);
        let (first, fraction) = split(linear.select(quantise(detail, Round::Down), detail.fadd(0.5)));
        let sum = [(); 4].map(|()| zeroed(detail));
        detail.builder.repeat(linear.select(first.with(2), 1), |second| {
            let number = (first + second).at_most(self.point.sampler.get(sampler::LEVELS) - 1);
            accumulate(sum, share(fraction, second), linear, || self.point.filter(self.object.level(number)));
        });
        sum
    }
}

/// The face of a cubemap that a direction points at.
struct Face<'b> {
    number: Expr<'b>,
    /// Which axis is the major one, if not x.
    is_y: Expr<'b>,
    is_z: Expr<'b>,
    /// The sign bit of the major coordinate, and its magnitude.
    sign: Expr<'b>,
    distance: Expr<'b>,
    /// Where the direction meets it, from -1 to 1.
    on_face: Exprs<'b>,
}

impl<'b> Face<'b> {
    fn towards(direction: &[Expr<'b>]) -> Self {
        let [x, y, z] = [0, 1, 2].map(|axis| direction[axis].unary(Pure::FAbs));
        let is_z = !z.fless(x) & !z.fless(y);
        let is_y = !is_z & !y.fless(x);
        let major = direction[0].unless(is_y, direction[1]).unless(is_z, direction[2]);
        let (sign, distance) = (major & (1 << 31), major.unary(Pure::FAbs));
        let number = x.with(0).unless(is_y, 2).unless(is_z, 4) + (sign >> 31);
        let mut face = Face { number, is_y, is_z, sign, distance, on_face: Exprs::new() };
        let [s, t, _] = face.project(direction);
        face.on_face = smallvec![s, t];
        face
    }

    /// A vector along the face's two axes and its normal, over the distance to the face.
    fn project(&self, vector: &[Expr<'b>]) -> [Expr<'b>; 3] {
        let (&Face { is_y, is_z, sign, .. }, [x, y, z]) = (self, [0, 1, 2].map(|axis| vector[axis]));
        let s = (z.unary(Pure::FNeg) ^ sign).unless(is_y, x).unless(is_z, x ^ sign);
        let t = y.unary(Pure::FNeg).unless(is_y, z ^ sign);
        let outwards = x.unless(is_y, y).unless(is_z, z) ^ sign;
        [s, t, outwards].map(|along| along.binary(Pure::FDiv(Round::Nearest), self.distance))
    }

    /// How the normalised coordinates on the face change with the direction, by the quotient rule.
    fn gradient(&self, change: &[Expr<'b>]) -> Exprs<'b> {
        let [s, t, outwards] = self.project(change);
        [s, t].iter().zip(&self.on_face).map(|(along, at)| along.fsub(at.fmul(outwards)).fmul(0.5)).collect()
    }
}

fn write<'b>(site: &Site<'_, 'b>, ty: Ty, texel: Texel<'b>) -> Result<()> {
    let halves = || texel.map(|channel| channel.reformat(Type::B16, Round::Nearest));
    let values: Exprs = match ty {
        F16 => halves().into(),
        F16X2 => halves().chunks(2).map(|pair| join(pair, Type::B32)).collect(),
        _ => texel.into(),
    };
    match site.operand(0)? {
        // The predicate says that the texels were resident, as all are.
        Operand::Pair(pair) => {
            site.assign(&pair[1], PRED, site.builder.constant(Type::B1, 1))?;
            write_vector(site, &pair[0], ty, &values)
        }
        destination => write_vector(site, destination, ty, &values),
    }
}
