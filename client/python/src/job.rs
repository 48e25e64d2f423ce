//! Jobs on their way to a daemon, and following them there.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use simgpu::proto::v1::job_argument::Value;
use simgpu::proto::v1::job_buffer::Input;
use simgpu::proto::{Bytes, v1};

use crate::record::record;
use crate::wait::wait;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Spec {
    images: Vec<PyBackedBytes>,
    label: String,
    pool: String,
    card: String,
    buffers: Vec<Buffer>,
    launches: Vec<Launch>,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Buffer {
    name: String,
    nbytes: u64,
    data: Option<PyBackedBytes>,
    output: bool,
    variable: bool,
    dtype: String,
    shape: Vec<u64>,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Launch {
    kernel: String,
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    cooperative: bool,
    #[pyo3(from_py_with = arguments)]
    arguments: Vec<v1::JobArgument>,
}

impl From<Spec> for simgpu::JobSpec {
    fn from(Spec { images, label, pool, card, buffers, launches }: Spec) -> Self {
        let module = v1::JobModule { images: images.into_iter().map(Bytes::from_owner).collect(), ptx: String::new() };
        let buffers = buffers.into_iter().map(Into::into).collect();
        let launches = launches.into_iter().map(Into::into).collect();
        v1::JobSpec { label, pool, card, module: Some(module), buffers, launches }.into()
    }
}

impl From<Buffer> for v1::JobBuffer {
    fn from(Buffer { name, nbytes, data, output, variable, dtype, shape }: Buffer) -> Self {
        let input = data.map(|data| Input::Data(Bytes::from_owner(data)));
        Self { name, bytes: nbytes, input, output, variable, dtype, shape }
    }
}

impl From<Launch> for v1::JobLaunch {
    fn from(Launch { kernel, grid, block, shared_bytes, cooperative, arguments }: Launch) -> Self {
        let (grid, block) = (Some(grid.into()), Some(block.into()));
        Self { kernel, grid, block, dynamic_shared_bytes: shared_bytes, arguments, cooperative }
    }
}

/// From the name of a field of `JobArgument`, its value, and the offset.
fn arguments(list: &Bound<'_, PyAny>) -> PyResult<Vec<v1::JobArgument>> {
    let argument = |(field, value, offset_bytes): (String, Bound<'_, PyAny>, u64)| {
        let value = match field.as_str() {
            "buffer" => Value::Buffer(value.extract()?),
            "integer" => Value::Integer(value.extract()?),
            "real" => Value::Real(value.extract()?),
            "i32" => Value::I32(value.extract()?),
            "u32" => Value::U32(value.extract()?),
            "i64" => Value::I64(value.extract()?),
            "u64" => Value::U64(value.extract()?),
            "f32" => Value::F32(value.extract()?),
            "f64" => Value::F64(value.extract()?),
            _ => Value::Raw(Bytes::copy_from_slice(value.extract()?)),
        };
        Ok(v1::JobArgument { value: Some(value), offset_bytes })
    };
    list.extract::<Vec<_>>()?.into_iter().map(argument).collect()
}

#[pyclass(module = "simgpu._native")]
pub struct JobWatch(pub simgpu::JobWatch);

#[pymethods]
impl JobWatch {
    fn changed<'py>(&mut self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        wait(py, self.0.changed())?.map(|job| record(py, "Job", &job)).transpose()
    }
}
