//! Accesses of every size and pattern. Anyone reads the input; each byte of the output belongs to one thread;
//! shared memory changes only between two barriers.

use fastrand::Rng;

use super::flow::MAX_TRIPS;
use super::{OTHERS, Place, WORDS, Writer, emit};

/// The input has this many elements of the largest size.
pub const INPUT_ELEMENTS: u32 = 8192;
pub const MAX_BYTES: u32 = 16;
pub const LOCAL_BYTES: u32 = 32;
/// How far apart neighbouring threads' elements of a plane may be.
const MAX_STRIDE: u32 = 3;
/// The operations whose order does not matter. Each has this many counters.
const REDUCTIONS: [&str; 7] = ["add.u32", "min.s32", "max.u32", "xor.b32", "or.b32", "and.b32", "add.u64"];
const COUNTERS: u32 = 8;
/// The words in which each thread leaves its registers, at the start of the output.
const RECORD_WORDS: u32 = WORDS + 5 * OTHERS;

/// A part of the output: [`MAX_TRIPS`] rows, each with an element for every thread.
#[derive(Clone, Copy)]
pub struct Plane {
    bytes: u32,
    /// From one thread's element to the next one's.
    stride: i32,
    /// Threads swap elements with those whose index differs in these bits.
    swap: u32,
}

pub fn planes(rng: &mut Rng) -> Vec<Plane> {
    let mut plane = || {
        let stride = [1, 1, 1, -1, 2, 3][rng.usize(..6)];
        Plane { bytes: 1 << rng.u32(..5), stride, swap: if rng.u32(..5) == 0 { rng.u32(..64) } else { 0 } }
    };
    vec![plane(), plane(), plane()]
}

/// A pointer that a loop steps.
#[derive(Clone, Copy)]
pub struct Walk {
    pub stores: bool,
    bytes: u32,
    step: u32,
}

impl Writer {
    /// The threads, rounded up so that swapping stays among them.
    fn slots(&self) -> u32 {
        self.all_threads.next_multiple_of(64)
    }

    fn row_bytes(&self) -> u32 {
        self.slots() * MAX_STRIDE * MAX_BYTES
    }

    fn plane_start(&self, plane: usize) -> u32 {
        self.slots() * RECORD_WORDS * 4 + plane as u32 * MAX_TRIPS * self.row_bytes()
    }

    /// Where the output has a structure for each thread, and the number and the size of its fields.
    pub fn records(&self) -> (u32, u32, u32) {
        (
            self.plane_start(self.planes.len()),
            2 + (self.all_threads / 3 + self.planes[0].bytes) % 7,
            4 << (self.planes[1].bytes / 8 % 2),
        )
    }

    /// The input, the output and the counters. After the shared counters, each warp has one of its own.
    pub fn buffers(&mut self) -> (Vec<u8>, Vec<u8>, Vec<u8>) {
        let mut input = vec![0; (INPUT_ELEMENTS * MAX_BYTES) as usize];
        self.rng.fill(&mut input);
        let counters = 8 * (REDUCTIONS.len() as u32 * COUNTERS + self.all_threads);
        let (start, fields, bytes) = self.records();
        let output = start + if self.edges { self.all_threads * fields * bytes } else { 0 };
        (input, vec![0x5a; output as usize], vec![0x11; counters as usize])
    }

    fn size(&mut self) -> u32 {
        self.pick(&[1, 2, 4, 4, 4, 4, 8, 8, 16])
    }

    /// The type and the registers of an access of `bytes`.
    fn data(&mut self, bytes: u32) -> (&'static str, String) {
        let first = self.rng.u32(..WORDS);
        let words =
            |count| (0..count).map(|index| format!("%r{}", (first + index) % WORDS)).collect::<Vec<_>>().join(", ");
        let (ty, count) = self.pick(match bytes {
            1 => &[("u8", 1), ("s8", 1)],
            2 => &[("u16", 1), ("s16", 1), ("v2.u8", 2)],
            4 => &[("u32", 1), ("u32", 1), ("u32", 1), ("v2.s16", 2), ("v4.u8", 4)],
            8 => &[("u64", 0), ("v2.u32", 2), ("v4.u16", 4)],
            _ => &[("v4.u32", 4), ("v2.u64", 0)],
        });
        let registers = match (count, bytes) {
            (0, 8) => self.other('l'),
            (0, _) => "{%l0, %l1}".into(),
            (1, _) => words(1),
            _ => format!("{{{}}}", words(count)),
        };
        (ty, registers)
    }

    pub fn load(&mut self, guard: &str, space: &str, bytes: u32, address: &str) {
        let (ty, registers) = self.data(bytes);
        emit!(self, "{guard}ld{space}.{ty} {registers}, [{address}];");
    }

    fn store(&mut self, guard: &str, space: &str, bytes: u32, address: &str) {
        let (ty, registers) = self.data(bytes);
        emit!(self, "{guard}st{space}.{ty} [{address}], {registers};");
    }

    /// Sets `%a0` to `base + %t1 * bytes`, in one of the ways that compilers write it. `%t1` is not negative.
    fn scale(&mut self, base: &str, bytes: u32) {
        let sign = self.pick(&['s', 'u']);
        match self.rng.u32(..3) {
            0 => emit!(self, "mul.wide.{sign}32 %a1, %t1, {bytes};"),
            1 => emit!(self, "cvt.{sign}64.{sign}32 %a1, %t1;\nshl.b64 %a1, %a1, {};", bytes.ilog2()),
            _ => emit!(self, "mul.lo.u32 %t1, %t1, {bytes};\ncvt.{sign}64.{sign}32 %a1, %t1;"),
        }
        emit!(self, "add.s64 %a0, {base}, %a1;");
    }

    /// Sets `%t1` to an index below 7000.
    fn pattern(&mut self) {
        let (index, small) = (self.index(), self.rng.u32(..40));
        match self.rng.u32(..11) {
            0 | 1 => emit!(self, "mad.lo.s32 %t1, {index}, {}, {small};", self.pick(&[1, 1, 1, 2, 3, 4])),
            2 => emit!(self, "mad.lo.s32 %t1, %y, {}, %x;", self.pick(&[16, 17, 20, 32, 64])),
            3 => emit!(self, "and.b32 %t1, {}, 63;\nmad.lo.s32 %t1, %y, %t1, %x;", self.uniform()),
            4 => emit!(self, "and.b32 %t1, {}, 1023;\nadd.s32 %t1, %t1, {};", self.uniform(), self.pick(&[index, "0"])),
            5 => emit!(self, "sub.s32 %t1, 2000, {index};"),
            6 => emit!(self, "add.s32 %t1, {index}, -{small};\nand.b32 %t1, %t1, {};", self.pick(&[15, 63, 4095])),
            7 => emit!(self, "add.s32 %t1, {index}, {};\ncvt.u32.u8 %t1, %t1;", 220 + small),
            8 => emit!(
                self,
                "{} %t1, {index}, {};",
                self.pick(&["xor.b32", "shr.u32", "div.u32", "min.u32"]),
                1 + small % 5
            ),
            9 => emit!(self, "and.b32 %t1, {}, 7;\nadd.s32 %t1, %t1, {index};", self.word()),
            _ => emit!(self, "and.b32 %t1, {}, 4095;", self.word()),
        }
    }

    pub fn load_input(&mut self) {
        let (bytes, space) = (self.size(), self.pick(&[".global", ".global", ".global.nc", ""]));
        let (index, shift) = (self.index(), self.rng.u32(1..50));
        match self.rng.u32(..10) {
            // The index is negative for the first lanes, which are masked off or reach back from the middle.
            0 => {
                emit!(self, "sub.u32 %t1, {index}, {shift};\nsetp.lt.u32 %p1, %t1, 2000;");
                emit!(self, "mad.wide.u32 %a0, %t1, {bytes}, %in;");
                self.load("@%p1 ", space, bytes, "%a0");
            }
            1 => {
                emit!(self, "sub.u32 %t1, {index}, {shift};\nmad.wide.s32 %a0, %t1, {bytes}, %in;");
                self.load("", space, bytes, &format!("%a0+{}", shift * bytes));
            }
            // The last lanes that are active touch the last bytes, and the others would be past them.
            2 => {
                emit!(self, "setp.lt.u32 %p1, {index}, {shift};\nmad.wide.u32 %a0, {index}, {bytes}, %in;");
                self.load("@%p1 ", space, bytes, &format!("%a0+{}", INPUT_ELEMENTS * MAX_BYTES - shift * bytes));
            }
            _ => {
                let guard = self.guard();
                self.pattern();
                self.scale("%in", bytes);
                for field in 0..self.pick(&[1, 1, 2, 3]) {
                    self.load(guard, space, bytes, &format!("%a0+{}", field * bytes));
                }
            }
        }
    }

    /// Sets `%a0` to the thread's element in the first row of a plane, and gives that element's size.
    fn own_element(&mut self) -> u32 {
        let number = self.rng.usize(..self.planes.len());
        let Plane { bytes, stride, swap } = self.planes[number];
        let first = if stride < 0 { self.slots() - 1 } else { 0 };
        emit!(self, "xor.b32 %t1, %id, {swap};\nmad.lo.s32 %t1, %t1, {stride}, {first};");
        emit!(self, "add.s64 %a2, %out, {};", self.plane_start(number));
        self.scale("%a2", bytes);
        bytes
    }

    pub fn access_output(&mut self) {
        let (guard, bytes) = (self.guard(), self.own_element());
        let address = format!("%a0+{}", self.rng.u32(..MAX_TRIPS) * self.row_bytes());
        let space =
            if self.general && self.one_in(4) { ".volatile.global" } else { self.pick(&[".global", ".global", ""]) };
        if self.one_in(4) {
            self.load(guard, space, bytes, &address)
        } else {
            self.store(guard, space, bytes, &address)
        }
    }

    /// Touches the fields of the thread's element one by one, which a compiler may join into one access.
    pub fn access_fields(&mut self) {
        let element = self.own_element();
        let bytes = (element / self.pick(&[2, 4])).max(1);
        let mut fields: Vec<u32> = (0..element / bytes).collect();
        if self.one_in(3) {
            self.rng.shuffle(&mut fields);
            fields.push(0);
        }
        for field in fields {
            let address = format!("%a0+{}", field * bytes);
            match self.rng.u32(..8) {
                0 => self.load("", ".global", bytes, &address),
                1 => self.word_arithmetic(),
                _ => self.store("", ".global", bytes, &address),
            }
        }
    }

    /// A row of a sparse product: a loop of gathers whose length differs by lane, which may be run lane by lane.
    pub fn sparse_row(&mut self) {
        let (again, end, sum) = (self.label(), self.label(), self.word());
        emit!(self, "mad.wide.u32 %a0, %id, 4, %in;\nld.global.v2.u16 {{%t4, %t5}}, [%a0];");
        emit!(self, "and.b32 %t4, %t4, 4095;\nand.b32 %t5, %t5, 15;\nadd.s32 %t5, %t5, %t4;");
        emit!(self, "setp.ge.s32 %p0, %t4, %t5;\n@%p0 bra L{end};\nL{again}:");
        emit!(self, "mad.wide.s32 %a0, %t4, 4, %in;\nld.global.u32 %t1, [%a0];\nand.b32 %t1, %t1, 4095;");
        let bytes = self.size();
        self.scale("%in", bytes);
        self.load("", ".global", bytes, "%a0");
        emit!(self, "mad.lo.s32 {sum}, {sum}, 3, {};", self.value());
        if self.rng.bool() {
            self.float_arithmetic();
        }
        emit!(self, "add.s32 %t4, %t4, 1;\nsetp.lt.s32 %p0, %t4, %t5;\n@%p0 bra L{again};\nL{end}:");
    }

    pub fn start_walk(&mut self, depth: u32, may_store: bool) -> Walk {
        let walk = if may_store && self.rng.bool() {
            Walk { stores: true, bytes: self.own_element(), step: self.row_bytes() }
        } else {
            let bytes = self.size().max(4);
            self.pattern();
            self.scale("%in", bytes);
            Walk { stores: false, bytes, step: bytes * self.pick(&[1, 2, 32, 100]) }
        };
        emit!(self, "mov.b64 %walk{depth}, %a0;");
        walk
    }

    pub fn step_walk(&mut self, depth: u32, Walk { stores, bytes, step }: Walk) {
        let address = format!("%walk{depth}");
        if stores {
            self.store("", ".global", bytes, &address)
        } else {
            self.load("", ".global", bytes, &address)
        }
        emit!(self, "add.s64 {address}, {address}, {step};");
    }

    pub fn local_array(&mut self) {
        emit!(self, ".local .align 16 .b8 own[{LOCAL_BYTES}];");
        for offset in (0..LOCAL_BYTES).step_by(16) {
            emit!(self, "st.local.v4.u32 [own+{offset}], {{%r0, %r1, %r2, %r3}};");
        }
    }

    pub fn access_local(&mut self) {
        let (guard, bytes, generic) = (self.guard(), self.size(), self.one_in(3));
        emit!(self, "and.b32 %t1, {}, {};", self.value(), LOCAL_BYTES / bytes - 1);
        emit!(self, "{} %a2, own;", if generic { "cvta.local.u64" } else { "mov.u64" });
        self.scale("%a2", bytes);
        let space = if generic { "" } else { ".local" };
        if self.rng.bool() { self.load(guard, space, bytes, "%a0") } else { self.store(guard, space, bytes, "%a0") }
    }

    /// A tile with an element of the largest size for each thread, and a few totals.
    pub fn shared_arrays(&mut self) {
        emit!(self, ".shared .align 16 .b8 tile[{}];\n.shared .u32 totals[4];", self.block_threads * MAX_BYTES);
        emit!(
            self,
            "mov.u32 %t1, tile;\nmad.lo.u32 %t1, %thread, 16, %t1;\nst.shared.v4.u32 [%t1], {{%id, %r1, %r2, %x}};"
        );
        emit!(self, "setp.eq.u32 %p0, %thread, 0;");
        (0..4).for_each(|total| emit!(self, "@%p0 st.shared.u32 [totals+{}], 0;", 4 * total));
        emit!(self, "bar.sync 0;");
    }

    pub fn load_shared(&mut self) {
        let (guard, bytes) = (self.guard(), self.size());
        match self.rng.u32(..3) {
            0 => emit!(self, "sub.u32 %t1, {}, %thread;", self.block_threads - 1),
            1 => emit!(self, "mov.b32 %t1, {};", self.pick(&["%thread", "%x", "%y", "0"])),
            _ => {
                self.pattern();
                emit!(self, "rem.u32 %t1, %t1, {};", self.block_threads * MAX_BYTES / bytes);
            }
        }
        if !self.one_in(3) {
            emit!(self, "mov.u32 %t2, tile;\nmad.lo.u32 %t1, %t1, {bytes}, %t2;");
            return self.load(guard, ".shared", bytes, "%t1");
        }
        // A generic pointer, whose space differs from lane to lane.
        emit!(self, "cvta.shared.u64 %a2, tile;");
        for (choice, other) in ["mov.u64 %a2, %in", "cvta.local.u64 %a2, own"].into_iter().enumerate() {
            if self.rng.bool() {
                emit!(self, "and.b32 %t2, {}, 3;\nsetp.eq.u32 %p1, %t2, {choice};\n@%p1 {other};", self.word());
                emit!(self, "@%p1 and.b32 %t1, %t1, 1;");
            }
        }
        self.scale("%a2", bytes);
        self.load(guard, "", bytes, "%a0");
    }

    /// Changes shared memory, and reads what others wrote.
    pub fn exchange(&mut self) {
        let id = if self.general { self.rng.u32(..3) } else { 0 };
        emit!(self, "bar.sync {id};");
        let (guard, bytes) = (self.guard(), self.size());
        if self.one_in(3) {
            emit!(self, "and.b32 %t1, {}, 12;\nmov.u32 %t2, totals;\nadd.u32 %t1, %t1, %t2;", self.value());
            emit!(self, "{guard}atom.shared.{} %t2, [%t1], {};", self.pick(&REDUCTIONS[..5]), self.value());
            emit!(self, "bar.sync {id};\nld.shared.u32 {}, [%t1];", self.word());
        } else {
            let stride = if bytes < MAX_BYTES { self.pick(&[bytes, bytes, 2 * bytes]) } else { bytes };
            emit!(self, "mov.u32 %t1, tile;\nmad.lo.u32 %t1, %thread, {stride}, %t1;");
            self.store(guard, ".shared", bytes, "%t1");
            emit!(self, "bar.sync {id};");
            self.load_shared();
        }
    }

    pub fn atomic(&mut self, place: Place) {
        let (guard, number) = (self.guard(), self.rng.usize(..REDUCTIONS.len()));
        if place.uniform && self.rng.bool() {
            // The lanes of a warp take their turns in order, so on its own counter the old values are certain.
            // Without a warp-wide operation, the JIT would be free to group the threads otherwise.
            emit!(self, "activemask.b32 %t3;\nbar.warp.sync %t3;");
            let op = self.pick(&["add.u32", "add.u32", "exch.b32", "inc.u32", "dec.u32", "max.s32"]);
            emit!(self, "and.b32 %t1, %thread, 31;\nsub.u32 %t1, %id, %t1;\nmad.wide.u32 %a0, %t1, 8, %counters;");
            let offset = 8 * REDUCTIONS.len() as u32 * COUNTERS;
            return emit!(self, "{guard}atom.global.{op} {}, [%a0+{offset}], {};", self.word(), self.value());
        }
        let (op, offset) = (REDUCTIONS[number], 8 * number as u32 * COUNTERS);
        let operand = if op.ends_with("64") { self.other('l') } else { self.value() };
        emit!(self, "and.b32 %t1, {}, {};\nmad.wide.u32 %a0, %t1, 8, %counters;", self.value(), COUNTERS - 1);
        emit!(self, "{guard}red{}.{op} [%a0+{offset}], {operand};", self.pick(&[".global", ""]));
    }

    pub fn store_registers(&mut self) {
        emit!(self, "mad.wide.u32 %a0, %id, {}, %out;", 4 * RECORD_WORDS);
        let mut offset = 0;
        for (class, bytes, count) in [('l', 8, OTHERS), ('d', 8, OTHERS), ('f', 4, OTHERS), ('r', 4, WORDS)] {
            for register in (0..count).map(|index| format!("%{class}{index}")) {
                let bits = 8 * bytes;
                if matches!(class, 'f' | 'd') {
                    emit!(self, "testp.notanumber.f{bits} %p0, {register};\n@%p0 mov.f{bits} {register}, 0.5;");
                }
                emit!(self, "st.global.b{bits} [%a0+{offset}], {register};");
                offset += bytes;
            }
        }
    }
}
