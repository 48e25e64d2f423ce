//! Shuffles, votes and the other collectives.

use super::{Writer, emit};

impl Writer {
    /// The members are whichever lanes are here, so this also shows whether the warp has reconverged.
    pub fn collective(&mut self) {
        let (d, a) = (self.word(), self.word());
        emit!(self, "activemask.b32 %t3;");
        match self.rng.u32(..8) {
            0 => {
                self.condition(false);
                emit!(self, "vote.sync.ballot.b32 {d}, %p0, %t3;");
            }
            1 => {
                self.condition(false);
                emit!(self, "vote.sync.{}.pred %p1, %p0, %t3;", self.pick(&["all", "any", "uni"]));
                emit!(self, "@%p1 add.u32 {d}, {a}, 1;");
            }
            2 => emit!(self, "and.b32 %t1, {a}, 3;\nmatch.any.sync.b32 {d}, %t1, %t3;"),
            3 => emit!(self, "redux.sync.{} {d}, {a}, %t3;", self.pick(&["add.u32", "min.s32", "max.u32", "xor.b32"])),
            _ => self.shuffle(&d, &a),
        }
    }

    fn shuffle(&mut self, d: &str, a: &str) {
        let (mode, width) = (self.pick(&["up", "down", "bfly", "idx"]), self.pick(&[32, 32, 16, 4]));
        let (lane, bounds) = (self.value(), (32 - width) << 8 | if mode == "up" { 0 } else { 31 });
        // The value counts only if the lane that it comes from is active, which a formula must tell: no shuffle can.
        emit!(
            self,
            "mov.b32 %t4, %laneid;\nand.b32 %t5, {lane}, 31;\nshfl.sync.{mode}.b32 %t1|%p1, {a}, %t5, {bounds}, %t3;"
        );
        match mode {
            "up" => emit!(self, "sub.u32 %t5, %t4, %t5;"),
            "down" => emit!(self, "add.u32 %t5, %t4, %t5;"),
            "bfly" => emit!(self, "xor.b32 %t5, %t4, %t5;"),
            _ => emit!(self, "lop3.b32 %t5, {}, %t5, %t4, 0xca;", width - 1),
        }
        emit!(self, "selp.b32 %t5, %t5, %t4, %p1;\nshr.u32 %t5, %t3, %t5;\nand.b32 %t5, %t5, 1;");
        emit!(self, "setp.ne.u32 %p1, %t5, 0;\nselp.b32 {d}, %t1, {a}, %p1;");
    }

    pub fn count_at_barrier(&mut self) {
        self.condition(false);
        if self.rng.bool() {
            return emit!(self, "bar.red.popc.u32 {}, 0, %p0;", self.uniform());
        }
        emit!(self, "bar.red.{}.pred %p1, 0, %p0;\n@%p1 add.u32 {1}, {1}, 1;", self.pick(&["and", "or"]), self.word());
    }
}
