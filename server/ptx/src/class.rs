//! What each instruction asks of a card, for the profiler.

use simgpu_abi::{Class, Route, Work};
use simgpu_ir::Type;

use crate::ast::Instruction;
use crate::opcodes::Group;
use crate::types::{self, Ty};

pub fn classify(instruction: &Instruction, group: Group) -> Class {
    let has = |any: &[&str]| instruction.modifiers.iter().any(|modifier| any.contains(modifier));
    let types = || instruction.modifiers.iter().filter_map(|modifier| Ty::named(modifier));
    let float = types().any(|ty| !ty.is_integer() && ty.class != types::Class::Predicate);
    let work = match instruction.name {
        "add" | "sub" if float => Work::FloatAdd,
        "mul" if float => Work::FloatMultiply,
        "mad" | "fma" if float => Work::FloatFma,
        "abs" | "neg" if float => Work::Move,
        "div" | "rcp" | "sqrt" if float && !has(&[".approx", ".full"]) => Work::FloatDivide,
        "div" if float => Work::Approximate,
        "add" | "sub" | "addc" | "subc" | "abs" | "neg" => Work::Add,
        "mul" | "mad" | "madc" => Work::Multiply,
        "mul24" | "mad24" => Work::ShortMultiply,
        "div" | "rem" => Work::Divide,
        "min" | "max" | "set" | "setp" | "testp" | "isspacep" => Work::Compare,
        "selp" | "slct" => Work::Select,
        "shl" | "shr" | "shf" => Work::Shift,
        "copysign" => Work::Logic,
        "prmt" => Work::Bits,
        "cvt" if float => Work::Convert,
        "shfl" => Work::Shuffle,
        "ld" | "ldu" if has(&[".const"]) => Work::Load(Route::Constant),
        "ld" if has(&[".nc"]) => Work::Load(Route::ReadOnly),
        "ld" if has(&[".cg", ".cv", ".volatile", ".relaxed", ".acquire"]) => Work::Load(Route::PastL1),
        "ld" | "ldu" => Work::Load(Route::Default),
        "tex" | "tld4" | "suld" => Work::Load(Route::Texture),
        "st" | "sust" => Work::Store,
        "atom" | "red" | "sured" => Work::Atomic,
        "membar" | "fence" => Work::Fence,
        "bra" | "brx" => Work::Branch,
        "call" => Work::Call,
        "ret" | "exit" | "trap" | "brkpt" => Work::Exit,
        // No simulated card needs `__syncwarp`.
        "bar" if has(&[".warp"]) => Work::Move,
        "bar" | "barrier" => Work::Barrier,
        _ => match group {
            Group::Float => Work::Approximate,
            Group::Integer | Group::Video => Work::Bits,
            Group::Logic => Work::Logic,
            Group::Synchronisation => Work::Vote,
            _ => Work::Move,
        },
    };
    Class { work, wide: types().any(|ty| ty.width == Type::B64) }
}
