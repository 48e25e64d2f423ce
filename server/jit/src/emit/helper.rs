//! Calls from generated code to the engine's helper.

use std::mem::offset_of;

use simgpu_abi::{Context, MAX_LANES, Service, Site, Task};
use simgpu_ir::Rare;

use super::Emitter;
use super::inst::Operands;
use super::value::Shaped;
use crate::llvm::{Builder, Int, Llvm, Machine, Ty, Val};

/// How many arguments a [`simgpu_abi::HelperFn`] has. They reach the trampoline in memory: a register that passed one
/// would be of no use to the loop around the call.
pub const ARGUMENTS: u32 = 6;

fn signature(llvm: &Llvm) -> Ty {
    llvm.int(64).taking(&[llvm.pointer()])
}

/// Defines a function that calls the helper and keeps every register.
/// Otherwise a call that is hardly ever made would have vectors spilled all through the loop around it.
pub fn trampoline(llvm: &Llvm, machine: &Machine, quick: bool) -> Val {
    let function = llvm.function("helper", signature(llvm), false);
    // Quick code keeps nothing in registers, and LLVM's quick selector would restore the result's too.
    let keep_all = (!quick).then_some("no_caller_saved_registers");
    for attribute in machine.attributes.iter().map(String::as_str).chain(["noinline"]).chain(keep_all) {
        // Clearing the vectors' upper halves on return would undo their restoring.
        let keep_vectors = if attribute.starts_with("target-features") { ",-vzeroupper" } else { "" };
        llvm.mark(function, None, &format!("{attribute}{keep_vectors}"));
    }
    let b = Builder::new(llvm, function);
    b.intrinsic("x86.avx.vzeroupper", &[], &[]);
    let (word, pointer) = (llvm.int(64), llvm.pointer());
    let types = [pointer, word, word, word, word, word];
    let args: Vec<Val> = (0..).zip(types).map(|(i, ty)| b.load(ty, b.offset(function.param(0), 8 * i))).collect();
    let helper = b.load(pointer, b.offset(args[0], offset_of!(Context, helper) as i64));
    b.finish(Some(b.call(word.taking(&types), helper, &args)));
    function
}

impl Emitter<'_> {
    pub fn site(&mut self, task: Task) -> u32 {
        let first = self.sites.len() as u32;
        let locs = if self.field_locs.is_empty() { &[self.loc] } else { self.field_locs };
        self.sites.extend(locs.iter().map(|loc| Site { task, location: loc.0 }));
        first
    }

    /// Calls the helper for the lanes of `mask`, the first of which is lane `first` of the vector.
    pub fn help(&self, site: u32, first: u32, mask: Val, args: [Val; 2]) -> Val {
        let b = self.b;
        // Only a fault or a service needs to know the block, so it is not stored before it has to be.
        b.store(self.block_x, b.offset(self.context, offset_of!(Context, block) as i64));
        let [site, position, lanes] =
            [self.i32(site), b.add(self.position, b.add(self.lane, self.i32(first))), self.bits(mask)]
                .map(|arg| b.resize(arg, 64, false));
        for (i, arg) in (0..).zip([self.context, site, position, lanes, args[0], args[1]]) {
            b.store(arg, b.offset(self.request, 8 * i));
        }
        b.call(signature(b.llvm), self.trampoline, &[self.request])
    }

    /// Has the helper do `task` for the active lanes.
    pub fn ask(&mut self, task: Task) -> Val {
        let site = self.site(task);
        self.help(site, 0, self.mask, [self.i64(0); 2])
    }

    pub fn scratch(&self, row: usize) -> Val {
        self.b.offset(self.context, (offset_of!(Context, scratch) + row * MAX_LANES * 8) as i64)
    }

    /// Puts scalars or vectors in the scratch's first rows.
    pub fn put_in_scratch(&self, values: &[Val]) {
        for (row, &value) in values.iter().enumerate() {
            self.b.store(self.b.resize(value, 64, false), self.scratch(row));
        }
    }

    pub fn take_from_scratch(&self, row: usize, ty: Ty) -> Val {
        self.b.resize(self.b.load(ty.of_ints(64), self.scratch(row)), ty.bits(), false)
    }

    /// Ends the launch if any of `lanes` is set, with the task and the argument that `prepare` returns.
    pub fn fail_where(&mut self, lanes: Val, prepare: impl FnOnce(&Self) -> (Task, Val)) {
        let (fine, failed) = (self.b.label(), self.b.label());
        self.b.branch_expecting(self.b.not(self.any(lanes)), fine, failed);
        self.b.enter(failed);
        let (task, arg) = prepare(self);
        let site = self.site(task);
        self.help(site, 0, lanes, [self.b.resize(arg, 64, false), self.i64(0)]);
        self.b.unreachable();
        self.b.enter(fine);
    }

    pub fn yield_if_asked(&mut self) {
        let b = self.b;
        // Whichever worker resumes this code puts its own flag here.
        let flag = b.load(b.llvm.pointer(), b.offset(self.context, offset_of!(Context, interrupt) as i64));
        let quiet = b.compare(Int::LLVMIntEQ, b.load(self.int(8), flag).volatile(), self.int(8).zero());
        self.unless(quiet, Vec::new(), |e| {
            e.ask(Task::Yield);
            Vec::new()
        });
    }

    /// Has the helper compute a result of type `ty`, from scalars or from vectors.
    pub fn evaluate(&mut self, operation: Rare, args: &[Val], ty: Ty) -> Val {
        self.put_in_scratch(args);
        let site = self.site(Task::Evaluate(operation.encode()));
        let lanes = if ty.lanes().is_some() { self.mask } else { self.int(1).vector(1).constant(1) };
        self.help(site, 0, lanes, [self.i64(0); 2]);
        self.take_from_scratch(0, ty)
    }

    pub fn serve(&mut self, it: &Operands, service: Service) -> Vec<Shaped> {
        self.put_in_scratch(&it.args.iter().map(|arg| self.vector(arg)).collect::<Vec<_>>());
        self.ask(Task::Serve { service, args: it.args.len() as u8, results: it.inst.results.len() as u8 });
        let types =
            it.inst.results.iter().map(|&result| self.int(it.region.function.ty(result).bits()).vector(self.lanes));
        types.enumerate().map(|(row, ty)| Shaped::varying(self.take_from_scratch(row, ty))).collect()
    }
}
