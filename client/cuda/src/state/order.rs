//! Waiting for work, events, and host functions.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::with_exposed_provenance_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use simgpu::{CudaCode, Op, Result, Stream};

use super::graph::Work;
use super::{Context, Gpus, Queue};
use crate::abi::invalid;

thread_local! {
    static RUNS_HOST_FUNCTIONS: Cell<bool> = const { Cell::new(false) };
}

/// Fails in a host function, which would be waiting for itself.
pub(super) fn may_wait() -> Result<()> {
    match RUNS_HOST_FUNCTIONS.get() {
        true => Err(CudaCode::NotPermitted.error("a host function cannot wait for a device")),
        false => Ok(()),
    }
}

/// `cudaHostFn_t` and its argument.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct HostCall {
    pub function: Option<extern "C" fn(*mut c_void)>,
    pub data: usize,
}

impl HostCall {
    pub fn checked(self) -> Result<Self> {
        self.function.map(|_| self).ok_or_else(|| invalid("the host function is null"))
    }

    pub fn run(self) {
        self.function.inspect(|function| function(with_exposed_provenance_mut(self.data)));
    }
}

impl Gpus {
    pub fn synchronize_stream(&self, stream: &Stream) -> Result<()> {
        self.captures.refuse(stream, "wait for")?;
        self.coherently(|| stream.synchronize().wait())
    }

    pub fn is_stream_done(&self, stream: &Stream) -> Result<bool> {
        self.captures.refuse(stream, "query")?;
        self.coherently(|| stream.is_done().wait())
    }

    pub fn synchronize_device(&self, context: &Context) -> Result<()> {
        self.captures.refuse_device(&context.device)?;
        self.coherently(|| context.device.synchronize().wait())
    }

    /// Waits for every device. A fault is left for a call on its device to report.
    pub(super) fn drain(&self) {
        for context in &self.contexts {
            let _ = self.coherently(|| context.device.synchronize().wait());
        }
    }

    pub fn synchronize_event(&self, event: usize) -> Result<()> {
        self.captures.refuse_event(event)?;
        self.coherently(|| self.events.get(event)?.synchronize().wait())
    }

    pub fn is_event_done(&self, event: usize) -> Result<bool> {
        self.captures.refuse_event(event)?;
        self.coherently(|| self.events.get(event)?.is_done().wait())
    }

    /// During a capture, an `external` record is a node of its own, and any other only marks a place in the graph.
    pub fn record_event(&self, stream: &Stream, handle: usize, external: bool) -> Result<()> {
        let event = self.events.get(handle)?;
        let captured = match external {
            true => self.capture(stream, || Ok(Work::Record(handle, event.clone())))?,
            false => self.captures.record(stream, handle)?,
        };
        match captured {
            true => Ok(()),
            false if external => Err(CudaCode::IllegalState.error("an external record needs a capture")),
            false => stream.record(&event).wait(),
        }
    }

    pub fn wait_for_event(&self, queue: &Queue, handle: usize, external: bool) -> Result<()> {
        let event = self.events.get(handle)?;
        let captured = match external {
            true => self.capture(&queue.stream, || Ok(Work::Wait(handle, event.clone())))?,
            false => self.captures.wait(queue, handle)?,
        };
        if captured { Ok(()) } else { queue.stream.wait_for(&event).wait() }
    }

    /// Queues a host function, which is skipped if the device fails first.
    pub fn launch_host(&'static self, stream: &Stream, call: HostCall) -> Result<()> {
        if self.capture(stream, || Ok(Work::Host(call)))? { Ok(()) } else { self.queue_host_call(stream, call) }
    }

    pub(super) fn queue_host_call(&'static self, stream: &Stream, call: HostCall) -> Result<()> {
        self.call_back(stream, move |status| status.iter().for_each(|()| call.run()))
    }

    /// Queues a function that may write host memory. It sees what the stream's earlier work wrote and printed.
    pub fn call_back(&'static self, stream: &Stream, function: impl FnOnce(Result<()>) + Send + 'static) -> Result<()> {
        self.captures.refuse(stream, "add a callback to")?;
        self.host_functions.fetch_add(1, Relaxed);
        let queued = stream.call(move |status| {
            RUNS_HOST_FUNCTIONS.set(true);
            self.session.deliver_notices();
            function(status.and_then(|()| self.pull_changes()));
            // It fails only with the connection, which the next call reports.
            let _ = self.push_changes();
            self.host_functions.fetch_sub(1, Release);
        });
        queued.wait().inspect_err(|_| _ = self.host_functions.fetch_sub(1, Relaxed))
    }

    pub(super) fn has_host_functions(&self) -> bool {
        self.host_functions.load(Acquire) > 0
    }
}
