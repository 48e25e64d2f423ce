//! The code that a program registers as it starts, or hands over later. A module is loaded on a device when that first needs it.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use simgpu::proto::{Bytes, v1};
use simgpu::{CachePreference, CudaCode, Kernel, Launch, Module, Op, Region, Result, Stream};

use super::graph::{KernelWork, Work};
use super::memory::Kind;
use super::{Context, Gpus, Queue, lock};
use crate::abi::fatbin::Embedded;
use crate::abi::invalid;

static REGISTRY: Mutex<Registry> =
    Mutex::new(Registry { binaries: BTreeMap::new(), symbols: BTreeMap::new(), managed: Vec::new() });

/// Held during a load, so that threads share one copy of a module's variables, and devices one of its managed ones.
static LOADING: Mutex<()> = Mutex::new(());

struct Registry {
    /// A binary's handle is the address of its box, since a compiler's stubs treat it as a pointer.
    binaries: BTreeMap<usize, Box<Binary>>,
    /// The binary and the name of each kernel and variable, by the address of its twin on the host.
    symbols: BTreeMap<usize, (usize, String)>,
    /// The binary and the name of each `__managed__` variable, and the pointer through which host code uses it.
    managed: Vec<(usize, String, &'static AtomicU64)>,
}

/// The code of one module.
pub enum Binary {
    /// Part of the program.
    Embedded(Embedded),
    /// Handed over at run time, to be linked together.
    Images(Vec<Bytes>),
}

/// What has been loaded on one device.
#[derive(Default)]
pub(super) struct Loaded {
    modules: Mutex<FxHashMap<usize, Module>>,
    functions: Mutex<FxHashMap<usize, Arc<Function>>>,
}

/// A kernel on one device.
pub struct Function {
    pub kernel: Kernel,
    pub settings: Mutex<FunctionSettings>,
    /// The address that the program knows it by.
    pub symbol: usize,
    binary: usize,
    context: &'static Context,
}

#[derive(Default)]
pub struct FunctionSettings {
    /// Set only if the program has chosen a limit of its own.
    pub max_dynamic_shared_bytes: Option<u32>,
    pub cache: CachePreference,
    pub wide_banks: Option<bool>,
    pub carveout: i32,
}

pub fn register_binary(binary: Binary) -> usize {
    let binary = Box::new(binary);
    let handle = (&raw const *binary).addr();
    lock(&REGISTRY).binaries.insert(handle, binary);
    handle
}

pub fn register_symbol(binary: usize, host: usize, name: String) {
    // A template's kernel is registered by every unit that uses it, and any one of them will do.
    lock(&REGISTRY).symbols.entry(host).or_insert((binary, name));
}

pub fn register_managed(binary: usize, pointer: &'static AtomicU64, name: String) {
    lock(&REGISTRY).managed.push((binary, name, pointer));
}

pub fn unregister_binary(binary: usize) {
    {
        let mut registry = lock(&REGISTRY);
        registry.binaries.remove(&binary);
        registry.symbols.retain(|_, (owner, _)| *owner != binary);
        registry.managed.retain(|(owner, ..)| *owner != binary);
    }
    let Some(gpus) = Gpus::started() else { return };
    gpus.session.deliver_notices();
    for context in &gpus.contexts {
        lock(&context.code.functions).retain(|_, function| function.binary != binary);
        let module = lock(&context.code.modules).remove(&binary);
        module.inspect(|module| gpus.forget_variables(module, None));
    }
}

/// The binary and the name of what `host` stands for. `missing` is the error if that is nothing.
pub fn symbol(host: usize, missing: CudaCode) -> Result<(usize, String)> {
    let found = lock(&REGISTRY).symbols.get(&host).cloned();
    found.ok_or_else(|| missing.error(format!("{host:#x} is not the address of a kernel or of a device variable")))
}

impl Function {
    /// Its split of the cache, and whether its banks are wide: its own choice, or else its device's.
    pub fn preferences(&self) -> (CachePreference, bool) {
        let FunctionSettings { cache, wide_banks, .. } = *lock(&self.settings);
        let device = lock(&self.context.settings);
        let cache = if cache == CachePreference::Unspecified { device.cache } else { cache };
        (cache, wide_banks.unwrap_or(device.wide_banks))
    }

    fn as_preferred(&self, launch: Launch) -> Launch {
        let (cache, wide_banks) = self.preferences();
        launch.cache(cache).wide_banks(wide_banks)
    }

    fn check_shared(&self, launch: Launch) -> Result<()> {
        match lock(&self.settings).max_dynamic_shared_bytes {
            Some(most) if launch.shared_bytes > most => {
                Err(invalid(format!("the kernel's attributes allow {most} bytes of dynamic shared memory")))
            }
            _ => Ok(()),
        }
    }
}

impl Gpus {
    pub fn function(&self, context: &'static Context, host: usize) -> Result<Arc<Function>> {
        if let Some(function) = lock(&context.code.functions).get(&host) {
            return Ok(function.clone());
        }
        let missing = CudaCode::InvalidDeviceFunction;
        let (binary, name) = symbol(host, missing)?;
        let kernel = self.module(context, binary)?.kernel(&name).map_err(|error| missing.error(error.message))?;
        let settings = Mutex::new(FunctionSettings { carveout: -1, ..FunctionSettings::default() });
        let function = Arc::new(Function { kernel, settings, symbol: host, binary, context });
        Ok(lock(&context.code.functions).entry(host).or_insert(function).clone())
    }

    pub fn variable(&self, context: &Context, host: usize) -> Result<Region> {
        let missing = CudaCode::InvalidSymbol;
        // Host code knows a managed variable by its real address.
        if let Some(found) = self.memory.find(host as u64).filter(|found| found.kind == Kind::ManagedVariable) {
            return Ok(Region::linear(host as u64, (found.addresses.end - host as u64) as usize));
        }
        let (binary, name) = symbol(host, missing)?;
        self.module(context, binary)?.variable(&name).map_err(|error| missing.error(error.message))
    }

    pub fn launch(&self, queue: &Queue, function: &Arc<Function>, launch: Launch, params: Vec<u8>) -> Result<()> {
        let spoil = |error| self.captures.spoil_for(&queue.stream, error);
        if self.capture(&queue.stream, || self.kernel_node(function, launch, params.clone()).map_err(spoil))? {
            return Ok(());
        }
        let launch = function.as_preferred(launch);
        function.check_shared(launch)?;
        self.expose_arguments(&params)?;
        self.push_changes()?;
        queue.stream.launch_packed(&function.kernel, launch, params).wait()?;
        self.block_if_asked(&queue.stream)
    }

    /// Checks a launch for a graph.
    pub fn kernel_node(&self, function: &Arc<Function>, launch: Launch, params: Vec<u8>) -> Result<Work> {
        let launch = function.as_preferred(launch);
        function.check_shared(launch)?;
        function.kernel.check(launch, &params)?;
        self.expose_arguments(&params)?;
        let params = Arc::<[u8]>::from(params);
        let address = |param: &v1::Param| params.as_ptr().expose_provenance() + param.offset as usize;
        let arguments = function.kernel.info().params.iter().map(address).collect();
        Ok(Work::Kernel(KernelWork { function: function.clone(), launch, params, arguments, hints: BTreeMap::new() }))
    }

    pub(super) fn block_if_asked(&self, stream: &Stream) -> Result<()> {
        if self.launches_block { self.synchronize_stream(stream) } else { Ok(()) }
    }

    /// Loads the binary on the device, unless it is there already.
    pub fn module(&self, context: &Context, binary: usize) -> Result<Module> {
        let _loading = lock(&LOADING);
        if let Some(module) = lock(&context.code.modules).get(&binary) {
            return Ok(module.clone());
        }
        let images = match lock(&REGISTRY).binaries.get(&binary) {
            Some(binary) => match &**binary {
                Binary::Embedded(embedded) => embedded.images()?,
                Binary::Images(images) => images.clone(),
            },
            None => return Err(CudaCode::InvalidResourceHandle.error("the kernel's library has been unloaded")),
        };
        let module =
            context.device.link_modules_sharing(images, self.holder(binary).map(|(_, twin)| twin).as_ref()).wait()?;
        self.add_variables(context, &module)?;
        for (_, name, pointer) in lock(&REGISTRY).managed.iter().filter(|(owner, ..)| *owner == binary) {
            pointer.store(module.variable(name)?.address, Relaxed);
        }
        lock(&context.code.modules).insert(binary, module.clone());
        Ok(module)
    }

    /// Some device that has the binary loaded.
    fn holder(&self, binary: usize) -> Option<(&Context, Module)> {
        self.contexts.iter().find_map(|context| Some((context, lock(&context.code.modules).get(&binary)?.clone())))
    }

    /// Gives the binaries whose managed variables this leaves on no device.
    pub(super) fn unload_all(&self, context: &Context) -> Vec<usize> {
        let _loading = lock(&LOADING);
        lock(&context.code.functions).clear();
        let modules = std::mem::take(&mut *lock(&context.code.modules));
        for (&binary, module) in &modules {
            self.forget_variables(module, self.holder(binary).map(|(twin, _)| twin));
        }
        let has_managed = |binary: &usize| lock(&REGISTRY).managed.iter().any(|(owner, ..)| owner == binary);
        modules.into_keys().filter(has_managed).filter(|&binary| self.holder(binary).is_none()).collect()
    }
}
