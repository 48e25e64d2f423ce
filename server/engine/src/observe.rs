//! The observers of a launch, in a session that asked for any, and what they tell the client.

use std::sync::Arc;

use simgpu_abi::{Observer, Probes};
use simgpu_model::{Modelling, Setting};
use simgpu_proto::v1::{DeviceProperties, Kernel, KernelProfile, LaunchRequest, Observe, notice};
use simgpu_proto::{dims, launch};

use crate::outbox::Outbox;
use crate::timeline::Booking;

/// What is known of an observed launch when it is queued.
pub struct Subject {
    observe: Observe,
    setting: Setting,
    /// The fields that counting does not fill in.
    heading: KernelProfile,
    /// If the session's time is modelled.
    booking: Option<Booking>,
}

impl Subject {
    /// `None` if the session observes nothing.
    pub fn new(
        observe: Observe,
        device: usize,
        card: &DeviceProperties,
        kernel: &Kernel,
        request: &LaunchRequest,
        booking: Option<Booking>,
    ) -> Option<Box<Subject>> {
        observe.any().then(|| {
            let occupancy = launch::occupancy(card, kernel, request);
            let setting = Setting::new(card, occupancy, request.wide_banks, dims(request.grid), dims(request.block));
            let heading = KernelProfile {
                device: device as u32,
                name: kernel.name.clone(),
                block: request.block,
                registers: kernel.registers,
                shared_bytes: kernel.static_shared_bytes + request.dynamic_shared_bytes,
                ..KernelProfile::default()
            };
            Box::new(Subject { observe, setting, heading, booking })
        })
    }
}

/// An observed launch that has started.
pub struct Observation {
    subject: Box<Subject>,
    /// If the session's time is modelled, as a profiled one's is.
    modelling: Option<Arc<Modelling>>,
}

impl Observation {
    pub fn start(subject: Box<Subject>, probes: &Arc<Probes>) -> Observation {
        let model =
            |booking: &Booking| Modelling::new(booking.machine, probes.clone(), subject.setting, booking.epoch());
        Observation { modelling: subject.booking.as_ref().map(model), subject }
    }

    pub fn observers(&self) -> Vec<Arc<dyn Observer>> {
        self.modelling.iter().map(|modelling| modelling.clone() as _).collect()
    }

    /// Whether its results must be the same whatever the number of workers.
    pub fn must_repeat(&self) -> bool {
        self.modelling.is_some()
    }

    /// Called once no worker is in the launch, and before its stream goes on.
    pub fn finish(&self, succeeded: bool, outbox: &Outbox) {
        let (Some(modelling), Some(booking), true) = (&self.modelling, &self.subject.booking, succeeded) else {
            return;
        };
        let (counts, estimate) = modelling.finish();
        if self.subject.observe.records() {
            let KernelProfile { device, ref name, block, registers, shared_bytes, .. } = self.subject.heading;
            let (name, time) = (name.clone(), Some(estimate.time.clone()));
            let profile = KernelProfile { device, name, block, registers, shared_bytes, time, ..counts.profile() };
            outbox.notify(notice::Kind::KernelProfile(profile.into()));
        }
        booking.fill(&estimate);
    }
}
