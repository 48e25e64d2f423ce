//! A launch from its queueing to its end, and the words for its fault.

use std::sync::Arc;
use std::time::{Duration, Instant};

use simgpu_abi::{AccessKind, BadAccess, Dim3, Fault, FaultKind, LaunchConfig, Location, Space};
use simgpu_check::Checking;
use simgpu_proto::launch::volume;
use simgpu_proto::names::readable;
use simgpu_proto::v1::FaultSite;
use simgpu_proto::{CudaCode, Error};

use crate::check;
use crate::code::Code;
use crate::memory::Allocation;
use crate::observe::{Observation, Subject};
use crate::services::Services;
use crate::simt::{Grid, Kernel};

/// A launch in a queue.
pub struct Launch {
    pub code: Arc<Code>,
    pub config: LaunchConfig,
    pub services: Arc<Services>,
    pub static_shared_bytes: u32,
    pub workspace: Option<Box<Allocation>>,
    pub subject: Option<Box<Subject>>,
}

impl Launch {
    pub fn start(self, kernel: Arc<Kernel>, workers: usize) -> Running {
        let observation = self.subject.map(|subject| Observation::start(subject, kernel.probes()));
        let shared_bytes = self.static_shared_bytes + self.config.dynamic_shared_bytes;
        let checking = check::start(&self.code.name, &kernel, &self.config, shared_bytes);
        let mut observers = observation.as_ref().map(Observation::observers).unwrap_or_default();
        observers.extend(checking.clone().map(|checking| checking as _));
        // With one worker, blocks run in ascending order.
        let alone = kernel.depends_on_order() && observation.as_ref().is_some_and(Observation::must_repeat);
        let (workers, blocks) = if alone { (1, 1) } else { (workers, volume(self.config.grid)) };
        Running {
            blocks,
            observation,
            checking,
            shared_bytes,
            stack_bytes: self.config.stack_bytes,
            grid: Grid::new(kernel, self.config, self.services.clone(), workers).observed_by(observers),
            code: self.code,
            services: self.services,
            started: Instant::now(),
            _workspace: self.workspace,
        }
    }
}

/// A launch that its stream has reached.
pub struct Running {
    pub grid: Grid,
    /// How many of its blocks may run at once.
    pub blocks: u64,
    pub observation: Option<Observation>,
    pub checking: Option<Arc<Checking>>,
    pub code: Arc<Code>,
    pub services: Arc<Services>,
    pub started: Instant,
    shared_bytes: u32,
    stack_bytes: u32,
    _workspace: Option<Box<Allocation>>,
}

impl Running {
    /// `timeout` is the watchdog's limit.
    pub fn explain(&self, fault: &Fault, timeout: Option<Duration>) -> Error {
        let (code, what) = match &fault.kind {
            FaultKind::OutOfBounds(access) => (CudaCode::IllegalAddress, self.overrun(access)),
            FaultKind::Misaligned(access) => (CudaCode::MisalignedAddress, self.access("misaligned", access)),
            FaultKind::Trap => (CudaCode::LaunchFailure, "it executed a trap instruction".to_owned()),
            FaultKind::Assert(message) => (CudaCode::Assert, message.clone()),
            FaultKind::StackOverflow => (
                CudaCode::HardwareStackError,
                format!("its calls overflowed the stack of {} bytes; raise cudaLimitStackSize", self.stack_bytes),
            ),
            FaultKind::BadCall => {
                (CudaCode::InvalidPc, "it called through a pointer that is no function of that signature".to_owned())
            }
            FaultKind::Deadlock => (
                CudaCode::LaunchFailure,
                "its block is deadlocked: every thread waits at a barrier that cannot complete".to_owned(),
            ),
            FaultKind::Starved => (
                CudaCode::LaunchFailure,
                "it is deadlocked: every running thread waits for something that none will do".to_owned(),
            ),
            FaultKind::BadArgument(message) => (CudaCode::LaunchFailure, message.clone()),
            FaultKind::Stopped => (
                CudaCode::LaunchTimeout,
                format!(
                    "it was still running after {:?} and was stopped; if it is not in an endless loop, raise \
                     --kernel-timeout",
                    timeout.unwrap_or_default()
                ),
            ),
            FaultKind::OutOfMemory => (
                CudaCode::LaunchOutOfResources,
                "the host has no memory for its block; use less local memory or a smaller stack".to_owned(),
            ),
        };
        let tuple = |[x, y, z]: Dim3| format!("({x},{y},{z})");
        let (name, block, thread) = (readable(&self.code.name), tuple(fault.block), tuple(fault.thread));
        let place = fault.location.as_ref().map(|location| format!(", at {location}")).unwrap_or_default();
        let error = code.error(format!("kernel {name}, block {block}, thread {thread}{place}: {what}"));
        let Location { ptx_line, source } = fault.location.clone().unwrap_or_default();
        let ((file, line), block, thread) = (source.unwrap_or_default(), fault.block.into(), fault.thread.into());
        Error { site: Some(FaultSite { kernel: name, block, thread, ptx_line, file, line }.into()), ..error }
    }

    fn overrun(&self, access: &BadAccess) -> String {
        let global = matches!(access.space, Space::Global | Space::Generic);
        let tolerated = global && self.services.memory.is_in_padding(access.address, access.size.into());
        let advice = "; a real card's padding would hide this bug, as does --bounds hardware (SIMGPU_BOUNDS)";
        self.access("out-of-bounds", access) + if tolerated { advice } else { "" }
    }

    fn access(&self, problem: &str, &BadAccess { kind, space, address, size }: &BadAccess) -> String {
        let kind = match kind {
            AccessKind::Read => "read",
            AccessKind::Write => "write",
            AccessKind::Atomic => "atomic",
        };
        let place = match space {
            Space::Global | Space::Generic => {
                format!("address {address:#x}, which is {}", self.services.memory.whereabouts(address))
            }
            Space::Shared => format!("shared address {address:#x}; the block has {} shared bytes", self.shared_bytes),
            Space::Local => format!("local address {address:#x}"),
            Space::Param => format!("parameter address {address:#x}"),
        };
        format!("{problem} {kind} of {size} bytes at {place}")
    }
}
