//! Parameters and results of calls. PTX keeps them in a state space; the IR passes plain values.

use std::rc::Rc;

use simgpu_ir::{Op, Order, Space, Type};

use super::builder::{Builder, Expr};
use super::scope::Local;
use crate::ast::{StateSpace, Variable};

/// How a parameter is passed: a scalar as its own type, an array as 32-bit words.
#[derive(Clone, Copy, PartialEq)]
pub struct Shape {
    pub ty: Type,
    pub count: u32,
}

impl Shape {
    /// The variable's size has been checked against [`crate::limits::PARAM_BYTES`].
    pub fn of(variable: &Variable) -> Shape {
        if variable.space == StateSpace::Reg || (variable.dimensions.is_empty() && variable.lanes == 1) {
            Shape { ty: variable.ty.width, count: variable.lanes }
        } else {
            Shape { ty: Type::B32, count: variable.size().div_ceil(4) as u32 }
        }
    }

    pub fn bytes(self) -> u32 {
        self.count * self.ty.bytes()
    }

    /// The byte offset of each value.
    pub fn offsets(self) -> impl Iterator<Item = u32> {
        (0..self.count).map(move |index| index * self.ty.bytes())
    }

    pub fn fresh(self, builder: &Builder) -> Vec<Expr<'_>> {
        self.offsets().map(|_| builder.fresh(self.ty)).collect()
    }
}

#[derive(Clone)]
pub struct Param<'b> {
    pub shape: Shape,
    pub home: Home<'b>,
}

#[derive(Clone)]
pub enum Home<'b> {
    Values(Rc<[Expr<'b>]>),
    /// Its address is taken.
    Frame(Local),
}

impl<'b> Param<'b> {
    /// The values that hold any of the `bytes` from `offset`, each with the bit at which it starts.
    fn overlap<'v>(&self, values: &'v [Expr<'b>], offset: u32, bytes: u32) -> impl Iterator<Item = (Expr<'b>, u32)> {
        let (size, bits) = (self.shape.ty.bytes(), self.shape.ty.bits());
        let indices = offset / size..(offset + bytes).div_ceil(size).min(self.shape.count);
        indices.map(move |index| (values[index as usize], index * bits))
    }

    /// Bytes past its end read as zero.
    pub fn read(&self, builder: &'b Builder, offset: u32, ty: Type) -> Expr<'b> {
        match &self.home {
            Home::Frame(local) => {
                builder.op(Op::Load(Space::Local, Order::Plain), &[local.address(builder).offset(offset.into())], ty)
            }
            Home::Values(values) => {
                let pieces = self.overlap(values, offset, ty.bytes());
                let pieces = pieces.map(|(value, start)| align(value, start, ty, 8 * offset));
                pieces.reduce(|whole, piece| whole | piece).unwrap_or_else(|| builder.constant(ty, 0))
            }
        }
    }

    /// Bytes past its end are dropped.
    pub fn write(&self, offset: u32, value: Expr<'b>) {
        let values = match &self.home {
            Home::Values(values) => values,
            Home::Frame(local) => {
                let address = local.address(value.builder).offset(offset.into());
                return value.builder.emit(Op::Store(Space::Local, Order::Plain), &[address, value], &[]);
            }
        };
        for (held, start) in self.overlap(values, offset, value.ty.bytes()) {
            let piece = align(value, 8 * offset, held.ty, start);
            let covered = (value.ty.mask() << (8 * offset).saturating_sub(start)) >> start.saturating_sub(8 * offset);
            held.set(if !covered & held.ty.mask() == 0 { piece } else { held & !covered | piece });
        }
    }

    /// All of it, as values of `shape`.
    pub fn read_all(&self, builder: &'b Builder, shape: Shape) -> Vec<Expr<'b>> {
        shape.offsets().map(|offset| self.read(builder, offset, shape.ty)).collect()
    }

    pub fn write_all(&self, values: &[Expr<'b>]) {
        values.iter().zip(0..).for_each(|(&value, index)| self.write(index * value.ty.bytes(), value));
    }
}

/// The bits of `value`, which starts at bit `from`, as seen in a `ty` that starts at bit `to`.
fn align(value: Expr<'_>, from: u32, ty: Type, to: u32) -> Expr<'_> {
    if from <= to { value.piece(to - from, ty) } else { value.placed(from - to, ty) }
}
