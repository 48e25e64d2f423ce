//! Probes. Each appends an event to the block's log, and calls the engine only when that is full.

use std::mem::offset_of;

use simgpu_abi::{Context, EventHead, Task, WARP};
use simgpu_ir::{Drain, Type};

use super::Emitter;
use super::inst::Operands;
use crate::llvm::Int;

impl Emitter<'_> {
    pub fn observe(&mut self, it: &Operands, probe: u32, drain: Drain) {
        let b = self.b;
        let field = |offset: usize| b.offset(self.context, offset as i64);
        let event = b.load(b.llvm.pointer(), field(offset_of!(Context, log)));
        let (mut flags, mut size) = (self.i32(0), size_of::<EventHead>() as i64);
        for (arg, &value) in it.args.iter().zip(&it.inst.args) {
            match it.region.function.ty(value) {
                Type::B1 => flags = self.bits(self.active(self.vector(arg))),
                ty => {
                    b.store(self.vector(arg), b.offset(event, size));
                    size += i64::from(ty.bytes() * WARP);
                }
            }
        }
        let words = (size - size_of::<EventHead>() as i64) / 8;
        for (offset, value) in [
            (offset_of!(EventHead, probe), self.i32(probe)),
            (offset_of!(EventHead, words), self.int(16).constant(words as u64)),
            (offset_of!(EventHead, warp), b.resize(self.vector, 16, false)),
            (offset_of!(EventHead, lanes), self.bits(self.mask)),
            (offset_of!(EventHead, flags), flags),
        ] {
            b.store(value, b.offset(event, offset as i64));
        }
        let next = b.offset(event, size);
        b.store(next, field(offset_of!(Context, log)));

        match drain {
            Drain::Later => {}
            Drain::IfFull => {
                let full = self.fixed_field(b.llvm.pointer(), offset_of!(Context, log_full));
                self.unless(b.compare(Int::LLVMIntULE, next, full), Vec::new(), |e| {
                    e.ask(Task::Drain);
                    Vec::new()
                });
            }
            Drain::Now => drop(self.ask(Task::Drain)),
        }
    }
}
