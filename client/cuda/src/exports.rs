//! Turns Rust functions into C entry points, and lets a face find them by name.
//!
//! A function takes a [`Call`] and then C's arguments, and is listed in its module's [`exports!`].

use std::any::type_name;
use std::ffi::{CStr, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use simgpu::{CudaCode, Result};

use crate::runtime::{self, Call};

/// A function's name, and its entry point for each kind of call.
pub(crate) type Export = (&'static str, fn(Call) -> *const c_void);

/// Lists a module's functions. One named `NAME_abi12` or `NAME_abi13` serves as `NAME` in that version alone.
macro_rules! exports {
    ($($function:ident),* $(,)?) => {
        pub(super) const EXPORTS: &[$crate::exports::Export] =
            &[$((stringify!($function), |call| $crate::exports::Function::entry($function, call))),*];
    };
}
pub(crate) use exports;

/// What a function gives its C caller.
pub(crate) trait Outcome {
    type C;
    fn to_c(outcome: Result<Self>, function: &str) -> Self::C
    where
        Self: Sized;
}

/// A `cudaError_t`, which also becomes the thread's last error.
impl Outcome for Result<()> {
    type C = u32;

    fn to_c(outcome: Result<Self>, function: &str) -> u32 {
        outcome.flatten().map_or_else(|error| runtime::failed(function, &error), |()| 0)
    }
}

/// Any other value, as it is. A panic gives zeroes.
pub(crate) struct Plain<T>(pub T);

impl<T: Default> Outcome for Plain<T> {
    type C = T;

    fn to_c(outcome: Result<Self>, _: &str) -> T {
        outcome.map(|Plain(value)| value).unwrap_or_default()
    }
}

pub(crate) trait Function<Arguments> {
    fn entry(self, call: Call) -> *const c_void;
}

/// Implements [`Function`] for each number of arguments, from that given down to none.
macro_rules! implement_function {
    ($($value:ident: $type:ident),*) => {
        impl<F: Fn(Call, $($type),*) -> R + Copy, R: Outcome, $($type),*> Function<($($type,)*)> for F {
            fn entry(self, call: Call) -> *const c_void {
                extern "C" fn shim<const MAJOR: u32, const PER_THREAD: bool, F, R, $($type),*>(
                    $($value: $type),*
                ) -> R::C
                where
                    F: Fn(Call, $($type),*) -> R + Copy,
                    R: Outcome,
                {
                    const { assert!(size_of::<F>() == 0) };
                    // SAFETY: `F` has no bytes and is `Copy`, and `entry` was given one.
                    let function: F = unsafe { std::mem::zeroed() };
                    guard(type_name::<F>(), || function(Call { major: MAJOR, per_thread: PER_THREAD }, $($value),*))
                }
                match (call.major, call.per_thread) {
                    (12, false) => shim::<12, false, F, R, $($type),*> as _,
                    (12, true) => shim::<12, true, F, R, $($type),*> as _,
                    (_, false) => shim::<13, false, F, R, $($type),*> as _,
                    (_, true) => shim::<13, true, F, R, $($type),*> as _,
                }
            }
        }
        implement_function!(@fewer $($value: $type),*);
    };
    (@fewer) => {};
    (@fewer $first:ident: $First:ident $(, $value:ident: $type:ident)*) => { implement_function!($($value: $type),*); };
}
implement_function!(a: A, b: B, c: C, d: D, e: E, g: G, h: H, i: I, j: J, k: K, l: L);

/// No panic crosses into C.
fn guard<R: Outcome>(function: &str, body: impl FnOnce() -> R) -> R::C {
    let outcome = catch_unwind(AssertUnwindSafe(body));
    R::to_c(outcome.map_err(|_| CudaCode::Unknown.error("this is a bug in simgpu: please report it")), function)
}

/// The entry point for a public name, in the runtime of CUDA version `major`.
fn find(major: u32, name: &str) -> Option<*const c_void> {
    type Table = FxHashMap<(&'static str, Option<u32>), fn(Call) -> *const c_void>;
    static TABLE: LazyLock<Table> = LazyLock::new(|| {
        let key =
            |name: &'static str| name.split_once("_abi").map_or((name, None), |(name, abi)| (name, abi.parse().ok()));
        runtime::exports().map(|&(name, entry)| (key(name), entry)).collect()
    });
    let base = name.strip_suffix("_ptsz").or(name.strip_suffix("_ptds"));
    let (name, per_thread) = (base.unwrap_or(name), base.is_some());
    let entry = TABLE.get(&(name, Some(major))).or_else(|| TABLE.get(&(name, None)))?;
    Some(entry(Call { major, per_thread }))
}

/// The implementation of one of a face's functions, or null.
///
/// # Safety
///
/// `name` is a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn simgpu_cuda_find(face: u32, name: *const c_char) -> *const c_void {
    // SAFETY: the caller's promise.
    let name = unsafe { CStr::from_ptr(name) };
    name.to_str().ok().and_then(|name| find(face, name)).unwrap_or_default()
}

/// What a function with no implementation does.
///
/// # Safety
///
/// `name` is a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn simgpu_cuda_refuse(_face: u32, name: *const c_char) -> u32 {
    // SAFETY: the caller's promise.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    guard(&name, || Err(crate::report::unsupported(&name)))
}
