//! The thread that runs host functions when their streams reach them.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};

use simgpu_proto::v1::{CompleteHostFunctionRequest, CompleteHostFunctionResponse, LaunchHostFunctionRequest};

use super::grpc::broken;
use super::{Link, background};
use crate::{Error, Result};

type HostFunction = Box<dyn FnOnce(Result<()>) + Send>;

#[derive(Default)]
pub(super) struct Callbacks {
    /// By the id of the command that queued each.
    queued: HashMap<u64, HostFunction>,
    /// The way to the thread, once it has been started. It ends when this is dropped.
    runner: Option<mpsc::Sender<(u64, HostFunction, Result<()>)>>,
}

impl Callbacks {
    /// Has the function of this call run, if there is one.
    pub fn run(&mut self, call: u64, error: Option<Error>) {
        if let Some((function, runner)) = self.queued.remove(&call).zip(self.runner.as_ref()) {
            let _ = runner.send((call, function, error.map_or(Ok(()), Err)));
        }
    }

    pub fn abandon(&mut self, error: &Error) {
        let mut calls: Vec<_> = self.queued.keys().copied().collect();
        calls.sort_unstable();
        calls.into_iter().for_each(|call| self.run(call, Some(error.clone())));
        self.runner = None;
    }
}

impl Link {
    pub fn call_back(self: &Arc<Self>, device: u32, stream: u64, function: HostFunction) -> Result<()> {
        let mut state = self.healthy(device)?;
        if state.traffic.callbacks.runner.is_none() {
            let ((runner, due), link) = (mpsc::channel(), self.clone());
            let run = move || due.iter().for_each(|(call, function, status)| link.run(call, function, status));
            background::spawn("simgpu-callback", run).map_err(broken)?;
            state.traffic.callbacks.runner = Some(runner);
        }
        let call = state.traffic.next_id();
        state.traffic.push(LaunchHostFunctionRequest { device, stream, call }.into(), None)?;
        state.traffic.callbacks.queued.insert(call, function);
        self.pump(&mut state);
        Ok(())
    }

    fn run(self: &Arc<Self>, call: u64, function: HostFunction, status: Result<()>) {
        let stream_waits = status.is_ok();
        // The panic has been reported, and the stream must go on.
        let _ = catch_unwind(AssertUnwindSafe(|| function(status)));
        if stream_waits {
            // It fails only with the link, which every other call reports.
            let _: Result<CompleteHostFunctionResponse> =
                self.block_on(self.unary("GpuService/CompleteHostFunction", CompleteHostFunctionRequest { call }));
        }
    }
}
