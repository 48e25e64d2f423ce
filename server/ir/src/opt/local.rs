//! Lays out the threads' local memory in one window per block, and makes generic addresses plain arithmetic.

use simgpu_abi::{AccessKind, LOCAL_MARGIN, LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW, WARP, WINDOW_SIZE};

use super::edit::Builder;
use super::specialise::digit;
use crate::{Compare, Function, Inst, Internal, Op, Pure, Sign, Space, Type, Value, Values};

#[derive(Clone, Copy)]
pub struct LocalLayout {
    /// Per thread, unless there is a call stack and so the launch decides.
    pub bytes: Option<u32>,
    /// A warp's threads take turns word by word, so that the same variable of all of them is one vector.
    /// Otherwise each thread's bytes are in one piece, as generic addresses need.
    pub interleaved: bool,
    /// Warp `i` and warp `i + warps` are never alive together, and use the same memory.
    pub warps: u32,
}

impl LocalLayout {
    /// Afterwards a local access takes an offset into the window, and follows a check of the thread's own address.
    pub fn apply(self, f: &mut Function) {
        f.rewrite(|b, inst| match inst.op {
            Op::ToGeneric(space) => {
                let offset = if space == Space::Local { self.place(b, inst.args[0]) } else { inst.args[0] };
                // With its sign, so that a pointer may step below a window's start and back.
                let wide = b.value(Op::Pure(Pure::Extend(Sign::Signed)), Type::B64, &[offset]);
                let window = match space {
                    Space::Shared => SHARED_WINDOW,
                    Space::Local => LOCAL_WINDOW,
                    _ => PARAM_WINDOW,
                };
                let address = b.with(Pure::Add, wide, window);
                b.copy(address, inst.results[0]);
            }
            Op::FromGeneric(space) => {
                let mut offset = b.resize(inst.args[0], Type::B32);
                if space == Space::Local {
                    let start = self.start(b);
                    offset = b.binary(Pure::Sub, offset, start);
                }
                b.copy(offset, inst.results[0]);
            }
            Op::Load(Space::Local, _) => self.access(b, inst, AccessKind::Read),
            Op::Store(Space::Local, _) => self.access(b, inst, AccessKind::Write),
            Op::Atomic(Space::Local, _) => self.access(b, inst, AccessKind::Atomic),
            Op::Load(Space::Generic, _) if !self.interleaved => self.generic_access(b, inst, AccessKind::Read),
            Op::Store(Space::Generic, _) if !self.interleaved => self.generic_access(b, inst, AccessKind::Write),
            Op::Atomic(Space::Generic, _) if !self.interleaved => self.generic_access(b, inst, AccessKind::Atomic),
            Op::Internal(Internal::LocalBytes) => {
                let size = self.size(b);
                b.copy(size, inst.results[0]);
            }
            _ => b.insts.push(inst),
        });
    }

    fn size(self, b: &mut Builder) -> Value {
        b.value(self.bytes.map_or(Op::Internal(Internal::LocalBytes), |bytes| Op::Const(bytes.into())), Type::B32, &[])
    }

    /// Where in the window the thread's first byte is.
    fn start(self, b: &mut Builder) -> Value {
        let size = self.size(b);
        if !self.interleaved {
            let position = b.value(Op::Internal(Internal::Position), Type::B32, &[]);
            return b.binary(Pure::Mul, position, size);
        }
        let (warp, lane) = (digit(b, WARP, self.warps), digit(b, 1, WARP));
        let per_warp = b.with(Pure::Mul, size, WARP);
        let (warp_start, in_row) = (b.binary(Pure::Mul, warp, per_warp), b.with(Pure::Mul, lane, 4u32));
        b.binary(Pure::Add, warp_start, in_row)
    }

    fn place(self, b: &mut Builder, address: Value) -> Value {
        let mut offset = address;
        if self.interleaved {
            let (word, byte) = (b.with(Pure::And, address, !3u32), b.with(Pure::And, address, 3u32));
            let row = b.with(Pure::Mul, word, WARP);
            offset = b.binary(Pure::Add, row, byte);
        }
        let start = self.start(b);
        b.binary(Pure::Add, start, offset)
    }

    /// The access's own check knows only the block's window, so lanes that point there are held to their thread's part.
    fn generic_access(self, b: &mut Builder, inst: Inst, kind: AccessKind) {
        let data = data_of(&inst, kind);
        let bytes = b.ty(data[0]).bytes() * data.len() as u32;
        let past_margin = b.with(Pure::Sub, inst.args[0], LOCAL_WINDOW - LOCAL_MARGIN);
        let is_local = b.with(Pure::Compare(Compare::Lt(Sign::Unsigned)), past_margin, LOCAL_MARGIN + WINDOW_SIZE);
        let (offset, start, size) = (b.resize(inst.args[0], Type::B32), self.start(b), self.size(b));
        let (own, zero) = (b.binary(Pure::Sub, offset, start), b.constant(Type::B32, 0));
        // The other lanes pass, at the start of a frame that has room for them.
        let address = b.value(Op::Pure(Pure::Select), Type::B32, &[is_local, own, zero]);
        let size = b.with(Pure::Max(Sign::Unsigned), size, bytes);
        b.emit(Op::Internal(Internal::CheckLocal(kind, bytes)), &[address, size], &[]);
        b.insts.push(inst);
    }

    fn access(self, b: &mut Builder, mut inst: Inst, kind: AccessKind) {
        let (address, data) = (inst.args[0], data_of(&inst, kind));
        let ty = b.ty(data[0]);
        let size = self.size(b);
        b.emit(Op::Internal(Internal::CheckLocal(kind, ty.bytes() * data.len() as u32)), &[address, size], &[]);
        if !self.interleaved {
            inst.args[0] = self.place(b, address);
            return b.insts.push(inst);
        }
        let at = |b: &mut Builder, offset: u32| {
            let address = b.with(Pure::Add, address, offset);
            if ty.bytes() < 4 {
                return self.place(b, address);
            }
            // The check has shown that it starts a word.
            let (start, row) = (self.start(b), b.with(Pure::Mul, address, WARP));
            b.binary(Pure::Add, start, row)
        };
        for (offset, value) in (0..).step_by(ty.bytes() as usize).zip(data) {
            let first = at(b, offset);
            match (kind, ty) {
                (AccessKind::Write, Type::B64) => {
                    let (second, upper) = (at(b, offset + 4), b.with(Pure::Shr(Sign::Unsigned), value, 32u32));
                    for (place, half) in [(first, value), (second, upper)] {
                        let word = b.resize(half, Type::B32);
                        b.emit(inst.op, &[place, word], &[]);
                    }
                }
                (AccessKind::Write, _) => b.emit(inst.op, &[first, value], &[]),
                (_, Type::B64) => {
                    let [low, high] = [first, at(b, offset + 4)].map(|place| {
                        let word = b.value(inst.op, Type::B32, &[place]);
                        b.resize(word, Type::B64)
                    });
                    let upper = b.with(Pure::Shl, high, 32u32);
                    b.emit(Op::Pure(Pure::Or), &[low, upper], &[value]);
                }
                _ => b.emit(inst.op, &[first], &[value]),
            }
        }
    }
}

fn data_of(inst: &Inst, kind: AccessKind) -> Values {
    if kind == AccessKind::Write { inst.args[1..].into() } else { inst.results.clone() }
}
