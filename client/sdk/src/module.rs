//! Loaded code.

use std::collections::HashMap;
use std::sync::Arc;

use simgpu_proto::{Bytes, v1};

use crate::device::Owned;
use crate::{CudaCode, Device, Op, Region, Result};

/// Kernels and variables on one device. It is unloaded when it and all its [`Kernel`]s have been dropped.
#[derive(Clone)]
pub struct Module(pub(crate) Arc<Loaded>);

pub(crate) struct Loaded {
    pub code: Owned,
    info: v1::LoadModuleResponse,
    kernels: HashMap<String, u32>,
}

/// A kernel of a [`Module`], for [`Stream::launch`](crate::Stream::launch).
#[derive(Clone)]
pub struct Kernel {
    pub(crate) module: Module,
    pub(crate) index: u32,
}

impl Device {
    /// Loads PTX text or a fat binary, in one round trip. Kernels are compiled at their first launch.
    pub fn load_module(&self, image: impl AsRef<[u8]>) -> impl Op<Module> {
        self.link_modules(vec![Bytes::copy_from_slice(image.as_ref())])
    }

    /// Loads images that refer to one another's functions and variables as one module.
    pub fn link_modules(&self, images: Vec<Bytes>) -> impl Op<Module> {
        self.link_modules_sharing(images, None)
    }

    /// Like [`Device::link_modules`], but uses the `__managed__` variables of `twin`, the same code on another device.
    pub fn link_modules_sharing(&self, images: Vec<Bytes>, twin: Option<&Module>) -> impl Op<Module> {
        self.session.op(async move {
            let managed_from = twin.map_or(Ok(0), |twin| twin.0.code.live_beside(self))?;
            let request = v1::LoadModuleRequest { device: self.index, images, managed_from, ..Default::default() };
            let info = self.session.call(request).await?;
            let code = self.own(info.module, |module| v1::UnloadModuleRequest { module }.into());
            let kernels = info.kernels.iter().map(|kernel| kernel.name.clone()).zip(0..).collect();
            Ok(Module(Arc::new(Loaded { code, info, kernels })))
        })
    }
}

impl Module {
    /// The kernel with this name, which for C++ is mangled unless the kernel is `extern "C"`.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let index = self.0.kernels.get(name);
        let index = *index.ok_or_else(|| missing("kernel", name, self.info().kernels.iter().map(|k| &k.name)))?;
        Ok(Kernel { module: self.clone(), index })
    }

    /// The memory of the `__device__` or `__constant__` variable with this name.
    pub fn variable(&self, name: &str) -> Result<Region> {
        let variables = &self.info().variables;
        let found = variables.iter().find(|variable| variable.name == name);
        let found = found.ok_or_else(|| missing("variable", name, variables.iter().map(|v| &v.name)))?;
        Ok(Region::linear(found.address, found.bytes as usize))
    }

    /// The module's target, kernels and variables.
    pub fn info(&self) -> &v1::LoadModuleResponse {
        &self.0.info
    }

    /// The device that it is loaded on.
    pub fn device(&self) -> &Device {
        &self.0.code.device
    }
}

impl Kernel {
    /// Its name, its parameters and the resources that it uses.
    pub fn info(&self) -> &v1::Kernel {
        &self.module.info().kernels[self.index as usize]
    }

    /// The module that holds it.
    pub fn module(&self) -> &Module {
        &self.module
    }
}

fn missing<'a>(kind: &str, name: &str, present: impl ExactSizeIterator<Item = &'a String>) -> crate::Error {
    const SHOWN: usize = 8;
    let more = if present.len() > SHOWN { " and more" } else { "" };
    let some: Vec<_> = present.take(SHOWN).collect();
    CudaCode::SymbolNotFound.error(format!("the module has no {kind} {name:?}; it has {some:?}{more}"))
}
