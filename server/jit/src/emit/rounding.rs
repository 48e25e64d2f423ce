//! Arithmetic that rounds in a given direction. It has to be fast because every `expf` has some.

use simgpu_ir::{Pure, Round};

use super::Emitter;
use crate::llvm::{Int, Opcode, Real, Val};

impl Emitter<'_> {
    /// `op` on floats, or `None` where there is no quick way.
    pub fn directed(&mut self, op: Pure, args: &[Val]) -> Option<Val> {
        let (name, round) = match op {
            Pure::FAdd(round) => ("add", round),
            Pure::FSub(round) => ("sub", round),
            Pure::FMul(round) => ("mul", round),
            Pure::FDiv(round) => ("div", round),
            Pure::Fma(round) => ("vfmadd", round),
            Pure::FSqrt(round) => ("sqrt", round),
            _ => return None,
        };
        let (b, ty) = (self.b, args[0].ty());
        if self.avx512 && ty.lanes().is_some() {
            // Embedded rounding, with exceptions suppressed.
            let mode = self.i32(
                8 + [Round::Nearest, Round::Down, Round::Up, Round::Zero].iter().position(|&r| r == round)? as u32,
            );
            let name = format!("x86.avx512.{name}.{}.512", if ty.bits() == 32 { "ps" } else { "pd" });
            return Some(
                self.in_pieces(512 / ty.bits(), args, |args| b.intrinsic(&name, &[], &[args, &[mode]].concat())),
            );
        }
        if ty.bits() != 32 {
            return None;
        }
        let constant = |value: f32| self.as_float(ty.of_ints(32).constant(value.to_bits().into()));
        let [x, y, z] = match op {
            Pure::FAdd(_) => [args[0], constant(1.0), args[1]],
            Pure::FSub(_) => [args[0], constant(1.0), b.negate_float(args[1])],
            // The zero that leaves the sign of a zero product alone.
            Pure::FMul(_) => [args[0], args[1], constant(if round == Round::Down { 0.0 } else { -0.0 })],
            Pure::Fma(_) => [args[0], args[1], args[2]],
            _ => return None,
        };
        let exactly = |e: &mut Self| {
            vec![match round {
                Round::Down => b.negate_float(e.fma_through_doubles([b.negate_float(x), y, b.negate_float(z)], true)),
                _ => e.fma_through_doubles([x, y, z], round == Round::Up),
            }]
        };
        // A large constant is added to round a product to a whole number, and the sum stays close to it.
        let large = |bits: &u64| (100..200).contains(&(bits >> 23));
        let addend = self.as_bits(z);
        let Some(addend) = addend.splat_of().and_then(Val::number).filter(large).filter(|_| round == Round::Down)
        else {
            return Some(exactly(self)[0]);
        };
        let nearest = b.builtin("fma", &[x, y, z]);
        let bits = self.as_bits(nearest);
        let same_exponent = b.lshr(b.xor(bits, bits.ty().constant(addend)), bits.ty().constant(23));
        let close = self.throughout(b.compare(Int::LLVMIntEQ, same_exponent, bits.ty().zero()));
        // The difference is then exact, so this has the sign of what the rounding lost, even if it underflows.
        let lost = b.builtin("fma", &[x, y, b.binary(Opcode::LLVMFSub, z, nearest)]);
        let lower = b.sub(bits, b.lshr(self.as_bits(lost), bits.ty().constant(31)));
        Some(self.unless(close, vec![self.as_float(lower)], exactly)[0])
    }

    /// A single-precision multiply-add, rounded upwards or else towards zero.
    /// It rounds to nearest, finds on which side the exact result lies, and steps to the neighbour if need be.
    fn fma_through_doubles(&self, args: [Val; 3], upwards: bool) -> Val {
        let (b, ty) = (self.b, args[0].ty());
        let widen = |x| b.cast(Opcode::LLVMFPExt, x, ty.of_floats(64));
        let (add, sub) = (|x, y| b.binary(Opcode::LLVMFAdd, x, y), |x, y| b.binary(Opcode::LLVMFSub, x, y));
        let (product, addend) = (b.binary(Opcode::LLVMFMul, widen(args[0]), widen(args[1])), widen(args[2]));
        // Knuth's two-sum.
        let sum = add(product, addend);
        let part = sub(sum, product);
        let lost = add(sub(product, sub(sum, part)), sub(addend, part));
        let nearest = b.cast(Opcode::LLVMFPTrunc, sum, ty);
        let error = add(sub(sum, widen(nearest)), lost);

        let bits = self.as_bits(nearest);
        let negative = b.compare(Int::LLVMIntSLT, bits, bits.ty().zero());
        let [above, below] =
            [Real::LLVMRealOGT, Real::LLVMRealOLT].map(|side| b.compare_floats(side, error, error.ty().zero()));
        let (one, minus_one) = (bits.ty().constant(1), bits.ty().constant(u64::MAX));
        let (moves, step) = if upwards {
            (above, b.select(negative, minus_one, one))
        } else {
            (b.select(negative, above, below), minus_one)
        };
        self.as_float(b.select(moves, b.add(bits, step), bits))
    }
}
