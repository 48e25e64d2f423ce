//! A kernel's machine code for one block shape: asked for at its first launch, and improved if it proves hot.

#![allow(unsafe_code)]

use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustc_hash::FxHashMap;
use simgpu_abi::{Artifact, Dim3};
use simgpu_ipc::engine::{Compile, Compiled, Report};
use simgpu_proto::names::readable;
use simgpu_proto::{Bytes, CudaCode, Error};

use crate::lock;
use crate::outbox::Outbox;
use crate::schedule::QueueId;
use crate::simt::Kernel;

/// How long provisional code runs, over all its launches, before better code is worth a core for some seconds.
const HOT: Duration = Duration::from_millis(200);

enum State {
    /// With the queues that wait for it.
    Compiling(Vec<QueueId>),
    Ready {
        kernel: Arc<Kernel>,
        /// How long it has run, while it is provisional and nothing better has been asked for.
        provisional_for: Option<Duration>,
    },
    Failed(Error),
}

pub struct Code {
    pub name: String,
    request: Compile,
    state: Mutex<State>,
    compiler: Arc<Compiler>,
}

impl Code {
    /// The kernel, or `None` until it is compiled, when [`Compiler::receive`] will return `waiter`.
    pub fn get(&self, waiter: QueueId) -> Option<Result<Arc<Kernel>, Error>> {
        match &mut *lock(&self.state) {
            State::Compiling(waiters) => {
                waiters.push(waiter);
                None
            }
            State::Ready { kernel, .. } => Some(Ok(kernel.clone())),
            State::Failed(error) => Some(Err(error.clone())),
        }
    }

    pub fn ran_for(self: &Arc<Self>, time: Duration) {
        if let State::Ready { provisional_for, .. } = &mut *lock(&self.state) {
            *provisional_for = provisional_for.map(|total| total + time);
            if provisional_for.take_if(|total| *total >= HOT).is_some() {
                self.compiler.ask(self, true);
            }
        }
    }
}

/// The requests for code that the daemon has yet to answer.
pub struct Compiler {
    outbox: Arc<Outbox>,
    /// The last ticket, and the code that each open one is for.
    asked: Mutex<(u64, FxHashMap<u64, Arc<Code>>)>,
}

impl Compiler {
    pub fn new(outbox: Arc<Outbox>) -> Self {
        Self { outbox, asked: Mutex::default() }
    }

    pub fn compile(self: &Arc<Self>, source: u64, kernel_index: u32, name: &str, block: Dim3) -> Arc<Code> {
        let code = Arc::new(Code {
            name: name.to_owned(),
            request: Compile { source, kernel_index, block: block.into(), ..Default::default() },
            state: Mutex::new(State::Compiling(Vec::new())),
            compiler: self.clone(),
        });
        self.ask(&code, false);
        code
    }

    fn ask(&self, code: &Arc<Code>, improve: bool) {
        let (ticket, asked) = &mut *lock(&self.asked);
        *ticket += 1;
        asked.insert(*ticket, code.clone());
        self.outbox.post(Report::Compile(Compile { ticket: *ticket, improve, ..code.request }));
    }

    /// Installs the daemon's answer, and returns the queues that waited for it.
    pub fn receive(&self, compiled: Compiled) -> Vec<QueueId> {
        let Some(code) = lock(&self.asked).1.remove(&compiled.ticket) else { return Vec::new() };
        let loaded = Result::from(compiled.outcome).and_then(load);
        let mut state = lock(&code.state);
        let (waiters, first) = match &mut *state {
            State::Compiling(waiters) => (std::mem::take(waiters), true),
            _ => (Vec::new(), false),
        };
        match loaded {
            Ok((kernel, provisional)) => {
                *state = State::Ready { kernel, provisional_for: (provisional && first).then_some(Duration::ZERO) };
            }
            Err(error) if first => {
                let message = format!("cannot compile kernel {}: {}", readable(&code.name), error.message);
                *state = State::Failed(Error { message, ..error });
            }
            // The provisional code still works.
            Err(_) => {}
        }
        waiters
    }
}

/// Maps an artifact, and tells whether it is provisional.
fn load(artifact: Bytes) -> Result<(Arc<Kernel>, bool), Error> {
    let broken = |error: &dyn std::fmt::Display| CudaCode::Unknown.error(format!("its code does not load: {error}"));
    let artifact: Artifact = postcard::from_bytes(&artifact).map_err(|error| broken(&error))?;
    let provisional = artifact.provisional;
    // SAFETY: the daemon sends only what the JIT made for this CPU, and this process is confined in any case.
    Ok((unsafe { Kernel::load(artifact) }.map_err(|error| broken(&error))?, provisional))
}
