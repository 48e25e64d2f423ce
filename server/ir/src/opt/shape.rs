//! Shapes: how a value differs between the lanes of a vector, and what each operation does to that.
//!
//! A vector is cut into *rows* of lanes whose threads differ only in x. Whatever has a shape other than
//! [`Shape::Varying`] is computed in scalars, once per vector or per row.

use crate::{Compare, Pure, Sign, Type};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// The same in every thread of the block.
    Block,
    /// The same in every active lane of the vector.
    Uniform,
    /// Each row has a base, and its lane `i` holds `base + i * stride`, wrapping.
    Affine(i64),
    /// `base + scale * extend(index)`, with a base per row and a 32-bit index that is affine with this stride.
    /// It is affine itself unless the index wraps within the row.
    Widened(Scaling, i64),
    /// `base + scale * extend(index)`, with a uniform base and a varying 32-bit index.
    Indexed(Scaling),
    Varying,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scaling {
    pub scale: i64,
    pub sign: Sign,
}

impl Shape {
    pub fn is_uniform(self) -> bool {
        matches!(self, Shape::Block | Shape::Uniform)
    }

    /// The step from lane to lane within a row, where it is exact.
    pub fn stride(self) -> Option<i64> {
        match self {
            Shape::Block | Shape::Uniform => Some(0),
            Shape::Affine(stride) => Some(stride),
            _ => None,
        }
    }

    /// The step from lane to lane within a row, unless an index wraps.
    pub fn step(self) -> Option<i64> {
        if let Shape::Widened(scaling, stride) = self { Some(scaling.scale * stride) } else { self.stride() }
    }

    pub(super) fn join(self, other: Shape) -> Shape {
        match (self, other) {
            _ if self == other => self,
            _ if self.is_uniform() && other.is_uniform() => Shape::Uniform,
            _ if self.stride() == Some(0) && other.stride() == Some(0) => Shape::Affine(0),
            _ => Shape::Varying,
        }
    }
}

/// What is known of a value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Facts {
    pub shape: Shape,
    /// The bits that are zero in every row's base, for a shape with a stride.
    pub zeros: u64,
    pub constant: Option<u64>,
}

impl Facts {
    pub fn of(shape: Shape) -> Facts {
        Facts { shape, zeros: 0, constant: None }
    }

    pub fn join(self, other: Facts) -> Facts {
        // Only the low zeros are kept, so that a loop's counter does not lose them one bit a pass.
        let zeros = low_bits((self.zeros & other.zeros).trailing_ones());
        Facts { shape: self.shape.join(other.shape), zeros, constant: None }
    }
}

fn low_bits(count: u32) -> u64 {
    !u64::MAX.unbounded_shl(count)
}

/// The rules, for vectors of one geometry.
#[derive(Clone, Copy)]
pub(super) struct Rules {
    pub row_lanes: u32,
    pub rows: u32,
}

impl Rules {
    pub fn affine(self, ty: Type, stride: i64) -> Shape {
        match ty.signed(stride as u64) {
            0 if self.rows == 1 => Shape::Uniform,
            stride => Shape::Affine(stride),
        }
    }

    /// The shape of what is computed in the same way from `args` in every lane.
    pub fn alike(self, mut args: impl Iterator<Item = Shape>) -> Shape {
        let joined = args.try_fold(Shape::Block, |all, arg| (arg.stride() == Some(0)).then(|| all.join(arg)));
        joined.unwrap_or(Shape::Varying)
    }

    /// `operand` is the type of the last argument.
    pub fn apply(self, op: Pure, operand: Type, result: Type, args: &[Facts]) -> Facts {
        let shape = match self.alike(args.iter().map(|arg| arg.shape)) {
            Shape::Varying => (self.stride(op, operand, args).map(|stride| self.affine(result, stride)))
                .or_else(|| self.scaled(op, operand, result, args))
                .unwrap_or(Shape::Varying),
            alike => alike,
        };
        let on_bases = args.iter().all(|arg| arg.shape.stride().is_some());
        Facts { shape, zeros: if on_bases { zeros(op, operand, args) & result.mask() } else { 0 }, constant: None }
    }

    /// The bits in which the lanes of a row differ, if they never carry into the bits above.
    fn lane_bits(self, ty: Type, value: Facts) -> Option<u64> {
        let stride = u64::try_from(value.shape.stride()?).ok().filter(|&stride| stride > 0)?;
        let top = u64::BITS - stride.checked_mul(u64::from(self.row_lanes) - 1)?.leading_zeros();
        let bits = low_bits(top) & !low_bits(stride.trailing_zeros());
        (top < ty.bits() && bits & !value.zeros == 0).then_some(bits)
    }

    /// The result's stride, where doing `op` on each row's bases gives the result's base.
    fn stride(self, op: Pure, ty: Type, args: &[Facts]) -> Option<i64> {
        let (a, b) = (args[0], args[args.len() - 1]);
        let (sa, sb) = (a.shape.stride()?, b.shape.stride()?);
        let below_lanes = |value| self.lane_bits(ty, value).map(|bits| low_bits(u64::BITS - bits.leading_zeros()));
        match op {
            Pure::Copy | Pure::Truncate => Some(sa),
            Pure::Extend(_) => self.lane_bits(ty, a).map(|_| sa),
            Pure::Select => (sa == 0 && args[1].shape.stride() == Some(sb)).then_some(sb),
            Pure::Add => Some(sa.wrapping_add(sb)),
            Pure::Sub => Some(sa.wrapping_sub(sb)),
            Pure::Mul => Some(sa.wrapping_mul(b.constant? as i64)),
            Pure::Shl => Some(sa.unbounded_shl(b.constant?.min(64) as u32)),
            Pure::Shr(_) => {
                let (bits, by) = (self.lane_bits(ty, a)?, b.constant?.min(64) as u32);
                if bits.unbounded_shr(by) == 0 { Some(0) } else { (by <= sa.trailing_zeros()).then(|| sa >> by) }
            }
            Pure::Div(Sign::Unsigned) | Pure::Rem(Sign::Unsigned) => {
                // No multiple of the divisor falls inside a row.
                let by = b.constant.filter(|&by| by != 0)?;
                (by & below_lanes(a)? == 0).then_some(if matches!(op, Pure::Div(_)) { 0 } else { sa })
            }
            Pure::Xor if b.constant == Some(ty.mask()) => Some(sa.wrapping_neg()),
            Pure::And | Pure::Or | Pure::Xor if sb == 0 => self.bitwise(op, ty, a, b),
            Pure::And | Pure::Or | Pure::Xor if sa == 0 => self.bitwise(op, ty, b, a),
            Pure::Compare(compare @ (Compare::Lt(_) | Compare::Le(_))) if sa == 0 || sb == 0 => {
                // The bound lies between rows, as in `tid < 64`.
                let (below, bound) = if sb == 0 { (below_lanes(a)?, b) } else { (below_lanes(b)?, a) };
                let starts_row = matches!(compare, Compare::Lt(_)) == (sb == 0);
                (below & !if starts_row { bound.zeros } else { bound.constant? } == 0).then_some(0)
            }
            _ => None,
        }
    }

    fn bitwise(self, op: Pure, ty: Type, value: Facts, mask: Facts) -> Option<i64> {
        let stride = value.shape.stride()?;
        let moving = self.lane_bits(ty, value).unwrap_or(ty.mask() & !low_bits(stride.trailing_zeros()));
        match op {
            Pure::And if moving & !mask.zeros == 0 => Some(0),
            Pure::And => (moving & !mask.constant? == 0).then_some(stride),
            _ => (moving & !mask.zeros == 0).then_some(stride),
        }
    }

    /// The rules for addresses made from 32-bit indices.
    fn scaled(self, op: Pure, operand: Type, result: Type, args: &[Facts]) -> Option<Shape> {
        let (a, b) = (args[0].shape, args[args.len() - 1]);
        let times = |shape: Shape, factor: i64| {
            let (Shape::Widened(old, _) | Shape::Indexed(old)) = shape else { return None };
            let scale = old.scale.checked_mul(factor).filter(|scale| (1..1 << 24).contains(&scale.unsigned_abs()))?;
            let new = Scaling { scale, ..old };
            Some(if let Shape::Widened(_, stride) = shape { Shape::Widened(new, stride) } else { Shape::Indexed(new) })
        };
        let offset = |shape: Shape, by: Shape| match shape {
            Shape::Widened(..) if by.stride() == Some(0) => Some(shape),
            Shape::Indexed(_) if by.is_uniform() => Some(shape),
            _ => None,
        };
        match (op, a) {
            (Pure::Extend(sign), _) if (operand, result) == (Type::B32, Type::B64) => {
                let scaling = Scaling { scale: 1, sign };
                let stride = a.stride().filter(|stride| stride.unsigned_abs() < 1 << 24);
                Some(stride.map_or(Shape::Indexed(scaling), |stride| Shape::Widened(scaling, stride)))
            }
            (Pure::Truncate, Shape::Widened(scaling, stride)) => Some(self.affine(result, scaling.scale * stride)),
            (Pure::Add, _) => offset(a, b.shape).or(offset(b.shape, a)),
            (Pure::Sub, _) => offset(a, b.shape),
            (Pure::Mul, _) => times(a, b.constant? as i64),
            (Pure::Shl, _) => times(a, 1 << b.constant.filter(|&by| by < 24)?),
            _ => None,
        }
    }
}

/// The bits that are zero in the result of `op` on the bases of `args`.
fn zeros(op: Pure, operand: Type, args: &[Facts]) -> u64 {
    let (a, b) = (args[0], args[args.len() - 1]);
    let by = b.constant.filter(|&by| by < operand.bits().into());
    match op {
        Pure::Copy | Pure::Truncate | Pure::Extend(_) => a.zeros,
        Pure::Select => args[1].zeros & b.zeros,
        // Adding where no bits overlap carries nothing.
        Pure::Add if a.zeros | b.zeros == operand.mask() => a.zeros & b.zeros,
        Pure::Add | Pure::Sub => low_bits((a.zeros & b.zeros).trailing_ones()),
        Pure::Mul => low_bits(a.zeros.trailing_ones() + b.zeros.trailing_ones()),
        Pure::Shl => by.map_or(low_bits(a.zeros.trailing_ones()), |by| a.zeros << by | low_bits(by as u32)),
        Pure::Shr(_) => by.map_or(0, |by| a.zeros >> by),
        Pure::Rem(Sign::Unsigned) if b.constant.is_some_and(|by| by != 0) => {
            low_bits((a.zeros & b.zeros).trailing_ones())
        }
        Pure::And => a.zeros | b.zeros,
        Pure::Or | Pure::Xor => a.zeros & b.zeros,
        _ => 0,
    }
}
