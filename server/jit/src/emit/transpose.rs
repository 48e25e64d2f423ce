//! Between vectors of fields and lanes' records, by way of the 128-bit pieces that x86 shuffles cheaply within.

use super::Emitter;
use super::lanes::lane_count;
use crate::llvm::{Ty, Val};

impl Emitter<'_> {
    /// How many 32-bit lanes a register holds.
    pub fn register_lanes(&self) -> u32 {
        if self.avx512 { 16 } else { 8 }
    }

    /// Transposes each square of elements that lies in the same 128 bits of `rows`.
    fn transposed(&self, mut rows: Vec<Val>) -> Vec<Val> {
        let (side, lanes) = (rows.len() as u32, lane_count(rows[0]));
        for _ in 0..side.ilog2() {
            let zipped = |i: u32| {
                let pick = |lane: u32| lane / side * side + i % 2 * side / 2 + lane % side / 2 + lane % 2 * lanes;
                self.b.shuffle(rows[i as usize / 2], rows[(i + side) as usize / 2], lanes, pick)
            };
            rows = (0..side).map(zipped).collect();
        }
        rows
    }

    /// Loads `count` adjacent elements for each of `lanes` lanes, and returns a vector for each element.
    pub fn load_records(&self, element: Ty, count: u32, lanes: u32, at: impl Fn(u32) -> Val) -> Vec<Val> {
        let b = self.b;
        let record = |lane| b.load(element.vector(count), at(lane));
        if count * element.bits() != 128 || count > 4 {
            let all = self.concat(&(0..lanes).map(record).collect::<Vec<_>>());
            return (0..count).map(|field| b.shuffle(all, all, lanes, |lane| lane * count + field)).collect();
        }
        let row = |first| self.concat(&(first..lanes).step_by(count as usize).map(record).collect::<Vec<_>>());
        self.transposed((0..count).map(row).collect())
    }

    /// The reverse, for `fields` that fill 128 bits.
    pub fn store_records(&self, fields: &[Val], at: impl Fn(u32) -> Val) {
        let (count, rows) = (fields.len() as u32, self.transposed(fields.to_vec()));
        for lane in 0..lane_count(fields[0]) {
            self.b.store(self.slice(rows[(lane % count) as usize], lane / count * count, count), at(lane));
        }
    }
}
