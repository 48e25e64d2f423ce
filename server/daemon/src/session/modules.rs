//! The sources of a session's modules, kept so that the engine can ask for their kernels' code.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use simgpu_abi::{Dim3, Watch};
use simgpu_ipc::engine::{Compile, Compiled, Grant, Order};
use simgpu_proto::launch::volume;
use simgpu_proto::v1::LoadModuleRequest;
use simgpu_proto::{Bytes, CudaCode, Error};

use super::Session;
use super::holdings::Need;
use super::outline::Outline;
use crate::compile::Source;
use crate::lock;
use crate::meter::{Charge, Meter};

/// How much of the daemon's memory a session's modules and waiting tasks may take, and what each counts for itself.
const BUDGET_BYTES: u64 = 1 << 30;
const OVERHEAD_BYTES: u64 = 16 << 10;
/// On every card.
const MAX_BLOCK_THREADS: u64 = 1024;

struct Module {
    source: Source,
    kernels: Vec<String>,
    /// For its images, and for its kernels' code as that is made.
    charge: Mutex<Charge>,
}

/// A module that has yet to be described.
pub struct Upload {
    device: u32,
    images: Vec<Bytes>,
    charge: Charge,
}

pub struct Modules {
    /// By [`Grant::source`].
    loaded: Mutex<HashMap<u64, Arc<Module>>>,
    last_id: AtomicU64,
    budget: Arc<Meter>,
}

impl Default for Modules {
    fn default() -> Self {
        let budget = Meter::new(BUDGET_BYTES, |_| {
            CudaCode::MemoryAllocation.error("the session's modules and pending compilations exceed 1 GiB; unload some")
        });
        Self { loaded: Mutex::default(), last_id: AtomicU64::new(0), budget }
    }
}

impl Modules {
    /// Room for a task that waits, until this is dropped.
    pub fn task(&self) -> Result<Charge, Error> {
        Charge::take(OVERHEAD_BYTES, [&self.budget])
    }

    pub fn remove(&self, source: u64) {
        lock(&self.loaded).remove(&source);
    }

    pub fn clear(&self) {
        lock(&self.loaded).clear();
    }
}

impl Session {
    /// Takes the images out of a request, since the engine has no use for them.
    pub(super) fn accept(&self, request: &mut LoadModuleRequest) -> Result<Upload, Error> {
        let mut images = std::mem::take(&mut request.images);
        images.extend(Some(Bytes::from(std::mem::take(&mut request.ptx))).filter(|ptx| !ptx.is_empty()));
        if images.is_empty() {
            return Err(CudaCode::InvalidValue.error("the module is empty: give `images` or `ptx`"));
        }
        let bytes = images.iter().map(|image| (image.len() + size_of::<Bytes>()) as u64).sum::<u64>();
        let meters = [&self.modules.budget, &self.tenant.compiled_code, &self.facilities.host.memory];
        let charge = Charge::take(OVERHEAD_BYTES + bytes, meters)?;
        // A slice would keep all of its message alive.
        let images = images.iter().map(|image| Bytes::copy_from_slice(image)).collect();
        Ok(Upload { device: request.device, images, charge })
    }

    /// Returns what the engine needs to load the module: room for its variables, and its encoded description.
    pub(super) async fn load(self: &Arc<Self>, upload: Upload) -> Result<(Grant, Bytes), Error> {
        let Upload { device, images, mut charge } = upload;
        let card = &self.description.devices[simgpu_proto::device_index(device, self.description.devices.len())?];
        let (source, encoded) = self.workshop.describe(images).await?;
        let Outline { kernels, constant_bytes, device_bytes: bytes } = Outline::read(&encoded, &mut charge)?;
        if constant_bytes > card.constant_memory_bytes.into() {
            return Err(CudaCode::InvalidPtx.error(format!(
                "the module has {constant_bytes} bytes of constants, and a {} has room for {}",
                card.name, card.constant_memory_bytes
            )));
        }
        let grant = self.reserve(Need::Device { device, bytes }).await?;

        let id = self.modules.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        lock(&self.modules.loaded).insert(id, Arc::new(Module { source, kernels, charge: charge.into() }));
        Ok((Grant { source: id, ..grant }, encoded))
    }

    /// Starts on an engine's request for code. Fails if the engine asks for more than it could need.
    pub(super) fn compile(self: &Arc<Self>, request: Compile) -> Result<(), Error> {
        let permit = self.modules.task()?;
        let module = lock(&self.modules.loaded).get(&request.source).cloned();
        let observe = self.description.observe.unwrap_or_default();
        let watch = Watch { counts: observe.counts(), checks: observe.check };
        self.spawn(|session| async move {
            let block = Dim3::from(request.block);
            let module = module.as_ref().filter(|_| (1..=MAX_BLOCK_THREADS).contains(&volume(block)));
            let result =
                match module.and_then(|module| Some((module, module.kernels.get(request.kernel_index as usize)?))) {
                    Some((module, name)) => {
                        let code = session.workshop.compile(&module.source, name, block, watch, request.improve).await;
                        code.and_then(|code| lock(&module.charge).grow(code.len() as u64).map(|()| code))
                    }
                    None => Err(CudaCode::InvalidDeviceFunction.error("its module has been unloaded")),
                };
            session.order(Order::Compiled(Compiled { ticket: request.ticket, outcome: result.into() })).await;
            drop(permit);
        });
        Ok(())
    }
}
