//! The protocol's messages as dictionaries, from which the package makes its dataclasses.

use std::sync::LazyLock;

use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, Kind, ReflectMessage, Value};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use simgpu::proto::{DESCRIPTORS, v1};

pub type Record<'py> = PyResult<Bound<'py, PyAny>>;

static POOL: LazyLock<DescriptorPool> = LazyLock::new(|| DescriptorPool::decode(DESCRIPTORS).expect("they were built"));

/// `name` is that of `message`'s type.
pub fn record<'py>(py: Python<'py>, name: &str, message: &impl Message) -> Record<'py> {
    let mut dynamic = DynamicMessage::new(POOL.get_message_by_name(&format!("simgpu.v1.{name}")).expect("it exists"));
    dynamic.transcode_from(message).expect("it is of that type");
    fields(py, &dynamic)
}

fn fields<'py>(py: Python<'py>, message: &DynamicMessage) -> Record<'py> {
    if message.descriptor().name() == "Dim3" {
        let [x, y, z] = message.transcode_to::<v1::Dim3>().expect("it is one").into();
        return (x, y, z).into_bound_py_any(py);
    }
    let dictionary = PyDict::new(py);
    for field in message.descriptor().fields() {
        let present = !field.supports_presence() || message.has_field(&field);
        let value = present.then(|| convert(py, &field.kind(), &message.get_field(&field)));
        dictionary.set_item(field.name(), value.transpose()?)?;
    }
    Ok(dictionary.into_any())
}

fn convert<'py>(py: Python<'py>, kind: &Kind, value: &Value) -> Record<'py> {
    match value {
        Value::Bool(value) => value.into_bound_py_any(py),
        Value::I32(value) => value.into_bound_py_any(py),
        Value::I64(value) => value.into_bound_py_any(py),
        Value::U32(value) => value.into_bound_py_any(py),
        Value::U64(value) => value.into_bound_py_any(py),
        Value::F32(value) => value.into_bound_py_any(py),
        Value::F64(value) => value.into_bound_py_any(py),
        Value::String(value) => value.into_bound_py_any(py),
        Value::Bytes(value) => value[..].into_bound_py_any(py),
        Value::EnumNumber(number) => word(kind, *number).into_bound_py_any(py),
        Value::Message(message) => fields(py, message),
        Value::List(values) => {
            let values = values.iter().map(|value| convert(py, kind, value)).collect::<PyResult<Vec<_>>>()?;
            PyTuple::new(py, values).map(Bound::into_any)
        }
        Value::Map(_) => unreachable!("the protocol has no maps"),
    }
}

/// `device_lost` for `INJECTED_FAULT_DEVICE_LOST`, and nothing for the unspecified value or one of a newer server.
fn word(kind: &Kind, number: i32) -> Option<String> {
    let values = kind.as_enum().filter(|_| number != 0)?;
    let (zero, value) = (values.get_value(0)?, values.get_value(number)?);
    Some(value.name().strip_prefix(zero.name().strip_suffix("UNSPECIFIED")?)?.to_lowercase())
}
