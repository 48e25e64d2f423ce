//! Loads and stores. Each takes the first way that fits: one element per row, whole rows, or lane by lane.

use simgpu_abi::{Access, AccessKind, MAX_ROW_STRIDE, Space};
use simgpu_ir::Order;
use simgpu_ir::opt::Shape;

use super::Emitter;
use super::bounds::Target;
use super::inst::Operands;
use super::value::Shaped;
use crate::llvm::{Opcode, Ty, Val};

/// How far ahead of a row in global memory to prefetch.
const PREFETCH_BYTES: i64 = 1024;
const PREFETCH_TRIPS: i64 = 8;

/// A load or a store of `count` adjacent elements per lane.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub target: Target,
    pub element: Ty,
    pub count: u32,
    volatile: bool,
}

impl Transfer {
    fn element_bytes(&self) -> u32 {
        self.element.bits() / 8
    }

    /// Whether a vector instruction could tear a lane's elements apart where that must not happen.
    pub fn could_tear(&self) -> bool {
        self.volatile && self.count > 1
    }

    /// The step between lanes, in elements, if the address has rows that are dense enough to move whole.
    fn step(&self, address: Shape) -> Option<i32> {
        let stride =
            if let Shape::Widened(scaling, stride) = address { scaling.scale * stride } else { address.stride()? };
        let size = self.target.access.size;
        let dense = stride.unsigned_abs() <= (4 * size).min(MAX_ROW_STRIDE).into() && stride % i64::from(size) == 0;
        (dense && !self.could_tear()).then(|| stride as i32 / self.element_bytes() as i32)
    }
}

impl Operands<'_> {
    pub fn target(&self, kind: AccessKind, space: Space, size: u32) -> Target {
        Target { access: Access { kind, space, size }, highest: self.region.ranges[self.inst.args[0].index()].high }
    }
}

impl Emitter<'_> {
    pub fn load(&mut self, it: &Operands, space: Space, order: Order) -> Vec<Shaped> {
        let (ty, count) = (it.ty(), it.inst.results.len() as u32);
        let target = it.target(AccessKind::Read, space, ty.bytes() * count);
        let t =
            Transfer { target, element: self.int(ty.bits()), count, volatile: is_shared_between_cores(space, order) };
        let address = &it.args[0];
        self.pinned(t, |e| {
            if address.shape.stride() == Some(0) {
                let rows: Vec<Vec<Val>> =
                    e.locate_rows(target, address, &[]).into_iter().map(|at| e.read(t, at)).collect();
                let field =
                    |i| Shaped { shape: address.shape, parts: rows.iter().map(|row: &Vec<Val>| row[i]).collect() };
                return (0..count as usize).map(field).collect();
            }
            let vectors = match t.step(address.shape) {
                Some(step) => e.load_rows(t, address, step),
                None => e.if_contiguous(
                    t,
                    address,
                    |e, rows| e.load_rows(t, rows, count as i32),
                    |e| e.load_lanes(t, address),
                ),
            };
            vectors.into_iter().map(Shaped::varying).collect()
        })
    }

    pub fn store(&mut self, it: &Operands, space: Space, order: Order) {
        let (address, values) = (&it.args[0], &it.args[1..]);
        let (ty, count) = (it.region.function.ty(it.inst.args[1]), values.len() as u32);
        let target = it.target(AccessKind::Write, space, ty.bytes() * count);
        let t =
            Transfer { target, element: self.int(ty.bits()), count, volatile: is_shared_between_cores(space, order) };
        self.pinned(t, |e| {
            if address.shape.is_uniform() {
                let zeros = e.b.builtin("ctlz", &[e.bits(e.mask), e.int(1).constant(1)]);
                let last = e.b.sub(zeros.ty().constant((e.lanes - 1).into()), zeros);
                let own = |value: &Shaped| {
                    if value.shape.is_uniform() { value.parts[0] } else { e.b.extract(e.vector(value), last) }
                };
                let scalars: Vec<Val> = values.iter().map(own).collect();
                let at = e.locate_rows(target, address, &[])[0];
                return e.write(t, at, &scalars);
            }
            let vectors: Vec<Val> = values.iter().map(|value| e.vector(value)).collect();
            match t.step(address.shape).filter(|&step| step != 0) {
                Some(step) => e.store_rows(t, address, step, &vectors),
                None => {
                    let in_rows = |e: &mut Self, rows: &Shaped| e.store_rows(t, rows, count as i32, &vectors);
                    e.if_contiguous(t, address, in_rows, |e| e.store_lanes(t, address, &vectors))
                }
            };
        });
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
            let whole = b.load(t.element.vector(t.count), at).volatile();
            return (0..t.count).map(|i| b.extract(whole, self.i32(i))).collect();
        }
        (0..t.count).map(|i| b.load(t.element, b.element(t.element, at, self.i32(i)))).collect()
    }

    pub fn write(&self, t: Transfer, at: Val, values: &[Val]) {
        let b = self.b;
        if t.could_tear() {
            b.store(self.concat(&values.iter().map(|&value| b.splat(value, 1)).collect::<Vec<_>>()), at).volatile();
            return;
        }
        for (i, &value) in (0..).zip(values) {
            b.store(value, b.element(t.element, at, self.i32(i)));
        }
    }

    /// Where in its row's memory a lane's first element is.
    fn place_in_row(&self, lane: u32, step: i32) -> u32 {
        step.unsigned_abs() * if step < 0 { self.row_lanes - 1 - lane } else { lane }
    }

    /// Asks early for what a row's next few turns will need. Outside a loop that lies just beyond it, with later
    /// threads. In a loop it is as far again as the row has just moved.
    fn prefetch(&self, t: Transfer, at: Val, step: i32) {
        if t.target.access.space != Space::Global || self.quick {
            return;
        }
        let b = self.b;
        let mut ahead = b.offset(at, PREFETCH_BYTES * i64::from(step.signum()));
        if self.looping {
            let (last, now) = (b.slot(self.int(64)), b.cast(Opcode::LLVMPtrToInt, at, self.int(64)));
            let moved = b.sub(now, b.freeze(b.load(self.int(64), last)));
            b.store(now, last);
            ahead = b.element(self.int(8), at, b.mul(moved, self.i64(PREFETCH_TRIPS)));
        }
        for line in (0..self.row_lanes * step.unsigned_abs() * t.element_bytes()).step_by(64) {
            b.builtin("prefetch", &[b.offset(ahead, line.into()), self.i32(0), self.i32(3), self.i32(1)]);
        }
    }

    fn load_rows(&mut self, t: Transfer, address: &Shaped, step: i32) -> Vec<Val> {
        let starts = self.locate_rows(t.target, address, &[]);
        starts.iter().for_each(|&at| self.prefetch(t, at, step));
        let ty = t.element.vector(self.row_lanes * step.unsigned_abs());
        let rows: Vec<Val> = starts.into_iter().map(|at| self.b.load(ty, at)).collect();
        let field = |i: u32| {
            let pick = |&row: &Val| self.b.shuffle(row, row, self.row_lanes, |lane| self.place_in_row(lane, step) + i);
            self.concat(&rows.iter().map(pick).collect::<Vec<_>>())
        };
        (0..t.count).map(field).collect()
    }

    fn store_rows(&mut self, t: Transfer, address: &Shaped, step: i32, values: &[Val]) -> Vec<Val> {
        let (b, lanes, width) = (self.b, self.row_lanes, step.unsigned_abs());
        // For each element of a row's memory: which lane it belongs to, and which of that lane's elements it is.
        let owner = |i: u32| (if step < 0 { lanes - 1 - i / width } else { i / width }, i % width);
        let (data, masks): (Vec<Val>, Vec<Val>) = (0..self.rows())
            .map(|row| {
                let fields = self.concat(&values.iter().map(|&value| self.row(value, row)).collect::<Vec<_>>());
                let data = b.shuffle(fields, fields, lanes * width, |i| owner(i).1 % t.count * lanes + owner(i).0);
                let mask = self.row(self.mask, row);
                let written = |i| if owner(i).1 < t.count { owner(i).0 } else { lanes };
                (data, b.shuffle(mask, mask.ty().zero(), lanes * width, written))
            })
            .unzip();
        let starts = self.locate_rows(t.target, address, &data);
        for ((at, data), mask) in starts.into_iter().zip(data).zip(masks) {
            self.prefetch(t, at, step);
            self.store_masked(data, at, mask);
        }
        Vec::new()
    }

    pub fn store_masked(&mut self, data: Val, at: Val, mask: Val) {
        let whole = |e: &mut Self| {
            e.b.store(data, at);
            Vec::new()
        };
        let masked = |e: &mut Self| {
            e.b.intrinsic("masked.store", &[data.ty(), at.ty()], &[data, at, mask]);
            Vec::new()
        };
        if mask.is_full() {
            whole(self);
        } else if self.avx512 || self.quick {
            masked(self);
        } else {
            // AVX2's masked stores are slow, and it has none for bytes.
            self.either(self.all(mask), whole, masked);
        }
    }
}

/// Whether another core may be on the other side. A block runs on one, so its windows need no care.
fn is_shared_between_cores(space: Space, order: Order) -> bool {
    order == Order::Volatile && matches!(space, Space::Global | Space::Generic)
}
