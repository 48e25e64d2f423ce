//! Asking early for memory that will soon be needed, and keeping out of the caches what will not.

use simgpu_abi::Space;
use simgpu_ir::{ALONG_LOOP, Special};

use super::Emitter;
use super::memory::Transfer;
use super::places::Located;
use super::serial::Visit;
use crate::llvm::{Int, Opcode, Val};

/// How far ahead of a row to prefetch, where nothing better is known.
const PREFETCH_BYTES: i64 = 4096;
const PREFETCH_TRIPS: i64 = 8;
pub const LINE_BYTES: u32 = 64;
/// An output of this size would have left the caches before anything read it.
const HUGE_BYTES: u64 = 24 << 20;

impl Emitter<'_> {
    pub fn prefetch(&self, at: Val, to_write: bool) {
        self.b.builtin("prefetch", &[at, self.i32(to_write.into()), self.i32(3), self.i32(1)]);
    }

    /// See [`simgpu_ir::Internal::Drift`].
    pub fn drift(&self, now: Val) -> Val {
        let (b, last) = (self.b, self.b.slot(now.ty()));
        let moved = b.sub(now, b.freeze(b.load(now.ty(), last)));
        b.store(now, last);
        moved
    }

    /// Asks for what the next few turns of these rows will need. In a long loop that is as far again as they have just
    /// moved. Otherwise it lies with later blocks.
    pub fn prefetch_rows(&self, t: Transfer, starts: &[Val], step: i32) {
        let b = self.b;
        if t.target.access.space != Space::Global
            || self.quick
            || self.plan.linear
            || t.target.ahead == Some(self.i64(0))
        {
            return;
        }
        let ahead = if self.looping {
            let along =
                b.mul(self.drift(b.cast(Opcode::LLVMPtrToInt, starts[0], self.int(64))), self.i64(PREFETCH_TRIPS));
            let given = t.target.ahead.unwrap_or(self.i64(ALONG_LOOP));
            b.select(b.compare(Int::LLVMIntEQ, given, self.i64(ALONG_LOOP)), along, given)
        } else {
            t.target.ahead.unwrap_or(self.i64(PREFETCH_BYTES * i64::from(step.signum())))
        };
        let lines = (0..self.row_lanes * step.unsigned_abs() * t.element_bytes()).step_by(LINE_BYTES as usize);
        for (&start, line) in starts.iter().flat_map(|start| lines.clone().map(move |line| (start, line))) {
            let at = b.offset(b.element(self.int(8), start, ahead), line.into());
            self.prefetch(at, false);
        }
    }

    /// Whether a store in whole lines is to a huge output, if it can be. Those lines then need not be read first.
    pub fn is_huge_output(&self, t: Transfer, step: i32) -> Option<Val> {
        let (b, bytes) = (self.b, step.unsigned_abs() * t.element_bytes());
        // Such stores are not ordered among others, until the engine fences them.
        let suits =
            t.output && self.plan.unordered && !self.quick && (bytes * self.row_lanes).is_multiple_of(LINE_BYTES);
        suits.then(|| {
            let sizes = (0..3).map(|axis| b.resize(self.special(Special::GridSize(axis)), 64, false));
            let least = HUGE_BYTES / u64::from(bytes * self.plan.layout.positions());
            b.compare(Int::LLVMIntUGE, sizes.fold(self.i64(1), |all, size| b.mul(all, size)), self.i64(least as i64))
        })
    }

    /// A locked instruction waits for its line with nothing else going on, so all the lanes ask for theirs first.
    pub fn prefetch_lanes(&mut self, located: &Located) {
        self.each_lane(&[located.places], &[], Visit::Active, |e, _, lane| {
            e.prefetch(e.pointer_to(located, lane[0]), true);
            Vec::new()
        });
    }
}
