//! The checker of this engine's one session, if that asked for it.

use std::sync::{Arc, OnceLock};

use simgpu_abi::{Fault, LaunchConfig};
use simgpu_check::{Checker, Checking, Host, Shadows, Subject};
use simgpu_proto::Error;
use simgpu_proto::names::readable;
use simgpu_proto::v1::notice;

use crate::outbox::Outbox;
use crate::simt::Kernel;

static CHECKER: OnceLock<Checker> = OnceLock::new();

pub fn enable() {
    CHECKER.get_or_init(Checker::default);
}

pub fn shadows() -> Option<&'static Shadows> {
    CHECKER.get().map(|checker| &checker.shadows)
}

pub fn host() -> Option<&'static Host> {
    CHECKER.get().map(Checker::host)
}

/// Notes that something other than a kernel has written device memory.
pub fn wrote(start: *mut u8, length: usize) {
    shadows().inspect(|shadows| shadows.write(start as u64..start as u64 + length as u64));
}

pub fn start(name: &str, kernel: &Kernel, config: &LaunchConfig, shared_bytes: u32) -> Option<Arc<Checking>> {
    let (checker, probes) = (CHECKER.get()?, kernel.probes().clone());
    let subject = Subject { kernel: readable(name), probes, block: config.block, shared_bytes, polls: kernel.polls() };
    Some(Checking::new(checker, subject))
}

pub fn finish(checking: &Checking, failure: Option<(&Fault, &Error)>, outbox: &Outbox) {
    for finding in checking.finish(failure.map(|(fault, error)| (fault, &*error.message))) {
        outbox.notify(notice::Kind::Finding(finding.into()));
    }
}
