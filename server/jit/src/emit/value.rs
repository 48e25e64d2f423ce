//! How a value of each shape is held.

use simgpu_ir::opt::{Scaling, Shape};
use simgpu_ir::{Pure, Sign, Type};
use smallvec::{SmallVec, smallvec};

use super::Emitter;
use crate::llvm::{Ty, Val};

/// One scalar if uniform. Affine: each row's base. Widened: each row's base, then each row's index.
/// Indexed: the base, then the vector of indices. Varying: one vector.
pub type Parts = SmallVec<[Val; 4]>;

#[derive(Clone)]
pub struct Shaped {
    pub shape: Shape,
    pub parts: Parts,
}

impl Shaped {
    pub fn scalar(value: Val) -> Shaped {
        Shaped { shape: Shape::Block, parts: smallvec![value] }
    }

    pub fn varying(vector: Val) -> Shaped {
        Shaped { shape: Shape::Varying, parts: smallvec![vector] }
    }

    pub fn is_constant(&self) -> bool {
        self.shape.is_uniform() && self.parts[0].number().is_some()
    }

    /// The base of a row, for any shape but varying.
    pub fn base(&self, row: u32) -> Val {
        self.parts[if matches!(self.shape, Shape::Affine(_) | Shape::Widened(..)) { row as usize } else { 0 }]
    }

    /// The index or indices of a widened or indexed value.
    pub fn indices(&self) -> &[Val] {
        &self.parts[self.parts.len() / 2..]
    }
}

impl Emitter<'_> {
    pub fn part_types(&self, ty: Type, shape: Shape) -> SmallVec<[Ty; 4]> {
        let (scalar, index, rows) = (self.int(ty.bits()), self.int(32), self.rows() as usize);
        match shape {
            Shape::Block | Shape::Uniform => smallvec![scalar],
            Shape::Affine(_) => smallvec![scalar; rows],
            Shape::Widened(..) => [scalar, index].into_iter().flat_map(|ty| std::iter::repeat_n(ty, rows)).collect(),
            Shape::Indexed(_) => smallvec![scalar, index.vector(self.lanes)],
            Shape::Varying => smallvec![scalar.vector(self.lanes)],
        }
    }

    /// A value of a shape with a stride, from each row's base.
    pub fn by_rows(&mut self, shape: Shape, mut base: impl FnMut(&mut Self, u32) -> Val) -> Shaped {
        let rows = if shape.is_uniform() { 1 } else { self.rows() };
        Shaped { shape, parts: (0..rows).map(|row| base(self, row)).collect() }
    }

    /// The vector whose rows start at `bases` and step by `stride`.
    pub fn spread(&self, bases: &[Val], stride: i64) -> Val {
        if bases[0].ty().bits() == 1 && !bases.iter().all(|base| base.is_constant()) {
            // LLVM would insert the predicates into a mask one lane at a time.
            let (ty, width) = (self.int(self.lanes), self.lanes / bases.len() as u32);
            let row = |(i, &set): (u32, &Val)| {
                self.b.select(set, ty.constant(u64::MAX >> (64 - width) << (i * width)), ty.zero())
            };
            return self.mask_from((0..).zip(bases).map(row).fold(ty.zero(), |all, row| self.b.or(all, row)));
        }
        let rows: Vec<Val> = bases.iter().map(|&base| self.b.splat(base, self.lanes / bases.len() as u32)).collect();
        let starts = self.concat(&rows);
        let steps = starts.ty().constants(|lane| stride.wrapping_mul((lane % self.row_lanes).into()) as u64);
        if stride == 0 { starts } else { self.b.add(starts, steps) }
    }

    /// `base + scale * extend(index)`, on scalars or on vectors.
    pub fn scaled(&self, base: Val, index: Val, scaling: Scaling) -> Val {
        let wide = self.b.resize(index, 64, scaling.sign == Sign::Signed);
        self.b.add(base, self.b.mul(wide, wide.ty().constant(scaling.scale as u64)))
    }

    /// Every lane's value.
    pub fn vector(&self, value: &Shaped) -> Val {
        let bases = || self.spread(&value.parts[..value.parts.len() / 2], 0);
        match value.shape {
            Shape::Block | Shape::Uniform => self.spread(&value.parts, 0),
            Shape::Affine(stride) => self.spread(&value.parts, stride),
            Shape::Widened(scaling, stride) => self.scaled(bases(), self.spread(value.indices(), stride), scaling),
            Shape::Indexed(scaling) => self.scaled(bases(), value.parts[1], scaling),
            Shape::Varying => value.parts[0],
        }
    }

    /// The parts of `value` in a shape that joins its own with others.
    pub fn convert(&self, value: &Shaped, to: Shape) -> Parts {
        match to {
            Shape::Varying => smallvec![self.vector(value)],
            Shape::Affine(_) => (0..self.rows()).map(|row| value.base(row)).collect(),
            _ => value.parts.clone(),
        }
    }

    /// Does a pure operation whose result the analysis gave this shape.
    pub fn shaped(&mut self, op: Pure, args: &[Shaped], ty: Type, shape: Shape) -> Shaped {
        let on_bases = |e: &mut Self, row| e.pure(op, &args.iter().map(|arg| arg.base(row)).collect::<Vec<_>>(), ty);
        match (shape, args[0].shape) {
            (Shape::Varying, condition) if op == Pure::Select && condition.is_uniform() => {
                Shaped::varying(self.b.select(args[0].parts[0], self.vector(&args[1]), self.vector(&args[2])))
            }
            (Shape::Varying, _) => {
                let result = self.pure(op, &args.iter().map(|arg| self.vector(arg)).collect::<Vec<_>>(), ty);
                if let Pure::Compare(compare) = op {
                    self.count_lanes(compare, args, result);
                }
                Shaped::varying(result)
            }
            (Shape::Widened(..) | Shape::Indexed(_), _) => {
                let (rows, index_shape) = match shape {
                    Shape::Widened(_, stride) => (self.rows(), Shape::Affine(stride)),
                    _ => (1, Shape::Varying),
                };
                let parts = match args.iter().find(|arg| matches!(arg.shape, Shape::Widened(..) | Shape::Indexed(_))) {
                    Some(scaled) => (0..rows).map(|row| on_bases(self, row)).chain(scaled.indices().to_vec()).collect(),
                    None => (0..rows).map(|_| self.i64(0)).chain(self.convert(&args[0], index_shape)).collect(),
                };
                Shaped { shape, parts }
            }
            (_, Shape::Widened(scaling, _)) => self.by_rows(shape, |e, row| {
                let whole = e.scaled(args[0].base(row), args[0].indices()[row as usize], scaling);
                e.pure(op, &[whole], ty)
            }),
            _ => self.by_rows(shape, on_bases),
        }
    }
}
