//! Streams, the work that is queued on them, and events.

#![allow(unsafe_code)]

use std::ptr::NonNull;

use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use simgpu::{Launch, Region};

use crate::device::Kernel;
use crate::wait::wait;

#[pyclass(frozen, module = "simgpu._native")]
pub struct Stream(pub simgpu::Stream);

#[pymethods]
impl Stream {
    fn write(&self, py: Python<'_>, address: u64, data: PyBuffer<u8>) -> PyResult<()> {
        // SAFETY: the export keeps the bytes in place. As with a file's `write`, no other thread may change them.
        let data = unsafe { contiguous(&data, false)?.as_ref() };
        wait(py, self.0.write_region(Region::linear(address, data.len()), data))
    }

    fn read(&self, py: Python<'_>, address: u64, data: PyBuffer<u8>) -> PyResult<()> {
        // SAFETY: the export keeps the bytes in place. As with a file's `readinto`, no other thread may use them.
        let data = unsafe { contiguous(&data, true)?.as_mut() };
        wait(py, self.0.read_region(Region::linear(address, data.len()), data))
    }

    fn copy(&self, py: Python<'_>, to: u64, source: u64, nbytes: usize) -> PyResult<()> {
        wait(py, self.0.copy_region(Region::linear(to, nbytes), Region::linear(source, nbytes)))
    }

    fn fill(&self, py: Python<'_>, address: u64, nbytes: usize, pattern: &[u8]) -> PyResult<()> {
        wait(py, self.0.fill_region(Region::linear(address, nbytes), pattern))
    }

    fn launch(
        &self,
        py: Python<'_>,
        kernel: &Kernel,
        shape: ([u32; 3], [u32; 3]),
        shared_bytes: u32,
        cooperative: bool,
        params: &[u8],
    ) -> PyResult<()> {
        let launch = Launch::new(shape.0, shape.1).shared_bytes(shared_bytes).cooperative(cooperative);
        wait(py, self.0.launch_packed(&kernel.0, launch, params.to_vec()))
    }

    fn record(&self, py: Python<'_>, event: &Event) -> PyResult<()> {
        wait(py, self.0.record(&event.0))
    }

    fn wait_for(&self, py: Python<'_>, event: &Event) -> PyResult<()> {
        wait(py, self.0.wait_for(&event.0))
    }

    fn synchronize(&self, py: Python<'_>) -> PyResult<()> {
        wait(py, self.0.synchronize())
    }

    fn is_done(&self, py: Python<'_>) -> PyResult<bool> {
        wait(py, self.0.is_done())
    }
}

pub fn contiguous(data: &PyBuffer<u8>, written: bool) -> PyResult<NonNull<[u8]>> {
    let usable = data.as_slice_ptr().filter(|_| !(written && data.readonly()));
    usable.ok_or_else(|| PyBufferError::new_err("the buffer has gaps, or is read-only"))
}

#[pyclass(frozen, module = "simgpu._native")]
pub struct Event(pub simgpu::Event);

#[pymethods]
impl Event {
    fn synchronize(&self, py: Python<'_>) -> PyResult<()> {
        wait(py, self.0.synchronize())
    }

    fn is_done(&self, py: Python<'_>) -> PyResult<bool> {
        wait(py, self.0.is_done())
    }

    fn milliseconds_since(&self, py: Python<'_>, start: &Event) -> PyResult<f64> {
        wait(py, self.0.milliseconds_since(&start.0))
    }
}
