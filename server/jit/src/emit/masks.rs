//! Masks, which are vectors of predicates.
//!
//! AVX2 has no registers for them, and LLVM would pack and unpack them at every turn. So there a mask is kept as an
//! integer, and made a vector again only where something is blended.

use simgpu_ir::{Compare, Pure, Sign};

use super::Emitter;
use super::lanes::lane_count;
use super::value::Shaped;
use crate::llvm::{Int, Opcode, Val};

impl Emitter<'_> {
    /// The integer that `mask` was made from.
    pub fn source_of(&self, mask: Val) -> Option<Val> {
        self.mask_sources.borrow().get(&mask).copied()
    }

    /// A mask as an integer.
    pub fn bits(&self, mask: Val) -> Val {
        let ty = self.int(lane_count(mask));
        self.source_of(mask).unwrap_or_else(|| {
            let bits = if mask.is_full() { ty.constant(u64::MAX) } else { self.b.bitcast(mask, ty) };
            if self.avx512 || self.quick || mask.is_constant() || ty.bits() < 8 { bits } else { self.b.opaque(bits) }
        })
    }

    pub fn mask_from(&self, bits: Val) -> Val {
        let (b, lanes) = (self.b, bits.ty().bits());
        if self.avx512 || lanes == 1 {
            return b.bitcast(bits, self.int(1).vector(lanes));
        }
        let word = |first: u32| {
            let word = b.resize(b.lshr(bits, bits.ty().constant(first.into())), 32, false);
            let own = self.int(32).vector(lanes.min(32)).constants(|lane| 1 << lane);
            b.compare(Int::LLVMIntEQ, b.and(b.splat(word, lanes.min(32)), own), own)
        };
        let mask = self.concat(&(0..lanes).step_by(32).map(word).collect::<Vec<_>>());
        if !mask.is_constant() {
            self.mask_sources.borrow_mut().insert(mask, bits);
        }
        mask
    }

    /// A mask in the form in which it goes from one block to the next.
    pub fn packed(&self, mask: Val) -> Val {
        if self.avx512 || self.lanes == 1 { mask } else { self.bits(mask) }
    }

    /// The reverse.
    pub fn unpacked(&self, mask: Val) -> Val {
        if mask.ty().lanes().is_some() { mask } else { self.mask_from(mask) }
    }

    /// Where a comparison holds consecutive numbers against one, finds the bits of its `mask` in scalars.
    pub fn count_lanes(&self, compare: Compare, args: &[Shaped], mask: Val) {
        let (b, strides) = (self.b, [args[0].shape.stride(), args[1].shape.stride()]);
        let side = usize::from(strides[1] == Some(1));
        let suits = strides[side] == Some(1) && strides[1 - side] == Some(0) && args[0].parts[0].ty().bits() == 32;
        if !suits || self.avx512 || self.quick || self.rows() > 2 || mask.is_constant() {
            return;
        }
        let (lanes, one) = (self.i64(self.row_lanes.into()), self.i64(1));
        let below = |count: Val| {
            let count = b.builtin("smax", &[b.builtin("smin", &[count, lanes]), self.i64(0)]);
            b.sub(b.binary(Opcode::LLVMShl, one, count), one)
        };
        let row = |row: u32| {
            let signed = matches!(compare, Compare::Lt(Sign::Signed) | Compare::Le(Sign::Signed));
            let wide = |arg: usize| b.resize(b.xor(args[arg].base(row), self.i32(u32::from(signed) << 31)), 64, false);
            let (first, limit) = (wide(side), wide(1 - side));
            // The lanes below a limit are the first few, and the first few of any that have wrapped round to zero.
            let under = |limit: Val| {
                let unwrapped = b.sub(self.i64(1 << 32), first);
                b.or(below(b.sub(limit, first)), b.xor(below(b.add(unwrapped, limit)), below(unwrapped)))
            };
            let (less, at_most, all) = (under(limit), under(b.add(limit, one)), below(lanes));
            let bits = match (compare, side) {
                (Compare::Eq, _) => b.xor(less, at_most),
                (Compare::Ne, _) => b.xor(b.xor(less, at_most), all),
                (Compare::Lt(_), 0) => less,
                (Compare::Le(_), 0) => at_most,
                (Compare::Lt(_), _) => b.xor(at_most, all),
                (Compare::Le(_), _) => b.xor(less, all),
            };
            b.binary(Opcode::LLVMShl, bits, self.i64((row * self.row_lanes).into()))
        };
        let bits = (0..self.rows()).map(row).fold(self.i64(0), |all, row| b.or(all, row));
        self.mask_sources.borrow_mut().insert(mask, b.resize(bits, self.lanes, false));
    }

    /// `And`, `Or` or `Xor`, on masks or on anything else.
    pub fn logic(&self, op: Pure, x: Val, y: Val) -> Val {
        let opcode = match op {
            Pure::And => Opcode::LLVMAnd,
            Pure::Or => Opcode::LLVMOr,
            _ => Opcode::LLVMXor,
        };
        match self.source_of(x).or(self.source_of(y)) {
            Some(_) => self.mask_from(self.b.binary(opcode, self.bits(x), self.bits(y))),
            None => self.b.binary(opcode, x, y),
        }
    }

    pub fn complement(&self, mask: Val) -> Val {
        self.logic(Pure::Xor, mask, mask.ty().constant(1))
    }

    pub fn any(&self, mask: Val) -> Val {
        let bits = self.plain_bits(mask);
        self.b.compare(Int::LLVMIntNE, bits, bits.ty().zero())
    }

    pub fn all(&self, mask: Val) -> Val {
        let bits = self.plain_bits(mask);
        self.b.compare(Int::LLVMIntEQ, bits, self.b.not(bits.ty().zero()))
    }

    /// For a test that LLVM may see through.
    fn plain_bits(&self, mask: Val) -> Val {
        self.source_of(mask).unwrap_or_else(|| self.b.bitcast(mask, self.int(lane_count(mask))))
    }

    /// The active lanes for which `condition` holds.
    pub fn active(&self, condition: Val) -> Val {
        if self.mask.is_full() { condition } else { self.logic(Pure::And, self.mask, condition) }
    }

    /// Whether `condition` holds in every active lane.
    pub fn throughout(&self, condition: Val) -> Val {
        self.b.not(self.any(self.active(self.complement(condition))))
    }

    /// The number of the lowest active lane.
    pub fn first_lane(&self) -> Val {
        self.b.builtin("cttz", &[self.bits(self.mask), self.int(1).constant(1)])
    }
}
