//! Loads and stores whose lanes are so close together that whole rows of memory are moved.

use super::Emitter;
use super::lanes::lane_count;
use super::memory::Transfer;
use super::places::Located;
use super::prefetch::LINE_BYTES;
use super::value::Shaped;
use crate::llvm::{Int, Opcode, Val};

impl Emitter<'_> {
    /// Where in its row's memory a lane's first element is.
    fn place_in_row(&self, lane: u32, step: i32) -> u32 {
        step.unsigned_abs() * if step < 0 { self.row_lanes - 1 - lane } else { lane }
    }

    pub fn load_rows(&mut self, t: Transfer, address: &Shaped, step: i32) -> Vec<Val> {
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

    pub fn store_rows(&mut self, t: Transfer, address: &Shaped, step: i32, values: &[Val]) -> Vec<Val> {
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
        let gaps = t.fields.count_ones() != width;
        let huge = self.is_huge_output(t, step).filter(|_| !gaps);
        self.when(huge.map_or(self.int(1).constant(1), |huge| b.not(huge)), |e| e.prefetch_rows(t, &starts, step));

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
        let cached = |e: &mut Self| {
            if e.transposes(t, step) {
                e.store_transposed(t, &starts, step, values);
            } else {
                rows().for_each(|(_, (&at, &data))| _ = b.store(data, at));
            }
            Vec::new()
        };
        let whole = |e: &mut Self| {
            let Some(huge) = huge else { return cached(e) };
            let aligned = starts.iter().map(|&at| e.aligned(b.cast(Opcode::LLVMPtrToInt, at, e.int(64)), LINE_BYTES));
            let past_cache = |_: &mut Self| {
                rows().for_each(|(_, (&at, &data))| b.store_past_cache(data, at));
                Vec::new()
            };
            e.either(aligned.fold(huge, |all, row| b.and(all, row)), past_cache, cached)
        };
        if self.mask.is_full() && !gaps {
            whole(self)
        } else if gaps || self.quick || self.avx512 && step == 1 && huge.is_none() {
            masked(self)
        } else {
            // Spreading a mask takes time.
            self.either(self.all(self.mask), whole, masked)
        }
    }

    /// A masked store to memory that no other core has, so that what is there can be written back.
    pub fn blend_into(&self, at: Val, data: Val, mask: Val) {
        let old = self.b.load(data.ty(), at);
        // Volatile, or LLVM would make a masked store of it, which the next load would have to wait for.
        self.b.store(self.b.select(mask, data, old.volatile()), at);
    }

    fn store_masked(&mut self, data: Val, at: Val, mask: Val, in_window: bool) {
        let b = self.b;
        let store =
            |data: Val, at: Val, mask| _ = b.intrinsic("masked.store", &[data.ty(), at.ty()], &[data, at, mask]);
        if in_window {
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
