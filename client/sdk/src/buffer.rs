//! Typed device memory.

use std::marker::PhantomData;

use simgpu_proto::v1;

use crate::device::Owned;
use crate::{Argument, CudaCode, Device, MemoryKind, Module, Op, Pod, Region, Result, Stream};

/// `len` values of `T` in a device's memory. Dropping it frees them once the work queued so far is done.
///
/// Its values are plain data, so nothing that points into this process can reach a device:
///
/// ```compile_fail,E0277
/// fn misuse(device: &simgpu::Device) {
///     let _ = device.upload(&[String::from("text")]);
/// }
/// ```
///
/// Copies keep to its type:
///
/// ```compile_fail,E0308
/// fn misuse(floats: &simgpu::Buffer<f32>) {
///     let _ = floats.write(&[1.0_f64]);
/// }
/// ```
///
/// It cannot be freed while a copy that was made from it has yet to run:
///
/// ```compile_fail,E0505
/// # use simgpu::Op;
/// fn misuse(buffer: simgpu::Buffer<f32>) {
///     let read = buffer.to_vec();
///     drop(buffer);
///     let _ = read.wait();
/// }
/// ```
pub struct Buffer<T> {
    memory: Owned,
    len: usize,
    /// Keeps a variable's module loaded.
    module: Option<Module>,
    element: PhantomData<T>,
}

impl Device {
    /// Allocates `len` values, all zero.
    pub fn alloc<T: Pod + Send + Sync>(&self, len: usize) -> impl Op<Buffer<T>> {
        self.session.op(async move {
            let buffer = self.alloc_as::<T>(MemoryKind::Unspecified, len).await?;
            // The checker must see these zeroes written, before any stream can read them.
            if self.session.observe().check {
                let (address, bytes) = (buffer.address(), (len * size_of::<T>()) as u64);
                self.session
                    .call(v1::MemsetRequest { device: self.index, address, bytes, ..Default::default() })
                    .await?;
                self.default_stream().synchronize().await?;
            }
            Ok(buffer)
        })
    }

    /// Allocates `len` values of managed, pinned or plain device memory, all zero.
    /// The checker takes plain memory from here to be uninitialised, as that of `cudaMalloc` is.
    pub fn alloc_as<T: Pod + Send + Sync>(&self, kind: MemoryKind, len: usize) -> impl Op<Buffer<T>> {
        self.session.op(async move {
            let bytes = len.saturating_mul(size_of::<T>()) as u64;
            let request = v1::MallocRequest { device: self.index, bytes, kind: kind.into() };
            let free = |address| v1::FreeRequest { address }.into();
            let (memory, _) = self.create(request, |response| response.address, free).await?;
            Ok(Buffer { memory, len, module: None, element: PhantomData })
        })
    }

    /// Allocates a buffer and copies `values` to it.
    pub fn upload<T: Pod + Send + Sync>(&self, values: &[T]) -> impl Op<Buffer<T>> {
        self.session.op(async {
            let buffer = self.alloc_as(MemoryKind::Unspecified, values.len()).await?;
            buffer.write(values).await?;
            Ok(buffer)
        })
    }
}

impl Module {
    /// A [variable](Module::variable) as a buffer, which keeps the module loaded.
    ///
    /// ```no_run
    /// # use simgpu::Op;
    /// # fn example(module: &simgpu::Module) -> simgpu::Result<()> {
    /// // __constant__ float weights[3];
    /// module.global::<f32>("weights")?.write(&[0.25, 0.5, 0.25]).wait()
    /// # }
    /// ```
    pub fn global<T: Pod + Send + Sync>(&self, name: &str) -> Result<Buffer<T>> {
        let (region, size) = (self.variable(name)?, size_of::<T>());
        if region.bytes().checked_rem(size) != Some(0) {
            let why = format!("{name} has {} bytes, which is no whole number of values of {size}", region.bytes());
            return Err(CudaCode::InvalidValue.error(why));
        }
        let memory = self.0.code.part(region.address);
        Ok(Buffer { memory, len: region.bytes() / size, module: Some(self.clone()), element: PhantomData })
    }
}

impl<T: Pod + Send + Sync> Buffer<T> {
    /// How many values it holds.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The device address of the first value.
    pub fn address(&self) -> u64 {
        self.memory.handle
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        &self.memory.device
    }

    /// Replaces all its values, on the default stream, and waits until they are there.
    pub fn write(&self, values: &[T]) -> impl Op<()> {
        self.device().session.op(async {
            self.check_len(values.len())?;
            let stream = self.device().default_stream();
            stream.write(self, 0, values).await?;
            stream.synchronize().await
        })
    }

    /// Reads all its values, after the work on the default stream.
    pub fn to_vec(&self) -> impl Op<Vec<T>> {
        self.device().session.op(async {
            let mut values = vec![T::zeroed(); self.len];
            self.device().default_stream().read(self, 0, &mut values).await?;
            Ok(values)
        })
    }

    /// Frees it as dropping would, but waits for that and reports failure. It is then empty.
    pub fn free(&mut self) -> impl Op<()> {
        let Self { memory, len, module, .. } = self;
        let live = memory.live();
        let Owned { device, handle, .. } = memory;
        device.session.op(async {
            (*handle, *len) = (0, 0);
            if module.take().is_some() {
                return Ok(());
            }
            device.session.call(v1::FreeRequest { address: live? }).await.map(drop)
        })
    }

    fn check_len(&self, len: usize) -> Result<()> {
        if len == self.len {
            return Ok(());
        }
        Err(CudaCode::InvalidValue.error(format!("cannot copy {len} values to a buffer of {}", self.len)))
    }

    fn region(&self, stream: &Stream, offset: usize, len: usize) -> Result<Region> {
        if offset.checked_add(len).is_none_or(|end| end > self.len) {
            let why = format!("{len} values from offset {offset} do not fit in a buffer of {}", self.len);
            return Err(CudaCode::InvalidValue.error(why));
        }
        let address = self.memory.live_beside(stream.device())? + (offset * size_of::<T>()) as u64;
        Ok(Region::linear(address, len * size_of::<T>()))
    }
}

impl<T: Sync> Argument for Buffer<T> {
    fn bytes(&self, device: &Device) -> Result<&[u8]> {
        self.memory.live_beside(device)?;
        Ok(bytemuck::bytes_of(&self.memory.handle))
    }

    fn misread_by(&self) -> Option<v1::ParamKind> {
        Some(v1::ParamKind::Float)
    }
}

impl Stream {
    /// Queues a copy of `values` to `buffer`, from index `offset` on. `values` is read before this returns.
    pub fn write<T: Pod + Send + Sync>(&self, buffer: &Buffer<T>, offset: usize, values: &[T]) -> impl Op<()> {
        self.session().op(async move {
            self.write_region(buffer.region(self, offset, values.len())?, bytemuck::cast_slice(values)).await
        })
    }

    /// Fills `values` from `buffer`, from index `offset` on, once the stream's earlier work is done.
    pub fn read<T: Pod + Send + Sync>(&self, buffer: &Buffer<T>, offset: usize, values: &mut [T]) -> impl Op<()> {
        self.session().op(async move {
            self.read_region(buffer.region(self, offset, values.len())?, bytemuck::cast_slice_mut(values)).await
        })
    }

    /// Queues a copy between buffers of one length, which may be on different devices.
    pub fn copy<T: Pod + Send + Sync>(&self, to: &Buffer<T>, from: &Buffer<T>) -> impl Op<()> {
        self.session().op(async move {
            to.check_len(from.len)?;
            self.copy_region(to.region(self, 0, to.len)?, from.region(self, 0, from.len)?).await
        })
    }

    /// Queues a fill of every byte of `buffer`.
    pub fn memset<T: Pod + Send + Sync>(&self, buffer: &Buffer<T>, byte: u8) -> impl Op<()> {
        self.session().op(async move { self.fill_region(buffer.region(self, 0, buffer.len)?, &[byte]).await })
    }
}
