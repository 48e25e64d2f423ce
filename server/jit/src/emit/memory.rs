//! Loads and stores. Each takes the first way that fits: one element per row, whole rows, or lane by lane.

use simgpu_abi::{Access, AccessKind, MAX_ROW_STRIDE, Space};
use simgpu_ir::Order;

use super::Emitter;
use super::bounds::Target;
use super::inst::Operands;
use super::value::Shaped;
use crate::llvm::{Ty, Val};

/// A load or a store of one or more elements per lane.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub target: Target,
    pub element: Ty,
    /// A bit for each element, from the address on, that is moved.
    pub fields: u64,
    volatile: bool,
    /// It stores to an array that the kernel does not seem to read.
    pub output: bool,
    /// Whether to test, as it runs, if lanes of no known pattern have one after all.
    pub hopeful: bool,
}

impl Transfer {
    pub fn element_bytes(&self) -> u32 {
        self.element.bits() / 8
    }

    /// The elements from the first that is moved to the last.
    pub fn length(&self) -> u32 {
        self.fields.ilog2() + 1
    }

    pub fn elements(self) -> impl Iterator<Item = u32> {
        (0..self.length()).filter(move |i| self.fields >> i & 1 == 1)
    }

    /// The first element of the 128 bits that `element` is moved with. The last piece overlaps the one before.
    pub fn piece_of(&self, element: u32) -> u32 {
        let count = 16 / self.element_bytes();
        (element / count * count).min(self.length() - count)
    }

    /// Whether a vector instruction could tear a lane's elements apart where that must not happen.
    pub fn could_tear(&self) -> bool {
        self.volatile && self.fields > 1
    }

    /// The step between lanes, in elements, if lanes `stride` bytes apart are dense enough to move as a whole row.
    pub fn step(&self, stride: i64) -> Option<i32> {
        let Access { kind, size, align, .. } = self.target.access;
        let useful = self.fields.count_ones() * self.element_bytes();
        let least = if kind == AccessKind::Read { 1 } else { size };
        let dense = (least.into()..=(8 * useful).min(MAX_ROW_STRIDE).into()).contains(&stride.unsigned_abs());
        (dense && stride % i64::from(align) == 0 && !self.could_tear())
            .then(|| stride as i32 / self.element_bytes() as i32)
    }
}

impl Operands<'_> {
    pub fn target(&self, access: Access, mask: Val) -> Target {
        let range = self.region.ranges[self.inst.args[0].index()];
        Target {
            access,
            lowest: range.low,
            highest: range.high,
            aligned: range.zeros >= access.align.ilog2(),
            // Where lanes have met after a branch, the inactive ones hold anything.
            probed: self.proof.map(|[_, sure]| sure).filter(|_| self.args[0].shape.step().is_some() || mask.is_full()),
            ahead: self.proof.map(|[ahead, _]| ahead),
        }
    }
}

impl Emitter<'_> {
    /// A load or a store: of these `fields` of a record, or, with none, of adjacent elements that are aligned together.
    pub fn access(&mut self, it: &Operands, space: Space, order: Order, fields: u64) -> Vec<Shaped> {
        let (address, values) = (&it.args[0], &it.args[1..]);
        let (kind, data) = if values.is_empty() {
            (AccessKind::Read, &it.inst.results[..])
        } else {
            (AccessKind::Write, &it.inst.args[1..])
        };
        let ty = it.region.function.ty(data[0]);
        let access = match fields {
            0 => Access::single(kind, space, ty.bytes() * data.len() as u32),
            _ => Access { kind, space, size: ty.bytes() * (fields.ilog2() + 1), align: ty.bytes(), fields },
        };
        let t = Transfer {
            target: it.target(access, self.mask),
            element: self.int(ty.bits()),
            fields: if fields == 0 { (1 << data.len()) - 1 } else { fields },
            // A block runs on one core, so its windows need no care.
            volatile: order == Order::Volatile && matches!(space, Space::Global | Space::Generic),
            hopeful: !self.quick && !it.region.scrambled[it.inst.args[0].index()],
            output: it.region.outputs.contains(&it.inst.args[0]),
        };
        self.pinned(t, |e| if kind == AccessKind::Read { e.load(t, address) } else { e.store(t, address, values) })
    }

    fn load(&mut self, t: Transfer, address: &Shaped) -> Vec<Shaped> {
        if address.shape.stride() == Some(0) {
            let rows: Vec<Vec<Val>> =
                self.locate_rows(t.target, address, &[]).into_iter().map(|at| self.read(t, at)).collect();
            let field = |i| Shaped { shape: address.shape, parts: rows.iter().map(|row: &Vec<Val>| row[i]).collect() };
            return (0..rows[0].len()).map(field).collect();
        }
        let vectors =
            self.in_rows_or(t, address, |e, rows, step| e.load_rows(t, rows, step), |e| e.load_alike_or(t, address));
        vectors.into_iter().map(Shaped::varying).collect()
    }

    fn store(&mut self, t: Transfer, address: &Shaped, values: &[Shaped]) -> Vec<Shaped> {
        let b = self.b;
        if address.shape.is_uniform() {
            let zeros = b.builtin("ctlz", &[self.bits(self.mask), self.int(1).constant(1)]);
            let last = b.sub(zeros.ty().constant((self.lanes - 1).into()), zeros);
            let own = |value: &Shaped| {
                if value.shape.is_uniform() { value.parts[0] } else { b.extract(self.vector(value), last) }
            };
            let scalars: Vec<Val> = values.iter().map(own).collect();
            let at = self.locate_rows(t.target, address, &[])[0];
            self.write(t, at, &scalars);
        } else {
            let vectors: Vec<Val> = values.iter().map(|value| self.vector(value)).collect();
            self.in_rows_or(
                t,
                address,
                |e, rows, step| e.store_rows(t, rows, step, &vectors),
                |e| e.store_lanes(t, address, &vectors),
            );
        }
        Vec::new()
    }

    /// Keeps a volatile access in its place among the others.
    fn pinned<T>(&mut self, t: Transfer, access: impl FnOnce(&mut Self) -> T) -> T {
        t.volatile.then(|| self.b.fence(true));
        let result = access(self);
        t.volatile.then(|| self.b.fence(true));
        result
    }

    /// One lane's elements.
    pub fn read(&self, t: Transfer, at: Val) -> Vec<Val> {
        let b = self.b;
        if t.could_tear() {
            let whole = b.load(t.element.vector(t.length()), at).volatile();
            return t.elements().map(|i| b.extract(whole, self.i32(i))).collect();
        }
        t.elements().map(|i| b.load(t.element, b.element(t.element, at, self.i32(i)))).collect()
    }

    pub fn write(&self, t: Transfer, at: Val, values: &[Val]) {
        let b = self.b;
        if t.could_tear() {
            b.store(self.concat(&values.iter().map(|&value| b.splat(value, 1)).collect::<Vec<_>>()), at).volatile();
            return;
        }
        for (i, &value) in t.elements().zip(values) {
            b.store(value, b.element(t.element, at, self.i32(i)));
        }
    }
}
