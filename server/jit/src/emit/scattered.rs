//! Accesses whose lanes follow no pattern that is known before they run.

use std::ops::Range;

use simgpu_abi::WINDOW_MARGIN;
use simgpu_ir::Sign;
use simgpu_ir::opt::{Scaling, Shape};

use super::Emitter;
use super::bounds::Target;
use super::memory::Transfer;
use super::places::Located;
use super::serial::Visit;
use super::value::Shaped;
use crate::llvm::{Int, Ty, Val};

/// How far ahead of a lane's walk to prefetch. The CPU cannot follow as many streams as a vector has lanes.
const WALK_BYTES: i64 = 128;
/// Permuting a larger table is still quicker than a gather, but takes so much code that a cipher loses by it.
const TABLE_WORDS: u64 = 128;

impl Emitter<'_> {
    /// Gives `in_rows` the address in rows and their step, if it is known to have dense ones or turns out to.
    pub fn in_rows_or(
        &mut self,
        t: Transfer,
        address: &Shaped,
        in_rows: impl FnOnce(&mut Self, &Shaped, i32) -> Vec<Val>,
        otherwise: impl FnOnce(&mut Self) -> Vec<Val>,
    ) -> Vec<Val> {
        if let Some(step) = address.shape.step().and_then(|stride| t.step(stride)) {
            return in_rows(self, address, step);
        }
        // The guess is that neighbouring lanes have neighbouring elements.
        let align = i64::from(t.target.access.align);
        let (varying, stride, bytes) = match address.shape {
            Shape::Indexed(Scaling { scale, .. }) if align % scale == 0 => (address.parts[1], align / scale, align),
            Shape::Indexed(Scaling { scale, .. }) => (address.parts[1], 1, scale),
            Shape::Varying => (address.parts[0], align, align),
            _ => return otherwise(self),
        };
        let Some(step) = t.step(bytes).filter(|_| t.hopeful) else { return otherwise(self) };
        let firsts: Vec<Val> =
            (0..self.rows()).map(|row| self.b.extract(varying, self.i32(row * self.row_lanes))).collect();
        let contiguous = self.throughout(self.b.compare(Int::LLVMIntEQ, varying, self.spread(&firsts, stride)));
        let rows = match address.shape {
            Shape::Indexed(scaling) => Shaped {
                shape: Shape::Widened(scaling, stride),
                parts: firsts.iter().map(|_| address.parts[0]).chain(firsts.clone()).collect(),
            },
            _ => Shaped { shape: Shape::Affine(stride), parts: firsts.into() },
        };
        self.either(contiguous, |e| in_rows(e, &rows, step), otherwise)
    }

    /// Loads once, if the lanes turn out to have one address. Only in a loop is that worth the code.
    pub fn load_alike_or(&mut self, t: Transfer, address: &Shaped) -> Vec<Val> {
        let Shape::Indexed(scaling) = address.shape else { return self.load_lanes(t, address) };
        if !t.hopeful || !self.looping || t.could_tear() {
            return self.load_lanes(t, address);
        }
        let (b, first) = (self.b, self.b.extract(address.parts[1], self.i32(0)));
        let alike = self.throughout(b.compare(Int::LLVMIntEQ, address.parts[1], b.splat(first, self.lanes)));
        let one = |e: &mut Self| {
            let at = e.locate_rows(t.target, &Shaped::scalar(e.scaled(address.parts[0], first, scaling)), &[])[0];
            e.read(t, at).into_iter().map(|field| b.splat(field, e.lanes)).collect()
        };
        self.either(alike, one, |e| e.load_lanes(t, address))
    }

    /// Loads `bits` bits, `offset` bytes beyond each active lane's place.
    fn gather(&self, bits: u32, located: &Located, offset: u32) -> Val {
        let (b, ty) = (self.b, self.int(bits).vector(self.lanes));
        let scales = |(_, by): &(Val, Scaling)| matches!(by.scale, 1 | 2 | 4 | 8);
        let Some((base, Scaling { scale, sign })) = located.base.filter(scales).filter(|_| self.avx512) else {
            let pointers = b.offset(self.pointer_to(located, located.places), offset.into());
            return b.intrinsic("masked.gather", &[ty, pointers.ty()], &[pointers, self.mask, ty.zero()]);
        };
        // LLVM would widen indices that are unsigned or that a loop does not change, and then gather half as many at once.
        let bias = i64::from(sign == Sign::Unsigned) << 31;
        let indices = b.xor(located.places, located.places.ty().constant(bias as u64));
        let base = b.offset(base, bias * scale + i64::from(offset));
        let name = if bits == 32 { "x86.avx512.mask.gather.dpi.512" } else { "x86.avx512.mask.gather.dpq.512" };
        self.in_pieces(512 / bits, &[indices, self.mask], |piece| {
            let zeros = self.int(bits).vector(512 / bits).zero();
            b.intrinsic(name, &[], &[zeros, base, piece[0], piece[1], self.i32(scale as u32)])
        })
    }

    /// Loads words from a window by permuting all that they can be, if that is little enough.
    fn load_from_table(&self, t: Transfer, address: &Shaped) -> Option<Val> {
        let (b, Target { lowest, highest, aligned, .. }) = (self.b, t.target);
        let window = self.window(t.target.access.space).filter(|window| aligned && self.proved(t.target, window))?;
        let words = (highest / 4 - lowest / 4 + 1).next_power_of_two().max(32);
        (self.avx512 && !self.quick && (t.fields, t.element_bytes()) == (1, 4) && words <= TABLE_WORDS).then(|| {
            let offsets = self.vector(address);
            let indices = b.sub(b.lshr(offsets, offsets.ty().constant(2)), offsets.ty().constant(lowest / 4));
            // The window's margin takes what is read beyond it.
            self.permute(b.load(t.element.vector(words as u32), b.offset(window.start, lowest as i64 & !3)), indices)
        })
    }

    pub fn load_lanes(&mut self, t: Transfer, address: &Shaped) -> Vec<Val> {
        if let Some(found) = self.load_from_table(t, address) {
            return vec![found];
        }
        let may_be_near = t.hopeful && self.avx512 && (t.fields, t.element_bytes()) == (1, 4) && self.row_lanes >= 16;
        // Reading around the lanes needs the site to know the allocation.
        let located =
            self.locate_lanes(Target { probed: t.target.probed.filter(|_| !may_be_near), ..t.target }, address);
        if t.could_tear() {
            return self
                .at_each_lane(&located, &[], &vec![t.element; t.length() as usize], true, |e, _, at, _| e.read(t, at));
        }
        match may_be_near.then(|| self.nearby(t, address, &located)).flatten() {
            Some((near, rows)) => self.either(near, |e| e.load_nearby(t, &rows), |e| e.load_pieces(t, &located)),
            None => self.load_pieces(t, &located),
        }
    }

    /// Loads each lane's fields in the widest pieces that pay, and takes those apart.
    fn load_pieces(&mut self, t: Transfer, located: &Located) -> Vec<Val> {
        // Adjacent elements that a loop loads one by one come from unrolling: each lane is on a walk of its own.
        let walks = self.looping && !located.in_window && t.target.access.fields == 0b1111;
        let (mut fields, mut next) = (Vec::new(), 0);
        while let Some(first) = t.elements().find(|&element| element >= next) {
            let holds =
                |count: u32| t.elements().filter(|element| (first..first + count).contains(element)).count() as u32;
            let pays = |&count: &u32| first + count <= t.length() && holds(count) > holds(count / 2);
            let count = [16, 8, 4, 2].map(|bytes| bytes / t.element_bytes()).into_iter().find(pays).unwrap_or(1);
            next = first + count;
            let loaded = self.load_adjacent(t.element, first..next, located, walks && first == 0);
            let wanted = t.elements().filter(|element| (first..next).contains(element));
            fields.extend(wanted.map(|element| loaded[(element - first) as usize]));
        }
        fields
    }

    /// A vector for each of these `elements` of the lanes' records.
    fn load_adjacent(&mut self, element: Ty, elements: Range<u32>, located: &Located, walks: bool) -> Vec<Val> {
        let (b, count, bits) = (self.b, elements.len() as u32, element.bits() * elements.len() as u32);
        let start = |e: &Self, place| b.element(element, e.pointer_to(located, place), e.i32(elements.start));
        if bits == 32 || bits == 64 && (self.avx512 || self.quick) {
            let pieces = self.gather(bits, located, elements.start * element.bits() / 8);
            let all = b.bitcast(pieces, element.vector(count * self.lanes));
            return (0..count).map(|field| b.shuffle(all, all, self.lanes, |lane| lane * count + field)).collect();
        }
        // Every lane has a place that it can read, so whole registers are filled with no test.
        let (group, places) = (self.register_lanes().min(self.lanes), self.spill(located.places));
        let slots: Vec<Val> = elements.clone().map(|_| b.slot(element.vector(self.lanes))).collect();
        let walks = walks && !self.quick;
        let widened = element.bits() < 32 && count == 1;
        let slots = if widened { vec![b.slot(self.int(32).vector(self.lanes))] } else { slots };
        self.count(self.i32(0), self.i32(self.lanes / group), |e, number| {
            let first = b.mul(number, e.i32(group));
            let at = |lane| {
                let at = start(e, e.lane_of(located.places.ty(), places, b.add(first, e.i32(lane))));
                walks.then(|| e.prefetch(b.offset(at, WALK_BYTES), false));
                at
            };
            for (field, &slot) in e.load_records(element, count, group, at).into_iter().zip(&slots) {
                let field = if widened { b.resize(field, 32, false) } else { field };
                b.store(field, b.element(field.ty().element(), slot, first));
            }
        });
        let stored = if widened { self.int(32) } else { element };
        slots.iter().map(|&slot| b.resize(b.load(stored.vector(self.lanes), slot), element.bits(), false)).collect()
    }

    /// Whether each row's words lie within twice its width of one another. If so, where each row's stretch of memory
    /// starts, and each lane's index in it.
    fn nearby(&self, t: Transfer, address: &Shaped, located: &Located) -> Option<(Val, Vec<(Val, Val)>)> {
        let b = self.b;
        let words = match (address.shape, located.in_window) {
            (_, true) => b.lshr(self.vector(address), self.int(32).vector(self.lanes).constant(2)),
            (Shape::Indexed(scaling), _) if scaling.scale == 4 => address.parts[1],
            _ => return None,
        };
        let (mut near, mut rows) = (self.int(1).constant(1), Vec::new());
        for (words, mask) in (0..self.rows()).map(|row| (self.row(words, row), self.row(self.mask, row))) {
            // Indices are compared as signed, so a row that an unsigned one wraps in has to be refused below.
            let least = b.builtin("vector.reduce.smin", &[b.select(mask, words, words.ty().constant(i32::MAX as u64))]);
            let least = b.select(self.any(mask), least, self.i32(0));
            let indices = b.sub(words, b.splat(least, self.row_lanes));
            let far = b.compare(Int::LLVMIntUGE, indices, indices.ty().constant((2 * self.row_lanes).into()));
            near = b.and(near, b.not(self.any(b.and(far, mask))));
            let start = match (address.shape, located.in_window) {
                (Shape::Indexed(scaling), false) => {
                    let first = self.scaled(address.parts[0], least, scaling);
                    let (readable, start) = self.readable(located.site, located.access, first, 8 * self.row_lanes);
                    let unwrapped = b.compare(Int::LLVMIntULT, least, self.i32((2 * self.row_lanes).wrapping_neg()));
                    near = b.and(near, b.and(readable, unwrapped));
                    start
                }
                // A window's margin takes what is read beyond it.
                _ => b.element(t.element, located.base?.0, least),
            };
            rows.push((start, indices));
        }
        Some((near, rows))
    }

    fn load_nearby(&self, t: Transfer, rows: &[(Val, Val)]) -> Vec<Val> {
        let pick = |&(start, indices): &(Val, Val)| {
            self.permute(self.b.load(t.element.vector(2 * self.row_lanes), start), indices)
        };
        vec![self.concat(&rows.iter().map(pick).collect::<Vec<_>>())]
    }

    pub fn store_lanes(&mut self, t: Transfer, address: &Shaped, values: &[Val]) -> Vec<Val> {
        let located = self.locate_lanes(t.target, address);
        self.store_located(t, &located, values)
    }

    pub fn store_located(&mut self, t: Transfer, located: &Located, values: &[Val]) -> Vec<Val> {
        self.at_each_lane(located, values, &[], true, |e, _, at, values| {
            e.write(t, at, values);
            Vec::new()
        })
    }

    /// Runs `body` with each active lane's number, pointer and `inputs`. If that is `plain`, it is short, and
    /// may also be run for the others, on spare memory.
    pub fn at_each_lane(
        &mut self,
        located: &Located,
        inputs: &[Val],
        outputs: &[Ty],
        plain: bool,
        mut body: impl FnMut(&mut Self, Val, Val, &[Val]) -> Vec<Val>,
    ) -> Vec<Val> {
        let spare = |lane: u32| u64::from(lane * located.access.size).wrapping_sub(WINDOW_MARGIN as u64);
        let (places, visit) = match (plain, located.in_window) {
            (true, true) => {
                (self.b.select(self.mask, located.places, located.places.ty().constants(spare)), Visit::Any)
            }
            (true, false) => (located.places, Visit::Unrolled),
            (false, _) => (located.places, Visit::Active),
        };
        self.each_lane(&[&[places], inputs].concat(), outputs, visit, |e, number, lane| {
            body(e, number, e.pointer_to(located, lane[0]), &lane[1..])
        })
    }
}
