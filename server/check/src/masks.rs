//! The masks of shuffles, votes and `__syncwarp`.

use simgpu_abi::{Event, lanes_of};

use crate::explain::Bug;
use crate::launch::Reporter;
use crate::order::Order;
use crate::{Actor, LANES, WARPS};

/// A sync whose mask named lanes that were not there. That is right if they exit, or come to a sync of their own.
#[derive(Clone, Copy)]
struct Owed {
    by: Actor,
    mask: u32,
    came: u32,
}

#[derive(Default)]
pub struct Masks([Option<Owed>; WARPS]);

impl Masks {
    pub fn begin(&mut self) {
        *self = Masks::default();
    }

    /// Sees every event but those of syncs. Lanes that are together again have not kept their appointment.
    #[inline]
    pub fn pass(&mut self, event: &Event, out: &mut Reporter) {
        let rejoined = |owed: &mut Owed| event.lanes & owed.came != 0 && event.lanes & owed.mask & !owed.came != 0;
        if let Some(Owed { by, mask, came }) = self.0[event.warp as usize].take_if(rejoined) {
            out.report(Bug::AbsentLanes { mask, came }, &[by]);
        }
    }

    pub fn sync(&mut self, mut event: Event, bare: bool, order: &mut Order, out: &mut Reporter) {
        self.pass(&event, out);
        let (masks, actor): ([u32; LANES], _) = (event.take(), Actor::of(&event));
        let mut rest = event.lanes;
        while rest != 0 {
            let mask = masks[rest.trailing_zeros() as usize];
            let same = masks.iter().enumerate().fold(0, |same, (lane, &own)| same | u32::from(own == mask) << lane);
            let came = same & rest;
            rest &= !came;
            order.sync_lanes(event.warp, mask);
            let by = actor.among(came);
            if came & !mask != 0 {
                out.report(Bug::NotInMask { mask }, &[actor.among(came & !mask)]);
            } else if let Some(other) = lanes_of((event.lanes & mask & !came).into()).next() {
                out.report(Bug::DifferentMasks([mask, masks[other]]), &[by, actor.among(1 << other)]);
            } else if came != mask {
                self.owe(Owed { by, mask, came }, bare, out);
            }
        }
    }

    fn owe(&mut self, new: Owed, bare: bool, out: &mut Reporter) {
        let owed = &mut self.0[new.by.warp() as usize];
        let Some(earlier) = owed.as_mut().filter(|earlier| earlier.mask == new.mask) else {
            *owed = Some(new);
            return;
        };
        // Lanes may meet at two different `__syncwarp`s, but a shuffle or a vote is one instruction.
        if !bare && earlier.came & new.came == 0 && earlier.by.probe() != new.by.probe() {
            out.report(Bug::AbsentLanes { mask: new.mask, came: earlier.came }, &[earlier.by]);
        }
        earlier.came |= new.came;
        owed.take_if(|owed| owed.came == owed.mask);
    }
}
