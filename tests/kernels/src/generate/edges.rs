//! Kernels that index a problem by their place in the grid and test for its edges, as most real ones do. They are
//! short, so that a compiler's guesses about the blocks in the interior often all hold.

use super::memory::{INPUT_ELEMENTS, MAX_BYTES};
use super::{Place, Writer, emit};

pub const RELATIONS: &[&str] =
    &["lt.s32", "lt.s32", "ge.s32", "le.s32", "gt.s32", "lt.u32", "ge.u32", "le.u32", "eq.s32", "ne.s32"];

impl Writer {
    pub fn edge_statement(&mut self, place: Place) {
        match self.rng.u32(..16) {
            0..4 => self.load_at_coordinate("0"),
            4 | 5 => self.test_edge(place),
            6..9 => self.counted_loop(place),
            9 => self.access_output(),
            10 => self.access_record(),
            11 => self.sparse_row(),
            12 => self.round_down(),
            13 if place.uniform => self.exchange(),
            14 => self.add_by_swapping(),
            _ => {
                self.coordinate(true);
                emit!(self, "mad.lo.s32 {0}, {0}, 3, %t1;", self.word());
            }
        }
    }

    /// Sets `%t2` to a size that the whole grid shares.
    pub fn limit(&mut self) {
        let (factor, more) = (self.pick(&[0, 1, 1, 3, 20, 50]), self.pick(&[0, 1, 1, 64, 300, -1]));
        if self.one_in(6) {
            emit!(self, "ld.global.nc.u8 %t2, [%in+{}];", INPUT_ELEMENTS * MAX_BYTES / 2);
        } else {
            emit!(self, "ld.param.u32 %t2, [n];");
        }
        emit!(self, "mad.lo.s32 %t2, %t2, {factor}, {more};");
    }

    /// Sets `%t1` to something of the thread's place in the grid. Unless it is `wild`, it is seldom far from zero.
    pub fn coordinate(&mut self, wild: bool) {
        for (axis, register) in [('x', "%t1"), ('y', "%t3")] {
            emit!(
                self,
                "mov.u32 %t0, %ctaid.{axis};\nmov.u32 %t2, %ntid.{axis};\nmad.lo.s32 {register}, %t0, %t2, %{axis};"
            );
        }
        emit!(self, "mov.b32 %t1, {};", self.pick(&["%t1", "%t1", "%t1", "%t3", "%id", "%id", "%thread", "%block"]));
        for _ in 0..self.rng.u32(..4) {
            let (small, sign) = (self.rng.i32(-40..40), self.pick(&['s', 's', 'u']));
            self.limit();
            match self.rng.u32(..if wild { 16 } else { 13 }) {
                0 | 1 => emit!(self, "add.s32 %t1, %t1, {small};"),
                2 => emit!(self, "sub.s32 %t1, {};", self.pick(&["%t1, %t2", "%t2, %t1"])),
                3 => emit!(self, "mul.lo.s32 %t1, %t1, {};", self.pick(&[-2, -1, 2, 3])),
                4 => emit!(self, "ld.param.u32 %t2, [n];\nmad.lo.s32 %t1, %t3, %t2, %t1;"),
                5 => emit!(self, "min.{sign}32 %t1, %t1, %t2;"),
                6 => emit!(self, "max.s32 %t1, %t1, {};", self.pick(&["0", "5", "%t2"])),
                7 => emit!(
                    self,
                    "max.s32 %t2, %t2, 1;\nrem.{sign}32 %t1, %t1, {};",
                    self.pick(&["%t2", "%t2", "7", "1000"])
                ),
                8 => emit!(self, "max.s32 %t2, %t2, 1;\ndiv.s32 %t1, %t1, {};", self.pick(&["%t2", "%t2", "3", "500"])),
                9 => {
                    emit!(self, "{};", self.pick(&["not.b32 %t1, %t1", "shr.s32 %t1, %t1, 2", "and.b32 %t1, %t1, 124"]))
                }
                10 => emit!(self, "shl.b32 %t1, %t1, 1;\nor.b32 %t1, %t1, {};", self.pick(&[1, 1, 2])),
                11 | 12 => {
                    emit!(self, "setp.{} %p1, %t1, %t2;\nadd.s32 %t0, %t1, {small};", self.pick(RELATIONS));
                    emit!(self, "selp.b32 %t1, {}, %p1;", self.pick(&["%t2, %t1", "%t1, 0", "%t0, %t1"]));
                }
                13 => emit!(self, "add.s32 %t1, %t1, {};", self.pick(&["0x7fffff70", "0x7fffffeb", "-150"])),
                14 => emit!(self, "mul.lo.s32 %t1, %t1, {};", self.pick(&["%t2", "0x01000001", "0x80000000"])),
                _ => emit!(self, "{}.{sign}32 %t1, %t1, %t2;", self.pick(&["div", "rem"])),
            }
        }
    }

    /// Sets `%a0` to the element of the input that is `%t1` from its middle, and gives its size.
    fn element_from_middle(&mut self) -> u32 {
        let bytes = self.pick(&[1, 2, 4, 4, 4, 4, 8, 16]);
        emit!(self, "mad.wide.s32 %a0, %t1, {bytes}, %in;\nadd.s64 %a0, %a0, {};", INPUT_ELEMENTS * MAX_BYTES / 2);
        bytes
    }

    fn load_at_coordinate(&mut self, more: &str) {
        self.coordinate(false);
        emit!(self, "add.s32 %t1, %t1, {more};");
        let guard = self.pick(&["", "", "@%p1 "]);
        self.limit();
        emit!(self, "setp.{} %p1, %t1, %t2;", self.pick(RELATIONS));
        let bytes = self.element_from_middle();
        for field in 0..self.pick(&[1, 1, 2, 3, 5]) {
            // Now and then it is misaligned.
            let offset = field * bytes + u32::from(self.one_in(150));
            self.fold_load(guard, bytes, &format!("%a0+{offset}"));
        }
    }

    /// Loads, and keeps a trace of the value that later loads do not overwrite.
    fn fold_load(&mut self, guard: &str, bytes: u32, address: &str) {
        self.load(guard, ".global", bytes, address);
        (1..super::WORDS).for_each(|word| emit!(self, "add.s32 %r0, %r0, %r{word};"));
    }

    fn test_edge(&mut self, place: Place) {
        let end = self.label();
        self.coordinate(true);
        self.limit();
        emit!(self, "setp.{} %p0, {};", self.pick(RELATIONS), self.pick(&["%t1, %t2", "%t1, %t2", "%t2, %t1"]));
        if self.one_in(4) {
            return emit!(self, "@%p0 {};", self.pick(&["bra DONE", "ret"]));
        }
        emit!(self, "@%p0 bra L{end};");
        self.statements(Place { uniform: false, ..place }, 2);
        emit!(self, "add.s32 {0}, {0}, 1;\nL{end}:", self.word());
    }

    /// A loop that counts `%i0` up or down to `%n0`, while an index and a pointer keep step.
    fn counted_loop(&mut self, place: Place) {
        let (again, end, strides) = (self.label(), self.label(), self.one_in(3));
        let (step, trips) = (self.pick(&[1, 1, 2, 4, -1, -3]), self.rng.i32(0..6));
        self.coordinate(false);
        emit!(self, "mov.b32 %i1, %t1;");
        let bytes = self.element_from_middle();
        emit!(self, "mov.b64 %walk0, %a0;\nld.param.u32 %n1, [n];");
        let relation = if strides {
            emit!(
                self,
                "mov.b32 %i0, %id;\nmov.u32 %n2, {};\nmad.lo.s32 %n0, %n1, 9, {};",
                self.all_threads,
                self.all_threads as i32 * trips
            );
            self.pick(&["lt.s32", "lt.u32", "le.s32"])
        } else {
            emit!(
                self,
                "and.b32 %i0, %n1, 7;\nadd.s32 %i0, %i0, {};\nmov.b32 %n2, {step};",
                self.pick(&[20, 20, 0x7fff_ffd0])
            );
            emit!(self, "add.s32 %n0, %i0, {};", step * (trips + 1));
            self.pick(if step > 0 { &["ne.s32", "lt.s32", "le.u32"] } else { &["ne.s32", "gt.s32", "ge.u32"] })
        };
        let tests_first = self.rng.bool();
        emit!(self, "L{again}:");
        if tests_first {
            emit!(self, "setp.{relation} %p0, %i0, %n0;\n@!%p0 bra L{end};");
        }
        match self.rng.u32(..3) {
            0 => self.load_at_coordinate(if strides { "%i0" } else { "%i1" }),
            _ => self.fold_load("", bytes, "%walk0"),
        }
        if place.uniform && !strides && self.one_in(3) {
            emit!(self, "bar.sync 0;");
        }
        emit!(self, "add.s32 %i1, %i1, {};\nadd.s32 %i0, %i0, %n2;", self.pick(&["1", "-16", "%n1"]));
        emit!(self, "mad.wide.s32 %walk0, {}, {bytes}, %walk0;", self.pick(&["1", "-7", "32", "%n1"]));
        if tests_first {
            emit!(self, "bra L{again};");
        } else {
            emit!(self, "setp.{relation} %p0, %i0, %n0;\n@%p0 bra L{again};");
        }
        emit!(self, "L{end}:\nadd.s32 %r1, %r1, %i0;");
        if self.rng.bool() {
            self.load_at_coordinate("%i1");
        }
    }

    /// Loads or stores all or most of the fields of the thread's own structure.
    fn access_record(&mut self) {
        let (start, fields, bytes) = self.records();
        let index = if fields % 3 == 0 { format!("%id, -1, {}", self.all_threads - 1) } else { "%id, 1, 0".into() };
        emit!(self, "mad.lo.s32 %t1, {index};\nmad.wide.s32 %a0, %t1, {}, %out;", fields * bytes);
        let (stores, missing) = (self.rng.bool(), self.rng.u32(..3 * fields));
        for field in (0..fields).filter(|&field| field != missing) {
            let (register, at) = (if bytes == 8 { self.other('l') } else { self.word() }, start + field * bytes);
            let bits = 8 * bytes;
            if stores {
                emit!(self, "st.global.b{bits} [%a0+{at}], {register};\nadd.s{bits} {register}, {register}, 1;");
            } else {
                let scratch = if bytes == 8 { "%a1" } else { "%t1" };
                emit!(
                    self,
                    "ld.global.b{bits} {scratch}, [%a0+{at}];\nmad.lo.s{bits} {register}, {register}, 5, {scratch};"
                );
            }
        }
    }

    /// How `expf` finds its exponent, here with products of any size.
    fn round_down(&mut self) {
        let (scale, to) = (self.pick(&["0f00000001", "0f2f800000", "0f3a000000", "0f3f800000"]), self.other('f'));
        emit!(self, "cvt.rn.f32.s32 {to}, {};\nmul.rn.f32 {to}, {to}, {scale};", self.word());
        emit!(self, "fma.rm.f32 {to}, {to}, {}, 0f4b400001;", self.pick(&["0f437c0000", "0f00000003", "0fc0000000"]));
    }

    /// An addition to a counter, by a loop of compare-and-swap.
    fn add_by_swapping(&mut self) {
        let (again, term) = (self.label(), self.word());
        emit!(self, "and.b32 %t1, {}, 7;\nmad.wide.u32 %a0, %t1, 8, %counters;\nmov.b32 %t1, 0;", self.value());
        emit!(
            self,
            "L{again}:\nmov.b32 %t2, %t1;\nadd.s32 %t3, %t2, {term};\natom.global.cas.b32 %t1, [%a0], %t2, %t3;"
        );
        // The second test hides that the loop is sure to end.
        let test =
            if self.general { "sub.s32 %t3, %t1, %t2;\nsetp.ne.s32 %p0, %t3, 0" } else { "setp.ne.s32 %p0, %t1, %t2" };
        emit!(self, "{test};\n@%p0 bra L{again};");
    }
}
