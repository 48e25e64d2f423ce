//! Atomics. A block runs on one core, so in shared memory they are plain arithmetic, lane by lane.

use simgpu_abi::{Access, AccessKind, Space, Task};
use simgpu_ir::{AtomicOp, Pure, Round, Sign, Type};

use super::Emitter;
use super::inst::Operands;
use super::places::Located;
use super::serial::Visit;
use super::value::Shaped;
use crate::llvm::{Int, Opcode, Rmw, Ty, Val};

/// One atomic operation, and where.
#[derive(Clone, Copy)]
struct Update {
    op: AtomicOp,
    ty: Type,
    space: Space,
    /// Whether other cores may be updating the same memory.
    locked: bool,
}

impl Emitter<'_> {
    pub fn atomic(&mut self, it: &Operands, space: Space, op: AtomicOp) -> Shaped {
        let (b, address, ty) = (self.b, &it.args[0], it.ty());
        let target = it.target(Access::single(AccessKind::Atomic, space, ty.bytes()), self.mask);
        let update = Update { op, ty, space, locked: matches!(space, Space::Global | Space::Generic) };
        let operands: Vec<Val> = it.args[1..].iter().map(|arg| self.vector(arg)).collect();
        let outputs = if it.wanted { vec![self.int(ty.bits())] } else { Vec::new() };
        // Lanes with one address may be able to do one update between them.
        let combined = reduction(op, ty).filter(|_| address.shape.is_uniform() && (!it.wanted || op == AtomicOp::Add));
        let combined = combined.map(|(name, identity)| {
            let own = b.select(self.mask, operands[0], operands[0].ty().constant(identity));
            (own, b.builtin(&format!("vector.reduce.{name}"), &[own]))
        });
        let lane_by_lane = |e: &mut Self, located: &Located, update: Update| {
            if update.locked && !e.quick {
                e.prefetch_lanes(located);
            }
            e.at_each_lane(located, &operands, &outputs, !update.locked, |e, _, at, operands| {
                vec![e.update(update, at, operands)]
            })
        };

        let old = if (op, space, it.wanted) == (AtomicOp::Add, Space::Global, false)
            && self.plan.unordered
            && !self.quick
        {
            let (located, private) = self.locate_tally(Task::Tally(target.access), address);
            let add = |e: &mut Self, locked| {
                match combined {
                    Some((_, total)) => _ = e.update(Update { locked, ..update }, e.pointer(located.places), &[total]),
                    None => _ = lane_by_lane(e, &located, Update { locked, ..update }),
                }
                Vec::new()
            };
            self.either(private, |e| add(e, false), |e| add(e, true))
        } else if let Some((own, total)) = combined {
            let at = self.locate_rows(target, address, &[])[0];
            let old = self.update(update, at, &[total]);
            vec![b.add(b.splat(old, self.lanes), self.sums_below(own))]
        } else if address.shape.is_uniform() && space == Space::Global {
            let at = self.locate_rows(target, address, &[])[0];
            self.update_together(update, at, &operands, &outputs)
        } else {
            let located = self.locate_lanes(target, address);
            lane_by_lane(self, &located, update)
        };
        Shaped::varying(old.first().copied().unwrap_or(operands[0].ty().zero()))
    }

    /// Does all the active lanes' updates of one global address on a copy, and swaps that in.
    fn update_together(&mut self, update: Update, at: Val, operands: &[Val], outputs: &[Ty]) -> Vec<Val> {
        let (b, copy) = (self.b, self.b.slot(self.int(update.ty.bits())));
        let mut olds = Vec::new();
        self.swap_in(at, update.ty, |e, old| {
            let mut one_by_one = |e: &mut Self| {
                b.store(old, copy);
                let unlocked = Update { locked: false, ..update };
                olds = e.each_lane(operands, outputs, Visit::Active, |e, _, operands| {
                    vec![e.update(unlocked, copy, operands)]
                });
                vec![b.load(old.ty(), copy)]
            };
            if (update.op, update.ty) != (AtomicOp::FAdd, Type::B32) || !outputs.is_empty() {
                return one_by_one(e)[0];
            }
            // Sums of zeros and of numbers above 2^-100 are never subnormal, and so need no flushing.
            let coarse = |x: Val| {
                let magnitude = b.and(x, x.ty().constant(0x7fff_ffff));
                b.compare(Int::LLVMIntUGE, b.sub(magnitude, x.ty().constant(1)), x.ty().constant(27 << 23))
            };
            let terms = e.as_float(b.select(e.mask, operands[0], operands[0].ty().constant(1 << 31)));
            let in_order = |e: &mut Self| {
                vec![e.as_bits(b.intrinsic("vector.reduce.fadd", &[terms.ty()], &[e.as_float(old), terms]))]
            };
            let few = b.compare(Int::LLVMIntULT, b.builtin("ctpop", &[e.bits(e.mask)]), e.int(e.lanes).constant(4));
            e.either(b.and(b.not(few), b.and(coarse(old), e.throughout(coarse(operands[0])))), in_order, one_by_one)[0]
        });
        olds
    }

    /// For each lane, the sum of the lanes below it.
    fn sums_below(&self, values: Val) -> Val {
        let mut sums = values;
        for distance in (0..self.lanes.ilog2()).map(|step| 1 << step) {
            let below = |lane: u32| lane.checked_sub(distance).unwrap_or(self.lanes);
            sums = self.b.add(sums, self.b.shuffle(sums, sums.ty().zero(), self.lanes, below));
        }
        self.b.sub(sums, values)
    }

    /// Does one lane's update, and returns the old value.
    fn update(&mut self, update: Update, at: Val, operands: &[Val]) -> Val {
        let (b, ty) = (self.b, self.int(update.ty.bits()));
        if !update.locked {
            let old = b.load(ty, at);
            b.store(self.updated(update, old, operands, at), at);
            return old;
        }
        let native = match update.op {
            AtomicOp::CompareSwap => return b.compare_and_swap(at, operands[0], operands[1]),
            AtomicOp::Add => Some(Rmw::LLVMAtomicRMWBinOpAdd),
            AtomicOp::Exchange => Some(Rmw::LLVMAtomicRMWBinOpXchg),
            _ => None,
        };
        if let Some(native) = native {
            return b.read_modify_write(native, at, operands[0]);
        }
        self.swap_in(at, update.ty, |e, old| e.updated(update, old, operands, at))
    }

    /// Replaces the value at `at` by what `new` makes of it, trying until no other core has come between.
    fn swap_in(&mut self, at: Val, ty: Type, new: impl FnOnce(&mut Self, Val) -> Val) -> Val {
        let (b, ty) = (self.b, self.int(ty.bits()));
        let (top, swap, done) = (b.label(), b.label(), b.label());
        let first = b.load(ty, at).volatile();
        let old = b.phi(&[(first, b.fall_into(top))]);
        let new = new(self, old);
        // Most minima and maxima change nothing, and then the cache line can stay shared.
        b.branch(b.compare(Int::LLVMIntEQ, new, old), done, swap);
        b.enter(swap);
        let found = b.compare_and_swap(at, old, new);
        old.receive(found, swap);
        b.branch(b.compare(Int::LLVMIntEQ, found, old), done, top);
        b.enter(done);
        old
    }

    /// The value that replaces `old`.
    fn updated(&mut self, update: Update, old: Val, operands: &[Val], at: Val) -> Val {
        let (b, x, ty) = (self.b, operands[0], old.ty());
        let op = match update.op {
            AtomicOp::Add => Pure::Add,
            AtomicOp::Min(sign) => Pure::Min(sign),
            AtomicOp::Max(sign) => Pure::Max(sign),
            AtomicOp::And => Pure::And,
            AtomicOp::Or => Pure::Or,
            AtomicOp::Xor => Pure::Xor,
            AtomicOp::Exchange => return x,
            AtomicOp::CompareSwap => return b.select(b.compare(Int::LLVMIntEQ, old, x), operands[1], old),
            AtomicOp::Increment => {
                return b.select(b.compare(Int::LLVMIntUGE, old, x), ty.zero(), b.add(old, ty.constant(1)));
            }
            AtomicOp::Decrement => {
                let less = b.sub(old, ty.constant(1));
                return b.select(b.compare(Int::LLVMIntUGE, less, x), x, less);
            }
            AtomicOp::FAdd => Pure::FAdd(Round::Nearest),
        };
        if (update.op, update.ty) != (AtomicOp::FAdd, Type::B32)
            || !matches!(update.space, Space::Global | Space::Generic)
        {
            return self.pure(op, &[old, x], update.ty);
        }
        let mut flushes = self.int(1).constant(1);
        if update.space == Space::Generic {
            let [at, start] = [at, self.shared].map(|pointer| b.cast(Opcode::LLVMPtrToInt, pointer, self.int(64)));
            let size = self.fixed_field(self.int(32), std::mem::offset_of!(simgpu_abi::Context, shared_bytes));
            flushes = b.compare(Int::LLVMIntUGE, b.sub(at, start), b.resize(size, 64, false));
        }
        let flush = |value: Val| {
            let subnormal = b.compare(Int::LLVMIntEQ, b.and(value, ty.constant(0x7f80_0000)), ty.zero());
            b.select(b.and(flushes, subnormal), b.and(value, ty.constant(1 << 31)), value)
        };
        flush(self.pure(op, &[flush(old), flush(x)], update.ty))
    }
}

/// The LLVM reduction that combines a vector's operands into one, and the operand that changes nothing.
fn reduction(op: AtomicOp, ty: Type) -> Option<(&'static str, u64)> {
    Some(match op {
        AtomicOp::Add => ("add", 0),
        AtomicOp::And => ("and", ty.mask()),
        AtomicOp::Or => ("or", 0),
        AtomicOp::Xor => ("xor", 0),
        AtomicOp::Min(Sign::Unsigned) => ("umin", ty.mask()),
        AtomicOp::Max(Sign::Unsigned) => ("umax", 0),
        AtomicOp::Min(Sign::Signed) => ("smin", ty.mask() >> 1),
        AtomicOp::Max(Sign::Signed) => ("smax", !(ty.mask() >> 1)),
        _ => return None,
    })
}
