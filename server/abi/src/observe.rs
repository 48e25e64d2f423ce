//! Observing execution from outside. Probes are compiled into a kernel only when a session asks for them. Each warp
//! that passes one appends an event to its block's log, which the engine hands to the launch's watchers.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{AccessKind, Check, Dim3, Instruction, Location, Space, WARP};

/// Which probes a kernel is compiled with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Watch {
    /// For the profiler, and for modelled time.
    pub counts: bool,
    pub checks: bool,
}

impl Watch {
    pub const NONE: Watch = Watch { counts: false, checks: false };

    pub fn any(self) -> bool {
        self.counts || self.checks
    }
}

/// A kernel's probes, and what they refer to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Probes {
    pub all: Vec<Probe>,
    pub instructions: Vec<Instruction>,
    pub locations: Vec<Location>,
    /// For the checker: where each shared variable starts, and its name.
    pub shared: Vec<(u32, String)>,
    /// It reads what an atomic in global memory returns, so what a block does may depend on which went before.
    pub depends_on_order: bool,
    pub reads_clock: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probe {
    pub kind: ProbeKind,
    /// An index into [`Probes::locations`].
    pub location: u32,
    /// It counts a part of a polling loop that a warp can go round without changing anything.
    pub idle: bool,
}

/// Ranges and `instruction` index [`Probes::instructions`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ProbeKind {
    /// The warp has issued these instructions. If the last is a conditional branch, [`Event::flags`] is its condition.
    Run(Range<u32>),
    /// The active lanes take part in these predicated instructions, which belong to the warp's last run.
    Enabled(Range<u32>),
    /// The warp is about to access `size` bytes at each of the addresses in its one value, which may be invalid.
    Access {
        instruction: u32,
        kind: AccessKind,
        space: Space,
        size: u32,
    },
    Check(Check),
}

/// The most values in an event.
pub const MAX_EVENT_VALUES: usize = 3;

/// The most events that generated code appends before it looks whether the log is full.
pub const MAX_UNCHECKED_EVENTS: usize = 16;

/// How an event starts in the log. Its values follow, each for all the lanes of a warp, or a lone one as [`Stepped`].
#[repr(C)]
pub struct EventHead {
    pub probe: u32,
    /// The size of its values, in 64-bit words.
    pub words: u16,
    pub warp: u16,
    pub lanes: u32,
    pub flags: u32,
}

/// A value that grows by `step` from lane to lane in each quarter of the warp, wrapping. Most addresses do.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Stepped {
    pub starts: [u64; 4],
    pub step: u64,
}

impl Stepped {
    pub const RUN_LANES: u32 = WARP / 4;

    #[inline(always)]
    pub fn lanes<T: Word>(&self) -> [T; WARP as usize] {
        let mut lanes = [T::low(0); WARP as usize];
        for (run, start) in lanes.chunks_exact_mut(Self::RUN_LANES as usize).zip(self.starts) {
            for (index, lane) in run.iter_mut().enumerate() {
                *lane = T::low(start.wrapping_add(self.step.wrapping_mul(index as u64)));
            }
        }
        lanes
    }
}

/// One lane of an event's value.
pub trait Word: bytemuck::Pod + Into<u64> {
    fn low(bits: u64) -> Self;
}

impl Word for u32 {
    #[inline(always)]
    fn low(bits: u64) -> u32 {
        bits as u32
    }
}

impl Word for u64 {
    #[inline(always)]
    fn low(bits: u64) -> u64 {
        bits
    }
}

const HEAD_WORDS: usize = size_of::<EventHead>() / 8;

/// The room that a log needs past the point at which it counts as full.
pub const LOG_SLACK_WORDS: usize = MAX_UNCHECKED_EVENTS * (HEAD_WORDS + MAX_EVENT_VALUES * WARP as usize);

/// One warp at one probe.
#[derive(Clone, Copy)]
pub struct Event<'a> {
    /// An index into [`Probes::all`].
    pub probe: u32,
    /// The warp's index in its block.
    pub warp: u32,
    /// The active lanes, of which a log's events have at least one.
    pub lanes: u32,
    /// Those of them for which the probe's condition holds.
    pub flags: u32,
    values: &'a [u64],
}

impl<'a> Event<'a> {
    /// The same, for those of its lanes that are in `lanes`.
    #[inline(always)]
    pub fn among(self, lanes: u32) -> Self {
        Event { lanes: self.lanes & lanes, flags: self.flags & lanes, ..self }
    }

    /// A copy for a call that is seldom made. Passing the event itself would keep it out of registers on every path.
    #[inline(always)]
    pub fn copied(self) -> Self {
        self.among(u32::MAX)
    }

    /// Its one value, if that has the short form.
    #[inline(always)]
    pub fn stepped(&self) -> Option<Stepped> {
        let &[a, b, c, d, step] = self.values else { return None };
        Some(Stepped { starts: [a, b, c, d], step })
    }

    /// Takes the next of its values. Inactive lanes hold anything.
    #[inline(always)]
    pub fn take<T: Word>(&mut self) -> [T; WARP as usize] {
        if let Some(stepped) = self.stepped() {
            return stepped.lanes();
        }
        let value;
        (value, self.values) = self.values.split_at(size_of::<T>() * WARP as usize / 8);
        bytemuck::cast_slice(value).try_into().expect("the slice has a warp's worth")
    }
}

/// A stretch of one block's log, in the order of execution.
#[derive(Clone, Copy)]
pub struct Events<'a>(pub &'a [u64]);

impl<'a> Iterator for Events<'a> {
    type Item = Event<'a>;

    #[inline]
    fn next(&mut self) -> Option<Event<'a>> {
        let (head, rest) = self.0.split_first_chunk::<HEAD_WORDS>()?;
        // SAFETY: a head has this size and no padding, and any bits will do for its fields.
        let EventHead { probe, words, warp, lanes, flags } =
            unsafe { std::mem::transmute::<[u64; HEAD_WORDS], EventHead>(*head) };
        let values;
        (values, self.0) = rest.split_at(words.into());
        Some(Event { probe, warp: warp.into(), lanes, flags, values })
    }
}

/// Observes one launch.
pub trait Observer: Send + Sync {
    /// Called for each block that is to run at one time. Each of its threads has `local_bytes`.
    fn watcher(self: Arc<Self>, local_bytes: u32) -> Box<dyn Watcher>;
}

/// Observes one block after another. Unless the launch fails, all are dropped before it finishes.
pub trait Watcher: Send {
    fn begin(&mut self, block: Dim3);

    /// It is also given the events of other observers' probes.
    fn events(&mut self, events: Events);

    /// What a warp reads from the card's clock, once its earlier events have been seen. By default, the wall's time.
    fn clock(&mut self, _warp: u32) -> Option<u64> {
        None
    }

    /// Whether the launch is to fail, because its events so far show that it can never end.
    fn is_stuck(&self) -> bool {
        false
    }

    /// The block is not `complete` if the launch failed first.
    fn end(&mut self, complete: bool);
}
