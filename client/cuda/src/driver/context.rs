//! Primary and created contexts, and each thread's stack of them.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use simgpu::{CudaCode, Result};

use super::copy::ordinal;
use super::owner;
use crate::abi::{In, Out, check_flags, invalid};
use crate::current::{self, CREATED, Created, Named, or_current};
use crate::exports::exports;
use crate::report::unsupported;
use crate::runtime::device::{cudaDeviceSynchronize, cudaGetDeviceFlags, set_flags};
use crate::runtime::{Call, peer};
use crate::state::{Context, Gpus, lock};

exports![
    cuDevicePrimaryCtxRetain,
    cuDevicePrimaryCtxRelease,
    cuDevicePrimaryCtxRelease_v2,
    cuDevicePrimaryCtxReset,
    cuDevicePrimaryCtxReset_v2,
    cuDevicePrimaryCtxSetFlags,
    cuDevicePrimaryCtxSetFlags_v2,
    cuDevicePrimaryCtxGetState,
    cuCtxCreate_v2,
    cuCtxCreate_v3,
    cuCtxCreate_v4,
    cuCtxDestroy,
    cuCtxDestroy_v2,
    cuCtxAttach,
    cuCtxDetach,
    cuCtxPushCurrent,
    cuCtxPushCurrent_v2,
    cuCtxPopCurrent,
    cuCtxPopCurrent_v2,
    cuCtxSetCurrent,
    cuCtxGetCurrent,
    cuCtxGetDevice_v2,
    cuCtxSynchronize_v2,
    cuCtxGetFlags,
    cuCtxSetFlags,
    cuCtxGetId,
    cuCtxGetApiVersion,
    cuCtxEnablePeerAccess,
    cuCtxDisablePeerAccess,
];

use self::{
    cuCtxDestroy as cuCtxDestroy_v2, cuCtxPopCurrent as cuCtxPopCurrent_v2, cuCtxPushCurrent as cuCtxPushCurrent_v2,
    cuDevicePrimaryCtxRelease as cuDevicePrimaryCtxRelease_v2, cuDevicePrimaryCtxReset as cuDevicePrimaryCtxReset_v2,
    cuDevicePrimaryCtxSetFlags as cuDevicePrimaryCtxSetFlags_v2,
};

const FLAGS: u32 = 0xff;

/// Lets a context's work finish, and destroys what it holds.
fn empty(call: Call, handle: usize) {
    // A fault is no obstacle to that.
    let _ = current::within(handle, || cudaDeviceSynchronize(call));
    owner::destroy_all(call, handle);
}

/// A fault and the limits are the device's, so they last until its last context goes.
fn reset_if_unused(device: &Context) -> Result<()> {
    let created = CREATED.find(|created| created.device.ordinal == device.ordinal);
    if created.is_some() || device.primary.active.load(Relaxed) { Ok(()) } else { Gpus::get()?.reset(device) }
}

fn cuDevicePrimaryCtxRetain(_: Call, context: Out<usize>, ordinal: i32) -> Result<()> {
    let primary = &Gpus::get()?.context(ordinal)?.primary;
    context.set(primary.handle)?;
    primary.retains.fetch_add(1, Relaxed);
    primary.active.store(true, Relaxed);
    Ok(())
}

fn cuDevicePrimaryCtxRelease(call: Call, ordinal: i32) -> Result<()> {
    let primary = &Gpus::get()?.context(ordinal)?.primary;
    match primary.retains.fetch_update(Relaxed, Relaxed, |retains| retains.checked_sub(1)) {
        Ok(1) if !primary.held_by_runtime.load(Relaxed) => cuDevicePrimaryCtxReset(call, ordinal),
        Ok(_) => Ok(()),
        Err(_) => Err(CudaCode::DeviceUninitialized.error("the primary context has not been retained")),
    }
}

fn cuDevicePrimaryCtxReset(call: Call, ordinal: i32) -> Result<()> {
    let device = Gpus::get()?.context(ordinal)?;
    empty(call, device.primary.handle);
    device.primary.deactivate();
    reset_if_unused(device)
}

fn cuDevicePrimaryCtxSetFlags(_: Call, ordinal: i32, flags: u32) -> Result<()> {
    set_flags(ordinal, flags)
}

fn cuDevicePrimaryCtxGetState(_: Call, ordinal: i32, flags: Out<u32>, active: Out<u32>) -> Result<()> {
    let device = Gpus::get()?.context(ordinal)?;
    flags.set(lock(&device.settings).flags)?;
    active.set(device.primary.active.load(Relaxed).into())
}

fn cuCtxCreate_v2(_: Call, context: Out<usize>, flags: u32, ordinal: i32) -> Result<()> {
    check_flags(flags, FLAGS)?;
    let created = Created { device: Gpus::get()?.context(ordinal)?, flags: flags.into(), users: AtomicU32::new(1) };
    context.set_with(|| {
        let handle = CREATED.insert(created);
        current::push(handle);
        Ok(handle)
    })
}

fn cuCtxCreate_v3(call: Call, context: Out<usize>, _: usize, affinities: i32, flags: u32, ordinal: i32) -> Result<()> {
    if affinities != 0 {
        return Err(unsupported("a context with an execution affinity"));
    }
    cuCtxCreate_v2(call, context, flags, ordinal)
}

/// `CUctxCreateParams`.
#[repr(C)]
pub struct CreateParams {
    pub affinities: usize,
    pub affinity_count: i32,
    pub graphics: usize,
}

fn cuCtxCreate_v4(call: Call, context: Out<usize>, params: In<CreateParams>, flags: u32, ordinal: i32) -> Result<()> {
    match params.get() {
        Ok(params) if params.graphics != 0 => Err(unsupported("a context that is shared with graphics")),
        Ok(params) => cuCtxCreate_v3(call, context, params.affinities, params.affinity_count, flags, ordinal),
        Err(_) => cuCtxCreate_v2(call, context, flags, ordinal),
    }
}

fn given(handle: usize) -> Result<usize> {
    if handle == 0 { Err(invalid("the context is null")) } else { Ok(handle) }
}

fn cuCtxDestroy(call: Call, handle: usize) -> Result<()> {
    let Named::Created(created) = current::named(given(handle)?)? else {
        return Err(CudaCode::DeviceUninitialized.error("a primary context is released, not destroyed"));
    };
    empty(call, handle);
    CREATED.remove(handle)?;
    if current::handle() == handle {
        current::pop();
    }
    reset_if_unused(created.device)
}

fn cuCtxAttach(_: Call, context: Out<usize>, flags: u32) -> Result<()> {
    check_flags(flags, 0)?;
    let named = current::named(current::handle())?;
    context.set(current::handle())?;
    if let Named::Created(created) = named {
        created.users.fetch_add(1, Relaxed);
    }
    Ok(())
}

fn cuCtxDetach(call: Call, handle: usize) -> Result<()> {
    match current::named(handle)? {
        Named::Created(created) if created.users.fetch_sub(1, Relaxed) == 1 => cuCtxDestroy(call, handle),
        _ => Ok(()),
    }
}

fn cuCtxPushCurrent(_: Call, handle: usize) -> Result<()> {
    current::named(given(handle)?).map(|_| current::push(handle))
}

fn cuCtxPopCurrent(_: Call, context: Out<usize>) -> Result<()> {
    let popped = current::pop();
    context.offer(popped);
    if popped == 0 { Err(current::no_context()) } else { Ok(()) }
}

fn cuCtxSetCurrent(_: Call, handle: usize) -> Result<()> {
    if handle == 0 {
        current::pop();
        return Ok(());
    }
    current::named(handle).map(|_| current::replace(handle))
}

fn cuCtxGetCurrent(_: Call, context: Out<usize>) -> Result<()> {
    context.set(current::handle())
}

fn cuCtxGetDevice_v2(_: Call, ordinal: Out<i32>, handle: usize) -> Result<()> {
    ordinal.set(current::named(or_current(handle))?.device().ordinal)
}

fn cuCtxSynchronize_v2(call: Call, handle: usize) -> Result<()> {
    current::within(or_current(handle), || cudaDeviceSynchronize(call))
}

fn cuCtxGetFlags(call: Call, flags: Out<u32>) -> Result<()> {
    match current::named(current::handle())? {
        Named::Primary(_) => cudaGetDeviceFlags(call, flags),
        Named::Created(created) => flags.set(created.flags.load(Relaxed)),
    }
}

fn cuCtxSetFlags(_: Call, flags: u32) -> Result<()> {
    match current::named(current::handle())? {
        Named::Primary(device) => set_flags(device.ordinal, flags),
        Named::Created(created) => check_flags(flags, FLAGS).map(|()| created.flags.store(flags, Relaxed)),
    }
}

/// A handle is never reused, so it serves.
fn cuCtxGetId(_: Call, handle: usize, id: Out<usize>) -> Result<()> {
    current::named(or_current(handle)).and_then(|_| id.set(or_current(handle)))
}

fn cuCtxGetApiVersion(_: Call, handle: usize, version: Out<u32>) -> Result<()> {
    /// Contexts last changed when addresses grew to 64 bits.
    const CUDA_3_2: u32 = 3020;
    current::named(or_current(handle)).and_then(|_| version.set(CUDA_3_2))
}

fn cuCtxEnablePeerAccess(call: Call, other: usize, flags: u32) -> Result<()> {
    peer::cudaDeviceEnablePeerAccess(call, ordinal(other)?, flags)
}

fn cuCtxDisablePeerAccess(call: Call, other: usize) -> Result<()> {
    peer::cudaDeviceDisablePeerAccess(call, ordinal(other)?)
}
