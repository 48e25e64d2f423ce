//! Reads of global memory that nothing has written.

use std::ops::Range;

use simgpu_abi::{AccessKind, CheckedAccess, Event, lanes_of};

use crate::explain::Bug;
use crate::launch::Reporter;
use crate::shadow::{Shadow, Shadows, Stretch};
use crate::{Actor, LANES};

/// A struct's padding follows a field that starts in the same aligned bytes of this many.
const PADDED_BYTES: u64 = 16;

/// The first element that a thread needs of an access at `address`, and of which `is_blank` finds nothing written.
pub fn blank_element(access: &CheckedAccess, address: u64, is_blank: impl Fn(Range<u64>) -> bool) -> Option<u64> {
    let bytes = u64::from(access.element_bytes);
    lanes_of(access.needed.into()).find_map(|element| {
        let start = address + element as u64 * bytes;
        let from = if access.maybe_padding >> element & 1 == 1 { start - start % PADDED_BYTES } else { start };
        is_blank(from..start + bytes).then_some(start)
    })
}

#[derive(Default)]
pub struct Global {
    /// By probe: where it was last.
    recent: Vec<Stretch>,
    changes: u64,
}

impl Global {
    /// Forgets what allocating or freeing may have made untrue.
    pub fn refresh(&mut self, shadows: &Shadows) {
        let changes = shadows.changes();
        if std::mem::replace(&mut self.changes, changes) != changes {
            self.recent.clear();
        }
    }

    #[inline(always)]
    pub fn access(&mut self, access: &CheckedAccess, event: &Event, addresses: &[u64; LANES], out: &mut Reporter) {
        if self.recent.len() <= event.probe as usize {
            self.recent.resize_with(event.probe as usize + 1, Stretch::default);
        }
        let (recent, bytes) = (&mut self.recent[event.probe as usize], u64::from(access.bytes()));
        if event.lanes == u32::MAX && all_within(addresses, &recent.addresses) {
            let Some(shadow) = &recent.shadow else { return };
            let row = addresses[0]..addresses[0] + bytes * LANES as u64;
            if is_row(addresses, bytes) && (access.needed == 0 || shadow.has_all(row.clone())) {
                return if access.kind != AccessKind::Read {
                    shadow.write(row)
                };
            }
        }
        for lane in lanes_of(event.lanes.into()) {
            if !recent.addresses.contains(&addresses[lane]) {
                *recent = out.launch.checker.shadows.find(addresses[lane]);
            }
            if let Some(shadow) = &recent.shadow {
                one_lane(access, Actor::of(event).among(1 << lane), addresses[lane], shadow, out);
            }
        }
    }
}

fn one_lane(access: &CheckedAccess, actor: Actor, address: u64, shadow: &Shadow, out: &mut Reporter) {
    let range = address..address + u64::from(access.bytes());
    if shadow.has_all(range.clone()) {
        return;
    }
    // What lies past the allocation is the bounds check's to report.
    let is_blank = |range: Range<u64>| range.end <= shadow.addresses.end && shadow.has_none(range);
    if let Some(address) = blank_element(access, address, is_blank) {
        let untouched = shadow.is_untouched();
        if untouched || !out.launch.is_library(actor.probe()) {
            out.report(Bug::BlankGlobal { address, allocation: shadow.addresses.clone(), untouched }, &[actor]);
        }
    }
    if access.kind != AccessKind::Read {
        shadow.write(range);
    }
}

/// These two have no branches, so that they become vector code.
#[inline(always)]
fn all_within(addresses: &[u64; LANES], range: &Range<u64>) -> bool {
    let last = range.end.wrapping_sub(1);
    addresses.iter().fold(0, |signs, &at| signs | at | at.wrapping_sub(range.start) | last.wrapping_sub(at)) >> 63 == 0
}

#[inline(always)]
fn is_row(addresses: &[u64; LANES], bytes: u64) -> bool {
    let steps = addresses.iter().zip(&addresses[1..]).map(|(a, b)| b.wrapping_sub(*a));
    steps.fold(0, |odd, step| odd | (step ^ bytes)) == 0
}
