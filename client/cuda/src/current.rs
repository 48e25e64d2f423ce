//! Each thread's current context, which both APIs share.
//!
//! A device has one set of streams, memory and code. A context that the driver API creates is a name for that device
//! and a list of what to destroy with the context.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, LazyLock};

use simgpu::{CudaCode, Error, Result};

use crate::state::handles::{self, Handles};
use crate::state::thread::THREAD;
use crate::state::{Context, Gpus};

pub static CREATED: LazyLock<Handles<Created>> = LazyLock::new(|| Handles::new("context"));

thread_local! {
    /// Zero for none. Like `THREAD`, these have no destructors.
    static CURRENT: Cell<usize> = const { Cell::new(0) };
    /// The current context is that of [`within`], and not the program's choice.
    static LENT: Cell<bool> = const { Cell::new(false) };
    static PUSHED_DOWN: RefCell<ManuallyDrop<Vec<usize>>> = const { RefCell::new(ManuallyDrop::new(Vec::new())) };
}

/// A device's primary context.
pub struct Primary {
    pub handle: usize,
    pub retains: AtomicU32,
    pub active: AtomicBool,
    /// The runtime API has used it, and so holds it whatever the driver API releases.
    pub held_by_runtime: AtomicBool,
}

/// A context from `cuCtxCreate`.
pub struct Created {
    pub device: &'static Context,
    pub flags: AtomicU32,
    /// For `cuCtxAttach` and `cuCtxDetach`.
    pub users: AtomicU32,
}

/// A live context of either kind.
pub enum Named {
    Primary(&'static Context),
    Created(Arc<Created>),
}

impl Default for Primary {
    fn default() -> Self {
        let (active, held_by_runtime, retains) = Default::default();
        Self { handle: handles::fresh(), retains, active, held_by_runtime }
    }
}

impl Primary {
    fn is_released(&self) -> bool {
        !self.active.load(Relaxed) && self.retains.load(Relaxed) == 0
    }

    pub fn deactivate(&self) {
        self.active.store(false, Relaxed);
        self.held_by_runtime.store(false, Relaxed);
    }
}

impl Named {
    pub fn device(&self) -> &'static Context {
        match self {
            Self::Primary(device) => device,
            Self::Created(created) => created.device,
        }
    }
}

pub fn no_context() -> Error {
    CudaCode::DeviceUninitialized.error("the thread has no current context")
}

pub fn named(handle: usize) -> Result<Named> {
    match Gpus::get()?.contexts.iter().find(|device| device.primary.handle == handle) {
        Some(device) => Ok(Named::Primary(device)),
        None if handle == 0 => Err(no_context()),
        None => CREATED.get(handle).map(Named::Created).map_err(|error| {
            let destroyed = handle == self::handle();
            (if destroyed { CudaCode::ContextIsDestroyed } else { CudaCode::DeviceUninitialized }).error(error.message)
        }),
    }
}

pub fn handle() -> usize {
    CURRENT.get()
}

/// The device of the current context.
pub fn device() -> Result<&'static Context> {
    match named(handle())? {
        Named::Primary(device) if device.primary.is_released() && !LENT.get() => {
            Err(CudaCode::ContextIsDestroyed.error("the current context is a primary one that has been released"))
        }
        context => Ok(context.device()),
    }
}

/// The same for the runtime API, which falls back on the primary context of the thread's device.
pub fn device_or_primary() -> Result<&'static Context> {
    let device = Gpus::get()?.context(THREAD.with(|thread| thread.device.get()))?;
    if handle() == 0 || (handle() == device.primary.handle && !device.primary.held_by_runtime.load(Relaxed)) {
        select_primary(device);
    }
    Ok(device)
}

/// What `cudaSetDevice` does.
pub fn select_primary(device: &'static Context) {
    device.primary.active.store(true, Relaxed);
    device.primary.held_by_runtime.store(true, Relaxed);
    replace(device.primary.handle);
}

/// Replaces the top of the thread's stack.
pub fn replace(handle: usize) {
    CURRENT.set(handle);
    if let Ok(context) = named(handle) {
        THREAD.with(|thread| thread.device.set(context.device().ordinal));
    }
}

pub fn push(handle: usize) {
    if self::handle() != 0 {
        PUSHED_DOWN.with_borrow_mut(|stack| stack.push(self::handle()));
    }
    replace(handle);
}

/// Gives the context that was current, or zero.
pub fn pop() -> usize {
    let popped = handle();
    replace(PUSHED_DOWN.with_borrow_mut(|stack| {
        let below = stack.pop().unwrap_or(0);
        stack.shrink_to_fit();
        below
    }));
    popped
}

/// Runs `body` with a context current.
pub fn within<T>(handle: usize, body: impl FnOnce() -> Result<T>) -> Result<T> {
    named(handle)?;
    let (before, device) = (self::handle(), THREAD.with(|thread| thread.device.get()));
    replace(handle);
    let was_lent = LENT.replace(true);
    let outcome = body();
    LENT.set(was_lent);
    CURRENT.set(before);
    THREAD.with(|thread| thread.device.set(device));
    outcome
}

/// Null means the current context.
pub fn or_current(handle: usize) -> usize {
    if handle == 0 { self::handle() } else { handle }
}
