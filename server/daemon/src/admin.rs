//! `AdminService`: seeing and steering the daemon.

use std::sync::Arc;
use std::time::Instant;

use simgpu_proto::v1::admin_service_server::AdminService;
use simgpu_proto::v1::{self, InjectedFault};
use simgpu_proto::{CudaCode, Error};
use tonic::{Request, Response};

use crate::access::Caller;
use crate::drain::Phase;
use crate::pools::Pool;
use crate::service::Answer;
use crate::session::Session;
use crate::sessions::Sessions;

#[derive(Clone)]
pub struct Admin {
    pub sessions: Arc<Sessions>,
    started: Instant,
}

impl Admin {
    pub fn new(sessions: Arc<Sessions>) -> Self {
        Self { sessions, started: Instant::now() }
    }

    /// What `caller` may see or, with none, everything.
    pub fn status(&self, caller: Option<&Caller>) -> v1::GetStatusResponse {
        let Sessions { pools, facilities, access, .. } = &*self.sessions;
        let sees = |tenant: &str| caller.is_none_or(|caller| caller.sees(tenant));
        let mut sessions: Vec<_> = self.sessions.list().iter().map(|session| session.status()).collect();
        let mut queue: Vec<_> = pools.all().filter(|pool| pool.exclusive).flat_map(Pool::waiters).collect();
        let node = v1::NodeStatus {
            name: self.sessions.node.clone(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            uptime_seconds: self.started.elapsed().as_secs_f64(),
            workers: facilities.workers,
            host_used_bytes: facilities.host.memory.used(),
            host_budget_bytes: facilities.host.memory.limit,
            draining: self.sessions.drain.phase() != Phase::Serving,
            sessions: sessions.len() as u32,
            waiting: queue.len() as u32,
        };
        let visible = caller.map_or_else(|| pools.all().collect(), |caller| pools.open_to(caller));
        let mut devices: Vec<_> = visible.into_iter().flat_map(Pool::describe).collect();
        for device in &mut devices {
            let index = device.properties.as_ref().map_or(0, |properties| properties.pool_index);
            // An engine's workers serve all its session's devices.
            let users = sessions.iter().filter(|session| session.devices.contains(&index));
            device.utilization = users.fold(0.0, |sum, session| sum + session.utilization).min(1.0);
        }
        sessions.retain(|session| sees(&session.tenant));
        queue.retain(|waiter| sees(&waiter.tenant));
        v1::GetStatusResponse {
            node: Some(node),
            tenant: caller.map(|caller| caller.tenant.name.clone()).unwrap_or_default(),
            admin: caller.is_none_or(|caller| caller.admin),
            devices,
            sessions,
            queue,
            tenants: access
                .tenants
                .all()
                .iter()
                .filter(|tenant| sees(&tenant.name))
                .map(|tenant| tenant.status())
                .collect(),
        }
    }

    /// The sessions on one of the daemon's devices, each with its own number for it.
    fn users(&self, device: u32) -> Vec<(Arc<Session>, u32)> {
        let with_number = |session: Arc<Session>| {
            let number = session.description.devices.iter().position(|own| own.pool_index == device)?;
            Some((session, number as u32))
        };
        self.sessions.list().into_iter().filter_map(with_number).collect()
    }
}

fn admin<T>(request: &Request<T>) -> Result<Caller, Error> {
    let caller = Caller::of(request)?;
    caller.require_admin().map(|()| caller)
}

#[tonic::async_trait]
impl AdminService for Admin {
    async fn get_status(&self, request: Request<v1::GetStatusRequest>) -> Answer<v1::GetStatusResponse> {
        self.sessions.check_node(&request, false)?;
        Ok(Response::new(self.status(Some(&Caller::of(&request)?))))
    }

    async fn end_session(&self, request: Request<v1::EndSessionRequest>) -> Answer<v1::EndSessionResponse> {
        self.sessions.check_node(&request, true)?;
        let (caller, number) = (Caller::of(&request)?, request.get_ref().number);
        let named = |session: &Arc<Session>| session.description.number == number && caller.sees(&session.tenant.name);
        let missing = || CudaCode::ContextIsDestroyed.error(format!("there is no session {number} that you can see"));
        let session = self.sessions.list().into_iter().find(named).ok_or_else(missing)?;
        tracing::warn!(by = caller.tenant.name, number, "ending a session");
        let by = if caller.admin { "an admin" } else { "its own tenant" };
        session.end(Error {
            sticky: true,
            ..CudaCode::DevicesUnavailable.error(format!("the session was ended by {by}"))
        });
        Ok(Response::new(v1::EndSessionResponse {}))
    }

    async fn drain_device(&self, request: Request<v1::DrainDeviceRequest>) -> Answer<v1::DrainDeviceResponse> {
        self.sessions.check_node(&request, true)?;
        let (caller, v1::DrainDeviceRequest { device: index, drain }) = (admin(&request)?, *request.get_ref());
        let device = self.sessions.pools.device(index)?;
        tracing::warn!(by = caller.tenant.name, device = index, drain, "draining a device");
        device.set_draining(drain);
        Ok(Response::new(v1::DrainDeviceResponse { sessions: device.sessions() }))
    }

    async fn inject_fault(&self, request: Request<v1::InjectFaultRequest>) -> Answer<v1::InjectFaultResponse> {
        self.sessions.check_node(&request, true)?;
        let (caller, v1::InjectFaultRequest { device: index, fault }) = (admin(&request)?, *request.get_ref());
        let device = self.sessions.pools.device(index)?;
        let fault = InjectedFault::try_from(fault)
            .map_err(|_| CudaCode::InvalidValue.error(format!("there is no fault {fault}")))?;
        tracing::warn!(by = caller.tenant.name, device = index, ?fault, "injecting a fault");
        if fault != InjectedFault::Ecc {
            device.set_fault(fault);
        }
        let users = self.users(index);
        let sessions = users.len() as u32;
        for (session, number) in users {
            let injected = |code: CudaCode, what| Error {
                sticky: true,
                ..code.error(format!("device {number} {what}: an admin has injected this fault"))
            };
            match fault {
                InjectedFault::DeviceLost => session.end(injected(CudaCode::DevicesUnavailable, "has been lost")),
                InjectedFault::Ecc => session
                    .fail_device(number, injected(CudaCode::ECCUncorrectable, "has had an uncorrectable ECC error")),
                InjectedFault::OutOfMemory | InjectedFault::Unspecified => {}
            }
        }
        Ok(Response::new(v1::InjectFaultResponse { sessions }))
    }
}
