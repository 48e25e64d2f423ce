//! Accesses whose lanes follow no pattern that is known before they run.

use simgpu_abi::WINDOW_MARGIN;
use simgpu_ir::opt::{Scaling, Shape};

use super::Emitter;
use super::bounds::Located;
use super::lanes::lane_count;
use super::memory::Transfer;
use super::value::Shaped;
use crate::llvm::{Int, Ty, Val};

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
        let Some(step) = t.step(bytes).filter(|_| !self.quick) else { return otherwise(self) };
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

    pub fn gather(&self, element: Ty, pointers: Val, mask: Val) -> Val {
        let ty = element.vector(lane_count(pointers));
        self.b.intrinsic("masked.gather", &[ty, pointers.ty()], &[pointers, mask, ty.zero()])
    }

    pub fn load_lanes(&mut self, t: Transfer, address: &Shaped) -> Vec<Val> {
        let located = self.locate_lanes(t.target, address);
        if t.could_tear() {
            return self
                .at_each_lane(&located, &[], &vec![t.element; t.length() as usize], true, |e, _, at, _| e.read(t, at));
        }
        match self.nearby(t, address, &located) {
            Some((near, rows)) => self.either(near, |e| e.load_nearby(t, &rows), |e| e.load_pieces(t, &located)),
            None => self.load_pieces(t, &located),
        }
    }

    /// Loads each lane's fields in the widest pieces that pay, and takes those apart.
    fn load_pieces(&mut self, t: Transfer, located: &Located) -> Vec<Val> {
        let (b, mut fields, mut next) = (self.b, Vec::new(), 0);
        while let Some(first) = t.elements().find(|&element| element >= next) {
            let holds =
                |count: u32| t.elements().filter(|element| (first..first + count).contains(element)).count() as u32;
            let pays = |&count: &u32| first + count <= t.length() && holds(count) > holds(count / 2);
            let count = [16, 8, 4, 2].map(|bytes| bytes / t.element_bytes()).into_iter().find(pays).unwrap_or(1);
            let piece = self.int(t.element.bits() * count);
            let (ty, start) = (t.element.vector(count * self.lanes), |at| {
                b.element(t.element, at, b.llvm.int(32).constant(first.into()))
            });
            let pieces = if matches!(piece.bits(), 32 | 64) {
                b.bitcast(self.gather(piece, start(located.pointers), self.mask), ty)
            } else {
                // There is no gather of this width.
                let (all, one) = (b.slot(ty), t.element.vector(count));
                self.at_each_lane(located, &[], &[], true, |_, lane, at, _| {
                    b.store(b.load(one, start(at)), b.element(one, all, lane));
                    Vec::new()
                });
                b.freeze(b.load(ty, all))
            };
            next = first + count;
            let wanted = t.elements().filter(|element| (first..next).contains(element));
            fields.extend(
                wanted.map(|element| b.shuffle(pieces, pieces, self.lanes, |lane| lane * count + element - first)),
            );
        }
        fields
    }

    /// Whether each row's words lie within twice its width of one another. If so, where each row's stretch of memory
    /// starts, and each lane's index in it.
    fn nearby(&self, t: Transfer, address: &Shaped, located: &Located) -> Option<(Val, Vec<(Val, Val)>)> {
        if self.quick || !self.avx512 || (t.fields, t.element_bytes()) != (1, 4) || self.row_lanes < 16 {
            return None;
        }
        let b = self.b;
        let words = match (address.shape, located.window) {
            (_, Some(_)) => b.lshr(self.vector(address), self.int(32).vector(self.lanes).constant(2)),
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
            let start = match (address.shape, located.window) {
                (Shape::Indexed(scaling), None) => {
                    let first = self.scaled(address.parts[0], least, scaling);
                    let (readable, start) = self.readable(located, first, 8 * self.row_lanes);
                    let unwrapped = b.compare(Int::LLVMIntULT, least, self.i32((2 * self.row_lanes).wrapping_neg()));
                    near = b.and(near, b.and(readable, unwrapped));
                    start
                }
                // A window's margin takes what is read beyond it.
                (_, window) => b.element(t.element, window?, least),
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
        self.at_each_lane(&located, values, &[], true, |e, _, at, values| {
            e.write(t, at, values);
            Vec::new()
        })
    }

    /// Runs `body` with each active lane's number, pointer and `inputs`. If that is `harmless`, it may also be run for
    /// the others, on spare memory.
    pub fn at_each_lane(
        &mut self,
        located: &Located,
        inputs: &[Val],
        outputs: &[Ty],
        harmless: bool,
        mut body: impl FnMut(&mut Self, Val, Val, &[Val]) -> Vec<Val>,
    ) -> Vec<Val> {
        let (b, byte, size) = (self.b, self.int(8), u64::from(located.access.size));
        let spare = self.int(32).vector(self.lanes).constants(|lane| u64::from(lane) * size);
        // Offsets take half the room of pointers.
        let places = match located.window {
            Some(_) => b.select(self.mask, located.addresses, b.sub(spare, spare.ty().constant(WINDOW_MARGIN as u64))),
            None => b.select(self.mask, located.pointers, b.element(byte, self.scratch(0), spare)),
        };
        self.each_lane(&[&[places], inputs].concat(), outputs, harmless, |e, number, lane| {
            body(e, number, located.window.map_or(lane[0], |start| b.element(byte, start, lane[0])), &lane[1..])
        })
    }
}
