//! A device, and the memory and code that it holds.

use std::sync::{Mutex, MutexGuard};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use simgpu::proto::{Bytes, lock, names};
use simgpu::{Argument, Buffer, CudaCode, Limit, StreamOptions};

use crate::record::{Record, record};
use crate::stream::{Event, Stream};
use crate::wait::{OrRaise, wait};

#[pyclass(frozen, module = "simgpu._native")]
pub struct Device(pub simgpu::Device);

#[pymethods]
impl Device {
    fn memory_info<'py>(&self, py: Python<'py>) -> Record<'py> {
        record(py, "GetMemoryInfoResponse", &wait(py, self.0.memory_info())?)
    }

    fn synchronize(&self, py: Python<'_>) -> PyResult<()> {
        wait(py, self.0.synchronize())
    }

    fn reset(&self, py: Python<'_>) -> PyResult<()> {
        wait(py, self.0.reset())
    }

    fn limit(&self, py: Python<'_>, name: &str) -> PyResult<u64> {
        wait(py, self.0.limit(limit(name)?))
    }

    fn set_limit(&self, py: Python<'_>, name: &str, value: u64) -> PyResult<()> {
        wait(py, self.0.set_limit(limit(name)?, value))
    }

    fn alloc(&self, py: Python<'_>, nbytes: usize) -> PyResult<Memory> {
        wait(py, self.0.alloc(nbytes)).map(Memory::from)
    }

    fn load(&self, py: Python<'_>, images: Vec<PyBackedBytes>) -> PyResult<Module> {
        wait(py, self.0.link_modules(images.iter().map(|image| Bytes::copy_from_slice(image)).collect())).map(Module)
    }

    fn default_stream(&self) -> Stream {
        Stream(self.0.default_stream())
    }

    fn create_stream(&self, py: Python<'_>, non_blocking: bool, priority: i32) -> PyResult<Stream> {
        wait(py, self.0.create_stream(StreamOptions { non_blocking, priority })).map(Stream)
    }

    fn create_event(&self, py: Python<'_>, timed: bool) -> PyResult<Event> {
        wait(py, self.0.create_event(timed)).map(Event)
    }
}

fn limit(name: &str) -> PyResult<Limit> {
    Limit::from_str_name(&format!("LIMIT_{}_BYTES", name.to_uppercase()))
        .ok_or_else(|| PyValueError::new_err(format!("there is no limit {name:?}: give stack, printf or heap")))
}

/// Nothing once it has been freed.
#[pyclass(frozen, module = "simgpu._native")]
pub struct Memory {
    buffer: Mutex<Option<Buffer<u8>>>,
    #[pyo3(get)]
    nbytes: usize,
}

impl From<Buffer<u8>> for Memory {
    fn from(buffer: Buffer<u8>) -> Self {
        Self { nbytes: buffer.len(), buffer: Some(buffer).into() }
    }
}

impl Memory {
    fn buffer(&self) -> MutexGuard<'_, Option<Buffer<u8>>> {
        lock(&self.buffer)
    }
}

#[pymethods]
impl Memory {
    /// Fails unless `device` can use it.
    fn address(&self, py: Python<'_>, device: &Device) -> PyResult<u64> {
        let address = match &*self.buffer() {
            Some(buffer) => buffer.bytes(&device.0).map(|_| buffer.address()),
            None => Err(CudaCode::ContextIsDestroyed.error("this array has been freed")),
        };
        address.or_raise(py)
    }

    fn free(&self) {
        *self.buffer() = None;
    }
}

#[pyclass(frozen, module = "simgpu._native")]
pub struct Module(simgpu::Module);

#[pymethods]
impl Module {
    fn kernel_names(&self) -> Vec<String> {
        self.0.info().kernels.iter().map(|kernel| names::readable(&kernel.name)).collect()
    }

    fn variable_names(&self) -> Vec<String> {
        self.0.info().variables.iter().map(|variable| names::readable(&variable.name)).collect()
    }

    fn kernel(&self, py: Python<'_>, name: &str) -> PyResult<Kernel> {
        self.0.kernel(name).or_raise(py).map(Kernel)
    }

    fn variable(&self, py: Python<'_>, name: &str) -> PyResult<Memory> {
        self.0.global(name).or_raise(py).map(Memory::from)
    }
}

#[pyclass(frozen, module = "simgpu._native")]
pub struct Kernel(pub simgpu::Kernel);

#[pymethods]
impl Kernel {
    fn info<'py>(&self, py: Python<'py>) -> Record<'py> {
        record(py, "Kernel", self.0.info())
    }

    fn name(&self) -> String {
        names::readable(&self.0.info().name)
    }

    fn signature(&self) -> Option<String> {
        names::signature(&self.0.info().name)
    }
}
