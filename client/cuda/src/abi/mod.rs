//! C's arguments as Rust types. Only a C caller can make a pointer type here, and CUDA's manual says what it must
//! point to, so their methods are safe.

#![allow(unsafe_code)]

pub mod attributes;
pub mod fatbin;
pub mod graph;
pub mod pool;
pub mod properties;
pub mod volume;

use std::ffi::{CStr, c_char};
use std::sync::atomic::AtomicU64;

use simgpu::proto::v1::Kernel;
use simgpu::{CudaCode, Error, Result};

pub fn invalid(why: impl Into<String>) -> Error {
    CudaCode::InvalidValue.error(why)
}

fn null() -> Error {
    invalid("a pointer argument is null")
}

/// Refuses flags other than those in `known`.
pub fn check_flags(flags: u32, known: u32) -> Result<()> {
    if flags & !known == 0 { Ok(()) } else { Err(invalid(format!("{flags:#x} holds unknown flags"))) }
}

/// Where a result goes.
#[repr(transparent)]
pub struct Out<T>(pub(crate) *mut T);

impl<T> Out<T> {
    /// What a caller passes for a result that it does not want.
    pub fn declined() -> Self {
        Self(std::ptr::null_mut())
    }

    pub fn set(&self, value: T) -> Result<()> {
        self.set_with(|| Ok(value))
    }

    /// Makes the value only if there is somewhere to put it.
    pub fn set_with(&self, make: impl FnOnce() -> Result<T>) -> Result<()> {
        if self.0.is_null() {
            return Err(null());
        }
        let value = make()?;
        // SAFETY: the caller passed room for a `T`.
        unsafe { self.0.write_unaligned(value) };
        Ok(())
    }

    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    /// Element `index` of an array that the caller says is longer than that.
    pub fn at(&self, index: usize) -> Self {
        Self(if self.0.is_null() { self.0 } else { self.0.wrapping_add(index) })
    }

    /// For an argument that is both read and written.
    pub fn get(&self) -> Result<T>
    where
        T: Copy,
    {
        In(self.0.cast_const()).get().copied()
    }

    /// For a result that the caller may decline.
    pub fn offer(&self, value: T) {
        let _ = self.set(value);
    }
}

impl<T: Default> Out<T> {
    /// Gives what `function`, which takes C's arguments, would give a C caller.
    pub fn catch(function: impl FnOnce(Self) -> Result<()>) -> Result<T> {
        let mut value = T::default();
        function(Self(&raw mut value)).map(|()| value)
    }
}

impl Out<u64> {
    /// The pointer through which a program uses a `__managed__` variable, which lasts while its binary is registered.
    pub fn lasting(self) -> Result<&'static AtomicU64> {
        // SAFETY: it is a static pointer that only the runtime writes.
        self.get().map(|_| unsafe { AtomicU64::from_ptr(self.0) })
    }
}

impl Out<u8> {
    /// Writes as much of `text` as fits in `room` bytes with its NUL, and gives the length written.
    pub fn set_text(&self, text: &str, room: usize) -> Result<usize> {
        let length = room.checked_sub(1).ok_or_else(|| invalid("there is no room for a string"))?.min(text.len());
        self.set_bytes(&[&text.as_bytes()[..length], &[0]].concat()).map(|()| length)
    }

    /// For a result whose size depends on CUDA's version or on another argument.
    pub fn set_bytes(&self, bytes: &[u8]) -> Result<()> {
        if self.0.is_null() {
            return Err(null());
        }
        // SAFETY: the caller passed room for the result.
        unsafe { self.0.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }
}

/// One value that the caller passes by address, or several.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct In<T>(pub(crate) *const T);

impl<T> In<T> {
    /// Lets `function`, which takes C's arguments, read `values`.
    pub fn lend<R>(values: &[T], function: impl FnOnce(Self) -> R) -> R {
        function(Self(values.as_ptr()))
    }

    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    pub fn get(&self) -> Result<&T> {
        Ok(&self.slice(1)?[0])
    }

    /// `len` is the length that the caller gave, or that CUDA's rules imply.
    pub fn slice(&self, len: usize) -> Result<&[T]> {
        match (len, self.0.is_null()) {
            (0, _) => Ok(&[]),
            (_, true) => Err(null()),
            // SAFETY: the caller passed that many.
            (_, false) => Ok(unsafe { std::slice::from_raw_parts(self.0, len) }),
        }
    }
}

impl In<c_char> {
    pub fn text(&self) -> Result<String> {
        // SAFETY: the caller passed a C string.
        Ok(unsafe { CStr::from_ptr(self.get().map(|_| self.0)?) }.to_string_lossy().into_owned())
    }
}

/// A launch's `void **args`: the address of each argument.
pub type Arguments = In<In<u8>>;

impl Arguments {
    pub fn pack(&self, kernel: &Kernel) -> Result<Vec<u8>> {
        let mut packed = vec![0; kernel.param_bytes as usize];
        for (argument, param) in self.slice(kernel.params.len())?.iter().zip(&kernel.params) {
            let bytes = argument.slice(param.size as usize)?;
            packed[param.offset as usize..][..bytes.len()].copy_from_slice(bytes);
        }
        Ok(packed)
    }
}

/// An address on the host or on a device, as a copy or a memset takes it.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Pointer(u64);

impl Pointer {
    /// `address` is one that a device allocation gave, so no copy takes it for the host's.
    pub fn on_device(address: u64) -> Self {
        Self(address)
    }

    pub fn address(self) -> u64 {
        self.0
    }

    /// A place further into the memory that the caller described.
    pub fn offset(self, bytes: usize) -> Self {
        Self(self.0.saturating_add(bytes as u64))
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Dim3(pub [u32; 3]);

/// `cudaFuncAttributes`.
#[derive(Default)]
#[repr(C)]
pub struct FuncAttributes {
    pub shared_bytes: usize,
    pub constant_bytes: usize,
    pub local_bytes: usize,
    pub max_threads_per_block: u32,
    pub registers: u32,
    pub ptx_version: u32,
    pub binary_version: u32,
    pub cache_mode_ca: u32,
    pub max_dynamic_shared_bytes: u32,
    pub preferred_carveout: i32,
    /// Settings for clusters, and reserved space.
    pub rest: [u32; 22],
}

/// `cudaLaunchConfig_t`.
#[repr(C)]
pub struct LaunchConfig {
    pub grid: Dim3,
    pub block: Dim3,
    pub shared_bytes: usize,
    pub stream: usize,
    pub attributes: In<LaunchAttribute>,
    pub attribute_count: u32,
}

/// `cudaLaunchAttribute`.
#[repr(C)]
pub struct LaunchAttribute {
    pub id: u32,
    padding: u32,
    pub value: [u32; 16],
}

/// `cudaChannelFormatDesc`: the bits of x, y, z and w, then their kind.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ChannelFormat(pub [i32; 5]);
