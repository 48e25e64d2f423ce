//! Operands, conditions and arithmetic.

use super::{OTHERS, UNIFORMS, WORDS, Writer, emit};

const CONSTANTS: &[&str] = &[
    "0",
    "1",
    "2",
    "3",
    "4",
    "5",
    "8",
    "16",
    "31",
    "32",
    "33",
    "255",
    "-1",
    "-7",
    "0x7fffffff",
    "0x80000000",
    "0xfffffff0",
];
const RELATIONS: &[&str] = &["eq.u32", "ne.u32", "lt.s32", "lt.u32", "le.s32", "gt.u32", "ge.s32", "ge.u32"];
const ROUNDINGS: &[&str] = &["rn", "rn", "rn", "rz", "rm", "rp"];

impl Writer {
    pub fn word(&mut self) -> String {
        format!("%r{}", self.rng.u32(..WORDS))
    }

    pub fn uniform(&mut self) -> String {
        format!("%u{}", self.rng.u32(..UNIFORMS))
    }

    /// One of the `%l`, `%f` or `%d` registers.
    pub fn other(&mut self, class: char) -> String {
        format!("%{class}{}", self.rng.u32(..OTHERS))
    }

    /// One of the thread's indices, whose shape a compiler knows.
    pub fn index(&mut self) -> &'static str {
        self.pick(&["%id", "%id", "%thread", "%x", "%x", "%y", "%z"])
    }

    fn register(&mut self) -> String {
        match self.rng.u32(..6) {
            0 => self.uniform(),
            1 => self.index().into(),
            _ => self.word(),
        }
    }

    pub fn value(&mut self) -> String {
        if self.one_in(3) { self.pick(CONSTANTS).into() } else { self.register() }
    }

    /// Sets `%p0`, alike across the block if `uniform`.
    pub fn condition(&mut self, uniform: bool) {
        let relation = self.pick(RELATIONS);
        match self.rng.u32(..6) {
            _ if uniform => {
                emit!(self, "and.b32 %t0, {}, 3;\nsetp.{relation} %p0, %t0, {};", self.uniform(), self.rng.u32(..3))
            }
            0 | 1 => emit!(self, "setp.{relation} %p0, {}, {};", self.index(), self.rng.u32(..self.block_threads + 2)),
            2 => emit!(self, "and.b32 %t0, {}, {};\nsetp.ne.u32 %p0, %t0, 0;", self.register(), 1 << self.rng.u32(..7)),
            3 => {
                let relation = self.pick(&["lt", "ge", "neu", "leu", "nan"]);
                emit!(self, "setp.{relation}.f32 %p0, {}, {};", self.other('f'), self.other('f'));
            }
            4 => emit!(self, "shr.u32 %t0, %thread, 5;\nsetp.{relation} %p0, %t0, {};", self.rng.u32(..3)),
            _ => emit!(self, "setp.{relation} %p0, {}, {};", self.register(), self.value()),
        }
    }

    /// Nothing, mostly; or a guard, whose condition it sets.
    pub fn guard(&mut self) -> &'static str {
        if !self.one_in(5) {
            return "";
        }
        self.condition(false);
        self.pick(&["@%p0 ", "@!%p0 "])
    }

    pub fn uniform_arithmetic(&mut self) {
        let op = self.pick(&["add.u32", "sub.u32", "mul.lo.u32", "xor.b32", "shr.u32", "min.s32"]);
        let operand = if self.rng.bool() { self.uniform() } else { self.pick(CONSTANTS).into() };
        emit!(self, "{op} {}, {}, {operand};", self.uniform(), self.uniform());
    }

    pub fn word_arithmetic(&mut self) {
        let (guard, d, a, b, c) = (self.guard(), self.word(), self.register(), self.value(), self.value());
        match self.rng.u32(..12) {
            0..4 => {
                let op = self.pick(&["add.s32", "add.s32", "sub.s32", "mul.lo.s32", "xor.b32", "and.b32", "or.b32"]);
                emit!(self, "{guard}{op} {d}, {a}, {b};");
            }
            4 => emit!(self, "{guard}{} {d}, {a}, {b};", self.pick(&["shl.b32", "shr.u32", "shr.s32"])),
            5 => {
                let op = self.pick(&["mul.hi", "min", "max", "div", "rem", "mul24.lo"]);
                // The assembler refuses a constant divisor of zero.
                let b = if b == "0" { "7" } else { &b };
                emit!(self, "{guard}{op}.{} {d}, {a}, {b};", self.pick(&["s32", "u32"]));
            }
            6 => {
                let op =
                    self.pick(&["mad.lo.s32", "mad.lo.s32", "sad.u32", "prmt.b32", "shf.l.wrap.b32", "slct.b32.s32"]);
                emit!(self, "{guard}{op} {d}, {a}, {b}, {c};");
            }
            7 => {
                let op = self.pick(&["popc.b32", "clz.b32", "brev.b32", "neg.s32", "abs.s32", "not.b32", "bfind.s32"]);
                emit!(self, "{guard}{op} {d}, {a};");
            }
            8 => emit!(self, "{guard}cvt.{} {d}, {a};", self.pick(&["s32.s8", "u32.u8", "s32.s16", "sat.u8.s32"])),
            9 => {
                let op = self.pick(&["add.s16", "mul.lo.s16", "mul.hi.s16", "min.u16", "div.s16"]);
                emit!(self, "mov.b32 {{%h0, %h1}}, {a};\n{op} %h0, %h0, %h1;\n{guard}mov.b32 {d}, {{%h1, %h0}};");
            }
            10 => {
                self.condition(false);
                emit!(self, "selp.b32 {d}, {a}, {b}, %p0;");
            }
            _ => emit!(self, "{guard}mov.b32 {d}, {b};"),
        }
    }

    pub fn wide_arithmetic(&mut self) {
        let (guard, d, a, b) = (self.guard(), self.other('l'), self.other('l'), self.other('l'));
        let sign = self.pick(&['s', 'u']);
        match self.rng.u32(..5) {
            0 => emit!(self, "{guard}mad.wide.{sign}32 {d}, {}, {}, {a};", self.register(), self.value()),
            1 => emit!(self, "{guard}cvt.{sign}64.{sign}32 {d}, {};", self.register()),
            2 => emit!(self, "{guard}{} {d}, {a}, {};", self.pick(&["shl.b64", "shr.s64", "shr.u64"]), self.value()),
            3 => emit!(self, "mov.b64 {{%t1, %t2}}, {a};\n{guard}add.u32 {}, %t1, %t2;", self.word()),
            _ => {
                let op = self.pick(&["add", "sub", "mul.lo", "mul.hi", "max", "div", "rem"]);
                emit!(self, "{guard}{op}.{sign}64 {d}, {a}, {b};");
            }
        }
    }

    pub fn float_arithmetic(&mut self) {
        let (class, ty) = self.pick(&[('f', "f32"), ('f', "f32"), ('d', "f64")]);
        let (guard, round) = (self.guard(), self.pick(ROUNDINGS));
        let [d, a, b, c] = [(); 4].map(|()| self.other(class));
        match self.rng.u32(..9) {
            0 | 1 => emit!(self, "{guard}{}.{round}.{ty} {d}, {a}, {b};", self.pick(&["add", "sub", "mul", "div"])),
            2 => emit!(self, "{guard}fma.{round}.{ty} {d}, {a}, {b}, {c};"),
            3 => emit!(self, "{guard}{}.{ty} {d}, {a}, {b};", self.pick(&["min", "max"])),
            4 => emit!(self, "{guard}{}.{ty} {d}, {a};", self.pick(&["neg", "abs", "sqrt.rn", "rcp.rn"])),
            5 => emit!(self, "{guard}cvt.{round}.{ty}.{} {d}, {};", self.pick(&["s32", "u32"]), self.register()),
            6 => emit!(self, "{guard}cvt.{round}i.{}.{ty} {}, {a};", self.pick(&["s32", "u32"]), self.word()),
            7 => emit!(self, "{guard}cvt.{round}.f32.f64 {}, {};", self.other('f'), self.other('d')),
            _ => {
                let op = self.pick(&["ex2.approx.ftz", "lg2.approx", "sin.approx", "cvt.sat.f32", "cvt.rni.f32"]);
                emit!(self, "{guard}{op}.f32 {}, {};", self.other('f'), self.other('f'));
            }
        }
    }
}
