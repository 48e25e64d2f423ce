//! The observers of a launch, in a session that asked for any, and what they tell the client.

use std::sync::Arc;

use simgpu_abi::{Observer, Probes};
use simgpu_model::{Counting, Setting};
use simgpu_proto::v1::{DeviceProperties, Kernel, KernelProfile, LaunchRequest, Observe, notice};
use simgpu_proto::{dims, launch};

use crate::outbox::Outbox;

/// What is known of an observed launch when it is queued.
pub struct Subject {
    observe: Observe,
    setting: Setting,
    /// The fields that counting does not fill in.
    heading: KernelProfile,
}

impl Subject {
    /// `None` if the session observes nothing.
    pub fn new(
        observe: Observe,
        device: usize,
        card: &DeviceProperties,
        kernel: &Kernel,
        request: &LaunchRequest,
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
            Box::new(Subject { observe, setting, heading })
        })
    }
}

/// An observed launch that has started.
pub struct Observation {
    subject: Box<Subject>,
    counting: Option<Arc<Counting>>,
}

impl Observation {
    pub fn start(subject: Box<Subject>, probes: &Arc<Probes>) -> Observation {
        let counting = subject.observe.counts().then(|| Counting::new(probes.clone(), subject.setting));
        Observation { subject, counting }
    }

    pub fn observers(&self) -> Vec<Arc<dyn Observer>> {
        self.counting.iter().map(|counting| counting.clone() as _).collect()
    }

    /// Whether its results must be the same whatever the number of workers.
    pub fn must_repeat(&self) -> bool {
        self.counting.is_some()
    }

    /// Called once no worker is in the launch, and before its stream goes on.
    pub fn finish(&self, succeeded: bool, outbox: &Outbox) {
        let Some(counting) = self.counting.as_ref().filter(|_| succeeded) else { return };
        let counts = counting.finish();
        if self.subject.observe.profile {
            let KernelProfile { device, ref name, block, registers, shared_bytes, .. } = self.subject.heading;
            let name = name.clone();
            let profile = KernelProfile { device, name, block, registers, shared_bytes, ..counts.profile() };
            outbox.notify(notice::Kind::KernelProfile(profile.into()));
        }
    }
}
