//! Code that runs one lane at a time.

use simgpu_ir::opt::Region;

use super::Emitter;
use super::inst::Operands;
use super::slots::Slots;
use super::value::Shaped;
use crate::llvm::{Int, Ty, Val};

/// With more active lanes than this, it is quicker to run all of them than to pick out the active ones.
const FEW_LANES: u64 = 5;

/// Which lanes a loop over lanes runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Visit {
    Active,
    /// Likewise, with a body that is short enough to unroll for a full vector.
    Unrolled,
    /// The body is short, and harmless for inactive lanes too, so it may be run for them.
    Any,
}

impl Emitter<'_> {
    /// Puts a vector on the stack.
    pub fn spill(&self, vector: Val) -> Val {
        let slot = self.b.slot(vector.ty());
        self.b.store(vector, slot);
        slot
    }

    /// One lane of a vector that was spilled.
    pub fn lane_of(&self, ty: Ty, spilled: Val, lane: Val) -> Val {
        // Volatile, or LLVM takes the lanes out of registers one by one, which is slower than loading them.
        self.b.load(ty.element(), self.b.element(ty.element(), spilled, self.b.resize(lane, 64, false))).volatile()
    }

    /// Runs `body` on the lanes of `inputs` for each active lane, from the lowest, and makes vectors of its results.
    /// `body` also gets the lane's number.
    pub fn each_lane(
        &mut self,
        inputs: &[Val],
        outputs: &[Ty],
        visit: Visit,
        mut body: impl FnMut(&mut Self, Val, &[Val]) -> Vec<Val>,
    ) -> Vec<Val> {
        let b = self.b;
        // A predicate takes a byte in memory.
        let widened = |value: Val| if value.ty().bits() == 1 { b.resize(value, 8, false) } else { value };
        let narrowed = |value: Val, ty: Ty| if ty.bits() == 1 { b.resize(value, 1, false) } else { value };
        let spill = |vector: Val| (vector.ty(), widened(vector).ty(), self.spill(widened(vector)));
        let inputs: Vec<_> = inputs.iter().map(|&input| (input.splat_of(), spill(input))).collect();
        let outputs: Vec<_> = outputs.iter().map(|ty| spill(ty.vector(self.lanes).zero())).collect();
        let mut one = |e: &mut Self, lane: Val| {
            let load = |&(same, (ty, stored, at)): &(Option<Val>, (Ty, Ty, Val))| {
                same.unwrap_or_else(|| narrowed(e.lane_of(stored, at, lane), ty))
            };
            let args: Vec<Val> = inputs.iter().map(load).collect();
            for (result, &(_, stored, at)) in body(e, lane, &args).into_iter().zip(&outputs) {
                b.store(widened(result), b.element(stored.element(), at, lane));
            }
        };

        let (sparse, top, after) = (b.label(), b.label(), b.label());
        let bits = self.bits(self.mask);
        if visit != Visit::Active && !self.quick {
            let dense = b.label();
            let many = b.compare(Int::LLVMIntUGT, b.builtin("ctpop", &[bits]), bits.ty().constant(FEW_LANES));
            b.branch(if visit == Visit::Any { many } else { self.all(self.mask) }, dense, sparse);
            b.enter(dense);
            self.count(self.i32(0), self.i32(self.lanes / 8), |e, group| {
                (0..8).for_each(|lane| one(e, b.add(b.mul(group, e.i32(8)), e.i32(lane))));
            });
            b.jump(after);
        } else {
            b.jump(sparse);
        }
        b.enter(sparse);
        let left = b.phi(&[(bits, b.fall_into(top))]);
        one(self, b.resize(b.builtin("cttz", &[left, self.int(1).constant(1)]), 32, false));
        let rest = b.and(left, b.sub(left, left.ty().constant(1)));
        left.receive(rest, b.here());
        b.branch(b.compare(Int::LLVMIntNE, rest, rest.ty().zero()), top, after);
        b.enter(after);
        outputs.iter().map(|&(ty, stored, at)| narrowed(b.load(stored, at), ty)).collect()
    }

    /// Runs `body` for each active lane, as a vector of one.
    pub fn by_lane(&mut self, it: &Operands, body: &Region) -> Vec<Shaped> {
        let b = self.b;
        let vectors: Vec<Val> =
            it.args.iter().filter(|arg| !arg.shape.is_uniform()).map(|arg| self.vector(arg)).collect();
        let types: Vec<Ty> =
            it.inst.results.iter().map(|&result| self.int(it.region.function.ty(result).bits())).collect();
        let results = self.each_lane(&vectors, &types, Visit::Active, |e, lane, scalars| {
            let mut scalars = scalars.iter().copied();
            let args = it
                .args
                .iter()
                .filter_map(|arg| if arg.shape.is_uniform() { Some(arg.parts[0]) } else { scalars.next() });
            let results: Vec<Val> = types.iter().map(|&ty| b.slot(ty)).collect();
            let mut alone = Emitter {
                sites: e.sites,
                slots: Slots::Lane { args: args.collect(), results: results.clone() },
                lane,
                lanes: 1,
                row_lanes: 1,
                mask: b.llvm.int(1).vector(1).constant(1),
                ..*e
            };
            alone.region(body, None);
            types.iter().zip(results).map(|(&ty, at)| b.load(ty, at)).collect()
        });
        results.into_iter().map(Shaped::varying).collect()
    }
}
