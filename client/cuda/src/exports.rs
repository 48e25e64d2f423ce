//! Turns Rust functions into C entry points, and lets a face find them by name.
//!
//! A function takes a [`Call`] and then C's arguments, and is listed in its module's [`exports!`].

#![allow(unsafe_code)]

use std::any::type_name;
use std::ffi::{CStr, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use simgpu::{CudaCode, Result};

use crate::driver;
use crate::runtime::{self, Call};

/// The number of the face `libcuda.so.1`. That of a runtime is its version of CUDA.
const DRIVER: u32 = 1;

fn call_through(face: u32, per_thread: bool) -> Call {
    Call { major: if face == DRIVER { 13 } else { face }, per_thread, driver: face == DRIVER }
}

/// Gives a function's entry point for each kind of call.
type Entries = fn(Call) -> *const c_void;

/// A function's name, and its entry points.
pub(crate) type Export = (&'static str, Entries);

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
    fn to_c(outcome: Result<Self>, call: Call, function: &str) -> Self::C
    where
        Self: Sized;
}

/// A `CUresult`, or a `cudaError_t`, which also becomes the thread's last error.
impl Outcome for Result<()> {
    type C = u32;

    fn to_c(outcome: Result<Self>, call: Call, function: &str) -> u32 {
        let failed = if call.driver { driver::failed } else { runtime::failed };
        outcome.flatten().map_or_else(|error| failed(function, &error), |()| 0)
    }
}

/// Any other value, as it is. A panic gives zeroes.
pub(crate) struct Plain<T>(pub T);

impl<T: Default> Outcome for Plain<T> {
    type C = T;

    fn to_c(outcome: Result<Self>, _: Call, _: &str) -> T {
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
                extern "C" fn shim<const FACE: u32, const PER_THREAD: bool, F, R, $($type),*>(
                    $($value: $type),*
                ) -> R::C
                where
                    F: Fn(Call, $($type),*) -> R + Copy,
                    R: Outcome,
                {
                    const { assert!(size_of::<F>() == 0) };
                    // SAFETY: `F` has no bytes and is `Copy`, and `entry` was given one.
                    let function: F = unsafe { std::mem::zeroed() };
                    let call = call_through(FACE, PER_THREAD);
                    guard(call, type_name::<F>(), || function(call, $($value),*))
                }
                match (call.major, call.per_thread) {
                    (_, false) if call.driver => shim::<DRIVER, false, F, R, $($type),*> as _,
                    (_, true) if call.driver => shim::<DRIVER, true, F, R, $($type),*> as _,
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
fn guard<R: Outcome>(call: Call, function: &str, body: impl FnOnce() -> R) -> R::C {
    if call.driver
        && let Err(error) = driver::admit(function)
    {
        return R::to_c(Err(error), call, function);
    }
    let outcome = catch_unwind(AssertUnwindSafe(body));
    R::to_c(outcome.map_err(|_| CudaCode::Unknown.error("this is a bug in simgpu: please report it")), call, function)
}

/// The entry point for one of a face's public names.
fn find(face: u32, name: &str) -> Option<*const c_void> {
    static TABLE: LazyLock<FxHashMap<&str, Entries>> = LazyLock::new(|| {
        runtime::exports().chain(driver::exports()).chain(crate::texture::exports()).copied().collect()
    });
    static SAME: LazyLock<FxHashMap<String, String>> = LazyLock::new(|| driver::same().collect());
    let base = name.strip_suffix("_ptsz").or(name.strip_suffix("_ptds"));
    let call = call_through(face, base.is_some());
    let name = base.unwrap_or(name);
    let name = if call.driver { SAME.get(name).map_or(name, String::as_str) } else { name };
    let entry = TABLE.get(&*format!("{name}_abi{}", call.major)).or_else(|| TABLE.get(name))?;
    Some(entry(call))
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
unsafe extern "C" fn simgpu_cuda_refuse(face: u32, name: *const c_char) -> u32 {
    // SAFETY: the caller's promise.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    guard(call_through(face, false), &name, || Err(crate::report::unsupported(&name)))
}
