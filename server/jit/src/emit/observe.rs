//! Probes. Each appends an event to the block's log, and calls the engine only when that is full.

use std::mem::offset_of;

use simgpu_abi::{Context, EventHead, Stepped, Task, WARP};
use simgpu_ir::opt::Shape;
use simgpu_ir::{Drain, Sign, Type};

use super::Emitter;
use super::inst::Operands;
use super::value::Shaped;
use crate::llvm::{Int, Val};

impl Emitter<'_> {
    pub fn observe(&mut self, it: &Operands, probe: u32, drain: Drain) {
        let (b, context) = (self.b, self.context);
        let field = |offset: usize| b.offset(context, offset as i64);
        let event = b.load(b.llvm.pointer(), field(offset_of!(Context, log)));
        let typed = || it.args.iter().zip(it.inst.args.iter().map(|&value| it.region.function.ty(value)));
        let condition = typed().find(|&(_, ty)| ty == Type::B1);
        let flags = condition.map_or(self.i32(0), |(arg, _)| self.bits(self.active(self.vector(arg))));

        let values = b.offset(event, size_of::<EventHead>() as i64);
        let whole = |e: &mut Self| {
            let mut bytes = 0;
            for (arg, ty) in typed().filter(|&(_, ty)| ty != Type::B1) {
                b.store(e.vector(arg), b.offset(values, bytes));
                bytes += i64::from(ty.bytes() * WARP);
            }
            vec![e.int(16).constant(bytes as u64 / 8)]
        };
        let short = match it.args {
            [only] if condition.is_none() => self.store_stepped(only, values),
            _ => None,
        };
        let words = match short {
            Some(exact) => self.unless(exact, vec![self.int(16).constant(size_of::<Stepped>() as u64 / 8)], whole),
            None => whole(self),
        }[0];
        for (offset, value) in [
            (offset_of!(EventHead, probe), self.i32(probe)),
            (offset_of!(EventHead, words), words),
            (offset_of!(EventHead, warp), b.resize(self.vector, 16, false)),
            (offset_of!(EventHead, lanes), self.bits(self.mask)),
            (offset_of!(EventHead, flags), flags),
        ] {
            b.store(value, b.offset(event, offset as i64));
        }
        let next = b.element(self.int(64), values, b.resize(words, 32, false));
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

    /// Writes a [`Stepped`], if the value's shape has a step. Gives whether that is exact: an index may wrap in a row.
    fn store_stepped(&self, value: &Shaped, to: Val) -> Option<Val> {
        let (b, step) = (self.b, value.shape.step().filter(|_| self.row_lanes >= Stepped::RUN_LANES)?);
        let mut exact = self.int(1).constant(1);
        for first in (0..WARP).step_by(Stepped::RUN_LANES as usize) {
            let (row, column) = (first / self.row_lanes, first % self.row_lanes);
            let mut start = value.base(row);
            if let Shape::Widened(scaling, stride) = value.shape {
                let (index, travel) = (value.indices()[row as usize], stride * i64::from(self.row_lanes - 1));
                let wide = |index| b.resize(index, 64, scaling.sign == Sign::Signed);
                let last = wide(b.add(index, self.i32(travel as u32)));
                exact = b.and(exact, b.compare(Int::LLVMIntEQ, last, b.add(wide(index), self.i64(travel))));
                start = self.scaled(start, index, scaling);
            }
            let start = b.add(b.resize(start, 64, false), self.i64(step.wrapping_mul(column.into())));
            b.store(start, b.element(self.int(64), to, self.i32(first / Stepped::RUN_LANES)));
        }
        b.store(self.i64(step), b.offset(to, offset_of!(Stepped, step) as i64));
        Some(exact)
    }
}
