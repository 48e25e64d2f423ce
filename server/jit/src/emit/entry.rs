//! The functions that the engine calls: one for a row of blocks in the fast form, one per region in the general form.

use std::mem::offset_of;

use simgpu_abi::{Bounds, Context, EXITED, Site};
use simgpu_ir::Loc;
use simgpu_ir::opt::{Form, Plan, Region};

use super::Emitter;
use super::flow::Fixed;
use super::slots::{Slots, state_offsets};
use super::value::Shaped;
use crate::llvm::{Builder, Llvm, Machine, Val};

pub struct Emitted {
    /// Their locations are the module's.
    pub sites: Vec<Site>,
    pub state_bytes: u32,
}

pub fn function_name(index: usize) -> String {
    format!("entry{index}")
}

pub fn kernel(llvm: &Llvm, machine: &Machine, plan: &Plan, quick: bool) -> Emitted {
    let trampoline = super::helper::trampoline(llvm, machine, quick);
    let (pointer, word) = (llvm.pointer(), llvm.int(32));
    let (offsets, state_bytes) = state_offsets(plan);
    let mut sites = Vec::new();
    let (count, result, params) = match plan.form {
        Form::Fast { .. } => (1, llvm.void(), &[pointer, pointer, pointer, word, word][..]),
        Form::General => (plan.regions.len(), word, &[pointer, pointer, pointer, pointer, word, word][..]),
    };
    for index in 0..count {
        let function = llvm.function(&function_name(index), result.taking(params), true);
        machine.attributes.iter().for_each(|attribute| llvm.mark(function, None, attribute));
        // A generic address is a way into a window that does not derive from its pointer here.
        let private = |&i: &u32| params[i as usize] == pointer && !(plan.generic_windows && (i == 1 || i == 2));
        for param in (0..params.len() as u32).filter(private) {
            llvm.mark(function, Some(param), "noalias");
            llvm.mark(function, Some(param), "align=64");
        }

        let b = &Builder::new(llvm, function);
        let mut e = Emitter {
            b,
            plan,
            avx512: machine.avx512,
            quick,
            sites: &mut sites,
            trampoline,
            request: b.slot(llvm.int(64).array(super::helper::ARGUMENTS)),
            context: function.param(0),
            shared: function.param(1),
            local: function.param(2),
            slots: Slots::Lane { args: Vec::new(), results: Vec::new() },
            block_x: word.zero(),
            vector: word.zero(),
            position: word.zero(),
            lane: word.zero(),
            lanes: plan.layout.lanes,
            row_lanes: plan.row_lanes,
            mask: llvm.int(1).vector(plan.layout.lanes).constant(1),
            mask_sources: &Default::default(),
            looping: false,
            loc: Loc(0),
            field_locs: &[],
        };
        match plan.form {
            Form::Fast { thins } => {
                e.slots = e.block_slots(thins);
                e.blocks(function.param(3), function.param(4));
                b.finish(None);
            }
            Form::General => {
                e.block_x = b.load(word, b.offset(e.context, offset_of!(Context, block) as i64));
                e.select_vector(function.param(4));
                e.mask = e.mask_from(function.param(5));
                let onward = b.slot(word);
                e.slots = Slots::Warp { state: function.param(3), offsets: offsets.clone(), lanes: e.mask, onward };
                e.suspend(&Shaped::scalar(e.i32(EXITED)));
                e.region(&plan.regions[index], None);
                b.finish(Some(b.load(word, onward)));
            }
        }
        let known = size_of::<Context>() + sites.len() * size_of::<Bounds>();
        llvm.mark(function, Some(0), &format!("dereferenceable={known}"));
    }
    Emitted { sites, state_bytes }
}

impl Emitter<'_> {
    fn select_vector(&mut self, index: Val) {
        self.vector = index;
        self.position = self.b.mul(index, self.i32(self.lanes));
    }

    /// The lanes of the current vector that hold threads.
    fn threads(&self) -> Val {
        let layout = &self.plan.layout;
        let ty = self.int(self.lanes);
        let masks: Vec<Val> = (0..layout.vectors()).map(|vector| ty.constant(layout.threads_in(vector))).collect();
        let same = masks.iter().all(|&mask| mask == masks[0]);
        match layout.threads_in(0) {
            first if same => self.int(1).vector(self.lanes).constants(|lane| first >> lane & 1),
            _ => self.mask_from(self.b.load_fixed(ty, self.b.element(ty, self.b.llvm.table(&masks), self.vector))),
        }
    }

    fn blocks(&mut self, first: Val, end: Val) {
        if !(self.plan.linear && self.plan.unordered) {
            return self.count(first, end, Emitter::block);
        }
        // The two halves take turns, because a core fetches more at once from more streams.
        let (b, one, count) = (self.b, self.i32(1), self.b.sub(end, first));
        let half = b.sub(count, b.lshr(count, one));
        self.count(self.i32(0), count, |e, i| e.block(b.add(b.add(first, b.lshr(i, one)), b.mul(b.and(i, one), half))));
    }

    /// Runs one block in the fast form: region after region, each a loop over the vectors.
    fn block(&mut self, x: Val) {
        let (b, plan) = (self.b, self.plan);
        self.block_x = x;
        let labels: Vec<_> = plan.regions.iter().map(|_| b.label()).collect();
        let done = b.label();
        b.jump(labels[0]);
        for (index, region) in plan.regions.iter().enumerate() {
            b.enter(labels[index]);
            let constants = region.function.constants();
            let suspensions =
                region.function.block_ids().filter_map(|id| simgpu_ir::opt::suspension(&region.function, id));
            let onward: std::collections::BTreeSet<u64> =
                suspensions.filter_map(|next| constants[next.index()]).collect();
            // Every cycle of regions goes back somewhere, and so does the loop over blocks.
            self.select_vector(self.i32(0));
            (self.mask, self.loc) = (self.threads(), region.function.blocks[0].end_loc);
            if index == 0 || onward.first().is_some_and(|&next| next <= index as u64) {
                self.yield_if_asked();
            }

            let next = self.open_region(region);
            match self.guard(region) {
                Some((condition, fixed)) => {
                    let version = |e: &mut Self, interior: bool| {
                        let mut fixed = fixed.clone();
                        fixed[condition.index()] = Some([e.int(1).constant(interior.into())][..].into());
                        e.vectors(region, index == 0, Some(&fixed));
                        Vec::new()
                    };
                    let inside = fixed[condition.index()].as_ref().expect("the guard has computed it")[0];
                    self.either(inside, |e| version(e, true), |e| version(e, false));
                }
                None => self.vectors(region, index == 0, None),
            }
            b.switch(b.load(self.int(32), next), onward.iter().map(|&next| (next, labels[next as usize])), done);
        }
        b.enter(done);
    }

    /// Runs each of the block's vectors through a region. No thread has exited before the `first` one.
    fn vectors(&mut self, region: &Region, first: bool, given: Option<&Fixed>) {
        let b = self.b;
        self.count(self.i32(0), self.i32(self.plan.layout.vectors()), |e, vector| {
            e.select_vector(vector);
            let survivors = e.take_survivors().filter(|_| !first);
            e.mask = survivors.unwrap_or_else(|| e.threads());
            e.when(survivors.map_or(b.llvm.int(1).constant(1), |lanes| e.any(lanes)), |e| e.region(region, given));
        });
    }
}
