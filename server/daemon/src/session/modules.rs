//! The sources of a session's modules, kept so that the engine can ask for their kernels' code.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use simgpu_abi::{Dim3, ModuleInfo, VariableKind};
use simgpu_ipc::engine::{Compile, Compiled, Grant, Order};
use simgpu_proto::launch::volume;
use simgpu_proto::v1::LoadModuleRequest;
use simgpu_proto::{Bytes, CudaCode, Error};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Session;
use super::commands::footprint;
use crate::compile::Source;
use crate::lock;

/// How much of the daemon's memory a session's modules and waiting tasks may take, and what each counts for itself.
const BUDGET_BYTES: usize = 1 << 30;
const OVERHEAD_BYTES: usize = 16 << 10;
/// On every card.
const MAX_BLOCK_THREADS: u64 = 1024;

struct Module {
    source: Source,
    kernels: Vec<String>,
    _permits: [OwnedSemaphorePermit; 2],
}

/// A module that has yet to be described.
pub struct Upload {
    device: u32,
    images: Vec<Bytes>,
    permit: OwnedSemaphorePermit,
}

pub struct Modules {
    /// By [`Grant::source`].
    loaded: Mutex<HashMap<u64, Arc<Module>>>,
    last_id: AtomicU64,
    budget: Arc<Semaphore>,
}

impl Default for Modules {
    fn default() -> Self {
        Self { loaded: Mutex::default(), last_id: AtomicU64::new(0), budget: Arc::new(Semaphore::new(BUDGET_BYTES)) }
    }
}

impl Modules {
    /// Takes `bytes`, and a little more, from the session's budget until the permit is dropped.
    pub fn budget(&self, bytes: usize) -> Result<OwnedSemaphorePermit, Error> {
        let bytes = u32::try_from(bytes + OVERHEAD_BYTES).unwrap_or(u32::MAX);
        self.budget.clone().try_acquire_many_owned(bytes).map_err(|_| {
            CudaCode::MemoryAllocation.error("the session's modules and pending compilations exceed 1 GiB; unload some")
        })
    }

    /// Takes the images out of a request, since the engine has no use for them.
    pub fn accept(&self, request: &mut LoadModuleRequest) -> Result<Upload, Error> {
        let mut images = std::mem::take(&mut request.images);
        images.extend(Some(Bytes::from(std::mem::take(&mut request.ptx))).filter(|ptx| !ptx.is_empty()));
        if images.is_empty() {
            return Err(CudaCode::InvalidValue.error("the module is empty: give `images` or `ptx`"));
        }
        let permit = self.budget(images.iter().map(|image| image.len() + size_of::<Bytes>()).sum())?;
        Ok(Upload { device: request.device, images, permit })
    }

    pub fn remove(&self, source: u64) {
        lock(&self.loaded).remove(&source);
    }

    pub fn clear(&self) {
        lock(&self.loaded).clear();
    }
}

impl Session {
    /// Returns what the engine needs to load the module: room for its variables, and its encoded description.
    pub(super) async fn load(self: &Arc<Self>, upload: Upload) -> Result<(Grant, Bytes), Error> {
        let Upload { device, images, permit } = upload;
        let card = &self.description.devices[simgpu_proto::device_index(device, self.description.devices.len())?];
        let (source, encoded) = self.workshop.describe(images).await?;
        let info: ModuleInfo = postcard::from_bytes(&encoded)
            .map_err(|error| CudaCode::Unknown.error(format!("the compiler's answer is garbled: {error}")))?;

        let constants = info.variables.iter().filter(|variable| variable.kind == VariableKind::Constant);
        let constant_bytes = constants.map(|variable| variable.size).fold(0, u64::saturating_add);
        if constant_bytes > card.constant_memory_bytes.into() {
            return Err(CudaCode::InvalidPtx.error(format!(
                "the module has {constant_bytes} bytes of constants, and a {} has room for {}",
                card.name, card.constant_memory_bytes
            )));
        }
        let kernels: Vec<_> = info.kernels.into_iter().map(|kernel| kernel.name).collect();
        let permits = [permit, self.modules.budget(kernels.iter().map(String::len).sum())?];
        let bytes = info.variables.iter().map(|variable| footprint(variable.size)).fold(0, u64::saturating_add);
        let grant = self.reserve(device, bytes).await?;

        let id = self.modules.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        lock(&self.modules.loaded).insert(id, Arc::new(Module { source, kernels, _permits: permits }));
        Ok((Grant { source: id, ..grant }, encoded))
    }

    /// Starts on an engine's request for code. Fails if the engine asks for more than it could need.
    pub(super) fn compile(self: &Arc<Self>, request: Compile) -> Result<(), Error> {
        let permit = self.modules.budget(0)?;
        let module = lock(&self.modules.loaded).get(&request.source).cloned();
        self.spawn(|session| async move {
            let block = Dim3::from(request.block);
            let module = module.as_ref().filter(|_| (1..=MAX_BLOCK_THREADS).contains(&volume(block)));
            let result = match module
                .and_then(|module| Some((module, module.kernels.get(request.kernel_index as usize)?)))
            {
                Some((module, name)) => session.workshop.compile(&module.source, name, block, request.improve).await,
                None => Err(CudaCode::InvalidDeviceFunction.error("its module has been unloaded")),
            };
            session.order(Order::Compiled(Compiled { ticket: request.ticket, outcome: result.into() })).await;
            drop(permit);
        });
        Ok(())
    }
}
