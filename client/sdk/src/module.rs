//! Loaded code.

use std::collections::HashMap;
use std::sync::Arc;

use simgpu_proto::{Bytes, names, v1};

use crate::device::Owned;
use crate::{Device, Op, Region, Result};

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
            let (device, strict) = (self.index, self.session.0.strict);
            let request = v1::LoadModuleRequest { device, images, managed_from, strict, ..Default::default() };
            let unload = |module| v1::UnloadModuleRequest { module }.into();
            let (code, info) = self.create(request, |info| info.module, unload).await?;
            let kernels = info.kernels.iter().map(|kernel| kernel.name.clone()).zip(0..).collect();
            Ok(Module(Arc::new(Loaded { code, info, kernels })))
        })
    }
}

impl Module {
    /// The kernel with this name: as in the PTX, or as its author wrote it.
    ///
    /// For `_ZN4blas5scaleIfEEvPT_` that is `blas::scale<float>(float*)`, `blas::scale<float>`, `blas::scale` or
    /// `scale`. A name that fits several kernels is an error, which lists them.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let index = match self.0.kernels.get(name) {
            Some(&index) => index,
            None => names::find("kernel", name, &Vec::from_iter(self.info().kernels.iter().map(|k| &*k.name)))? as u32,
        };
        Ok(Kernel { module: self.clone(), index })
    }

    /// The memory of a `__device__` or `__constant__` variable, which is named as a [kernel](Module::kernel) is.
    pub fn variable(&self, name: &str) -> Result<Region> {
        let variables = &self.info().variables;
        let found = &variables[names::find("variable", name, &Vec::from_iter(variables.iter().map(|v| &*v.name)))?];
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
