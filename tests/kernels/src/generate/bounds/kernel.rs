//! The text of a kernel that accesses one memory in one pattern. No address depends on what it loads from there, or on
//! another thread, and what it stores depends only on the address.

use std::ops::Range;

use fastrand::Rng;

use crate::generate::edges::RELATIONS;
use crate::generate::memory::LOCAL_BYTES;
use crate::generate::{HEADER, Writer, emit};

#[derive(Clone, Copy, PartialEq)]
pub enum Memory {
    Global,
    Constant,
    Shared,
    /// Shared memory that the launch sizes.
    Dynamic,
    Local,
    Param,
    /// Lanes' generic pointers are to global, shared or local memory.
    Mixed,
}

use Memory::*;

/// Where the array of [`Memory::Param`] starts among the parameters.
const BLOB_OFFSET: u64 = 48;

impl Memory {
    pub const ALL: [Memory; 12] =
        [Global, Global, Global, Global, Global, Constant, Shared, Shared, Dynamic, Local, Param, Mixed];

    pub fn is_global(self) -> bool {
        matches!(self, Global | Constant)
    }

    fn has_local(self) -> bool {
        matches!(self, Local | Mixed)
    }

    /// The nearest size that it can have, and that the interpreter fills quickly.
    pub fn fitting(self, size: u64) -> u64 {
        match self {
            Global => size.min(1 << 20),
            Constant | Shared | Dynamic => size.min(16 << 10),
            Param => size.clamp(BLOB_OFFSET + 1, 4096),
            Local | Mixed => size.next_multiple_of(16).clamp(u64::from(LOCAL_BYTES) + 16, 512),
        }
    }
}

pub struct Template {
    pub memory: Memory,
    pub generic: bool,
    /// Of each access.
    pub bytes: u32,
    /// Whether addresses may be 2^32 out. A compiler does a window's generic pointers in 32 bits, if it can find them.
    pub may_wrap: bool,
    /// With words in capitals, for what is filled in later.
    text: String,
    /// Where each access is in the text, and its offset from `%a0`.
    accesses: Vec<(Range<usize>, u32)>,
}

impl Template {
    pub fn new(rng: Rng, memory: Memory, block_threads: u32, all_threads: u32) -> Template {
        let mut w = Writer { rng, text: HEADER.into(), block_threads, all_threads, ..Writer::default() };
        let generic = memory == Mixed || memory != Param && w.one_in(4);
        let (may_wrap, bytes) = (memory.is_global() || !generic, w.pick(&[1, 2, 4, 4, 4, 4, 8, 8, 16]));
        let action = match w.rng.u32(..7) {
            _ if matches!(memory, Constant | Param) => Action::Load,
            0 if matches!(bytes, 4 | 8) && !memory.has_local() => Action::Add,
            0..3 => Action::Store,
            _ => Action::Load,
        };
        let count = w.pick(&[1, 1, 1, 2, 3, 4, 5]);
        let missing = w.rng.u32(1..4 * count);
        let fields = (0..count).filter(|&field| field != missing).collect();
        let stride = bytes as i32 * w.pick(&[1, 1, 1, count as i32, count as i32, 2, 3, -1]);
        let template = Template { memory, generic, bytes, may_wrap, text: String::new(), accesses: Vec::new() };
        let mut author = Author { w, t: template, action, fields, stride };
        author.kernel();
        Template { text: author.w.text, ..author.t }
    }

    pub fn blob_bytes(&self, size: u64) -> u64 {
        if self.memory == Param { size - BLOB_OFFSET } else { 1 }
    }

    /// The kernel for a memory of `size` bytes. It may have its `shift` as a constant, and may run `only` one thread.
    pub fn ptx(&self, size: u64, shift: Option<i64>, only: Option<u32>) -> String {
        self.filled(&self.text, size, shift, only)
    }

    /// A kernel that accesses nothing, and leaves the least and the greatest of its offsets in `out`.
    pub fn measuring(&self, size: u64) -> String {
        let mut text = self.text[..self.text.find("DONE:").unwrap_or_default()].to_owned() + "DONE:\nret;\n}";
        let narrow = if self.memory.is_global() || self.generic { "" } else { "cvt.s64.s32 %a3, %a3;" };
        for (place, offset) in self.accesses.iter().rev() {
            let note = "red.global.min.s64 [%out], %a3; red.global.max.s64 [%out+8], %a3;";
            text.replace_range(
                place.clone(),
                &format!("sub.s64 %a3, %a0, %base; add.s64 %a3, %a3, {offset}; {narrow}{note}"),
            );
        }
        self.filled(&text, size, None, None)
    }

    fn filled(&self, text: &str, size: u64, shift: Option<i64>, only: Option<u32>) -> String {
        let values: Vec<String> = (0..size.min(300)).map(|index| (index * 37 % 251).to_string()).collect();
        let shift = shift.map_or("ld.param.u64 %shift, [shift]".into(), |shift| format!("mov.u64 %shift, {shift}"));
        let only = only.map_or(String::new(), |id| format!("setp.ne.u32 %p0, %id, {id}; @%p0 exit;"));
        text.replace("SIZE", &size.to_string())
            .replace("BLOB", &self.blob_bytes(size).to_string())
            .replace("VALUES", &values.join(","))
            .replace("SHIFT", &shift)
            .replace("ONLY", &only)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Load,
    Store,
    Add,
}

struct Author {
    w: Writer,
    t: Template,
    action: Action,
    /// The elements that are accessed at each index.
    fields: Vec<u32>,
    /// The bytes from one index to the next.
    stride: i32,
}

impl Author {
    fn kernel(&mut self) {
        let (w, memory) = (&mut self.w, self.t.memory);
        match memory {
            Constant => emit!(w, ".const .align 16 .b8 table[SIZE] = {{VALUES}};"),
            Dynamic => emit!(w, ".extern .shared .align 16 .b8 tile[];"),
            Shared | Mixed => emit!(w, ".shared .align 16 .b8 tile[SIZE];"),
            _ => {}
        }
        emit!(w, ".entry random(.param .u64 in, .param .u64 out, .param .u64 data, .param .u32 n, .param .u64 shift,");
        emit!(w, ".param .align 16 .b8 blob[BLOB]) {{\n.reg .b64 %in, %out, %base, %shift, %from;");
        emit!(w, ".reg .b32 %sum, %v<4>;\nld.param.u64 %in, [in];\nld.param.u64 %out, [out];\nSHIFT;");
        w.prologue();
        emit!(
            w,
            "ld.param.u32 %u0, [n];\nmov.b32 %sum, 0;\nmad.wide.u32 %a0, %id, 4, %in;\nld.global.u32 %r0, [%a0]; ONLY"
        );
        if memory.has_local() {
            emit!(w, ".local .align 16 .b8 rest[SIZE - {LOCAL_BYTES}];");
        }
        self.sweep(true);
        self.base();
        self.control();
        emit!(self.w, "DONE:");
        if self.action != Action::Load {
            self.sweep(false);
        }
        emit!(self.w, "mad.wide.u32 %a0, %id, 4, %out;\nst.global.u32 [%a0], %sum;\nret;\n}}");
    }

    /// Goes over the shared and the local memory, to `fill` them or else to sum them.
    fn sweep(&mut self, fill: bool) {
        let (w, memory) = (&mut self.w, self.t.memory);
        let shared = matches!(memory, Shared | Dynamic | Mixed).then_some(("shared.u8", "%thread", w.block_threads));
        let barrier = if shared.is_some() { "bar.sync 0;" } else { "" };
        for (form, first, step) in shared.into_iter().chain(memory.has_local().then_some(("local.u64", "0", 8))) {
            let (again, end) = (w.label(), w.label());
            emit!(w, "{barrier}\nmov.b32 %t0, {first};\nL{again}:\nsetp.ge.u32 %p0, %t0, SIZE;\n@%p0 bra L{end};");
            if fill {
                emit!(w, "mad.wide.u32 %a1, %t0, 0x9e3779b1, 77;\nst.{form} [%t0], %a1;");
            } else {
                emit!(w, "ld.{form} %a1, [%t0];\nmov.b64 {{%v0, %v1}}, %a1;");
                emit!(w, "mad.lo.s32 %sum, %sum, 31, %v0;\nadd.s32 %sum, %sum, %v1;");
            }
            emit!(w, "add.u32 %t0, %t0, {step};\nbra L{again};\nL{end}:\n{barrier}");
        }
    }

    /// Sets `%base` to the start of the memory, and `%from` to where the indices count from.
    fn base(&mut self) {
        let (w, memory) = (&mut self.w, self.t.memory);
        let mut address = |guard: &str, space: &str, name: &str| match self.t.generic {
            true => emit!(w, "{guard}cvta.{space}.u64 %base, {name};"),
            false => emit!(w, "mov.u64 %base, {name};"),
        };
        match memory {
            Constant => address("", "const", "table"),
            Shared | Dynamic => address("", "shared", "tile"),
            Local => address("", "local", "own"),
            Param => address("", "param", "in"),
            Global | Mixed => emit!(w, "ld.param.u64 %base, [data];"),
        }
        for other in ["shared.u64 %base, tile", "local.u64 %base, own"].into_iter().filter(|_| memory == Mixed) {
            w.condition(false);
            emit!(w, "@%p0 cvta.{other};");
        }
        emit!(w, "add.s64 %from, %base, %shift;");
    }

    /// Sets `%i1` to the thread's first index. Some lanes may skip the rest of the kernel.
    fn index(&mut self) {
        let (w, memory) = (&mut self.w, self.t.memory);
        let (own, small) = (if memory == Global { w.index() } else { w.pick(&["%thread", "%x"]) }, w.rng.u32(..40));
        match w.rng.u32(..if memory == Global { 14 } else { 8 }) {
            0 | 1 => emit!(w, "mad.lo.s32 %t1, {own}, {}, {small};", w.pick(&[1, 1, 1, 2, -1])),
            2 => emit!(w, "mad.lo.s32 %t1, %y, {}, %x;", w.pick(&[8, 17, 20, 32])),
            3 => emit!(w, "and.b32 %t1, {}, 15;", w.uniform()),
            4 => emit!(w, "and.b32 %t1, %r0, {};", w.pick(&[0, 15, 127])),
            5 => emit!(w, "and.b32 %t1, %r0, {};\nadd.s32 %t1, %t1, {own};", w.pick(&[1, 7])),
            6 => emit!(w, "{} %t1, {own}, {};", w.pick(&["xor.b32", "shr.u32", "min.u32", "rem.u32"]), 1 + small),
            // Only at run time are the lanes seen to be in a row, or at one place.
            7 => {
                emit!(w, "shr.u32 %t1, %r0, 31;\nmul.hi.u32 %t1, %t1, %u0;\nadd.s32 %t1, %t1, {};", w.pick(&[own, "0"]))
            }
            wild => w.coordinate(wild == 8),
        }
        if memory.has_local() {
            emit!(w, "and.b32 %t1, %t1, {};", w.pick(&[0, 1, 3]));
        }
        if w.one_in(3) {
            w.limit();
            emit!(w, "setp.{} %p0, %t1, {};\n@!%p0 bra DONE;", w.pick(RELATIONS), w.pick(&["%t2", "%u0", "21"]));
        }
        if self.t.may_wrap && w.one_in(4) {
            // The index passes 2^31 or 2^32. Mostly, the lanes on one side of that are switched off.
            let wrap = w.pick(&[0, 1u32 << 31]).wrapping_sub(1 + small);
            emit!(w, "add.s32 %t1, %t1, {wrap};");
            if !w.one_in(4) {
                emit!(w, "setp.{}.s32 %p0, %t1, 0;\n@%p0 bra DONE;", w.pick(&["lt", "ge"]));
            }
        }
        emit!(w, "mov.b32 %i1, %t1;");
        if w.one_in(4) {
            w.condition(false);
            emit!(w, "@{}%p0 bra DONE;", w.pick(&["", "!"]));
        }
    }

    fn control(&mut self) {
        if matches!(self.t.memory, Shared | Param) && self.w.rng.bool() {
            // A compiler can tell exactly how far this reaches.
            let w = &mut self.w;
            emit!(w, "and.b32 %i1, {}, {};", w.pick(&["%thread", "%r0", "%r0"]), w.pick(&[3, 15, 31]));
            return self.access("%i1");
        }
        self.index();
        let (w, memory) = (&mut self.w, self.t.memory);
        let step = match w.rng.u32(..if memory == Global { 9 } else { 5 }) {
            0..3 => return self.access("%i1"),
            3 => {
                emit!(w, "mov.b32 %i0, 0;\nand.b32 %n0, %u0, 3;\nmov.b32 %n1, 1;");
                w.pick(&[1, -1, 2, if memory.has_local() { 1 } else { 32 }])
            }
            5 => {
                emit!(w, "mov.b32 %i0, %id;\nmad.lo.s32 %n0, %u0, 9, {0};\nmov.b32 %n1, {0};", w.all_threads);
                w.all_threads as i32
            }
            // Each lane walks for its own number of trips, so they may run one at a time.
            _ => {
                let most = if memory.has_local() { 3 } else { 15 };
                emit!(w, "mov.b32 %i0, 0;\nshr.u32 %n0, %r0, 8;\nand.b32 %n0, %n0, {most};\nmov.b32 %n1, 1;");
                if memory == Global {
                    emit!(w, "and.b32 %t1, %r0, 63;\nadd.s32 %i1, %i1, %t1;");
                }
                w.pick(&[1, 1, -1, 2])
            }
        };
        let (again, tests_first) = (w.label(), w.rng.bool());
        if tests_first {
            emit!(w, "setp.ge.s32 %p0, %i0, %n0;\n@%p0 bra DONE;");
        }
        emit!(w, "L{again}:");
        if memory == Global && w.one_in(4) {
            emit!(w, "and.b32 %t1, %r0, 1023;\nadd.s32 %t1, %t1, %i0;\nmad.wide.s32 %a0, %t1, 4, %in;");
            emit!(w, "ld.global.u32 %t1, [%a0];\nand.b32 %t1, %t1, 1023;");
            self.access("%t1");
        } else {
            self.access("%i1");
        }
        emit!(
            self.w,
            "add.s32 %i1, %i1, {step};\nadd.s32 %i0, %i0, %n1;\nsetp.lt.s32 %p0, %i0, %n0;\n@%p0 bra L{again};"
        );
    }

    fn access(&mut self, index: &str) {
        let (w, &Template { memory, generic, bytes, .. }, stride) = (&mut self.w, &self.t, self.stride);
        let sign = if self.t.may_wrap && stride > 0 { w.pick(&['s', 's', 'u']) } else { 's' };
        match w.rng.u32(..4) {
            0 => emit!(w, "mul.lo.s32 %t2, {index}, {stride};\ncvt.{sign}64.{sign}32 %a1, %t2;"),
            _ => emit!(w, "mul.wide.{sign}32 %a1, {index}, {stride};"),
        }
        emit!(w, "add.s64 %a0, %from, %a1;");
        let space = match memory {
            _ if generic => "",
            Global if self.action == Action::Load => w.pick(&[".global", ".global", ".global.nc"]),
            Global | Mixed => ".global",
            Constant => ".const",
            Shared | Dynamic => ".shared",
            Local => ".local",
            Param => ".param",
        };
        let (ty, registers) = match bytes {
            8 if self.action == Action::Add => ("u64", "%a2"),
            8 => ("v2.u32", "{%v0, %v1}"),
            16 => ("v4.u32", "{%v0, %v1, %v2, %v3}"),
            _ => (["u8", "u16", "u32"][bytes.ilog2() as usize], "%v0"),
        };
        let words = bytes.div_ceil(4);
        for offset in self.fields.iter().map(|field| field * bytes) {
            if self.action != Action::Load {
                emit!(w, "add.s64 %a2, %a1, {offset};\ncvt.u32.u64 %t2, %a2;");
                (0..words).for_each(|word| emit!(w, "mad.lo.s32 %v{word}, %t2, 0x9e3779b1, {};", 1 + word));
            }
            let start = w.text.len();
            match self.action {
                Action::Load => emit!(w, "ld{space}.{ty} {registers}, [%a0+{offset}];"),
                Action::Store => emit!(w, "st{space}.{ty} [%a0+{offset}], {registers};"),
                Action::Add => emit!(w, "red{space}.add.{ty} [%a0+{offset}], {registers};"),
            }
            self.t.accesses.push((start..w.text.len(), offset));
            if memory == Param {
                // The pointers among the parameters differ from launch to launch.
                emit!(w, "cvt.u32.u64 %t2, %a0;\nadd.u32 %t2, %t2, {offset};\nsetp.lt.u32 %p1, %t2, {BLOB_OFFSET};");
                (0..words).for_each(|word| emit!(w, "@%p1 mov.b32 %v{word}, 0;"));
            }
            if self.action == Action::Load {
                (0..words).for_each(|word| emit!(w, "mad.lo.s32 %sum, %sum, 31, %v{word};"));
            }
        }
        // What was loaded is an index in its turn, which a compiler may peek ahead for.
        if self.action == Action::Load && bytes <= 2 && w.rng.bool() {
            emit!(
                w,
                "cvt.u64.u32 %a1, %v0;\nadd.s64 %a1, %a1, %in;\nld.global.u8 %v0, [%a1];\nadd.s32 %sum, %sum, %v0;"
            );
        }
    }
}
