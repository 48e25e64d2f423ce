//! Building a job.

use std::any::TypeId;
use std::marker::PhantomData;

use simgpu_proto::v1::job_argument::Value;
use simgpu_proto::v1::job_buffer::Input;
use simgpu_proto::{Bytes, v1};

use crate::{Launch, Pod};

/// What a job is to do: a module, buffers, and launches that run in order on one device.
///
/// [`Client::submit_job`](crate::Client::submit_job) reports its mistakes. One can also be made from the protocol's
/// own message, whose buffers may then hold data of any size.
#[derive(Clone, Debug)]
pub struct JobSpec {
    pub(super) spec: v1::JobSpec,
    pub(super) key: String,
}

impl From<v1::JobSpec> for JobSpec {
    fn from(spec: v1::JobSpec) -> Self {
        Self { spec, key: String::new() }
    }
}

impl JobSpec {
    /// Starts a job whose kernels are in this PTX text or fat binary.
    pub fn new(module: impl AsRef<[u8]>) -> Self {
        let module = v1::JobModule { images: vec![Bytes::copy_from_slice(module.as_ref())], ..Default::default() };
        v1::JobSpec { module: Some(module), ..Default::default() }.into()
    }

    /// Sets what lists show for the job.
    pub fn label(mut self, label: impl Into<String>) -> Self {
        self.spec.label = label.into();
        self
    }

    /// Runs it in this pool.
    pub fn pool(mut self, pool: impl Into<String>) -> Self {
        self.spec.pool = pool.into();
        self
    }

    /// Runs it on this kind of card, such as `k20x`.
    pub fn card(mut self, card: impl Into<String>) -> Self {
        self.spec.card = card.into();
        self
    }

    /// While the tenant has a job with this key, submitting the same again gives that job, and any other is an error.
    pub fn idempotency_key(mut self, key: impl Into<String>) -> Self {
        self.key = key.into();
        self
    }

    /// Adds a buffer that starts with `values`.
    pub fn input<T: Pod>(&mut self, name: &str, values: &[T]) -> JobBuffer<T> {
        self.add(name, values.len(), filled(values))
    }

    /// Adds a buffer of `len` zeroes, which is kept when the job ends.
    pub fn output<T: Pod>(&mut self, name: &str, len: usize) -> JobBuffer<T> {
        self.add(name, len, v1::JobBuffer { output: true, ..Default::default() })
    }

    /// Adds a buffer that starts with `values`, and is kept when the job ends.
    pub fn input_output<T: Pod>(&mut self, name: &str, values: &[T]) -> JobBuffer<T> {
        self.add(name, values.len(), v1::JobBuffer { output: true, ..filled(values) })
    }

    /// Adds a buffer of `len` zeroes, for the launches alone.
    pub fn scratch<T: Pod>(&mut self, name: &str, len: usize) -> JobBuffer<T> {
        self.add(name, len, v1::JobBuffer::default())
    }

    /// Fills the module's `__device__` or `__constant__` variable of this name before the first launch.
    pub fn variable<T: Pod>(&mut self, name: &str, values: &[T]) -> JobBuffer<T> {
        self.add(name, values.len(), v1::JobBuffer { variable: true, ..filled(values) })
    }

    /// Adds a launch of the kernel with this name in the PTX or, if only one has it, in C++.
    pub fn launch(&mut self, kernel: &str, launch: Launch, arguments: &[&dyn JobArgument]) -> &mut Self {
        self.spec.launches.push(v1::JobLaunch {
            kernel: kernel.to_owned(),
            grid: Some(launch.grid.0.into()),
            block: Some(launch.block.0.into()),
            dynamic_shared_bytes: launch.shared_bytes,
            arguments: arguments.iter().map(|argument| argument.encode()).collect(),
            cooperative: launch.cooperative,
        });
        self
    }

    fn add<T: Pod>(&mut self, name: &str, len: usize, rest: v1::JobBuffer) -> JobBuffer<T> {
        let bytes = len.saturating_mul(size_of::<T>()) as u64;
        let (dtype, shape) = dtype::<T>().map(|dtype| (dtype.to_owned(), vec![len as u64])).unwrap_or_default();
        self.spec.buffers.push(v1::JobBuffer { name: name.to_owned(), bytes, dtype, shape, ..rest });
        JobBuffer::named(name)
    }
}

fn filled<T: Pod>(values: &[T]) -> v1::JobBuffer {
    let data = Bytes::copy_from_slice(bytemuck::cast_slice(values));
    v1::JobBuffer { input: Some(Input::Data(data)), ..Default::default() }
}

/// NumPy's name for `T`, if it is a plain number.
pub(super) fn dtype<T: Pod>() -> Option<&'static str> {
    macro_rules! table {
        ($($number:ty = $name:literal)*) => { [$((TypeId::of::<$number>(), $name)),*] };
    }
    let names = table! {
        i8 = "|i1" i16 = "<i2" i32 = "<i4" i64 = "<i8"
        u8 = "|u1" u16 = "<u2" u32 = "<u4" u64 = "<u8"
        f32 = "<f4" f64 = "<f8"
    };
    names.into_iter().find(|(number, _)| *number == TypeId::of::<T>()).map(|(_, name)| name)
}

/// Names a job's buffer of `T`, as a kernel's argument or to [fetch](crate::Client::job_output) it.
#[derive(Clone, Debug)]
pub struct JobBuffer<T> {
    pub(super) name: String,
    pub(super) offset_bytes: u64,
    element: PhantomData<T>,
}

impl<T> JobBuffer<T> {
    /// The buffer with this name, for a program other than the one that submitted the job.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), offset_bytes: 0, element: PhantomData }
    }

    /// The part that starts `elements` further on.
    pub fn offset(&self, elements: usize) -> Self {
        let offset_bytes = self.offset_bytes.saturating_add(elements.saturating_mul(size_of::<T>()) as u64);
        Self { offset_bytes, ..Self::named(&self.name) }
    }
}

/// An argument of a job's launch: a number or other [`Pod`] value, or a [`JobBuffer`] for a pointer.
pub trait JobArgument {
    /// The argument as the protocol has it.
    fn encode(&self) -> v1::JobArgument;
}

impl<T: Pod> JobArgument for T {
    fn encode(&self) -> v1::JobArgument {
        v1::JobArgument { value: Some(Value::Raw(Bytes::copy_from_slice(bytemuck::bytes_of(self)))), offset_bytes: 0 }
    }
}

impl<T> JobArgument for JobBuffer<T> {
    fn encode(&self) -> v1::JobArgument {
        v1::JobArgument { value: Some(Value::Buffer(self.name.clone())), offset_bytes: self.offset_bytes }
    }
}
