//! The code that a program registers as it starts, or hands over later. A module is loaded on a device when that first needs it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use simgpu::proto::Bytes;
use simgpu::{CudaCode, Kernel, Launch, Module, Op, Region, Result};

use super::{Context, Gpus, Queue, lock};
use crate::abi::fatbin::Embedded;
use crate::abi::invalid;

static REGISTRY: Mutex<Registry> = Mutex::new(Registry { binaries: BTreeMap::new(), symbols: BTreeMap::new() });

struct Registry {
    /// A binary's handle is the address of its box, since a compiler's stubs treat it as a pointer.
    binaries: BTreeMap<usize, Box<Binary>>,
    /// The binary and the name of each kernel and variable, by the address of its twin on the host.
    symbols: BTreeMap<usize, (usize, String)>,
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
    /// Held during a load, so that threads share one copy of a module's variables.
    modules: Mutex<FxHashMap<usize, Module>>,
    functions: Mutex<FxHashMap<usize, Arc<Function>>>,
}

/// A kernel on one device.
pub struct Function {
    pub kernel: Kernel,
    pub settings: Mutex<FunctionSettings>,
    binary: usize,
}

pub struct FunctionSettings {
    /// Set only if the program has chosen a limit of its own.
    pub max_dynamic_shared_bytes: Option<u32>,
    pub cache: u32,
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

pub fn unregister_binary(binary: usize) {
    {
        let mut registry = lock(&REGISTRY);
        registry.binaries.remove(&binary);
        registry.symbols.retain(|_, (owner, _)| *owner != binary);
    }
    let Some(gpus) = Gpus::started() else { return };
    gpus.session.deliver_notices();
    for context in &gpus.contexts {
        lock(&context.code.functions).retain(|_, function| function.binary != binary);
        if let Some(module) = lock(&context.code.modules).remove(&binary) {
            gpus.memory.forget_variables(&module);
        }
    }
}

/// The binary and the name of what `host` stands for. `missing` is the error if that is nothing.
pub fn symbol(host: usize, missing: CudaCode) -> Result<(usize, String)> {
    let found = lock(&REGISTRY).symbols.get(&host).cloned();
    found.ok_or_else(|| missing.error(format!("{host:#x} is not the address of a kernel or of a device variable")))
}

impl Loaded {
    pub(super) fn clear(&self) {
        lock(&self.functions).clear();
        lock(&self.modules).clear();
    }
}

impl Gpus {
    pub fn function(&self, context: &Context, host: usize) -> Result<Arc<Function>> {
        if let Some(function) = lock(&context.code.functions).get(&host) {
            return Ok(function.clone());
        }
        let missing = CudaCode::InvalidDeviceFunction;
        let (binary, name) = symbol(host, missing)?;
        let kernel = self.module(context, binary)?.kernel(&name).map_err(|error| missing.error(error.message))?;
        let settings = Mutex::new(FunctionSettings { max_dynamic_shared_bytes: None, cache: 0, carveout: -1 });
        let function = Arc::new(Function { kernel, settings, binary });
        Ok(lock(&context.code.functions).entry(host).or_insert(function).clone())
    }

    pub fn variable(&self, context: &Context, host: usize) -> Result<Region> {
        let missing = CudaCode::InvalidSymbol;
        let (binary, name) = symbol(host, missing)?;
        self.module(context, binary)?.variable(&name).map_err(|error| missing.error(error.message))
    }

    pub fn launch(&self, queue: &Queue, function: &Function, launch: Launch, params: Vec<u8>) -> Result<()> {
        let most = lock(&function.settings).max_dynamic_shared_bytes;
        if let Some(most) = most.filter(|&most| launch.shared_bytes > most) {
            return Err(invalid(format!("the kernel's attributes allow {most} bytes of dynamic shared memory")));
        }
        queue.stream.launch_packed(&function.kernel, launch, params).wait()?;
        if self.launches_block { queue.stream.synchronize().wait() } else { Ok(()) }
    }

    /// Loads the binary on the device, unless it is there already.
    pub fn module(&self, context: &Context, binary: usize) -> Result<Module> {
        let mut modules = lock(&context.code.modules);
        if let Some(module) = modules.get(&binary) {
            return Ok(module.clone());
        }
        let images = match lock(&REGISTRY).binaries.get(&binary) {
            Some(binary) => match &**binary {
                Binary::Embedded(embedded) => embedded.images()?,
                Binary::Images(images) => images.clone(),
            },
            None => return Err(CudaCode::InvalidResourceHandle.error("the kernel's library has been unloaded")),
        };
        let module = context.device.link_modules(images).wait()?;
        self.memory.add_variables(context, &module);
        modules.insert(binary, module.clone());
        Ok(module)
    }
}
