//! Masks, pieces of vectors, and small control structures.

use super::Emitter;
use crate::llvm::{Int, Label, Ty, Val};

impl Emitter<'_> {
    pub fn int(&self, bits: u32) -> Ty {
        self.b.llvm.int(bits)
    }

    pub fn i32(&self, value: u32) -> Val {
        self.int(32).constant(value.into())
    }

    pub fn i64(&self, value: i64) -> Val {
        self.int(64).constant(value as u64)
    }

    pub fn rows(&self) -> u32 {
        self.lanes / self.row_lanes
    }

    /// `count` lanes of `vector`, from `first` on.
    pub fn slice(&self, vector: Val, first: u32, count: u32) -> Val {
        let b = self.b;
        match self.source_of(vector) {
            Some(bits) => self.mask_from(b.resize(b.lshr(bits, bits.ty().constant(first.into())), count, false)),
            None => b.shuffle(vector, vector, count, |lane| first + lane),
        }
    }

    pub fn row(&self, vector: Val, row: u32) -> Val {
        self.slice(vector, row * self.row_lanes, self.row_lanes)
    }

    /// Joins a power of two of equal vectors.
    pub fn concat(&self, pieces: &[Val]) -> Val {
        if let [only] = pieces {
            return *only;
        }
        let (low, high) = pieces.split_at(pieces.len() / 2);
        let (low, high) = (self.concat(low), self.concat(high));
        self.b.shuffle(low, high, 2 * lane_count(low), |lane| lane)
    }

    /// Applies `op` to `width` lanes of its arguments at a time, as the CPU's own intrinsics need.
    pub fn in_pieces(&self, width: u32, args: &[Val], op: impl Fn(&[Val]) -> Val) -> Val {
        let piece = |first| op(&args.iter().map(|&arg| self.slice(arg, first, width)).collect::<Vec<_>>());
        self.concat(&(0..lane_count(args[0])).step_by(width as usize).map(piece).collect::<Vec<_>>())
    }

    fn join(&self, yes: (Vec<Val>, Label), no: (Vec<Val>, Label)) -> Vec<Val> {
        yes.0.iter().zip(no.0).map(|(&a, b)| self.b.phi(&[(a, yes.1), (b, no.1)])).collect()
    }

    /// The results of one of two pieces of code, both of them likely.
    pub fn either(
        &mut self,
        condition: Val,
        yes: impl FnOnce(&mut Self) -> Vec<Val>,
        no: impl FnOnce(&mut Self) -> Vec<Val>,
    ) -> Vec<Val> {
        let [on_yes, on_no, after] = [(); 3].map(|()| self.b.label());
        self.b.branch(condition, on_yes, on_no);
        self.b.enter(on_yes);
        let yes = (yes(self), self.b.jump(after));
        self.b.enter(on_no);
        let no = (no(self), self.b.fall_into(after));
        self.join(yes, no)
    }

    /// Runs `body` if `condition` holds.
    pub fn when(&mut self, condition: Val, body: impl FnOnce(&mut Self)) {
        let (yes, after) = (self.b.label(), self.b.label());
        self.b.branch(condition, yes, after);
        self.b.enter(yes);
        body(self);
        self.b.fall_into(after);
    }

    /// `usual` if `ok`, as it nearly always is, and otherwise the results of `rare`.
    pub fn unless(&mut self, ok: Val, usual: Vec<Val>, rare: impl FnOnce(&mut Self) -> Vec<Val>) -> Vec<Val> {
        if ok.is_full() {
            return usual;
        }
        let (on_rare, after, before) = (self.b.label(), self.b.label(), self.b.here());
        self.b.branch_expecting(ok, after, on_rare);
        self.b.enter(on_rare);
        let rare = (rare(self), self.b.fall_into(after));
        self.join((usual, before), rare)
    }

    /// Runs `body` for `first..end`, which is not empty.
    pub fn count(&mut self, first: Val, end: Val, body: impl FnOnce(&mut Self, Val)) {
        let (top, after) = (self.b.label(), self.b.label());
        let index = self.b.phi(&[(first, self.b.fall_into(top))]);
        body(self, index);
        let next = self.b.add(index, first.ty().constant(1));
        index.receive(next, self.b.here());
        self.b.branch(self.b.compare(Int::LLVMIntULT, next, end), top, after);
        self.b.enter(after);
    }
}

pub fn lane_count(vector: Val) -> u32 {
    vector.ty().lanes().expect("it is a vector")
}
