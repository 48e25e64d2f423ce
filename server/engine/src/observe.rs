//! The observers of a launch, in a session that asked for any, and what they tell the client.

use std::sync::Arc;

use simgpu_abi::{Observer, Probes};
use simgpu_model::timing::Pacing;
use simgpu_model::{Counting, Setting};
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
    counting: Option<Arc<Counting>>,
    pacing: Option<Arc<Pacing>>,
}

impl Observation {
    pub fn start(subject: Box<Subject>, probes: &Arc<Probes>) -> Observation {
        let counting = subject.observe.counts().then(|| Counting::new(probes.clone(), subject.setting));
        let pace = |booking: &Booking| Pacing::new(booking.machine, probes.clone(), subject.setting, booking.epoch());
        let pacing = subject.booking.as_ref().map(pace);
        Observation { subject, counting, pacing }
    }

    pub fn observers(&self) -> Vec<Arc<dyn Observer>> {
        let pacing = self.pacing.iter().map(|pacing| pacing.clone() as _);
        self.counting.iter().map(|counting| counting.clone() as _).chain(pacing).collect()
    }

    /// Whether its results must be the same whatever the number of workers.
    pub fn must_repeat(&self) -> bool {
        self.counting.is_some()
    }

    /// Called once no worker is in the launch, and before its stream goes on.
    pub fn finish(&self, succeeded: bool, outbox: &Outbox) {
        let Some(counting) = self.counting.as_ref().filter(|_| succeeded) else { return };
        let counts = counting.finish();
        let estimate = self.pacing.as_ref().map(|pacing| pacing.finish(&counts));
        if self.subject.observe.records() {
            let KernelProfile { device, ref name, block, registers, shared_bytes, .. } = self.subject.heading;
            let (name, time) = (name.clone(), estimate.as_ref().map(|estimate| estimate.time.clone()));
            let profile = KernelProfile { device, name, block, registers, shared_bytes, time, ..counts.profile() };
            outbox.notify(notice::Kind::KernelProfile(profile.into()));
        }
        if let Some((booking, estimate)) = self.subject.booking.as_ref().zip(estimate) {
            booking.fill(&estimate);
        }
    }
}
