//! Calls that were not inlined. Each is a suspension that goes on at the callee's first region.
//!
//! A frame on the thread's local stack holds the function's variables, then the values that it needs after a call,
//! and last the number of the region to return to.

use std::collections::BTreeMap;

use simgpu_abi::{Control, function_address};

use super::edit::Builder;
use super::split::Slots;
use crate::{
    Compare, FRAME_ALIGN, Failure, FuncId, Function, Inst, Internal, Op, Order, Pure, Sign, Space, Terminator, Type,
    Value,
};

/// Every function of a kernel, with the number of its first region.
pub struct Calls<'a>(BTreeMap<FuncId, (&'a Function, u32)>);

/// One call, and the values that live across it.
pub struct Crossing<'a> {
    pub caller: &'a Function,
    pub call: &'a Inst,
    pub kept: &'a [Value],
}

impl Crossing<'_> {
    /// Where in the caller's frame each kept value goes, and the size of that frame.
    fn frame(&self) -> (Vec<(Value, Type, u32)>, u32) {
        let mut end = self.caller.frame_bytes;
        let place = |&value: &Value| {
            let ty = self.caller.ty(value).max(Type::B32);
            end = end.next_multiple_of(ty.bytes()) + ty.bytes();
            (value, ty, end - ty.bytes())
        };
        let places = self.kept.iter().map(place).collect();
        (places, (end + 4).next_multiple_of(FRAME_ALIGN))
    }
}

const LOAD: Op = Op::Load(Space::Local, Order::Plain);
const STORE: Op = Op::Store(Space::Local, Order::Plain);
const STACK: u32 = Control::Stack as u32;

fn frame(b: &mut Builder) -> Value {
    b.value(Op::Internal(Internal::Restore(STACK)), Type::B32, &[])
}

fn require_room(b: &mut Builder, top: Value) {
    let limit = b.value(Op::Internal(Internal::LocalBytes), Type::B32, &[]);
    let fits = b.binary(Pure::Compare(Compare::Le(Sign::Unsigned)), top, limit);
    b.emit(Op::Internal(Internal::Require(Failure::StackOverflow)), &[fits], &[]);
}

fn send(b: &mut Builder, slots: &mut Slots, values: &[Value]) {
    values.iter().enumerate().for_each(|(i, &value)| b.save(slots.transfer(i, b.ty(value)), value));
}

fn receive(b: &mut Builder, slots: &mut Slots, values: &[Value]) {
    values.iter().enumerate().for_each(|(i, &value)| b.restore(slots.transfer(i, b.ty(value)), value));
}

impl<'a> Calls<'a> {
    pub fn new(functions: impl Iterator<Item = (FuncId, &'a Function, u32)>) -> Self {
        Calls(functions.map(|(id, f, first)| (id, (f, first))).collect())
    }

    /// Makes the call, which is to return to region `back`.
    pub fn call(&self, b: &mut Builder, slots: &mut Slots, crossing: &Crossing, back: u32) {
        let (places, size) = crossing.frame();
        let base = frame(b);
        let top = b.with(Pure::Add, base, size);
        require_room(b, top);
        let back = b.constant(Type::B32, back.into());
        for (value, ty, offset) in places.into_iter().chain([(back, Type::B32, size - 4)]) {
            let (address, stored) = (b.with(Pure::Add, base, offset), b.resize(value, ty));
            b.emit(STORE, &[address, stored], &[]);
        }
        let (target, args) = match crossing.call.op {
            Op::Call(id) => (b.constant(Type::B32, self.0[&id].1.into()), &crossing.call.args[..]),
            _ => (self.resolve(b, crossing.call), &crossing.call.args[1..]),
        };
        send(b, slots, args);
        b.save(STACK, top);
        b.emit(Op::Internal(Internal::Suspend), &[target], &[]);
    }

    /// The first region of the function that an indirect call's pointer names.
    fn resolve(&self, b: &mut Builder, call: &Inst) -> Value {
        let types = |b: &Builder, values: &[Value]| values.iter().map(|&value| b.ty(value)).collect::<Vec<_>>();
        let (args, results) = (types(b, &call.args[1..]), types(b, &call.results));
        let mut target = b.constant(Type::B32, 0);
        for (id, &(f, first)) in self.0.iter().filter(|(_, (f, _))| f.address_taken) {
            if f.has_signature(&args, &results) {
                let named = b.with(Pure::Compare(Compare::Eq), call.args[0], function_address(id.0));
                let first = b.constant(Type::B32, first.into());
                target = b.value(Op::Pure(Pure::Select), Type::B32, &[named, first, target]);
            }
        }
        let found = b.with(Pure::Compare(Compare::Ne), target, 0u32);
        b.emit(Op::Internal(Internal::Require(Failure::BadCall)), &[found], &[]);
        target
    }

    /// Starts the region that follows a call.
    pub fn come_back(&self, b: &mut Builder, slots: &mut Slots, crossing: &Crossing) {
        let (places, size) = crossing.frame();
        let top = frame(b);
        let base = b.with(Pure::Sub, top, size - 4);
        b.save(STACK, base);
        for (value, ty, offset) in places {
            let address = b.with(Pure::Add, base, offset);
            let stored = b.value(LOAD, ty, &[address]);
            let narrowed = b.resize(stored, b.ty(value));
            b.copy(narrowed, value);
        }
        receive(b, slots, &crossing.call.results);
    }

    /// Starts the first region of a called function.
    pub fn enter(b: &mut Builder, slots: &mut Slots, f: &Function) {
        let base = frame(b);
        let top = b.with(Pure::Add, base, f.frame_bytes);
        require_room(b, top);
        receive(b, slots, &f[Function::ENTRY].params);
    }

    /// Rewrites a region's returns and its uses of the frame.
    pub fn finish(region: &mut Function, slots: &mut Slots) {
        for id in region.block_ids() {
            for inst in region[id].insts.iter_mut().filter(|inst| inst.op == Op::FrameAddress) {
                inst.op = Op::Internal(Internal::Restore(STACK));
            }
            if let Terminator::Return(values) = region[id].end.clone() {
                region[id].end = Terminator::Exit;
                let b = &mut region.append(id);
                send(b, slots, &values);
                let base = frame(b);
                let address = b.with(Pure::Sub, base, 4u32);
                // Popping it puts the thread behind those that are still in this call, so that all go on together.
                b.save(STACK, address);
                let back = b.value(LOAD, Type::B32, &[address]);
                b.emit(Op::Internal(Internal::Suspend), &[back], &[]);
            }
        }
    }
}
