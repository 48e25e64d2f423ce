//! A connection to a daemon with no session: for seeing and steering it.

use std::sync::Arc;
use std::time::Duration;

use prost::Message;
use simgpu_proto::v1;

use crate::link::{Connecting, OpenLink, Rpc};
use crate::op::OnLink;
use crate::{Op, Options, Result};

/// A connection to a daemon that holds no device.
///
/// Clones share it. If it is lost, the calls in progress fail and the next one connects again.
///
/// ```no_run
/// use simgpu::{Client, Op};
///
/// for session in Client::from_env().wait()?.status().wait()?.sessions {
///     println!("session {} holds {:?} bytes", session.number, session.used_bytes);
/// }
/// # Ok::<(), simgpu::Error>(())
/// ```
#[derive(Clone)]
pub struct Client(Arc<OpenLink>);

impl Client {
    /// Connects. What `options` say about sessions is ignored.
    pub fn connect(options: Options) -> impl Op<Client> {
        Connecting(Ok(options), Self::connected)
    }

    /// Connects as [`Options::from_env`] describes it.
    pub fn from_env() -> impl Op<Client> {
        Connecting(Options::from_env(), Self::connected)
    }

    async fn connected(link: OpenLink, _: Options) -> Result<Client> {
        link.0.connected(|_| Ok(())).await?;
        Ok(Self(Arc::new(link)))
    }

    /// The daemon's devices, and the sessions, queue and quotas that this tenant may see.
    pub fn status(&self) -> impl Op<v1::GetStatusResponse> {
        self.unary("AdminService/GetStatus", v1::GetStatusRequest {})
    }

    /// The devices that this tenant may use.
    pub fn list_devices(&self) -> impl Op<Vec<v1::PoolDevice>> {
        self.op(async {
            let list: v1::ListDevicesResponse = self.unary("GpuService/ListDevices", v1::ListDevicesRequest {}).await?;
            Ok(list.devices)
        })
    }

    /// Ends the session with this number. Only an admin may end another tenant's.
    pub fn end_session(&self, number: u64) -> impl Op<()> {
        self.unary("AdminService/EndSession", v1::EndSessionRequest { number })
    }

    /// Stops placing sessions on the device with this `pool_index`, or starts again. For admins.
    pub fn drain_device(&self, device: u32, drain: bool) -> impl Op<v1::DrainDeviceResponse> {
        self.unary("AdminService/DrainDevice", v1::DrainDeviceRequest { device, drain })
    }

    /// Makes the device with this `pool_index` fail. `Unspecified` clears its fault. For admins.
    pub fn inject_fault(&self, device: u32, fault: v1::InjectedFault) -> impl Op<v1::InjectFaultResponse> {
        self.unary("AdminService/InjectFault", v1::InjectFaultRequest { device, fault: fault.into() })
    }

    /// Calls `SERVICE/METHOD` of `simgpu.v1`.
    pub(crate) fn unary<R: Message + Default>(&self, method: &'static str, request: impl Message) -> impl Op<R> {
        self.op(async move {
            let mut rpc = self.start(method)?;
            rpc.send(&request, true).await?;
            rpc.only().await
        })
    }

    /// Starts a call that streams either way.
    pub(crate) fn start(&self, method: &'static str) -> Result<Rpc> {
        self.0.0.start(method)
    }

    /// Waits, in a way that suits both a task and a blocked thread.
    pub(crate) async fn pause(&self, time: Duration) -> Result<()> {
        self.0.0.pause(time).await
    }

    /// Makes an operation of a future that waits for nothing but this client's calls.
    pub(crate) fn op<T>(&self, future: impl Future<Output = Result<T>> + Send) -> impl Op<T> {
        OnLink { link: &self.0.0, future }
    }
}
