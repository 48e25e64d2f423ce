//! One simulated GPU.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use simgpu_proto::v1::{self, command};

use crate::{CudaCode, DeviceProperties, Limit, Op, Result, Session};

/// One of a session's devices. Clones name the same one.
#[derive(Clone)]
pub struct Device {
    pub(crate) session: Session,
    pub(crate) index: u32,
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index && Arc::ptr_eq(&self.session.0, &other.session.0)
    }
}

impl Device {
    pub(crate) fn new(session: Session, index: u32) -> Self {
        Self { session, index }
    }

    /// The session that the device belongs to.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// The device's place in its session.
    pub fn index(&self) -> u32 {
        self.index
    }

    /// The card's name and limits. This does not ask the daemon.
    pub fn properties(&self) -> &DeviceProperties {
        &self.session.0.info.devices[self.index as usize]
    }

    /// Fails if a kernel is known to have faulted, or the connection is lost. This does not ask the daemon.
    pub fn check(&self) -> Result<()> {
        self.session.link().check(self.index)
    }

    /// The card's free and total memory.
    pub fn memory_info(&self) -> impl Op<v1::GetMemoryInfoResponse> {
        self.session.call(v1::GetMemoryInfoRequest { device: self.index })
    }

    /// Waits for the work on all the device's streams.
    pub fn synchronize(&self) -> impl Op<()> {
        self.session.synchronize(v1::SynchronizeDeviceRequest { device: self.index })
    }

    /// Stops the device's work and clears a fault. Its buffers, modules, streams and events become invalid.
    pub fn reset(&self) -> impl Op<()> {
        self.session.op(async {
            self.session.0.resets[self.index as usize].fetch_add(1, Relaxed);
            self.session.call(v1::ResetDeviceRequest { device: self.index }).await?;
            self.session.link().forget_fault(self.index);
            // Work that the reset dropped is no failure of what comes after.
            let _ = self.session.link().take_refusal();
            Ok(())
        })
    }

    /// The size of each thread's stack, of the `printf` buffer or of the heap.
    pub fn limit(&self, limit: Limit) -> impl Op<u64> {
        let request = v1::GetLimitRequest { device: self.index, limit: limit.into() };
        self.session.op(async move { Ok(self.session.call(request).await?.value) })
    }

    /// Changes a limit for later launches.
    pub fn set_limit(&self, limit: Limit, value: u64) -> impl Op<()> {
        let request = v1::SetLimitRequest { device: self.index, limit: limit.into(), value };
        self.session.op(async move { self.session.call(request).await.map(drop) })
    }

    /// Queues a command without waiting for an answer. If the daemon refuses it, the next synchronize says so.
    pub fn send(&self, request: impl Into<command::Request> + Send) -> impl Op<()> {
        self.session.op(async {
            self.session.link().room().await?;
            self.send_now(request)
        })
    }

    pub(crate) fn send_now(&self, request: impl Into<command::Request>) -> Result<()> {
        self.session.link().send(self.index, request.into(), None)
    }

    pub(crate) fn resets(&self) -> u64 {
        self.session.0.resets[self.index as usize].load(Relaxed)
    }

    pub(crate) fn own(&self, handle: u64, release: fn(u64) -> command::Request) -> Owned {
        self.own_since(self.resets(), handle, release)
    }

    pub(crate) fn own_since(&self, resets: u64, handle: u64, release: fn(u64) -> command::Request) -> Owned {
        Owned { device: self.clone(), handle, resets, release: Some(release) }
    }
}

/// Something on a device that is released when this is dropped. Handle 0 names nothing that needs it.
pub(crate) struct Owned {
    pub device: Device,
    pub handle: u64,
    resets: u64,
    release: Option<fn(u64) -> command::Request>,
}

impl Owned {
    /// Something that this one holds, and will release.
    pub fn part(&self, handle: u64) -> Self {
        Self { device: self.device.clone(), handle, resets: self.resets, release: None }
    }

    /// The handle, unless a reset has destroyed what it named. An address may then be another buffer's.
    pub fn live(&self) -> Result<u64> {
        if self.handle == 0 || self.resets == self.device.resets() {
            Ok(self.handle)
        } else {
            Err(CudaCode::ContextIsDestroyed.error("this was destroyed by a reset of its device"))
        }
    }

    /// The handle, for use in `device`'s session.
    pub fn live_beside(&self, device: &Device) -> Result<u64> {
        if !Arc::ptr_eq(&self.device.session.0, &device.session.0) {
            return Err(CudaCode::InvalidResourceHandle.error("this belongs to another session"));
        }
        self.live()
    }

    /// The handle, for use on `device` itself.
    pub fn live_on(&self, device: &Device, what: &str) -> Result<u64> {
        if self.device != *device {
            return Err(CudaCode::InvalidResourceHandle.error(format!("the {what} belongs to another device")));
        }
        self.live()
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        if let (Ok(handle @ 1..), Some(release)) = (self.live(), self.release) {
            // It fails only if the device has, and then a reset or the session's end releases everything.
            let _ = self.device.send_now(release(handle));
        }
    }
}
