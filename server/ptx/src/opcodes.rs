//! The one table of instructions.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use crate::error::Result;
use crate::instructions::*;
use crate::lower::Site;

#[derive(Debug)]
pub struct Opcode {
    pub name: &'static str,
    pub group: Group,
    /// How many operands it may have.
    pub operands: RangeInclusive<usize>,
    pub(crate) lowering: Lowering,
}

/// The manual's chapters, roughly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    Integer,
    Float,
    /// Those with both integer and floating-point forms.
    Arithmetic,
    Logic,
    Comparison,
    Movement,
    Memory,
    Control,
    Synchronisation,
    Video,
    Texture,
    Tensor,
    /// Added after Turing, for hardware that no simulated card has.
    Later,
}

type Lower = fn(&Site) -> Result<()>;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Lowering {
    /// It only writes registers, so a guard becomes a selection.
    Pure(Lower),
    /// A guard becomes a branch around it.
    Effect(Lower),
    /// It deals with its own guard.
    Branch(Lower),
    /// Why it does not run, as what follows its name in a sentence.
    Refused(&'static str),
}

impl Opcode {
    /// Why a kernel that uses it cannot run, if it cannot.
    pub fn refusal(&self) -> Option<&'static str> {
        if let Lowering::Refused(why) = self.lowering { Some(why) } else { None }
    }
}

pub(crate) fn find(name: &str) -> Option<&'static Opcode> {
    static BY_NAME: LazyLock<HashMap<&str, &Opcode>> =
        LazyLock::new(|| OPCODES.iter().map(|opcode| (opcode.name, opcode)).collect());
    BY_NAME.get(name).copied()
}

macro_rules! opcodes {
    ($($group:ident { $($($name:literal)|+, $operands:expr, $kind:ident($how:expr);)* })*) => {
        /// Every instruction that the front end knows, those that it refuses included.
        pub static OPCODES: &[Opcode] = &[$($($(
            Opcode { name: $name, group: Group::$group, operands: $operands, lowering: Lowering::$kind($how) },
        )+)*)*];
    };
}

const ANY: RangeInclusive<usize> = 0..=usize::MAX;

opcodes! {
    Arithmetic {
        "add" | "sub", 3..=3, Pure(|site| site.by_type(integer::add, float::add));
        "mul", 3..=3, Pure(|site| site.by_type(integer::mul, float::mul));
        "mad", 4..=4, Pure(|site| site.by_type(integer::mad, float::fma));
        "div", 3..=3, Pure(|site| site.by_type(integer::div, float::div));
        "abs" | "neg", 2..=2, Pure(|site| site.by_type(integer::sign, float::sign));
        "min" | "max", 3..=4, Pure(|site| site.by_type(integer::extreme, float::extreme));
    }
    Integer {
        "addc" | "subc", 3..=3, Pure(integer::add);
        "madc" | "mad24", 4..=4, Pure(integer::mad);
        "mul24", 3..=3, Pure(integer::mul);
        "rem", 3..=3, Pure(integer::div);
        "sad", 4..=4, Pure(integer::sad);
        "dp2a" | "dp4a", 4..=4, Pure(integer::dot);
        "popc" | "clz", 2..=2, Pure(bits::count);
        "bfind", 2..=2, Pure(bits::bfind);
        "fns", 4..=4, Pure(bits::fns);
        "brev", 2..=2, Pure(bits::brev);
        "bfe", 4..=4, Pure(bits::bfe);
        "bfi", 5..=5, Pure(bits::bfi);
        "bmsk", 3..=3, Pure(bits::bmsk);
        "szext", 3..=3, Pure(bits::szext);
    }
    Float {
        "fma", 4..=4, Pure(float::fma);
        "rcp" | "sqrt" | "rsqrt", 2..=2, Pure(float::root);
        "ex2", 2..=2, Pure(approx::ex2);
        "lg2", 2..=2, Pure(approx::lg2);
        "sin" | "cos", 2..=2, Pure(approx::sin_cos);
        "tanh", 2..=2, Pure(approx::tanh);
        "copysign", 3..=3, Pure(float::copysign);
        "testp", 2..=2, Pure(compare::testp);
    }
    Logic {
        "and" | "or" | "xor", 3..=3, Pure(bits::logic);
        "not" | "cnot", 2..=2, Pure(bits::not);
        "lop3", 5..=5, Pure(bits::lop3);
        "shl" | "shr", 3..=3, Pure(bits::shift);
        "shf", 4..=4, Pure(bits::shf);
    }
    Comparison {
        "set", 3..=4, Pure(compare::set);
        "setp", 3..=4, Pure(compare::setp);
        "selp", 4..=4, Pure(compare::selp);
        "slct", 4..=4, Pure(compare::slct);
    }
    Movement {
        "mov", 2..=2, Pure(moves::mov);
        "prmt", 4..=4, Pure(bits::prmt);
        "cvt", 2..=4, Pure(convert::cvt);
        "cvta", 2..=2, Pure(moves::cvta);
        "isspacep", 2..=2, Pure(moves::isspacep);
        "shfl", 4..=5, Effect(warp::shfl);
    }
    Memory {
        "ld" | "ldu", 2..=3, Effect(memory::load);
        "st", 2..=3, Effect(memory::store);
        "atom", 3..=5, Effect(atomic::atomic);
        "red", 2..=3, Effect(atomic::atomic);
        "membar" | "fence", 0..=0, Effect(memory::fence);
        "prefetch" | "prefetchu" | "applypriority" | "discard", 1..=2, Pure(control::hint);
        "createpolicy", 1..=4, Pure(memory::createpolicy);
        "alloca" | "stacksave" | "stackrestore", ANY, Refused("resizes a frame, which is not supported");
    }
    Control {
        "bra", 1..=1, Branch(control::bra);
        "brx", 2..=2, Effect(control::brx);
        "call", 1..=4, Effect(call::call);
        "ret" | "exit", 0..=0, Effect(control::leave);
        "trap" | "brkpt", 0..=0, Effect(control::trap);
        "nanosleep", 1..=1, Effect(control::nanosleep);
        "pmevent" | "griddepcontrol", 0..=1, Pure(control::hint);
    }
    Synchronisation {
        "bar" | "barrier", 0..=4, Effect(warp::barrier);
        "vote", 2..=3, Effect(warp::vote);
        "match", 3..=3, Effect(warp::matching);
        "activemask", 1..=1, Effect(warp::activemask);
        "redux", 3..=3, Effect(warp::redux);
    }
    Video {
        "vadd" | "vsub" | "vabsdiff" | "vmin" | "vmax" | "vshl" | "vshr" | "vset", 3..=4, Pure(video::scalar);
        "vmad", 4..=4, Pure(video::vmad);
        "vadd2" | "vsub2" | "vavrg2" | "vabsdiff2" | "vmin2" | "vmax2" | "vset2", 4..=4, Pure(video::packed);
        "vadd4" | "vsub4" | "vavrg4" | "vabsdiff4" | "vmin4" | "vmax4" | "vset4", 4..=4, Pure(video::packed);
    }
    Texture {
        "tex", 2..=6, Effect(texture::sample::tex);
        "tld4", 2..=4, Effect(texture::sample::tld4);
        "txq" | "suq", 2..=3, Effect(texture::query);
        "suld", 2..=2, Effect(texture::surface::load);
        "sust", 2..=2, Effect(texture::surface::store);
        "sured", 2..=2, Effect(texture::surface::reduce);
        "istypep", ANY, Refused("asks what kind of reference a value is, which is not supported");
    }
    Tensor {
        "wmma" | "mma" | "wgmma" | "tcgen05" | "ldmatrix" | "stmatrix" | "movmatrix" | "tensormap", ANY,
            Refused("is a tensor-core instruction, and no simulated card has tensor cores");
    }
    Later {
        "cp" | "mbarrier" | "elect" | "mapa" | "getctarank" | "multimem" | "setmaxnreg" | "clusterlaunchcontrol", ANY,
            Refused("needs a later GPU than any that is simulated: compile for compute_75 or lower");
    }
}
