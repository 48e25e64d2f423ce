//! Operations across the lanes of a warp. A vector holds one warp or two.

use simgpu_abi::WARP;
use simgpu_ir::opt::Shape;
use simgpu_ir::{Collective, Rare};

use super::Emitter;
use super::inst::Operands;
use super::lanes::lane_count;
use super::value::Shaped;
use crate::llvm::{Int, Val};

impl Emitter<'_> {
    /// The first lane of the warp that a row is in.
    fn warp_start(&self, row: u32) -> u32 {
        row * self.row_lanes / WARP * WARP
    }

    pub fn ballot(&mut self, it: &Operands) -> Shaped {
        let votes = self.active(self.vector(&it.args[0]));
        self.by_rows(it.shape(), |e, row| e.bits(e.slice(votes, e.warp_start(row), WARP)))
    }

    pub fn shuffle(&mut self, it: &Operands) -> Shaped {
        let (b, values) = (self.b, self.vector(&it.args[0]));
        if it.shape() != Shape::Varying {
            let lane = b.and(it.args[1].parts[0], self.i32(WARP - 1));
            return self.by_rows(it.shape(), |e, row| b.extract(values, b.add(lane, e.i32(e.warp_start(row)))));
        }
        let lanes = self.vector(&it.args[1]);
        Shaped::varying(self.in_pieces(WARP, &[values, lanes], |warp| self.permute(warp[0], warp[1])))
    }

    /// Looks up each of `indices`, modulo its size, in a table of 32 words, or twice that, and so on.
    pub fn permute(&self, table: Val, indices: Val) -> Val {
        let (b, lanes) = (self.b, self.register_lanes());
        let reach = if self.avx512 { 2 * lanes } else { lanes };
        // Each part of the table is looked up, and the indices' upper bits choose among the answers.
        self.in_pieces(lanes, &[indices], |piece| {
            let (ty, part) = (piece[0].ty(), |first| self.slice(table, first, lanes));
            let look_up = |first| match self.avx512 {
                true => b.intrinsic("x86.avx512.vpermi2var.d.512", &[], &[part(first), piece[0], part(first + lanes)]),
                false => b.intrinsic("x86.avx2.permd", &[], &[part(first), piece[0]]),
            };
            let mut found: Vec<Val> = (0..lane_count(table)).step_by(reach as usize).map(look_up).collect();
            for bit in reach.ilog2()..lane_count(table).ilog2() {
                let clear = b.compare(Int::LLVMIntEQ, b.and(piece[0], ty.constant(1 << bit)), ty.zero());
                found = found.chunks(2).map(|pair| b.select(clear, pair[0], pair[1])).collect();
            }
            found[0]
        })
    }

    pub fn collective(&mut self, it: &Operands, op: Collective) -> Shaped {
        let args = [self.vector(&it.args[0]), self.vector(&it.args[1])];
        Shaped::varying(self.evaluate(Rare::Collective(op), &args, self.int(32).vector(self.lanes)))
    }
}
