//! A kernel's instructions as a card would count them.

use serde::{Deserialize, Serialize};

/// What a PTX instruction asks of a card.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Class {
    pub work: Work,
    /// Its operands have 64 bits.
    pub wide: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Work {
    /// Copies a value, or changes it in a way that the instruction which uses it can do itself.
    Move,
    Add,
    /// With or without an addition.
    Multiply,
    /// Of 24 bits, which is all that the first cards had.
    ShortMultiply,
    Divide,
    Logic,
    Shift,
    /// Comparisons, minima and maxima, of integers or floats.
    Compare,
    Select,
    /// Bit fields, bit counts and the video instructions.
    Bits,
    FloatAdd,
    FloatMultiply,
    FloatFma,
    /// A quotient, a reciprocal or a square root that is correctly rounded.
    FloatDivide,
    /// What the special function units compute.
    Approximate,
    /// To or from a float.
    Convert,
    Load(Route),
    Store,
    Atomic,
    Shuffle,
    Vote,
    Barrier,
    Fence,
    Branch,
    Call,
    Exit,
}

/// The caches through which a load asks to go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Route {
    Default,
    /// `.cg`, `.cv`, and loads that other threads may be writing to.
    PastL1,
    /// `.nc`
    ReadOnly,
    Constant,
    Texture,
}

/// A PTX instruction that a card's own compiler would keep.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Instruction {
    pub class: Class,
    /// An index into [`crate::Probes::locations`].
    pub location: u32,
    /// A warp issues it even if none of its lanes has anything to do.
    pub predicated: bool,
    /// The instructions whose results it reads, perhaps from the last trip round a loop.
    pub needs: Vec<u32>,
}
