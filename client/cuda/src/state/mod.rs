//! What a process holds, whichever API it calls. Nothing connects until a call needs a device.

pub mod code;
mod context;
pub mod copy;
pub mod graph;
pub mod handles;
pub mod hints;
mod host;
mod interrupt;
pub mod memory;
mod mirrors;
pub mod order;
pub mod pool;
mod rows;
pub mod thread;
mod visible;

use std::env;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex, OnceLock};

pub use simgpu::proto::lock;
use simgpu::{CudaCode, Event, Op, Options, Result, Session};

pub use self::context::{Context, Queue};
use self::graph::{Captures, Exec, Graphs, Objects};
use self::handles::Handles;
use self::hints::Hints;
use self::host::HostPages;
use self::memory::Memory;
use self::mirrors::Mirrors;
use self::pool::Pools;
use self::rows::Downloads;

static GPUS: OnceLock<Result<Gpus>> = OnceLock::new();

/// The session, and all that the program has made in it. It is never dropped, so static destructors can use it.
pub struct Gpus {
    pub session: Session,
    /// One for each visible device, in CUDA's order.
    pub contexts: Vec<Context>,
    pub memory: Memory,
    pub host: HostPages,
    pub hints: Hints,
    pub pools: Pools,
    mirrors: Mirrors,
    downloads: Downloads,
    /// How many have been queued and have not returned.
    host_functions: AtomicUsize,
    pub captures: Captures,
    /// Taken after an executable graph, and before `objects`.
    pub graphs: Mutex<Graphs>,
    pub execs: Handles<Mutex<Exec>>,
    pub objects: Mutex<Objects>,
    pub streams: Handles<Queue>,
    pub events: Handles<Event>,
    /// `CUDA_LAUNCH_BLOCKING`.
    pub launches_block: bool,
}

/// Whether an environment variable is set to something other than 0.
pub fn switch(name: &str) -> bool {
    env::var_os(name).is_some_and(|value| !value.is_empty() && value != "0")
}

/// Kernels that a program never waited for are observed too.
extern "C" fn finish_work() {
    Gpus::started().into_iter().for_each(Gpus::drain);
}

impl Gpus {
    /// Connects on first use. As in CUDA, a failure to start is final.
    pub fn get() -> Result<&'static Gpus> {
        let gpus = GPUS.get_or_init(Self::connect).as_ref().map_err(Clone::clone)?;
        gpus.session.check_process()?;
        Ok(gpus)
    }

    /// The session, if this process has one already.
    pub fn started() -> Option<&'static Gpus> {
        GPUS.get().and_then(|_| Self::get().ok())
    }

    /// Whether this process has tried to connect.
    pub fn attempted() -> bool {
        GPUS.get().is_some()
    }

    #[allow(unsafe_code)]
    fn connect() -> Result<Gpus> {
        let session = Options::from_env()
            .and_then(|options| interrupt::wait(Session::open(options.on_notice(crate::report::notice))))
            .inspect_err(|error| crate::report::say_once(&error.message))?;
        let devices = visible::devices(&session, env::var("CUDA_VISIBLE_DEVICES").ok().as_deref());
        if devices.is_empty() {
            return Err(CudaCode::NoDevice.error("CUDA_VISIBLE_DEVICES names none of the session's devices"));
        }
        if session.observe().profile || session.observe().check {
            // SAFETY: this library is never unloaded.
            unsafe { libc::atexit(finish_work) };
        }
        Ok(Gpus {
            host: HostPages::reserve(&session),
            pools: Pools::new(devices.len()),
            contexts: devices.into_iter().zip(0..).map(|(device, ordinal)| Context::new(device, ordinal)).collect(),
            session,
            memory: Memory::default(),
            hints: Hints::default(),
            mirrors: Mirrors::default(),
            downloads: Downloads::default(),
            host_functions: AtomicUsize::new(0),
            captures: Captures::default(),
            graphs: Mutex::default(),
            execs: Handles::new("executable graph"),
            objects: Mutex::default(),
            streams: Handles::new("stream"),
            events: Handles::new("event"),
            launches_block: switch("CUDA_LAUNCH_BLOCKING"),
        })
    }

    pub fn context(&self, ordinal: i32) -> Result<&Context> {
        usize::try_from(ordinal).ok().and_then(|ordinal| self.contexts.get(ordinal)).ok_or_else(|| {
            CudaCode::InvalidDevice.error(format!("there is no device {ordinal}: {} are visible", self.contexts.len()))
        })
    }

    /// The stream that a handle names. The three default ones are those of `context`.
    pub fn stream(&self, context: &Context, handle: usize, per_thread: bool) -> Result<Arc<Queue>> {
        const LEGACY: usize = 1;
        const PER_THREAD: usize = 2;
        match (handle, per_thread) {
            (0, false) | (LEGACY, _) => Ok(context.legacy_stream.clone()),
            (0, true) | (PER_THREAD, _) => context.thread_stream(),
            _ => self.streams.get(handle),
        }
    }

    /// Lets the device's work finish, then destroys all that the program has on it.
    pub fn reset(&self, context: &Context) -> Result<()> {
        // A fault is no obstacle: this is how one is cleared.
        let _ = self.coherently(|| context.device.synchronize().wait());
        crate::check::leaks(|ordinal| ordinal == context.ordinal);
        self.captures.forget_streams(|_, device| *device == context.device);
        // The mirrors go first, so that no other thread sends changes to memory that is gone.
        let orphans = self.unload_all(context);
        self.pools.forget_device(context.ordinal);
        self.forget_memory(context.ordinal);
        context.device.reset().wait()?;
        self.streams.retain(|queue| queue.ordinal != context.ordinal);
        self.events.retain(|event| *event.device() != context.device);
        crate::texture::forget_device(context.ordinal);
        context.clear();
        // Host code goes on using managed variables, without another call.
        orphans.into_iter().try_for_each(|binary| self.module(context, binary).map(drop))
    }
}
