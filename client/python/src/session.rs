//! Reaching a daemon, or starting one.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use pyo3::prelude::*;
use simgpu::proto::lock;
use simgpu::{Options, PrivateDaemon};

use crate::device::Device;
use crate::record::{Record, record};
use crate::wait::{OrRaise, keep_output, wait, wait_and};

#[pyclass(frozen, module = "simgpu._native")]
pub struct Daemon {
    daemon: Mutex<Option<PrivateDaemon>>,
    #[pyo3(get)]
    address: String,
}

#[pymethods]
impl Daemon {
    #[new]
    fn new(py: Python<'_>, program: PathBuf, arguments: Vec<String>) -> PyResult<Self> {
        let start = || PrivateDaemon::start(Command::new(program).args(arguments).stderr(Stdio::piped()));
        let daemon = py.detach(start).or_raise(py)?;
        Ok(Self { address: daemon.address().to_string(), daemon: Some(daemon).into() })
    }

    fn stop(&self, py: Python<'_>) {
        py.detach(|| *lock(&self.daemon) = None);
    }
}

/// What is not set here comes from the environment.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Settings {
    server: Option<String>,
    #[pyo3(default)]
    private: bool,
    #[pyo3(default)]
    token: Option<String>,
    #[pyo3(default)]
    ca: Option<PathBuf>,
    #[pyo3(default)]
    devices: Option<String>,
    #[pyo3(default)]
    pool: Option<String>,
    #[pyo3(default)]
    check: bool,
    #[pyo3(default)]
    label: Option<String>,
    #[pyo3(default)]
    queue_timeout: Option<Duration>,
    #[pyo3(default)]
    profile: bool,
    #[pyo3(default)]
    simulated_timing: bool,
}

impl Settings {
    pub fn options(self) -> simgpu::Result<Options> {
        let mut options = match self.server {
            // The environment describes some other daemon.
            Some(server) if self.private => Options::new(server.parse()?),
            Some(server) => Options::from_env()?.address(server.parse()?),
            None => Options::from_env()?,
        };
        options = self.token.into_iter().fold(options, Options::token);
        options = self.ca.into_iter().fold(options, Options::ca);
        options = if self.check { options.check() } else { options };
        options = self.pool.into_iter().fold(options, Options::pool);
        options = self.label.into_iter().fold(options, Options::label);
        options = self.queue_timeout.into_iter().fold(options, Options::queue_timeout);
        options = if self.profile { options.profile() } else { options };
        options = if self.simulated_timing { options.simulated_timing() } else { options };
        self.devices.as_deref().into_iter().try_fold(options, Options::devices)
    }
}

#[pyclass(frozen, module = "simgpu._native")]
pub struct Session(simgpu::Session);

#[pymethods]
impl Session {
    #[new]
    fn new(py: Python<'_>, settings: Settings, on_queue: Py<PyAny>) -> PyResult<Self> {
        // The SDK's callback runs on a thread of its own, where an exception would have nowhere to go.
        let (sender, places) = mpsc::channel();
        let options = settings.options().or_raise(py)?.on_notice(keep_output);
        let opening = simgpu::Session::open(options.on_queue(move |place| _ = sender.send(place)));
        let tell = move |py: Python<'_>| places.try_iter().try_for_each(|place| on_queue.call1(py, (place,)).map(drop));
        wait_and(py, opening, tell).map(Self)
    }

    fn info<'py>(&self, py: Python<'py>) -> Record<'py> {
        record(py, "Session", self.0.info())
    }

    fn device(&self, py: Python<'_>, index: usize) -> PyResult<Device> {
        self.0.device(index).or_raise(py).map(Device)
    }

    /// As JSON.
    fn profile(&self, py: Python<'_>) -> PyResult<String> {
        Ok(serde_json::Value::from(wait(py, self.0.profile())?.to_json()).to_string())
    }

    fn findings<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        wait(py, self.0.findings())?.iter().map(|finding| record(py, "Finding", finding)).collect()
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| self.0.close());
    }
}
