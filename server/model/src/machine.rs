//! The machine instructions that a PTX instruction becomes. The lengths of sequences are estimates.

use simgpu_abi::{Class, Route, Work};

/// What executes a machine instruction: the rows of the Programming Guide's table of throughputs, and memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Single,
    Double,
    Special,
    /// Integer addition, and moves and selections.
    Add,
    Compare,
    Logic,
    Multiply,
    Shift,
    Bits,
    Convert,
    /// To or from 64 bits.
    ConvertWide,
    Shuffle,
    LoadStore,
    Texture,
    Barrier,
    Control,
}

/// How many of each, on a card whose compute capability is a tenth of `capability`.
pub fn expand(Class { work, wide }: Class, capability: u32) -> &'static [(Unit, u32)] {
    use Unit::*;
    // The first cards multiply 24 bits at a time, and Maxwell and Pascal 16. They do so at the rate of additions.
    let multiplies = (20..50).contains(&capability);
    match (work, wide) {
        (Work::Move, _) | (Work::Add | Work::Select, false) => &[(Add, 1)],
        (Work::Add | Work::Select, true) => &[(Add, 2)],
        (Work::Multiply, false) if multiplies => &[(Multiply, 1)],
        (Work::Multiply, true) if multiplies => &[(Multiply, 4)],
        (Work::Multiply, false) => &[(Add, 3)],
        (Work::Multiply, true) => &[(Add, 14)],
        (Work::ShortMultiply, _) if capability < 20 => &[(Add, 1)],
        (Work::ShortMultiply, _) => &[(Multiply, 1), (Bits, 2)],
        (Work::Divide, false) => &[(Special, 1), (Convert, 2), (Multiply, 5), (Add, 8), (Compare, 3)],
        (Work::Divide, true) => &[(Special, 1), (ConvertWide, 2), (Multiply, 28), (Add, 30), (Compare, 8)],
        (Work::Logic, false) => &[(Logic, 1)],
        (Work::Logic, true) => &[(Logic, 2)],
        (Work::Shift, false) => &[(Shift, 1)],
        (Work::Shift, true) => &[(Shift, 2)],
        (Work::Compare, false) => &[(Compare, 1)],
        (Work::Compare, true) => &[(Compare, 2)],
        (Work::Bits, false) => &[(Bits, 1)],
        (Work::Bits, true) => &[(Bits, 2), (Add, 1)],
        (Work::FloatAdd | Work::FloatMultiply | Work::FloatFma, false) => &[(Single, 1)],
        (Work::FloatAdd | Work::FloatMultiply | Work::FloatFma, true) => &[(Double, 1)],
        // An approximation, refined by Newton's method, and a test for the operands that this does not suit.
        (Work::FloatDivide, false) => &[(Special, 1), (Single, 5), (Compare, 1), (Control, 1)],
        (Work::FloatDivide, true) => &[(Special, 1), (Double, 8), (Compare, 2), (Control, 1)],
        (Work::Approximate, _) => &[(Special, 1)],
        (Work::Convert, false) => &[(Convert, 1)],
        (Work::Convert, true) => &[(ConvertWide, 1)],
        (Work::Load(Route::Texture), _) => &[(Texture, 1)],
        (Work::Load(_) | Work::Store | Work::Atomic | Work::Fence, _) => &[(LoadStore, 1)],
        (Work::Shuffle, _) => &[(Shuffle, 1)],
        (Work::Vote, _) => &[(Compare, 1)],
        (Work::Barrier, _) => &[(Barrier, 1)],
        (Work::Branch | Work::Call | Work::Exit, _) => &[(Control, 1)],
    }
}
