//! Gets a module's description and its kernels' code: from the cache, or else from a compile process.

mod cache;
mod process;

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex, Once};
use std::time::{Duration, Instant};

use anyhow::Context;
use blake3::{Hash, Hasher};
use simgpu_abi::{Dim3, Effort, KernelSpec, Tuning, Watch};
use simgpu_proto::{Bytes, CudaCode, Error};
use tokio::sync::Semaphore;

use self::cache::Cache;
use self::process::Process;
use crate::child::Program;
use crate::config::{Settings, cores};
use crate::scheduler::Usage;
use crate::{lock, metrics};

/// How long an unused compile process is kept, with its parsed module, and how many a session may keep.
const IDLE_TIME: Duration = Duration::from_secs(10);
const MAX_IDLE_PROCESSES: usize = 4;

/// What all sessions share.
pub struct Compiler {
    pub program: Program,
    cache: Option<Cache>,
    cache_complaint: Once,
    /// Stands for the CPU and the compiler's build.
    identity: Hash,
    tuning: Tuning,
    timeout: Duration,
    slots: Semaphore,
}

impl Compiler {
    pub fn new(settings: &Settings) -> anyhow::Result<Self> {
        let program = Program::find(simgpu_ipc::compile::PROGRAM)?;
        let cache = settings.cache_dir.as_ref().filter(|_| settings.cache_bytes > 0).and_then(|root| {
            Cache::open(root, settings.cache_bytes)
                .inspect_err(|error| tracing::warn!("no code is cached in {root:?}: {error}; see --cache-dir"))
                .ok()
        });
        let (identity, slots) = (identity(&program)?, Semaphore::new(2 * cores() + 1));
        let timeout = settings.compile_timeout;
        Ok(Self { program, cache, cache_complaint: Once::new(), identity, tuning: settings.tuning, timeout, slots })
    }

    async fn find(self: &Arc<Self>, keys: Vec<Hash>) -> Option<Bytes> {
        let compiler = self.clone();
        blocking(move || keys.into_iter().find_map(|key| compiler.cache.as_ref()?.get(key))).await
    }

    async fn keep(self: &Arc<Self>, key: Hash, output: Bytes) {
        let compiler = self.clone();
        blocking(move || {
            let Some(cache) = &compiler.cache else { return };
            if let Err(error) = cache.put(key, &output).and(cache.sweep()) {
                compiler.cache_complaint.call_once(|| tracing::warn!("cannot write to the code cache: {error}"));
            }
        })
        .await;
    }
}

/// Hashing the compiler's file would slow every start, and any new build of it changes its size or its time.
fn identity(program: &Program) -> anyhow::Result<Hash> {
    let file = program.path.metadata()?;
    let build = (env!("CARGO_PKG_VERSION"), file.len(), file.mtime(), file.mtime_nsec());
    let cpus = BufReader::new(File::open("/proc/cpuinfo").context("cannot read /proc/cpuinfo")?);
    let first_cpu = cpus.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let telling = ["vendor_id", "cpu family", "model", "flags", "Features", "CPU implementer", "CPU part"];
    let cpu: Vec<_> = first_cpu.filter(|line| telling.iter().any(|name| line.starts_with(name))).collect();
    Ok(blake3::hash(format!("{build:?} {cpu:?}").as_bytes()))
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The daemon is stopping, and is about to drop this task too.
        Err(_) => std::future::pending().await,
    }
}

/// A module as the client sent it.
pub struct Source {
    images: Vec<Bytes>,
    hash: Hash,
}

/// One session's compile processes.
pub struct Workshop {
    compiler: Arc<Compiler>,
    usage: Arc<Usage>,
    /// Starts every key. No tenant is given code that was made for another, or can tell what another has compiled.
    scope: Hash,
    /// Each with its module, and the time at which it was last used. The oldest is first.
    idle: Arc<Mutex<Vec<(Hash, Instant, Process)>>>,
    /// A session's share of the daemon's slots. Improving code has its own, so that no launch waits for it.
    slots: Semaphore,
    background_slot: Semaphore,
}

impl Workshop {
    pub fn new(compiler: Arc<Compiler>, tenant: &str, usage: Arc<Usage>) -> Self {
        let scope = blake3::keyed_hash(compiler.identity.as_bytes(), tenant.as_bytes());
        Self {
            compiler,
            usage,
            scope,
            idle: Arc::default(),
            slots: Semaphore::new(cores()),
            background_slot: Semaphore::new(1),
        }
    }

    pub fn close(&self) {
        lock(&self.idle).clear();
    }

    /// Returns the module's `ModuleInfo`, encoded.
    pub async fn describe(&self, images: Vec<Bytes>) -> Result<(Source, Bytes), Error> {
        let mut hasher = Hasher::new_keyed(self.scope.as_bytes());
        let source = blocking(move || {
            for image in &images {
                hasher.update(&image.len().to_le_bytes()).update(image);
            }
            Source { hash: hasher.finalize(), images }
        })
        .await;
        let info = self.obtain(&source, &[None], &self.slots).await?;
        Ok((source, info))
    }

    /// Returns an `Artifact`, encoded. `improve` asks for the best code, in place of provisional code.
    pub async fn compile(
        &self,
        source: &Source,
        name: &str,
        block: Dim3,
        watch: Watch,
        improve: bool,
    ) -> Result<Bytes, Error> {
        let tuning = Tuning { watch, ..self.compiler.tuning };
        let spec = |effort| {
            let spec = KernelSpec { name: name.to_owned(), block, tuning: Tuning { effort, ..tuning } };
            Some(postcard::to_stdvec(&spec).expect("a spec is plain data").into())
        };
        match (tuning.effort, improve) {
            (Effort::Auto, false) => self.obtain(source, &[spec(Effort::Full), spec(Effort::Auto)], &self.slots).await,
            (Effort::Auto, true) => self.obtain(source, &[spec(Effort::Full)], &self.background_slot).await,
            (effort, false) => self.obtain(source, &[spec(effort)], &self.slots).await,
            (_, true) => Err(CudaCode::NotPermitted.error("the daemon was told how hard to optimise")),
        }
    }

    /// Takes the first of `specs` that is cached, or has the last one made.
    async fn obtain(&self, source: &Source, specs: &[Option<Bytes>], slots: &Semaphore) -> Result<Bytes, Error> {
        let key =
            |spec: &Option<Bytes>| blake3::keyed_hash(source.hash.as_bytes(), spec.as_deref().unwrap_or_default());
        let cached = self.compiler.find(specs.iter().map(key).collect()).await;
        metrics::CACHE_LOOKUPS.with_label_values(&[if cached.is_some() { "hit" } else { "miss" }]).inc();
        if let Some(output) = cached {
            return Ok(output);
        }
        let spec = &specs[specs.len() - 1];
        let _own = slots.acquire().await;
        let _shared = tokio::select! {
            biased;
            permit = self.usage.account.compile_slot.acquire() => permit,
            permit = self.compiler.slots.acquire() => permit,
        };
        let process = match self.take_idle(source.hash) {
            Some(process) => process,
            None => Process::start(&self.compiler.program, &self.usage, source.images.clone())?,
        };
        let started = Instant::now();
        let (process, outcome) = process.ask(spec.clone(), self.compiler.timeout).await?;
        metrics::COMPILE_SECONDS.observe(started.elapsed().as_secs_f64());
        tracing::debug!(took = ?started.elapsed(), "{}", if spec.is_some() { "compiled" } else { "parsed" });
        let output = Result::from(outcome)?;
        self.keep_idle(source.hash, process);
        self.compiler.keep(key(spec), output.clone()).await;
        Ok(output)
    }

    fn take_idle(&self, module: Hash) -> Option<Process> {
        let mut idle = lock(&self.idle);
        idle.retain(|entry| entry.2.is_alive());
        idle.iter().rposition(|entry| entry.0 == module).map(|place| idle.remove(place).2)
    }

    fn keep_idle(&self, module: Hash, process: Process) {
        let mut idle = lock(&self.idle);
        if idle.len() == MAX_IDLE_PROCESSES {
            idle.remove(0);
        }
        idle.push((module, Instant::now(), process));
        let idle = Arc::downgrade(&self.idle);
        tokio::spawn(async move {
            tokio::time::sleep(IDLE_TIME).await;
            if let Some(idle) = idle.upgrade() {
                lock(&idle).retain(|entry| entry.1.elapsed() < IDLE_TIME);
            }
        });
    }
}
