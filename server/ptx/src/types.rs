//! PTX's types, and its literals as values of them.

use simgpu_ir::{Pure, Round, Sign, Type, eval};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Predicate,
    Bits,
    Unsigned,
    Signed,
    Float,
    /// Two halves in 32 bits.
    HalfPair,
    /// `.bf16`, and two of them.
    Brain,
    BrainPair,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ty {
    pub class: Class,
    pub width: Type,
}

pub const PRED: Ty = Ty::new(Class::Predicate, Type::B1);
pub const U32: Ty = Ty::new(Class::Unsigned, Type::B32);
pub const U64: Ty = Ty::new(Class::Unsigned, Type::B64);
pub const S32: Ty = Ty::new(Class::Signed, Type::B32);
pub const F16: Ty = Ty::new(Class::Float, Type::B16);
pub const F32: Ty = Ty::new(Class::Float, Type::B32);
pub const F64: Ty = Ty::new(Class::Float, Type::B64);
pub const F16X2: Ty = Ty::new(Class::HalfPair, Type::B32);

impl Ty {
    pub const fn new(class: Class, width: Type) -> Ty {
        Ty { class, width }
    }

    pub const fn bits(width: Type) -> Ty {
        Ty::new(Class::Bits, width)
    }

    /// The type that a modifier such as `.u32` names.
    pub fn named(modifier: &str) -> Option<Ty> {
        let (class, width) = match modifier {
            ".pred" => return Some(PRED),
            ".f16x2" => return Some(F16X2),
            ".bf16" => (Class::Brain, "16"),
            ".bf16x2" => (Class::BrainPair, "32"),
            _ => match modifier.split_at_checked(2)? {
                (".b", width) => (Class::Bits, width),
                (".u", width) => (Class::Unsigned, width),
                (".s", width) => (Class::Signed, width),
                (".f", width) if width != "8" => (Class::Float, width),
                _ => return None,
            },
        };
        let width = match width {
            "8" => Type::B8,
            "16" => Type::B16,
            "32" => Type::B32,
            "64" => Type::B64,
            _ => return None,
        };
        Some(Ty { class, width })
    }

    pub fn sign(self) -> Sign {
        if self.class == Class::Signed { Sign::Signed } else { Sign::Unsigned }
    }

    pub fn is_integer(self) -> bool {
        matches!(self.class, Class::Bits | Class::Unsigned | Class::Signed)
    }

    /// Half, single or double, or a pair of halves.
    pub fn is_float(self) -> bool {
        matches!(self.class, Class::Float | Class::HalfPair)
    }

    /// The smallest and the largest value of an integer type.
    pub fn range(self) -> (i128, i128) {
        let mask = i128::from(self.width.mask());
        if self.class == Class::Signed { (!(mask >> 1), mask >> 1) } else { (0, mask) }
    }
}

/// The value of a literal or of a constant expression.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(u64, Sign),
    /// Written as exact bits, which a conversion would not keep for a NaN.
    Single(u32),
    Double(f64),
}

impl Number {
    /// Its bits as an operand of type `ty`.
    pub fn encode(self, ty: Ty) -> u64 {
        let (from, bits) = match self {
            Number::Integer(value, _) if ty == PRED => return (value != 0).into(),
            Number::Integer(value, sign) if ty == F32 || ty == F64 => {
                return eval(Pure::IntToFloat(sign, Round::Nearest), Type::B64, ty.width, [value, 0, 0]);
            }
            Number::Integer(value, _) => return value & ty.width.mask(),
            Number::Single(bits) => (Type::B32, bits.into()),
            Number::Double(value) => (Type::B64, value.to_bits()),
        };
        let op = if from == ty.width || ty.width < Type::B16 { Pure::Copy } else { Pure::FConvert(Round::Nearest) };
        eval(op, from, ty.width, [bits, 0, 0])
    }
}
