//! Checks each command, and either answers it or queues its work. One thread at a time has the session.

mod devices;
mod handles;
mod memory;
mod mirrors;
mod modules;
mod streams;
mod timing;

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use simgpu_ipc::engine::{Order, Run, Setup};
use simgpu_ipc::ring;
use simgpu_proto::mirror::Mirror;
use simgpu_proto::v1::command::Request;
use simgpu_proto::v1::reply::Response;
use simgpu_proto::{CudaCode, Error, v1};

use self::devices::Device;
use self::handles::Handles;
use self::memory::Block;
use self::modules::Module;
use self::streams::Event;
use crate::code::Compiler;
use crate::memory::Memory;
use crate::outbox::{Held, Outbox, Ticket};
use crate::schedule::{QueueId, Scheduler};
use crate::timeline::Timeline;

/// A command's response, or `None` if something that has been queued will send it.
type Outcome = Result<Option<Response>, Error>;

fn now(response: impl Into<Response>) -> Outcome {
    Ok(Some(response.into()))
}

pub struct Session {
    devices: Vec<Device>,
    /// What `Malloc` gave, by address.
    blocks: FxHashMap<u64, Block>,
    /// How much more pinned memory there may be.
    pinned_room: u64,
    /// The managed and pinned memory of which the client has a copy, by address.
    mirrors: BTreeMap<u64, Mirror>,
    modules: Handles<Module>,
    streams: Handles<QueueId>,
    events: Handles<Event>,
    launches: u64,
    /// The size of the latest copy that came in parts.
    whole_bytes: u64,
    commands: u64,
    observe: v1::Observe,
    /// If its time is modelled.
    timeline: Option<Arc<Timeline>>,
    /// Then, the streams whose last command was a copy through the staging memory, by device and handle.
    staging: FxHashSet<(usize, u64)>,
    memory: Arc<Memory>,
    scheduler: Arc<Scheduler>,
    compiler: Arc<Compiler>,
    outbox: Arc<Outbox>,
    /// Absent while its data is lent out.
    ring: Option<ring::Consumer>,
}

impl Session {
    pub fn new(
        setup: Setup,
        memory: Arc<Memory>,
        scheduler: Arc<Scheduler>,
        outbox: Arc<Outbox>,
        ring: ring::Consumer,
    ) -> Self {
        let device = |(index, properties)| Device::new(index, properties, &memory, &scheduler);
        Self {
            timeline: timing::timeline(&setup, &outbox),
            staging: FxHashSet::default(),
            devices: setup.devices.into_iter().enumerate().map(device).collect(),
            blocks: FxHashMap::default(),
            pinned_room: setup.max_pinned_bytes,
            mirrors: BTreeMap::new(),
            modules: Handles::new("module"),
            streams: Handles::new("stream"),
            events: Handles::new("event"),
            launches: 0,
            whole_bytes: 0,
            commands: 0,
            observe: setup.observe,
            compiler: Arc::new(Compiler::new(outbox.clone())),
            memory,
            scheduler,
            outbox,
            ring: Some(ring),
        }
    }

    pub fn obey(&mut self, order: Order) {
        if let (Some(host), Order::Run(_) | Order::AwaitReleases(_)) = (crate::check::host(), &order) {
            host.asks();
        }
        match order {
            Order::Run(run) => {
                let ticket = Ticket { id: run.command.id, unary: run.unary, quiet: run.command.quiet };
                if let Some(result) = self.run(ticket, run).transpose() {
                    self.outbox.reply(ticket, result);
                }
                self.commands += 1;
                self.scheduler.count_commands(self.commands);
            }
            Order::Compiled(compiled) => self.scheduler.resume(self.compiler.receive(compiled)),
            Order::AwaitReleases(id) => {
                let ticket = Ticket { id, unary: true, quiet: false };
                self.scheduler.reply_when_released(None, ticket, v1::FreeResponse {}.into());
            }
            Order::Fail(fault) => self.scheduler.fail(fault.device as usize, fault.error.unwrap_or_default()),
            Order::StopKernels(error) => self.scheduler.stop_kernels(&error),
        }
    }

    fn run(&mut self, ticket: Ticket, run: Run) -> Outcome {
        let held = run.grant.map(|grant| Held { grant, outbox: self.outbox.clone() });
        let unknown = || CudaCode::NotSupported.error("this server does not know that command; it may be too old");
        match run.command.request.ok_or_else(unknown)? {
            Request::Malloc(request) => self.malloc(request, held),
            Request::Free(request) => self.free(request, ticket),
            Request::Memset(request) => self.memset(request),
            Request::MemcpyToDevice(request) => self.memcpy_to_device(request, run.data),
            Request::MemcpyFromDevice(request) => self.memcpy_from_device(request, ticket),
            Request::MemcpyOnDevice(request) => self.memcpy_on_device(request),
            Request::LoadModule(request) => self.load_module(request, &run.module_info, held),
            Request::UnloadModule(request) => self.unload_module(request, ticket),
            Request::Launch(request) => self.launch(request),
            Request::CreateStream(request) => self.create_stream(request),
            Request::DestroyStream(request) => self.destroy_stream(request),
            Request::QueryStream(request) => self.query_stream(request),
            Request::SynchronizeStream(request) => self.synchronize_stream(request, ticket),
            Request::WaitEvent(request) => self.wait_event(request),
            Request::CreateEvent(request) => self.create_event(request),
            Request::DestroyEvent(request) => self.destroy_event(request),
            Request::RecordEvent(request) => self.record_event(request),
            Request::QueryEvent(request) => self.query_event(request),
            Request::SynchronizeEvent(request) => self.synchronize_event(request, ticket),
            Request::GetElapsedTime(request) => self.elapsed_time(request, ticket),
            Request::LaunchHostFunction(request) => self.launch_host_function(request),
            Request::CompleteHostFunction(request) => self.complete_host_function(request),
            Request::SynchronizeDevice(request) => self.synchronize_device(request, ticket),
            Request::ResetDevice(request) => self.reset_device(request),
            Request::GetLimit(request) => self.get_limit(request),
            Request::SetLimit(request) => self.set_limit(request, held),
            Request::PauseProfile(request) => self.pause_profile(request),
            Request::WriteChanges(request) => self.write_changes(request),
            Request::ReadChanges(request) => self.read_changes(request),
            // Only the daemon knows what other sessions hold.
            Request::GetMemoryInfo(_) => Err(unknown()),
        }
    }

    fn device(&self, device: u32) -> Result<usize, Error> {
        simgpu_proto::device_index(device, self.devices.len())
    }

    /// A device that has not failed.
    fn working_device(&self, device: u32) -> Result<usize, Error> {
        let device = self.device(device)?;
        self.scheduler.check(device).map(|()| device)
    }

    /// The device and the queue of a command's stream.
    fn stream(&mut self, device: u32, stream: u64) -> Result<(usize, QueueId), Error> {
        match stream {
            0 => self.device(device).map(|device| (device, self.devices[device].default_stream)),
            stream => self.streams.get(stream).map(|(device, queue)| (device, *queue)),
        }
    }
}
