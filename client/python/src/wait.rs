//! Waiting as Python code should: without the GIL, open to signals, and with failures as exceptions.

use std::cell::RefCell;

use pyo3::prelude::*;
use simgpu::proto::v1::{DeviceOutput, notice};
use simgpu::{Error, Op};

use crate::record::record;

thread_local! {
    /// The SDK hands output to the thread whose call has returned, which does not hold the GIL then.
    static OUTPUT: RefCell<Vec<DeviceOutput>> = const { RefCell::new(Vec::new()) };
}

pub fn keep_output(notice: notice::Kind) {
    if let notice::Kind::Output(output) = notice {
        OUTPUT.with_borrow_mut(|kept| kept.push(output));
    }
}

pub fn wait<T: Send>(py: Python<'_>, op: impl Op<T>) -> PyResult<T> {
    wait_and(py, op, |_| Ok(()))
}

/// Also calls `meanwhile` whenever it looks for signals.
pub fn wait_and<T: Send>(
    py: Python<'_>,
    op: impl Op<T>,
    mut meanwhile: impl FnMut(Python<'_>) -> PyResult<()> + Send,
) -> PyResult<T> {
    // A daemon thread may still be waiting while the interpreter shuts down.
    let check = || Python::try_attach(|py| py.check_signals().and_then(|()| meanwhile(py))).unwrap_or(Ok(()));
    let outcome = py.detach(|| op.wait_checking(check));
    let output = OUTPUT.take();
    if !output.is_empty() {
        let text = Vec::from_iter(output.iter().map(|part| &part.text[..])).concat();
        let dropped: u64 = output.iter().map(|part| part.dropped_bytes).sum();
        py.import("simgpu._output")?.call_method1("show", (text, dropped))?;
    }
    outcome?.or_raise(py)
}

pub trait OrRaise<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T>;
}

impl<T> OrRaise<T> for Result<T, Error> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T> {
        self.or_else(|error| {
            let exception = py.import("simgpu._errors")?.call_method1("exception", (record(py, "Error", &error)?,))?;
            Err(PyErr::from_value(exception))
        })
    }
}
