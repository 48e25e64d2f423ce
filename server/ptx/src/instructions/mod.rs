//! What each instruction means, in primitives. [`crate::opcodes`] says which function lowers which.

pub mod approx;
pub mod atomic;
pub mod bits;
pub mod call;
pub mod compare;
pub mod control;
pub mod convert;
pub mod float;
pub mod integer;
pub mod memory;
pub mod moves;
pub mod texture;
pub mod video;
pub mod warp;

use simgpu_ir::Type;

use crate::types::Ty;

/// `.b32`, `.u32` or `.s32`.
fn is_word(ty: Ty) -> bool {
    ty.is_integer() && ty.width == Type::B32
}

/// An integer of 32 or 64 bits.
fn is_wide(ty: Ty) -> bool {
    ty.is_integer() && ty.width >= Type::B32
}

/// Anything but a predicate.
fn is_data(ty: Ty) -> bool {
    ty.width != Type::B1
}
