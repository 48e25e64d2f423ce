//! Pure operations, on scalars or on vectors. None gives LLVM anything undefined, which could delete a bounds check.

use simgpu_ir::{Compare, FloatCompare, Pure, Rare, Round, Sign, Type};

use super::Emitter;
use crate::llvm::{Int, Opcode, Real, Val};

fn pick<T>(sign: Sign, unsigned: T, signed: T) -> T {
    if sign == Sign::Signed { signed } else { unsigned }
}

impl Emitter<'_> {
    pub fn pure(&mut self, op: Pure, args: &[Val], result: Type) -> Val {
        if let Some(value) = self.integer(op, args, result).or_else(|| self.floating(op, args, result)) {
            return value;
        }
        let bits = args[args.len() - 1].ty().bits();
        let operand = [Type::B16, Type::B32].into_iter().find(|ty| ty.bits() == bits).unwrap_or(Type::B64);
        self.evaluate(
            Rare::Pure { op, operand, result, args: args.len() as u8 },
            args,
            args[0].ty().of_ints(result.bits()),
        )
    }

    fn integer(&self, op: Pure, args: &[Val], result: Type) -> Option<Val> {
        let b = self.b;
        let (x, y) = (args[0], args[args.len() - 1]);
        let (ty, bits) = (y.ty(), y.ty().bits());
        let shift = |opcode| {
            let fits = b.compare(Int::LLVMIntULT, y, ty.constant(bits.into()));
            b.select(fits, b.binary(opcode, x, y), ty.zero())
        };
        Some(match op {
            Pure::Copy => x,
            Pure::Select => b.select(x, args[1], y),
            Pure::And | Pure::Or | Pure::Xor => self.logic(op, x, y),
            Pure::Add => b.add(x, y),
            Pure::Sub => b.sub(x, y),
            Pure::Mul => b.mul(x, y),
            Pure::MulHi(sign) => self.multiply_high(x, y, sign),
            Pure::Div(sign) => self.divide(x, y, sign, false),
            Pure::Rem(sign) => self.divide(x, y, sign, true),
            Pure::Min(sign) => b.builtin(pick(sign, "umin", "smin"), args),
            Pure::Max(sign) => b.builtin(pick(sign, "umax", "smax"), args),
            Pure::Shl => shift(Opcode::LLVMShl),
            Pure::Shr(Sign::Unsigned) => shift(Opcode::LLVMLShr),
            Pure::Shr(Sign::Signed) => {
                b.binary(Opcode::LLVMAShr, x, b.builtin("umin", &[y, ty.constant(u64::from(bits) - 1)]))
            }
            Pure::CountOnes => b.builtin("ctpop", args),
            Pure::LeadingZeros => b.builtin("ctlz", &[x, self.int(1).zero()]),
            Pure::ReverseBits => b.builtin("bitreverse", args),
            Pure::Compare(Compare::Eq) => b.compare(Int::LLVMIntEQ, x, y),
            Pure::Compare(Compare::Ne) => b.compare(Int::LLVMIntNE, x, y),
            Pure::Compare(Compare::Lt(sign)) => b.compare(pick(sign, Int::LLVMIntULT, Int::LLVMIntSLT), x, y),
            Pure::Compare(Compare::Le(sign)) => b.compare(pick(sign, Int::LLVMIntULE, Int::LLVMIntSLE), x, y),
            Pure::Truncate => b.resize(x, result.bits(), false),
            Pure::Extend(sign) => b.resize(x, result.bits(), sign == Sign::Signed),
            _ => return None,
        })
    }

    fn multiply_high(&self, x: Val, y: Val, sign: Sign) -> Val {
        let (b, ty, bits) = (self.b, x.ty(), x.ty().bits());
        if bits < 64 {
            let product =
                b.mul(b.resize(x, 2 * bits, sign == Sign::Signed), b.resize(y, 2 * bits, sign == Sign::Signed));
            return b.resize(b.lshr(product, product.ty().constant(bits.into())), bits, false);
        }
        // Vectors multiply 32 bits by 32, so this is long multiplication with two digits.
        let (low, high) = (|v| b.and(v, ty.constant(u32::MAX.into())), |v| b.lshr(v, ty.constant(32)));
        let first = b.add(b.mul(high(x), low(y)), high(b.mul(low(x), low(y))));
        let second = b.add(b.mul(low(x), high(y)), low(first));
        let unsigned = b.add(b.mul(high(x), high(y)), b.add(high(first), high(second)));
        let if_negative = |v, other| b.and(b.binary(Opcode::LLVMAShr, v, ty.constant(63)), other);
        pick(sign, unsigned, b.sub(unsigned, b.add(if_negative(x, y), if_negative(y, x))))
    }

    fn divide(&self, x: Val, y: Val, sign: Sign, remainder: bool) -> Val {
        let (b, ty) = (self.b, x.ty());
        let all_ones = ty.constant(u64::MAX);
        let by_zero = b.compare(Int::LLVMIntEQ, y, ty.zero());
        let negates = pick(sign, by_zero.ty().zero(), b.compare(Int::LLVMIntEQ, y, all_ones));
        let safe = b.select(b.or(by_zero, negates), ty.constant(1), y);
        let quotient = if ty.lanes().is_some() && ty.bits() <= 32 && !safe.is_constant() {
            // There is no vector division of integers, but doubles hold these exactly.
            let [x, y] =
                [x, safe].map(|v| b.cast(pick(sign, Opcode::LLVMUIToFP, Opcode::LLVMSIToFP), v, ty.of_floats(64)));
            b.cast(pick(sign, Opcode::LLVMFPToUI, Opcode::LLVMFPToSI), b.binary(Opcode::LLVMFDiv, x, y), ty)
        } else {
            b.binary(pick(sign, Opcode::LLVMUDiv, Opcode::LLVMSDiv), x, safe)
        };
        let quotient = b.select(negates, b.sub(ty.zero(), x), quotient);
        b.select(by_zero, all_ones, if remainder { b.sub(x, b.mul(quotient, y)) } else { quotient })
    }

    pub fn as_float(&self, bits: Val) -> Val {
        self.b.bitcast(bits, bits.ty().of_floats(bits.ty().bits()))
    }

    pub fn as_bits(&self, float: Val) -> Val {
        self.b.bitcast(float, float.ty().of_ints(float.ty().bits()))
    }

    /// `None` for an operation that is left to the helper.
    fn floating(&mut self, op: Pure, args: &[Val], result: Type) -> Option<Val> {
        let b = self.b;
        let floats: Vec<Val> = args.iter().map(|&arg| self.as_float(arg)).collect();
        let (x, y) = (floats[0], floats[floats.len() - 1]);
        let (from, to) = (x.ty().bits(), x.ty().of_floats(result.bits()));
        let float = match op {
            Pure::FAdd(Round::Nearest) => b.binary(Opcode::LLVMFAdd, x, y),
            Pure::FSub(Round::Nearest) => b.binary(Opcode::LLVMFSub, x, y),
            Pure::FMul(Round::Nearest) => b.binary(Opcode::LLVMFMul, x, y),
            Pure::FDiv(Round::Nearest) => b.binary(Opcode::LLVMFDiv, x, y),
            Pure::Fma(Round::Nearest) => b.builtin("fma", &floats),
            Pure::FSqrt(Round::Nearest) => b.builtin("sqrt", &floats),
            Pure::FNeg => b.negate_float(x),
            Pure::FAbs => b.builtin("fabs", &floats),
            Pure::FMin => b.builtin("minimumnum", &floats),
            Pure::FMax => b.builtin("maximumnum", &floats),
            Pure::FCompare(compare) => {
                let predicate = match compare {
                    FloatCompare::Eq => Real::LLVMRealOEQ,
                    FloatCompare::Ne => Real::LLVMRealONE,
                    FloatCompare::Lt => Real::LLVMRealOLT,
                    FloatCompare::Le => Real::LLVMRealOLE,
                    FloatCompare::Unordered => Real::LLVMRealUNO,
                };
                b.compare_floats(predicate, x, y)
            }
            Pure::FRound(Round::Nearest) => b.builtin("roundeven", &floats),
            Pure::FRound(Round::Zero) => b.builtin("trunc", &floats),
            Pure::FRound(Round::Down) => b.builtin("floor", &floats),
            Pure::FRound(Round::Up) => b.builtin("ceil", &floats),
            Pure::FConvert(_) if from < to.bits() => b.cast(Opcode::LLVMFPExt, x, to),
            Pure::FConvert(Round::Nearest) if from == 2 * to.bits() => b.cast(Opcode::LLVMFPTrunc, x, to),
            Pure::FloatToInt(sign) => self.saturate(x, sign, result),
            Pure::IntToFloat(sign, round) if round == Round::Nearest || from < to.bits() => {
                b.cast(pick(sign, Opcode::LLVMUIToFP, Opcode::LLVMSIToFP), args[0], to)
            }
            _ => self.directed(op, &floats)?,
        };
        Some(self.as_bits(float))
    }

    /// LLVM's own saturating conversion goes lane by lane.
    fn saturate(&self, x: Val, sign: Sign, to: Type) -> Val {
        let (b, ty) = (self.b, x.ty().of_ints(to.bits()));
        let float = |value: f64| {
            let bits = if x.ty().bits() == 32 { (value as f32).to_bits().into() } else { value.to_bits() };
            self.as_float(x.ty().of_ints(x.ty().bits()).constant(bits))
        };
        let highest = pick(sign, to.mask(), to.mask() >> 1);
        let (past_top, bottom) = (highest as f64 + 1.0, pick(sign, 0.0, -(highest as f64) - 1.0));
        if sign == Sign::Signed && (x.ty().bits(), to) == (32, Type::B32) && x.ty().lanes().is_some_and(|n| n >= 16) {
            // The CPU's conversion gives the lowest number for all that is out of range.
            let plain = self.in_pieces(self.register_lanes(), &[x], |piece| match self.avx512 {
                true => {
                    let rest = [self.int(32).vector(16).zero(), self.int(16).constant(u64::MAX), self.i32(4)];
                    b.intrinsic("x86.avx512.mask.cvttps2dq.512", &[], &[piece, &rest].concat())
                }
                false => b.intrinsic("x86.avx.cvtt.ps2dq.256", &[], piece),
            });
            let numbers = b.select(b.compare_floats(Real::LLVMRealORD, x, x), plain, ty.zero());
            return b.select(b.compare_floats(Real::LLVMRealOGE, x, float(past_top)), ty.constant(highest), numbers);
        }
        let plain = b.freeze(b.cast(pick(sign, Opcode::LLVMFPToUI, Opcode::LLVMFPToSI), x, ty));
        let capped = b.select(b.compare_floats(Real::LLVMRealOGE, x, float(past_top)), ty.constant(highest), plain);
        let floored = b.select(b.compare_floats(Real::LLVMRealOLE, x, float(bottom)), ty.constant(!highest), capped);
        b.select(b.compare_floats(Real::LLVMRealUNO, x, x), ty.zero(), floored)
    }
}
