//! Starts an engine, and does for it what the daemon does: grants memory, describes modules and compiles kernels.

use std::collections::HashMap;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use prost::bytes::BytesMut;
use simgpu_abi::{Dim3, Effort, KernelSpec, Tuning};
use simgpu_ipc::engine::{Answer, Compile, Compiled, FromEngine, Grant, Order, Report, Run, Setup, ToEngine};
use simgpu_ipc::{frame, host_memory, ring};
use simgpu_ir::Module;
use simgpu_proto::v1::command::Request;
use simgpu_proto::v1::reply::Response;
use simgpu_proto::v1::{self, notice};
use simgpu_proto::{Bytes, CudaCode};

use super::commands::BLOCKS;

pub const DEVICES: u32 = 2;
const WORKERS: u32 = 2;
const MEMORY_BYTES: u64 = 32 << 20;
/// A silence of this many waits is a hang. They are counted, so that a process that was paused has lost only one.
const PATIENCE: (usize, Duration) = (120, Duration::from_secs(1));
const UNITS: [&[u8]; 2] = [include_bytes!("../../../server/src/kernels.ptx"), include_bytes!("kernels.ptx")];

pub struct Daemon {
    socket: UnixStream,
    ring: ring::Producer,
    reports: Receiver<Report>,
    module: Module,
    description: Bytes,
    code: HashMap<(u32, Dim3), Bytes>,
    last_id: u64,
    /// The commands that may yet be answered, and whether each has to be.
    open: HashMap<u64, bool>,
    /// The bytes of each grant that the engine holds, by [`Grant::source`].
    granted: HashMap<u64, u64>,
    /// The host functions that streams wait for.
    calls: Vec<u64>,
}

fn card() -> v1::DeviceProperties {
    v1::DeviceProperties {
        name: "card".into(),
        multiprocessors: 2,
        clock_khz: 1_000_000,
        warp_size: 32,
        total_memory_bytes: MEMORY_BYTES,
        max_local_bytes_per_thread: 512 << 10,
        max_param_bytes: 4096,
        max_threads_per_block: 1024,
        max_block: Some([1024, 1024, 64].into()),
        max_grid: Some([u32::MAX >> 1, 65535, 65535].into()),
        max_blocks_per_multiprocessor: 16,
        max_warps_per_multiprocessor: 64,
        registers_per_multiprocessor: 65536,
        registers_per_block: 65536,
        max_registers_per_thread: 255,
        register_allocation_unit: 256,
        warp_allocation_granularity: 4,
        shared_bytes_per_multiprocessor: 48 << 10,
        shared_bytes_per_block: 48 << 10,
        ..Default::default()
    }
}

/// Reads on a thread of its own, since the engine may have to write before it reads on.
fn listen(socket: UnixStream, mut ring: ring::Consumer) -> Receiver<Report> {
    let (sender, receiver) = channel();
    std::thread::spawn(move || {
        let mut reports = frame::Reader::new(socket);
        while let Some(FromEngine { report: Some(mut report) }) = reports.receive().expect("its frames are sound") {
            if let Report::Answer(Answer { reply, data: Some(span), .. }) = &mut report {
                let data = ring.take(*span).expect("its spans are sound").into();
                reply.response = Some(v1::MemcpyFromDeviceResponse { data }.into());
            }
            sender.send(report).expect("the daemon is never dropped");
        }
    });
    receiver
}

impl Daemon {
    pub fn start() -> Daemon {
        let (socket, theirs) = UnixStream::pair().expect("there are descriptors");
        let (rings, ring, consumer, slots) = ring::create().expect("there is memory");
        slots.grant(WORKERS);
        slots.set_crowded(true);
        host_memory::send(&socket, None).expect("the socket is empty");
        let unconfined = |_| Ok(());
        std::thread::spawn(move || {
            simgpu_engine::serve(OwnedFd::from(theirs).into(), rings, unconfined).expect("it starts")
        });

        let module = simgpu_ptx::load(&UNITS).expect("the tests' kernels load");
        let mut daemon = Daemon {
            reports: listen(socket.try_clone().expect("there are descriptors"), consumer),
            description: postcard::to_stdvec(&simgpu_ir::describe(&module)).expect("it is plain data").into(),
            socket,
            ring,
            module,
            code: HashMap::new(),
            last_id: 0,
            open: HashMap::new(),
            granted: HashMap::new(),
            calls: Vec::new(),
        };
        daemon.write(&Setup {
            devices: vec![card(); DEVICES as usize],
            workers: WORKERS,
            kernel_timeout_seconds: 0.002,
            max_pinned_bytes: MEMORY_BYTES,
            count_commands: true,
            ..Default::default()
        });
        daemon
    }

    fn write(&mut self, message: &impl prost::Message) {
        let mut bytes = BytesMut::new();
        frame::encode(message, &mut bytes);
        self.socket.write_all(&bytes).expect("the engine is there");
    }

    fn order(&mut self, order: Order) {
        self.write(&ToEngine { order: Some(order) });
    }

    fn post(&mut self, request: Request, quiet: bool, run: Run) -> u64 {
        self.last_id += 1;
        self.open.insert(self.last_id, !quiet);
        self.order(Order::Run(Run { command: v1::Command { id: self.last_id, quiet, request: Some(request) }, ..run }));
        self.last_id
    }

    /// Gives the command's answer, if it comes at once.
    pub fn send(&mut self, mut request: Request, quiet: bool) -> Option<Response> {
        let mut run = Run::default();
        let need = match &mut request {
            Request::Malloc(request) if !request.kind().is_pinned() => Some(request.bytes),
            Request::SetLimit(request) if request.limit() == v1::Limit::HeapBytes => Some(request.value),
            Request::LoadModule(_) => {
                run.module_info = self.description.clone();
                Some(0)
            }
            Request::MemcpyToDevice(request) if request.data.len() >= ring::MIN_BYTES => {
                run.data = self.ring.put(&request.data).inspect(|_| request.data.clear());
                None
            }
            _ => None,
        };
        if let Some(bytes) = need {
            if bytes > MEMORY_BYTES - self.granted.values().sum::<u64>() {
                return Some(CudaCode::MemoryAllocation.error("the card is full").into());
            }
            run.grant = Some(Grant { device: 0, bytes, source: self.last_id + 1 });
            self.granted.insert(self.last_id + 1, bytes);
        }
        let id = self.post(request, quiet, run);
        // The engine leaves this one to the daemon, and so refuses it at once.
        let fence = self.post(v1::GetMemoryInfoRequest::default().into(), false, Run::default());
        let mut response = None;
        while self.open.contains_key(&fence) {
            response = self.receive().filter(|reply| reply.id == id).and_then(|reply| reply.response).or(response);
        }
        response
    }

    /// Completes each host function, and waits for all the answers that are owed.
    pub fn finish(&mut self) {
        while self.open.values().any(|&owed| owed) {
            match self.calls.pop() {
                Some(call) => drop(self.post(v1::CompleteHostFunctionRequest { call }.into(), false, Run::default())),
                None => drop(self.receive()),
            }
        }
    }

    /// After every device has been reset.
    pub fn await_grants(&mut self) {
        while !self.granted.is_empty() {
            self.receive();
        }
        // A quiet free may fail until its turn has come.
        self.last_id += 1;
        self.open.insert(self.last_id, true);
        self.order(Order::AwaitReleases(self.last_id));
        self.finish();
        self.open.clear();
        self.calls.clear();
    }

    fn receive(&mut self) -> Option<v1::Reply> {
        let Some(report) = (0..PATIENCE.0).find_map(|_| self.reports.recv_timeout(PATIENCE.1).ok()) else {
            panic!("the engine is silent, with commands {:?} and grants {:?}", self.open, self.granted);
        };
        match report {
            Report::Answer(Answer { reply, .. }) => {
                let owed = self.open.remove(&reply.id).expect("a command is answered once");
                assert!(owed || matches!(reply.response, Some(Response::Error(_))), "a quiet command got {reply:?}");
                return Some(reply);
            }
            Report::Released(grant) => assert_eq!(self.granted.remove(&grant.source), Some(grant.bytes)),
            Report::Compile(request) => self.compile(request),
            Report::Notice(v1::Notice { kind: Some(notice::Kind::HostFunction(call)) }) => self.calls.push(call.call),
            _ => {}
        }
        None
    }

    fn compile(&mut self, Compile { ticket, kernel_index, block, .. }: Compile) {
        let (module, block) = (&self.module, Dim3::from(block));
        let compile = || {
            let name = module[module.kernels[kernel_index as usize].function].name.clone();
            let spec = KernelSpec { name, block, tuning: Tuning { effort: Effort::Quick, ..Tuning::default() } };
            postcard::to_stdvec(&simgpu_jit::compile(module, &spec).expect("it compiles"))
                .expect("it is plain data")
                .into()
        };
        let outcome = match BLOCKS.contains(&block) {
            true => Ok(self.code.entry((kernel_index, block)).or_insert_with(compile).clone()),
            false => Err(CudaCode::LaunchOutOfResources.error("that would take too long")),
        };
        self.order(Order::Compiled(Compiled { ticket, outcome: outcome.into() }));
    }
}
