//! Launching kernels. What CUDA refuses at the call is refused here, without asking the daemon.

use std::any::TypeId;

use simgpu_proto::launch::validate;
use simgpu_proto::v1::{self, ParamKind};

use crate::{CachePreference, CudaCode, Device, Kernel, Op, Pod, Result, Stream};

/// The size of a grid or a block, made from `x`, `[x, y]` or `[x, y, z]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape(pub [u32; 3]);

impl From<u32> for Shape {
    fn from(x: u32) -> Self {
        Self([x, 1, 1])
    }
}

impl From<[u32; 2]> for Shape {
    fn from([x, y]: [u32; 2]) -> Self {
        Self([x, y, 1])
    }
}

impl From<[u32; 3]> for Shape {
    fn from(sizes: [u32; 3]) -> Self {
        Self(sizes)
    }
}

/// What CUDA C writes between `<<<` and `>>>`, but for the stream.
///
/// ```
/// use simgpu::{Launch, Shape};
///
/// // <<<dim3(40, 30), dim3(16, 16), 1024>>>
/// let launch = Launch::new([40, 30], [16, 16]).shared_bytes(1024);
/// assert_eq!(launch.grid, Shape([40, 30, 1]));
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Launch {
    /// Blocks in the grid.
    pub grid: Shape,
    /// Threads in each block.
    pub block: Shape,
    /// The size of the block's `extern __shared__` array.
    pub shared_bytes: u32,
    /// All blocks are resident together, and may call `grid.sync()`.
    pub cooperative: bool,
    /// How Fermi and Kepler divide their memory between shared memory and L1.
    pub cache: CachePreference,
    /// Whether Kepler's banks of shared memory are 8 bytes wide.
    pub wide_banks: bool,
}

impl Launch {
    /// A launch with no dynamic shared memory.
    pub fn new(grid: impl Into<Shape>, block: impl Into<Shape>) -> Self {
        let (cache, wide_banks) = Default::default();
        Self { grid: grid.into(), block: block.into(), shared_bytes: 0, cooperative: false, cache, wide_banks }
    }

    /// Sets what `cudaFuncSetCacheConfig` does. It changes occupancy, counters and modelled time.
    pub fn cache(self, cache: CachePreference) -> Self {
        Self { cache, ..self }
    }

    /// Sets what `cudaFuncSetSharedMemConfig` does. It changes counters and modelled time.
    pub fn wide_banks(self, wide_banks: bool) -> Self {
        Self { wide_banks, ..self }
    }

    /// Sets the size of the block's `extern __shared__` array.
    pub fn shared_bytes(self, shared_bytes: u32) -> Self {
        Self { shared_bytes, ..self }
    }

    /// Says whether all blocks must be resident together.
    pub fn cooperative(self, cooperative: bool) -> Self {
        Self { cooperative, ..self }
    }
}

/// A kernel's argument: a number or other [`Pod`] value, or a [`Buffer`](crate::Buffer) for a pointer.
///
/// A kernel cannot reach this process's memory, so that is no argument:
///
/// ```compile_fail,E0277
/// # use simgpu::{Kernel, Launch, Stream};
/// fn misuse(stream: &Stream, kernel: &Kernel, values: Vec<f32>) {
///     let _ = stream.launch(kernel, Launch::new(1, 32), &[&values]);
/// }
/// ```
pub trait Argument: Sync {
    /// The value as a kernel on `device` sees it.
    fn bytes(&self, device: &Device) -> Result<&[u8]>;

    /// The kind of parameter that would misread it, though the size were right.
    #[doc(hidden)]
    fn misread_by(&self) -> Option<ParamKind> {
        None
    }
}

impl<T: Pod + Sync> Argument for T {
    fn bytes(&self, _: &Device) -> Result<&[u8]> {
        Ok(bytemuck::bytes_of(self))
    }

    fn misread_by(&self) -> Option<ParamKind> {
        macro_rules! one_of {
            ($($number:ty)*) => { [$(TypeId::of::<$number>()),*].contains(&TypeId::of::<T>()) };
        }
        if one_of!(f32 f64) {
            Some(ParamKind::Integer)
        } else {
            one_of!(i32 u32 i64 u64 isize usize).then_some(ParamKind::Float)
        }
    }
}

impl Kernel {
    /// Fails as [`Stream::launch_packed`] would for a launch that the card does not allow.
    pub fn check(&self, launch: Launch, params: &[u8]) -> Result<()> {
        self.request(launch, params.to_vec()).map(drop)
    }

    /// A valid request, but for its handles.
    fn request(&self, launch: Launch, params: Vec<u8>) -> Result<v1::LaunchRequest> {
        let request = v1::LaunchRequest {
            kernel_index: self.index,
            grid: Some(launch.grid.0.into()),
            block: Some(launch.block.0.into()),
            dynamic_shared_bytes: launch.shared_bytes,
            params: params.into(),
            cooperative: launch.cooperative,
            cache: launch.cache.into(),
            wide_banks: launch.wide_banks,
            ..Default::default()
        };
        validate(self.module.device().properties(), self.info(), &request).map(|()| request)
    }
}

impl Stream {
    /// Queues a kernel, and does not wait for it.
    ///
    /// The arguments' number and sizes are checked, and so is an integer given for a float or the reverse.
    /// A [`TypedKernel`](crate::TypedKernel) has the compiler check more.
    pub fn launch(&self, kernel: &Kernel, launch: Launch, arguments: &[&dyn Argument]) -> impl Op<()> {
        self.session().op(async move { self.launch_packed(kernel, launch, self.pack(kernel, arguments)?).await })
    }

    /// Like [`Stream::launch`], with the arguments laid out as [`Kernel::info`] says.
    pub fn launch_packed(&self, kernel: &Kernel, launch: Launch, params: Vec<u8>) -> impl Op<()> {
        self.session().op(async move {
            let module = kernel.module.0.code.live_on(self.device(), "kernel")?;
            let request = v1::LaunchRequest { module, stream: self.place()?.1, ..kernel.request(launch, params)? };
            self.device().send(request).await
        })
    }

    fn pack(&self, kernel: &Kernel, arguments: &[&dyn Argument]) -> Result<Vec<u8>> {
        let v1::Kernel { name, params, param_bytes, .. } = kernel.info();
        let refuse = |why: String| CudaCode::InvalidValue.error(format!("cannot launch {name}: {why}"));
        if arguments.len() != params.len() {
            return Err(refuse(format!("it takes {} arguments, not {}", params.len(), arguments.len())));
        }
        let mut packed = vec![0; *param_bytes as usize];
        for (index, (argument, param)) in arguments.iter().zip(params).enumerate() {
            let bytes = argument.bytes(self.device())?;
            if bytes.len() != param.size as usize {
                let sizes = format!("has {} bytes, and its parameter has {}", bytes.len(), param.size);
                return Err(refuse(format!("argument {index} {sizes}")));
            }
            if argument.misread_by() == Some(param.kind()) {
                let (is, not) = if param.kind() == ParamKind::Float { ("is not", "is") } else { ("is", "is not") };
                return Err(refuse(format!("argument {index} {is} a floating-point number, and its parameter {not}")));
            }
            packed[param.offset as usize..][..bytes.len()].copy_from_slice(bytes);
        }
        Ok(packed)
    }
}
