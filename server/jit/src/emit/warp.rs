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

    /// Looks up each of `indices`, modulo its size, in a table of 32 or 64 words.
    pub fn permute(&self, table: Val, indices: Val) -> Val {
        let (b, ty, size) = (self.b, indices.ty(), lane_count(table));
        if !self.avx512 {
            // Each register of the table is looked up, and the indices' upper bits choose among the answers.
            return self.in_pieces(8, &[indices], |piece| {
                let look_up = |first| b.intrinsic("x86.avx2.permd", &[], &[self.slice(table, first, 8), piece[0]]);
                let mut found: Vec<Val> = (0..size).step_by(8).map(look_up).collect();
                for bit in 3..size.ilog2() {
                    let ty = piece[0].ty();
                    let clear = b.compare(Int::LLVMIntEQ, b.and(piece[0], ty.constant(1 << bit)), ty.zero());
                    found = found.chunks(2).map(|pair| b.select(clear, pair[0], pair[1])).collect();
                }
                found[0]
            });
        }
        let in_half = |first: u32| {
            let [low, high] = [first, first + 16].map(|first| self.slice(table, first, 16));
            self.in_pieces(16, &[indices], |piece| {
                b.intrinsic("x86.avx512.vpermi2var.d.512", &[], &[low, piece[0], high])
            })
        };
        if size == 32 {
            return in_half(0);
        }
        b.select(b.compare(Int::LLVMIntEQ, b.and(indices, ty.constant(32)), ty.zero()), in_half(0), in_half(32))
    }

    pub fn collective(&mut self, it: &Operands, op: Collective) -> Shaped {
        let args = [self.vector(&it.args[0]), self.vector(&it.args[1])];
        Shaped::varying(self.evaluate(Rare::Collective(op), &args, self.int(32).vector(self.lanes)))
    }
}
