//! Races in shared memory, and reads of it that nothing has written.
//!
//! Memory is cut into cells of the kernel's narrowest access. A cell remembers its last write, and the reads and the
//! atomics of two different warps: whoever writes next is not one of the two.

use simgpu_abi::{AccessKind, CheckedAccess, Event, lanes_of};

use crate::explain::Bug;
use crate::global::blank_element;
use crate::launch::{Checking, Reporter};
use crate::order::Order;
use crate::{Actor, LANES};

/// Accesses by some lanes of one warp, of which `first` made the first.
#[derive(Clone, Copy, Default)]
struct Touch {
    time: u64,
    lanes: u32,
    first: Actor,
}

#[derive(Clone, Copy, Default)]
struct Cell {
    write: Touch,
    /// A hash of what that wrote.
    data: u32,
    reads: [Touch; 2],
}

pub struct Shared {
    /// The logarithm of a cell's size.
    shift: u32,
    cells: Vec<Cell>,
    /// By cell, from the first atomic on.
    atomics: Vec<[Touch; 2]>,
}

#[inline(always)]
fn remember(recent: &mut [Touch; 2], touch: Touch, floor: u64) {
    let last = &mut recent[0];
    if last.time < floor {
        *last = touch;
    } else if last.first.warp() != touch.first.warp() {
        *recent = [touch, *last];
    } else if last.time == touch.time {
        last.lanes |= touch.lanes;
    } else {
        *last = touch;
    }
}

/// One event.
struct Visit<'a> {
    access: &'a CheckedAccess,
    order: &'a Order,
    out: &'a mut Reporter,
    shift: u32,
}

impl Shared {
    pub fn new(launch: &Checking) -> Shared {
        let cells = launch.subject.shared_bytes.div_ceil(launch.narrowest) as usize;
        Shared { shift: launch.narrowest.ilog2(), cells: vec![Cell::default(); cells], atomics: Vec::new() }
    }

    /// `event` has only the hash of a write left to take.
    #[inline(always)]
    pub fn access(
        &mut self,
        access: &CheckedAccess,
        mut event: Event,
        addresses: &[u32; LANES],
        order: &Order,
        out: &mut Reporter,
    ) {
        // Where threads poll, a volatile write is how they talk to one another.
        let is_flag = access.volatile && out.launch.subject.polls;
        let mut visit = Visit { access, order, out, shift: self.shift };
        let (probe, warp, active) = (event.probe, event.warp, event.lanes);
        let touch = |lanes: u32| Touch { time: order.now, lanes, first: Actor::new(probe, warp, lanes) };
        // Most accesses are to one cell that no other thread has used since the last barrier.
        let simple = access.bytes() == 1 << self.shift && self.atomics.is_empty();
        let (shift, start, floor) = (self.shift, order.start, order.floor);
        match access.kind {
            AccessKind::Read if access.needed == 0 => {}
            AccessKind::Read => runs(
                addresses,
                active,
                #[inline(always)]
                |address, lanes| match self.cells.get_mut((address >> shift) as usize) {
                    Some(cell) if simple && (start..floor).contains(&cell.write.time) => {
                        remember(&mut cell.reads, touch(lanes), floor);
                    }
                    _ => self.read(&mut visit, address, touch(lanes)),
                },
            ),
            AccessKind::Write if !is_flag => {
                let data: [u32; LANES] = event.take();
                for lane in lanes_of(active.into()) {
                    let own = touch(1 << lane);
                    let is_free = |cell: &&mut Cell| {
                        let [last, before] = &cell.reads;
                        let by_itself = (last.lanes, last.first.warp()) == (own.lanes, warp) && before.time < floor;
                        simple && cell.write.time < floor && (last.time < floor || by_itself)
                    };
                    if let Some(cell) = self.cells.get_mut((addresses[lane] >> shift) as usize).filter(is_free) {
                        (cell.write, cell.data) = (own, data[lane]);
                        continue;
                    }
                    let collides = |other: Actor| {
                        let earlier = active >> other.lane() & 1 == 1 && other.lane() < lane;
                        (other.probe(), other.warp()) == (probe, warp)
                            && earlier
                            && addresses[other.lane()] == addresses[lane]
                    };
                    self.write(&mut visit, addresses[lane], own, data[lane], collides);
                }
            }
            _ => {
                self.atomics.resize(self.cells.len(), Default::default());
                runs(addresses, active, |address, lanes| self.atomic(&mut visit, address, touch(lanes)));
            }
        }
    }

    /// The cells of an access. One that is out of bounds has none, and faults.
    #[inline(always)]
    fn span(&self, address: u32, bytes: u32) -> std::ops::Range<usize> {
        let first = (address >> self.shift) as usize;
        let end = first + (bytes >> self.shift) as usize;
        if end <= self.cells.len() { first..end } else { 0..0 }
    }

    #[inline(never)]
    fn read(&mut self, visit: &mut Visit, address: u32, touch: Touch) {
        let (access, order, mut blank) = (visit.access, visit.order, false);
        for element in lanes_of(access.needed.into()) {
            for at in self.span(address.wrapping_add(element as u32 * access.element_bytes), access.element_bytes) {
                let cell = &mut self.cells[at];
                blank |= cell.write.time < order.start;
                visit.after_write(at, &cell.write, &touch);
                remember(&mut cell.reads, touch, order.floor);
                if let Some(atomics) = self.atomics.get(at).filter(|_| !access.volatile && !access.guess) {
                    atomics.iter().for_each(|atomic| visit.after(at, atomic, &touch));
                }
            }
        }
        if blank {
            self.blank(visit, address, touch);
        }
    }

    #[cold]
    fn blank(&self, visit: &mut Visit, address: u32, touch: Touch) {
        let is_blank = |range: std::ops::Range<u64>| {
            let cells = &self.cells[self.span(range.start as u32, (range.end - range.start) as u32)];
            !cells.is_empty() && cells.iter().all(|cell| cell.write.time < visit.order.start)
        };
        if !visit.out.launch.is_library(touch.first.probe())
            && let Some(address) = blank_element(visit.access, address.into(), is_blank)
        {
            visit.out.report(Bug::BlankShared { address: address as u32 }, &[touch.first]);
        }
    }

    #[inline(never)]
    fn write(&mut self, visit: &mut Visit, address: u32, touch: Touch, data: u32, collides: impl Fn(Actor) -> bool) {
        for at in self.span(address, visit.access.bytes()) {
            let cell = &mut self.cells[at];
            let last = cell.write;
            let repeats = last.time >= visit.order.floor && cell.data == data;
            if last.time == touch.time && collides(last.first) {
                visit.collide(at, cell, &touch, repeats);
                cell.write.lanes |= touch.lanes;
                continue;
            }
            // Writing again what was just written changes nothing, whichever comes first.
            if !repeats {
                visit.after_write(at, &last, &touch);
                let atomics = self.atomics.get(at).into_iter().flatten();
                cell.reads.iter().chain(atomics).for_each(|earlier| visit.after(at, earlier, &touch));
            }
            (cell.write, cell.data) = (touch, data);
            if repeats && last.first.warp() == touch.first.warp() {
                cell.write.lanes |= last.lanes;
            }
        }
    }

    #[inline(always)]
    fn atomic(&mut self, visit: &mut Visit, address: u32, touch: Touch) {
        let (order, span) = (visit.order, self.span(address, visit.access.bytes()));
        if self.cells[span.clone()].iter().any(|cell| cell.write.time < order.start) {
            self.blank(visit, address, touch);
        }
        for at in span {
            let cell = &mut self.cells[at];
            visit.after_write(at, &cell.write, &touch);
            cell.write.time = cell.write.time.max(order.start);
            for read in cell.reads.iter().filter(|read| read.time >= order.floor) {
                if !visit.out.launch.access(read.first.probe()).is_some_and(|read| read.volatile || read.guess) {
                    visit.after(at, read, &touch);
                }
            }
            remember(&mut self.atomics[at], touch, order.floor);
        }
    }
}

/// Shows `visit` each run of lanes that have one address.
#[inline(always)]
fn runs(addresses: &[u32; LANES], mut lanes: u32, mut visit: impl FnMut(u32, u32)) {
    let steps = addresses.iter().zip(&addresses[1..]).enumerate();
    let starts = steps.fold(0u64, |starts, (lane, (a, b))| starts | u64::from(a != b) << lane) << 1 | 1 << LANES;
    while lanes != 0 {
        let first = lanes.trailing_zeros();
        let end = first + 1 + (starts >> (first + 1)).trailing_zeros();
        let run = lanes & ((1u64 << end) - 1) as u32;
        visit(addresses[first as usize], run);
        lanes &= !run;
    }
}

impl Visit<'_> {
    /// Lanes that wrote the same as one another each have their own write to go by.
    #[inline(always)]
    fn after_write(&mut self, at: usize, write: &Touch, touch: &Touch) {
        if write.time >= self.order.floor {
            let own = if write.first.warp() == touch.first.warp() { write.lanes } else { 0 };
            if touch.lanes & !own != 0 {
                self.conflict(at, write, &Touch { lanes: touch.lanes & !own, ..*touch });
            }
        }
    }

    #[inline(always)]
    fn after(&mut self, at: usize, earlier: &Touch, touch: &Touch) {
        let alone = earlier.first.thread() == touch.first.thread() && (earlier.lanes | touch.lanes).is_power_of_two();
        if earlier.time >= self.order.floor && !alone {
            self.conflict(at, earlier, touch);
        }
    }

    #[inline(never)]
    fn conflict(&mut self, at: usize, earlier: &Touch, touch: &Touch) {
        let (address, warp) = ((at as u32) << self.shift, touch.first.warp());
        if earlier.first.warp() != warp {
            if !self.order.follows(warp, earlier.first.warp(), earlier.time) {
                self.out.report(Bug::Race { address }, &[earlier.first, touch.first.among(touch.lanes)]);
            }
        } else if !self.out.noted_lockstep
            && let Some([first, second]) = self.out_of_step(earlier, touch)
        {
            self.out.noted_lockstep = true;
            self.out.report(Bug::Lockstep { address }, &[first, second]);
        }
    }

    /// A lane of each of two touches by one warp, such that only lockstep orders them.
    fn out_of_step(&self, earlier: &Touch, touch: &Touch) -> Option<[Actor; 2]> {
        lanes_of(earlier.lanes.into()).find_map(|lane| {
            let rest = touch.lanes & !self.order.in_step(touch.first.warp(), 1 << lane, earlier.time);
            (rest != 0).then(|| [earlier.first.among(1 << lane), touch.first.among(rest)])
        })
    }

    /// Two lanes write a cell with one instruction, which lockstep does not order.
    #[cold]
    fn collide(&mut self, at: usize, cell: &Cell, touch: &Touch, same_data: bool) {
        let (address, read, both) = ((at as u32) << self.shift, &cell.reads[0], cell.write.lanes | touch.lanes);
        let both_read = read.time >= self.order.floor && read.first.warp() == touch.first.warp();
        let lost_update = both_read
            && read.lanes & both == both
            && self.out_of_step(&Touch { lanes: cell.write.lanes, ..*read }, touch).is_some();
        if lost_update || !same_data {
            self.out.report(Bug::Collision { address, lost_update }, &[cell.write.first, touch.first]);
        }
    }
}
