//! Loads and stores. Each takes the first way that fits: one element per row, whole rows, or lane by lane.

use simgpu_abi::{Access, AccessKind, MAX_ROW_STRIDE, Space};
use simgpu_ir::Order;

use super::Emitter;
use super::bounds::Target;
use super::inst::Operands;
use super::lanes::lane_count;
use super::places::Located;
use super::value::Shaped;
use crate::llvm::{Int, Opcode, Ty, Val};

/// A load or a store of one or more elements per lane.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub target: Target,
    pub element: Ty,
    /// A bit for each element, from the address on, that is moved.
    pub fields: u64,
    volatile: bool,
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

    /// Where in its row's memory a lane's first element is.
    fn place_in_row(&self, lane: u32, step: i32) -> u32 {
        step.unsigned_abs() * if step < 0 { self.row_lanes - 1 - lane } else { lane }
    }

    fn load_rows(&mut self, t: Transfer, address: &Shaped, step: i32) -> Vec<Val> {
        let starts = self.locate_rows(t.target, address, &[]);
        self.prefetch_rows(t, &starts, step);
        let (b, width) = (self.b, step.unsigned_abs());
        if self.transposes(t, step) {
            return self.load_transposed(t, &starts, step);
        }
        let whole = |&at: &Val| b.load(t.element.vector((self.row_lanes - 1) * width + width.max(t.length())), at);
        let rows: Vec<Val> = starts.iter().filter(|_| width > 1).map(whole).collect();
        let field = |i: u32| {
            let pick = |(row, &at): (usize, &Val)| {
                // Where lanes are adjacent, loading each field afresh is quicker than shifting.
                let afresh = || (b.load(t.element.vector(self.row_lanes), b.element(t.element, at, self.i32(i))), 0);
                let (source, first) = rows.get(row).map_or_else(afresh, |&source| (source, i));
                b.shuffle(source, source, self.row_lanes, |lane| self.place_in_row(lane, step) + first)
            };
            self.concat(&starts.iter().enumerate().map(pick).collect::<Vec<_>>())
        };
        t.elements().map(field).collect()
    }

    fn store_rows(&mut self, t: Transfer, address: &Shaped, step: i32, values: &[Val]) -> Vec<Val> {
        let (b, lanes, width) = (self.b, self.row_lanes, step.unsigned_abs());
        // For each element of a row's memory: which lane it belongs to, and which of that lane's fields it is.
        let lane = |i: u32| if step < 0 { lanes - 1 - i / width } else { i / width };
        let field = |i: u32| t.elements().position(|element| element == i % width).map(|field| field as u32);
        let interleaved = |row: u32| {
            let padded = values.iter().cycle().take(values.len().next_power_of_two());
            let fields = self.concat(&padded.map(|&value| self.row(value, row)).collect::<Vec<_>>());
            b.shuffle(fields, fields, lanes * width, |i| field(i).unwrap_or(0) * lanes + lane(i))
        };
        let data: Vec<Val> = (0..self.rows()).map(interleaved).collect();
        let starts = self.locate_rows(t.target, address, &data);
        self.prefetch_rows(t, &starts, step);

        let rows = || (0..).zip(starts.iter().zip(&data));
        let in_window = self.window(t.target.access.space).is_some();
        let masked = |e: &mut Self| {
            // AVX2 has masked stores only for words and wider, and they are slow.
            if !e.avx512 && (width > 1 || t.element_bytes() < 4 && !in_window) {
                let firsts: Vec<Val> = starts.iter().map(|&at| e.lane_in_row(t, at, 0, step)).collect();
                let firsts: Vec<Val> = firsts.iter().map(|&at| b.cast(Opcode::LLVMPtrToInt, at, e.int(64))).collect();
                let places = e.spread(&firsts, i64::from(step) * i64::from(t.element_bytes()));
                let located = Located { access: t.target.access, places, base: None, in_window: false, site: 0 };
                return e.store_located(t, &located, values);
            }
            for (row, (&at, &data)) in rows() {
                let mask = e.row(e.mask, row);
                if step == 1 {
                    e.store_masked(data, at, mask, in_window);
                    continue;
                }
                // LLVM shuffles a mask bit by bit, so each element tests its lane's bit.
                let (bits, piece) = (b.resize(e.bits(mask), 32, false), lanes.min(16));
                for first in (0..lanes * width).step_by(piece as usize) {
                    let own =
                        e.int(32).vector(piece).constants(|i| field(first + i).map_or(0, |_| 1 << lane(first + i)));
                    let written = b.compare(Int::LLVMIntNE, b.and(b.splat(bits, piece), own), own.ty().zero());
                    let at = b.element(t.element, at, e.i32(first));
                    e.store_masked(e.slice(data, first, piece), at, written, in_window);
                }
            }
            Vec::new()
        };
        let whole = |e: &mut Self| {
            if e.transposes(t, step) {
                e.store_transposed(t, &starts, step, values);
            } else {
                rows().for_each(|(_, (&at, &data))| _ = b.store(data, at));
            }
            Vec::new()
        };
        let gaps = t.fields.count_ones() != width;
        if self.mask.is_full() && !gaps {
            whole(self)
        } else if gaps || self.quick || self.avx512 && step == 1 {
            masked(self)
        } else {
            // Spreading a mask takes time.
            self.either(self.all(self.mask), whole, masked)
        }
    }

    /// A masked store to memory that no other core has, so that what is there can be written back.
    pub fn blend_into(&self, at: Val, data: Val, mask: Val) {
        let old = self.b.load(data.ty(), at);
        // Volatile, or LLVM would make AVX2's slow masked store of it.
        self.b.store(self.b.select(mask, data, if self.avx512 { old } else { old.volatile() }), at);
    }

    fn store_masked(&mut self, data: Val, at: Val, mask: Val, in_window: bool) {
        let b = self.b;
        let store =
            |data: Val, at: Val, mask| _ = b.intrinsic("masked.store", &[data.ty(), at.ty()], &[data, at, mask]);
        if !self.avx512 && in_window {
            self.blend_into(at, data, mask);
        } else if self.avx512 || self.quick {
            store(data, at, mask);
        } else {
            for first in (0..lane_count(data)).step_by(8) {
                let [data, mask] = [data, mask].map(|vector| self.slice(vector, first, 8));
                let at = b.element(data.ty().element(), at, self.i32(first));
                self.when(self.any(mask), |e| {
                    e.when(e.all(mask), |_| _ = b.store(data, at));
                    e.when(b.not(e.all(mask)), |_| store(data, at, mask));
                });
            }
        }
    }

    /// Whether a row's records are best moved 128 bits at a time. AVX2 has no shuffle that draws on two registers.
    fn transposes(&self, t: Transfer, step: i32) -> bool {
        let wide = t.element_bytes() >= 4 && t.length() * t.element_bytes() >= 16;
        !self.avx512 && wide && step.unsigned_abs() >= t.length()
    }

    /// The first element of a lane, in the row at `start`.
    fn lane_in_row(&self, t: Transfer, start: Val, lane: u32, step: i32) -> Val {
        self.b.element(t.element, start, self.i32(self.place_in_row(lane % self.row_lanes, step)))
    }

    fn load_transposed(&self, t: Transfer, starts: &[Val], step: i32) -> Vec<Val> {
        let count = 16 / t.element_bytes();
        let field = |element: u32| {
            let first = t.piece_of(element);
            let register = |base: u32| {
                let at = |lane: u32| {
                    let record = self.lane_in_row(t, starts[(base / self.row_lanes) as usize], base + lane, step);
                    self.b.element(t.element, record, self.i32(first))
                };
                self.load_records(t.element, count, 2 * count, at)[(element - first) as usize]
            };
            self.concat(&(0..self.lanes).step_by(2 * count as usize).map(register).collect::<Vec<_>>())
        };
        t.elements().map(field).collect()
    }

    fn store_transposed(&self, t: Transfer, starts: &[Val], step: i32, values: &[Val]) {
        let count = 16 / t.element_bytes();
        for base in (0..self.lanes).step_by(2 * count as usize) {
            for first in t.elements().step_by(count as usize).map(|element| t.piece_of(element)) {
                let own = |&field: &Val| self.slice(field, base, 2 * count);
                let fields: Vec<Val> = values[first as usize..][..count as usize].iter().map(own).collect();
                self.store_records(&fields, |lane| {
                    let record = self.lane_in_row(t, starts[(base / self.row_lanes) as usize], base + lane, step);
                    self.b.element(t.element, record, self.i32(first))
                });
            }
        }
    }
}
