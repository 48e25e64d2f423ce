//! The calls that need no session.

#![allow(unsafe_code)]

use std::time::Instant;

use pyo3::buffer::PyBuffer;
use pyo3::exceptions::{PyTimeoutError, PyValueError};
use pyo3::prelude::*;
use simgpu::proto::v1::InjectedFault;
use simgpu::{CudaCode, JobFilter, JobSpec, JobState};

use crate::job::{JobWatch, Spec};
use crate::record::{Record, record};
use crate::session::Settings;
use crate::stream::contiguous;
use crate::wait::{OrRaise, wait, wait_and};

#[pyclass(frozen, module = "simgpu._native")]
pub struct Client(simgpu::Client);

#[pymethods]
impl Client {
    #[new]
    fn new(py: Python<'_>, settings: Settings) -> PyResult<Self> {
        wait(py, simgpu::Client::connect(settings.options().or_raise(py)?)).map(Self)
    }

    fn status<'py>(&self, py: Python<'py>) -> Record<'py> {
        record(py, "GetStatusResponse", &wait(py, self.0.status())?)
    }

    fn end_session(&self, py: Python<'_>, number: u64) -> PyResult<()> {
        wait(py, self.0.end_session(number))
    }

    fn drain_device(&self, py: Python<'_>, index: u32, drain: bool) -> PyResult<u32> {
        Ok(wait(py, self.0.drain_device(index, drain))?.sessions)
    }

    fn inject_fault(&self, py: Python<'_>, index: u32, fault: &str) -> PyResult<u32> {
        let unknown = || PyValueError::new_err(format!("{fault:?} is none of device_lost, ecc and out_of_memory"));
        let fault = InjectedFault::from_str_name(&format!("INJECTED_FAULT_{}", fault.to_uppercase()));
        Ok(wait(py, self.0.inject_fault(index, fault.ok_or_else(unknown)?))?.sessions)
    }

    fn submit_job(&self, py: Python<'_>, spec: Spec, key: String) -> PyResult<String> {
        Ok(wait(py, self.0.submit_job(&JobSpec::from(spec).idempotency_key(key)))?.id)
    }

    fn job<'py>(&self, py: Python<'py>, id: &str) -> PyResult<(Bound<'py, PyAny>, Option<Bound<'py, PyAny>>)> {
        let (job, result) = wait(py, self.0.job(id))?;
        Ok((record(py, "Job", &job)?, result.map(|result| record(py, "JobResult", &result)).transpose()?))
    }

    fn wait_for_job(&self, py: Python<'_>, id: &str, seconds: f64) -> PyResult<()> {
        let started = Instant::now();
        let late = || PyTimeoutError::new_err(format!("job {id} has not ended after {seconds} s"));
        let in_time = |_: Python<'_>| (started.elapsed().as_secs_f64() < seconds).then_some(()).ok_or_else(late);
        wait_and(py, self.0.wait_for_job(id), in_time).map(drop)
    }

    fn watch_job(&self, id: &str) -> JobWatch {
        JobWatch(self.0.watch_job(id))
    }

    fn read_job_output(&self, py: Python<'_>, id: &str, name: &str, data: PyBuffer<u8>) -> PyResult<()> {
        // SAFETY: the export keeps the bytes in place, and the package has just made the array.
        let mut rest = unsafe { contiguous(&data, true)?.as_mut() };
        let misfit =
            || CudaCode::Unknown.error(format!("the daemon sent {name} with another size than it gave for it"));
        let mut output = self.0.read_job_output(id, name);
        while let Some(piece) = wait(py, output.piece())? {
            rest.split_off_mut(..piece.len()).ok_or_else(misfit).or_raise(py)?.copy_from_slice(&piece);
            py.check_signals()?;
        }
        rest.is_empty().then_some(()).ok_or_else(misfit).or_raise(py)
    }

    fn cancel_job<'py>(&self, py: Python<'py>, id: &str) -> Record<'py> {
        record(py, "Job", &wait(py, self.0.cancel_job(id))?)
    }

    fn delete_job(&self, py: Python<'_>, id: &str) -> PyResult<()> {
        wait(py, self.0.delete_job(id))
    }

    fn list_jobs<'py>(
        &self,
        py: Python<'py>,
        state: &str,
        tenant: Option<String>,
        limit: Option<usize>,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let unknown = || PyValueError::new_err(format!("{state:?} is no state of a job"));
        let state = JobState::from_str_name(&format!("JOB_STATE_{}", state.to_uppercase())).ok_or_else(unknown)?;
        let jobs = wait(py, self.0.list_jobs(JobFilter { state: Some(state), tenant, limit }))?;
        jobs.iter().map(|job| record(py, "Job", job)).collect()
    }
}
