//! The first cards that could do what an instruction does, after the Programming Guide's table of features.
//!
//! What only spells something in a newer way is left out, since no program can keep a compiler from choosing it:
//! `ld.nc`, `shf`, `lop3`, `bfe`, `fma`, generic addresses, the `.sync` forms, `nanosleep` and texture objects.

use crate::ast::{Instruction, Operand};
use crate::link::service_named;

/// Such as 13 for compute capability 1.3.
pub fn first_capability(instruction: &Instruction) -> Option<u32> {
    let has = |any: &[&str]| instruction.modifiers.iter().any(|modifier| any.contains(modifier));
    let wide = || has(&[".b64", ".u64", ".s64"]);
    let names =
        || instruction.operands.iter().filter_map(|it| if let Operand::Name(name) = it { Some(name) } else { None });
    let atomic = matches!(instruction.name, "atom" | "red");
    Some(match instruction.name {
        _ if atomic && has(&[".f16", ".b16"]) => 70,
        _ if atomic && has(&[".f64", ".f16x2", ".cta", ".sys"]) => 60,
        _ if atomic && wide() && has(&[".min", ".max", ".and", ".or", ".xor"]) => 35,
        _ if atomic && (has(&[".f32"]) || wide() && has(&[".shared"])) => 20,
        _ if atomic && (wide() || has(&[".shared"])) => 12,
        _ if atomic => 11,
        "vote" if !has(&[".ballot"]) => 12,
        "vote" | "activemask" | "suld" | "sust" | "sured" | "suq" | "tld4" => 20,
        "bar" | "barrier" if has(&[".red", ".arrive"]) => 20,
        "membar" | "fence" if has(&[".sys"]) => 20,
        // A call through a pointer names its prototype too.
        "call" if names().count() > 1 || names().any(|name| service_named(name).is_some()) => 20,
        "shfl" => 30,
        "dp2a" | "dp4a" => 61,
        "match" => 70,
        "tanh" => 75,
        "redux" => 80,
        // Any card can move a double, or convert a half.
        "ld" | "ldu" | "st" | "mov" | "selp" | "tex" => return None,
        _ if has(&[".f64"]) => 13,
        "cvt" => return None,
        _ if has(&[".f16", ".f16x2"]) => 53,
        _ => return None,
    })
}
