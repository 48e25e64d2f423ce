//! Where values wait between regions.

use rustc_hash::FxHashMap;
use simgpu_abi::{Control, EXITED, SCATTERED, WARP};
use simgpu_ir::opt::{Plan, Region, Shape};
use simgpu_ir::{Internal, Op};

use super::Emitter;
use super::value::{Parts, Shaped};
use crate::llvm::{Int, Ty, Val};

pub enum Slots {
    /// The fast form's, on the stack.
    Block {
        /// By slot and part: an array with an element per vector, or one element for the block.
        arrays: Vec<Parts>,
        /// The block's values as the current region found them: its first vector may overwrite what its last needs.
        found: FxHashMap<u32, Val>,
        /// The region that the block goes on to.
        next: Val,
        /// Each vector's lanes that have not exited, if some may.
        survivors: Option<Val>,
    },
    /// The general form's, all varying, in the warp's state.
    Warp {
        state: Val,
        offsets: Vec<u32>,
        /// Those that started the region.
        lanes: Val,
        /// The place for what the region returns.
        onward: Val,
    },
    /// While one lane runs alone: its arguments, and the places for its results.
    Lane { args: Vec<Val>, results: Vec<Val> },
}

/// Where each slot is in a warp's state, and the size of that.
pub fn state_offsets(plan: &Plan) -> (Vec<u32>, u32) {
    let mut end = 0;
    let offsets = plan.slots.iter().map(|(ty, _)| {
        let size = (ty.bytes() * WARP).next_multiple_of(64);
        end += size;
        end - size
    });
    (offsets.collect(), end)
}

impl Emitter<'_> {
    /// Memory holds a mask as an integer.
    fn stored_type(&self, part: Ty) -> Ty {
        part.lanes().filter(|_| part.bits() == 1).map_or(part, |lanes| self.int(lanes))
    }

    pub fn block_slots(&self, thins: bool) -> Slots {
        let vectors = self.plan.layout.vectors();
        let arrays = self.plan.slots.iter().map(|&(ty, shape)| {
            let count = if shape == Shape::Block { 1 } else { vectors };
            self.part_types(ty, shape).iter().map(|&part| self.b.slot(self.stored_type(part).array(count))).collect()
        });
        Slots::Block {
            arrays: arrays.collect(),
            found: FxHashMap::default(),
            next: self.b.slot(self.int(32)),
            survivors: thins.then(|| self.b.slot(self.int(self.lanes).array(vectors))),
        }
    }

    /// Prepares the block's slots for a region. Returns where the number of the next region will be.
    pub fn open_region(&mut self, region: &Region) -> Val {
        let (b, plan) = (self.b, self.plan);
        let Slots::Block { arrays, found, next, .. } = &mut self.slots else {
            unreachable!("only the fast form has blocks")
        };
        for inst in region.function.insts() {
            if let Op::Internal(Internal::Restore(slot)) = inst.op
                && let (ty, Shape::Block) = plan.slots[slot as usize]
            {
                found.insert(slot, b.load(b.llvm.int(ty.bits()), arrays[slot as usize][0]));
            }
        }
        b.store(b.llvm.int(32).zero(), arrays[Control::Vote as usize][0]);
        b.store(b.llvm.int(32).constant(EXITED.into()), *next);
        *next
    }

    fn survivors(&self) -> Option<Val> {
        let Slots::Block { survivors, .. } = self.slots else { return None };
        Some(self.b.element(self.int(self.lanes), survivors?, self.vector))
    }

    /// The current vector's lanes that have not exited. They count as exited until they suspend again.
    pub fn take_survivors(&self) -> Option<Val> {
        let (at, ty) = (self.survivors()?, self.int(self.lanes));
        let lanes = self.b.load(ty, at);
        self.b.store(ty.zero(), at);
        Some(self.mask_from(lanes))
    }

    /// The type and the address of each of a slot's parts, for the current vector.
    fn places(&self, slot: u32) -> Vec<(Ty, Val)> {
        let (ty, shape) = self.plan.slots[slot as usize];
        let index = if shape == Shape::Block { self.i32(0) } else { self.vector };
        let place = |(i, part): (usize, Ty)| match &self.slots {
            Slots::Block { arrays, .. } => {
                (part, self.b.element(self.stored_type(part), arrays[slot as usize][i], index))
            }
            Slots::Warp { state, offsets, .. } => (part, self.b.offset(*state, offsets[slot as usize].into())),
            Slots::Lane { .. } => unreachable!("a lane's slots are not the plan's"),
        };
        self.part_types(ty, shape).into_iter().enumerate().map(place).collect()
    }

    pub fn restore(&self, slot: u32) -> Shaped {
        if let Slots::Lane { args, .. } = &self.slots {
            return Shaped::scalar(args[slot as usize]);
        }
        let shape = self.plan.slots[slot as usize].1;
        let load = |(part, at): (Ty, Val)| {
            let stored = self.b.load(self.stored_type(part), at);
            if stored.ty() == part { stored } else { self.mask_from(stored) }
        };
        let parts = match &self.slots {
            Slots::Block { found, .. } if shape == Shape::Block => [found[&slot]][..].into(),
            _ => self.places(slot).into_iter().map(load).collect(),
        };
        Shaped { shape, parts }
    }

    pub fn save(&self, slot: u32, value: &Shaped) {
        if let Slots::Lane { results, .. } = &self.slots {
            self.b.store(value.parts[0], results[slot as usize]);
            return;
        }
        if let Slots::Block { arrays, .. } = &self.slots
            && slot == Control::Vote as u32
        {
            let (b, total, votes) = (self.b, arrays[slot as usize][0], self.vector(value));
            let count =
                b.builtin("ctpop", &[self.bits(self.active(b.compare(Int::LLVMIntNE, votes, votes.ty().zero())))]);
            b.store(b.add(b.load(self.int(32), total), b.resize(count, 32, false)), total);
            return;
        }
        let mut parts = self.convert(value, self.plan.slots[slot as usize].1);
        // The warp's other lanes may be waiting elsewhere, with values of their own.
        if let Slots::Warp { .. } = self.slots {
            let (part, at) = self.places(slot)[0];
            if self.stored_type(part) == part {
                return self.blend_into(at, parts[0], self.mask);
            }
            parts[0] = self.b.select(self.mask, parts[0], self.restore(slot).parts[0]);
        }
        for (value, (part, at)) in parts.into_iter().zip(self.places(slot)) {
            self.b.store(if self.stored_type(part) == part { value } else { self.bits(value) }, at);
        }
    }

    pub fn suspend(&self, region: &Shaped) {
        let b = self.b;
        match self.slots {
            Slots::Block { next, .. } => _ = b.store(region.parts[0], next),
            Slots::Warp { lanes, onward, .. } => {
                self.save(Control::Next as u32, region);
                let targets = self.vector(region);
                let first = b.extract(targets, self.first_lane());
                let first = if region.shape.is_uniform() { region.parts[0] } else { first };
                let alike = self.active(b.compare(Int::LLVMIntEQ, targets, b.splat(first, self.lanes)));
                let together = b.compare(Int::LLVMIntEQ, self.bits(alike), self.bits(lanes));
                b.store(b.select(together, first, self.i32(SCATTERED)), onward);
            }
            Slots::Lane { .. } => unreachable!("a lane by itself does not suspend"),
        }
        if let Some(at) = self.survivors() {
            self.b.store(self.bits(self.mask), at);
        }
    }
}
