//! Branches, loops and calls.

use super::memory::LOCAL_BYTES;
use super::{Place, Writer, emit};

/// No loop makes more trips than this.
pub const MAX_TRIPS: u32 = 4;

impl Writer {
    /// A few statements one level in, where the block stays together only if it parts on `uniform` conditions.
    fn nested(&mut self, place: Place, uniform: bool) {
        let count = self.rng.u32(1..5);
        self.statements(Place { depth: place.depth + 1, uniform: place.uniform && uniform, ..place }, count);
    }

    pub fn branch(&mut self, place: Place) {
        let (uniform, otherwise, end) = (self.one_in(3), self.label(), self.label());
        self.condition(uniform);
        emit!(self, "@{}%p0 bra L{otherwise};", self.pick(&["", "!"]));
        self.nested(place, uniform);
        emit!(self, "bra L{end};\nL{otherwise}:");
        if self.rng.bool() {
            self.nested(place, uniform);
        }
        emit!(self, "L{end}:");
    }

    pub fn switch(&mut self, place: Place) {
        let (list, end, cases) = (self.label(), self.label(), [(); 4].map(|()| self.label()));
        emit!(self, "L{list}: .branchtargets {};", cases.map(|case| format!("L{case}")).join(", "));
        emit!(self, "and.b32 %t0, {}, 3;\nbrx.idx %t0, L{list};", self.word());
        for case in cases {
            emit!(self, "L{case}:");
            self.statements(Place { depth: place.depth + 1, uniform: false, structured: false, ..place }, 1);
            if !self.one_in(4) {
                emit!(self, "bra L{end};");
            }
        }
        emit!(self, "L{end}:");
    }

    /// A counted loop. Its counter and its pointer are read afterwards, when lanes have left at different times.
    pub fn repeat(&mut self, place: Place) {
        let (depth, uniform, id) = (place.depth, self.rng.bool(), self.label());
        let bound = if uniform { self.uniform() } else { self.value() };
        emit!(self, "and.b32 %n{depth}, {bound}, {};\nmov.b32 %i{depth}, 0;", MAX_TRIPS - 1);
        let walk = self.rng.bool().then(|| self.start_walk(depth, place.in_kernel));
        let tests_first = self.rng.bool();
        emit!(self, "LOOP{id}:");
        if tests_first {
            emit!(self, "setp.ge.u32 %p0, %i{depth}, %n{depth};\n@%p0 bra BREAK{id};");
        }
        if self.rng.bool() {
            emit!(self, "mad.lo.u32 {}, %i{depth}, {}, {};", self.word(), self.value(), self.value());
        }
        let may_part = !uniform || self.one_in(3);
        self.nested(Place { exit: may_part.then_some(id), ..place }, !may_part);
        emit!(self, "NEXT{id}:");
        if let Some(walk) = walk {
            self.step_walk(depth, walk);
        }
        emit!(self, "add.u32 %i{depth}, %i{depth}, 1;");
        if tests_first {
            emit!(self, "bra LOOP{id};");
        } else {
            emit!(self, "setp.le.u32 %p0, %i{depth}, %n{depth};\n@%p0 bra LOOP{id};");
        }
        emit!(self, "BREAK{id}:\nadd.u32 {0}, {0}, %i{depth};", self.word());
        if walk.is_some_and(|walk| !walk.stores) {
            emit!(self, "ld.global.u32 {}, [%walk{depth}];", self.word());
        }
    }

    /// Blocks that jump to one another at random, which makes loops with several entries, until a count runs out.
    pub fn tangle(&mut self, place: Place) {
        let (depth, end, knots) = (place.depth, self.label(), [(); 3].map(|()| self.label()));
        emit!(self, "mov.b32 %i{depth}, 0;");
        self.condition(false);
        emit!(self, "@%p0 bra L{};", self.pick(&knots[1..]));
        for knot in knots {
            emit!(self, "L{knot}:\nadd.u32 %i{depth}, %i{depth}, 1;");
            emit!(self, "setp.gt.u32 %p0, %i{depth}, {};\n@%p0 bra L{end};", MAX_TRIPS + 2);
            self.statements(Place { depth: depth + 1, uniform: false, structured: false, ..place }, 1);
            self.condition(false);
            emit!(self, "@%p0 bra L{};", self.pick(&knots));
        }
        emit!(self, "L{end}:");
    }

    /// Some threads leave their loop, their function or the kernel.
    pub fn leave(&mut self, place: Place) {
        self.condition(false);
        match place.exit {
            Some(id) if !self.one_in(4) => emit!(self, "@%p0 bra {}{id};", self.pick(&["BREAK", "NEXT"])),
            _ if !place.in_kernel => emit!(self, "st.param.b32 [result], {};\n@%p0 ret;", self.word()),
            // Few should go, or the rest of the kernel tests little.
            _ => {
                emit!(self, "and.b32 %t0, {}, 3;\nsetp.eq.and.u32 %p0, %t0, 1, %p0;", self.word());
                emit!(self, "@%p0 {};", self.pick(&["ret", "exit", "bra DONE"]));
            }
        }
    }

    pub fn call(&mut self) {
        let [first, second] = [(); 2].map(|()| format!("f{}", self.rng.u32(..self.functions)));
        emit!(self, "and.b32 %t2, {}, 1;", self.word());
        if !self.general || self.rng.bool() {
            return self.call_with(&first, "");
        }
        self.condition(false);
        emit!(self, "mov.u64 %a0, {first};\n@%p0 mov.u64 %a0, {second};");
        self.call_with("%a0", ", shape");
    }

    /// Calls `callee`, with `%t2` as its depth.
    pub fn call_with(&mut self, callee: &str, prototype: &str) {
        emit!(self, "{{\n.param .b64 p0;\n.param .align 8 .b8 p1[8];\n.param .b32 p2, answer;");
        emit!(
            self,
            "shape: .callprototype (.param .b32 _) _ (.param .b64 _, .param .align 8 .b8 _[8], .param .b32 _);"
        );
        emit!(
            self,
            "st.param.b64 [p0], %in;\nst.param.b32 [p1], {};\nst.param.b32 [p1+4], {};",
            self.word(),
            self.value()
        );
        emit!(self, "st.param.b32 [p2], %t2;\ncall (answer), {callee}, (p0, p1, p2){prototype};");
        emit!(self, "ld.param.b32 {}, [answer];\n}}", self.word());
    }

    /// A loop in which each thread pushes and pops its local array in its own way, which may be run lane by lane.
    pub fn work_stack(&mut self) {
        let (again, pops, next, sum) = (self.label(), self.label(), self.label(), self.word());
        emit!(self, "and.b32 %t4, {}, 15;\nmov.b32 %t5, {};\nL{again}:", self.value(), self.value());
        emit!(self, "and.b32 %t1, %t5, {};\nmov.u32 %t2, own;\nadd.u32 %t1, %t1, %t2;", LOCAL_BYTES - 4);
        emit!(self, "and.b32 %t2, {sum}, 1;\nsetp.eq.u32 %p0, %t2, 0;\n@%p0 bra L{pops};");
        emit!(self, "st.local.u32 [%t1], {sum};\nadd.u32 %t5, %t5, 4;\nshr.u32 {sum}, {sum}, 1;\nbra L{next};");
        emit!(self, "L{pops}:\nld.local.u32 %t2, [%t1];\nadd.u32 {sum}, {sum}, %t2;\nsub.u32 %t5, %t5, 4;");
        emit!(self, "L{next}:\nsub.s32 %t4, %t4, 1;\nsetp.gt.s32 %p0, %t4, 0;\n@%p0 bra L{again};");
    }

    /// A way round for floats of a huge magnitude, which the JIT takes to be rare.
    pub fn unless_huge(&mut self) {
        let (end, float) = (self.label(), self.other('f'));
        emit!(self, "cvt.rn.f32.s32 {float}, {};\nabs.f32 {float}, {float};", self.value());
        emit!(self, "setp.lt.f32 %p0, {float}, 1.0e5;\n@%p0 bra L{end};");
        self.work_stack();
        emit!(self, "L{end}:");
    }
}
