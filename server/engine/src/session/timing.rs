//! Tells the timeline of a session with modelled time what each command means for it.

use std::sync::Arc;

use simgpu_ipc::engine::Setup;
use simgpu_model::timing::{Machine, Route};
use simgpu_proto::STAGING_ADDRESSES;
use simgpu_proto::v1::{MemcpyOnDeviceRequest, PauseProfileRequest, PauseProfileResponse, WholeCopy};

use super::{Outcome, Session, now};
use crate::outbox::Outbox;
use crate::timeline::{Note, Timeline};

pub fn timeline(setup: &Setup, outbox: &Arc<Outbox>) -> Option<Arc<Timeline>> {
    setup.observe.counts().then(|| {
        let timings: Vec<_> = postcard::from_bytes(&setup.timings).expect("the daemon's settings are valid");
        let machines = setup.devices.iter().zip(timings).map(|(card, timing)| Machine::new(card, timing));
        Timeline::new(machines.collect(), outbox.clone(), setup.observe.records())
    })
}

impl Session {
    pub(super) fn note(&self, note: Note) {
        if let Some(timeline) = &self.timeline {
            timeline.note(note);
        }
    }

    pub(super) fn pause_profile(&mut self, request: PauseProfileRequest) -> Outcome {
        self.observe.paused = request.paused;
        self.note(Note::SendSpans(self.observe.records()));
        now(PauseProfileResponse {})
    }

    /// A copy, or with `whole`, a piece of one.
    pub(super) fn note_copy(
        &self,
        (device, stream): (usize, u64),
        bytes: u64,
        whole: Option<WholeCopy>,
        route: impl FnOnce(bool) -> Route,
    ) {
        let WholeCopy { bytes, pinned } = whole.unwrap_or(WholeCopy { bytes, pinned: false });
        if bytes > 0 {
            self.note(Note::Copy(device, stream, route(pinned), bytes));
        }
    }

    pub(super) fn note_copy_on_device(&mut self, device: usize, request: &MemcpyOnDeviceRequest, bytes: u64) {
        if self.timeline.is_none() {
            return;
        }
        let is_staged = |address| STAGING_ADDRESSES.contains(&address);
        // `None` for the host's memory.
        let owner = |address| match self.memory.find(address).and_then(|found| self.blocks.get(&found.start)) {
            Some(block) => Some(block.device).filter(|_| block.pinned_bytes == 0),
            None => Some(device).filter(|_| !is_staged(address)),
        };
        let staged = is_staged(request.source) || is_staged(request.destination);
        let route = |pinned: bool| match (owner(request.source), owner(request.destination)) {
            (None, _) => Route::Upload { pinned: pinned || !staged },
            (_, None) => Route::Download { pinned: pinned || !staged },
            (from, to) if from == to => Route::Within,
            _ => Route::Peer,
        };
        self.note_copy((device, request.stream), bytes, request.whole, route);
        if staged {
            self.staging.insert((device, request.stream));
        }
    }

    /// A client that stages a copy waits for each piece, where a program on a card would not.
    pub(super) fn note_synchronize(&mut self, device: usize, stream: u64) {
        if !self.staging.remove(&(device, stream)) {
            self.note(Note::Synchronize(device, Some(stream)));
        }
    }
}
