//! The open sessions, by id.

use std::collections::HashMap;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use simgpu_ipc::host_memory;
use simgpu_proto::files::Size;
use simgpu_proto::{
    CudaCode, DEVICE_ADDRESSES, Error, HOST_ADDRESSES, NODE_METADATA, SESSION_METADATA, STAGING_ADDRESSES, v1, wire,
};
use tokio::sync::watch;

use crate::access::{self, Access, Caller};
use crate::child::Program;
use crate::compile::Compiler;
use crate::config::{Name, Settings};
use crate::drain::Drain;
use crate::host::Host;
use crate::meter::{Charge, Meter};
use crate::pools::Pools;
use crate::retries::Retries;
use crate::scheduler::Scheduler;
use crate::session::{Admission, Facilities, Holdings, Opening, Session, Visit};
use crate::{lock, metrics, random_hex};

const MAX_SESSIONS: u64 = 4096;
const MAX_LABEL_BYTES: usize = 64;
/// How soon a revoked token's sessions end.
const TOKEN_CHECK: Duration = Duration::from_secs(1);

pub struct Sessions {
    pub node: String,
    behind_proxy: bool,
    pub pools: Pools,
    pub access: Arc<Access>,
    pub drain: Drain,
    pub facilities: Arc<Facilities>,
    /// What every session's description starts from.
    terms: v1::Session,
    room: Arc<Meter>,
    /// A session that failed stays for a while, to say why.
    known: Mutex<HashMap<String, Arc<Session>>>,
    /// How many have not ended.
    living: watch::Sender<usize>,
    opened: AtomicU64,
    retries: Retries,
}

impl Sessions {
    pub fn start(settings: &Settings, access: Access) -> anyhow::Result<Arc<Self>> {
        let facilities = Facilities {
            engine: Program::find(simgpu_ipc::engine::PROGRAM)?,
            compiler: Arc::new(Compiler::new(settings)?),
            host: Arc::new(Host::new(settings.host_memory)),
            scheduler: Scheduler::start(settings.workers)?,
            workers: settings.workers,
            hardware_bounds: settings.hardware_bounds,
        };
        let terms = v1::Session {
            address_base: DEVICE_ADDRESSES.start,
            address_bytes: DEVICE_ADDRESSES.end - DEVICE_ADDRESSES.start,
            host_address_base: HOST_ADDRESSES.start,
            max_copy_bytes: wire::MAX_COPY_BYTES as u32,
            max_message_bytes: wire::MAX_MESSAGE_BYTES as u32,
            lease_seconds: settings.session_lease.as_secs() as u32,
            resume_seconds: settings.resume_grace.as_secs_f64(),
            ..Default::default()
        };
        let sessions = Arc::new(Self {
            node: settings.node.to_string(),
            behind_proxy: settings.tls_proxy,
            pools: Pools::new(&settings.pools),
            access: Arc::new(access),
            drain: Drain::default(),
            facilities: Arc::new(facilities),
            terms,
            room: access::limit(MAX_SESSIONS, "the server", "sessions"),
            known: Mutex::default(),
            living: watch::Sender::new(0),
            opened: AtomicU64::new(0),
            retries: Retries::default(),
        });
        tokio::spawn(sessions.clone().relieve_host());
        tokio::spawn(sessions.clone().follow_tokens());
        Ok(sessions)
    }

    /// Waits its turn at an exclusive pool, and tells `on_place` how that goes. Dropping the future gives up.
    pub async fn open(
        self: &Arc<Self>,
        caller: &Caller,
        request: &v1::OpenSessionRequest,
        on_place: impl FnMut(u32),
    ) -> Result<Arc<Session>, Error> {
        self.retries
            .open_once(&caller.tenant.name, &request.request_key, self.open_new(caller, request, on_place))
            .await
    }

    async fn open_new(
        self: &Arc<Self>,
        caller: &Caller,
        request: &v1::OpenSessionRequest,
        on_place: impl FnMut(u32),
    ) -> Result<Arc<Session>, Error> {
        let (tenant, host) = (&caller.tenant, &self.facilities.host);
        let label = request.label[..request.label.floor_char_boundary(MAX_LABEL_BYTES)].to_owned();
        let (admission, room) = (Admission::new(tenant, host)?, Charge::take(1, [&self.room])?);
        let (pool, seats) = self.drain.unless_closed(self.pools.place(caller, request, &label, on_place)).await??;
        let secret = random_hex::<16>()
            .map_err(|error| CudaCode::OperatingSystem.error(format!("cannot make a session id: {error}")))?;

        // A session works without shared memory, only more slowly.
        let key = Some(request.shared_memory_key).filter(|&key| key != 0 && caller.own_user);
        let shared_file = key.and_then(|key| host_memory::create(key).ok());
        let description = v1::Session {
            // A proxy routes by the first part.
            id: format!("{}:{secret}", self.node),
            number: self.opened.fetch_add(1, Ordering::Relaxed) + 1,
            tenant: tenant.name.clone(),
            pool: pool.name.clone(),
            max_pinned_bytes: match shared_file {
                Some(_) => host.memory.limit,
                None => seats.iter().map(|seat| seat.properties().total_memory_bytes).sum(),
            },
            devices: seats.iter().map(|seat| seat.properties().clone()).collect(),
            shared_memory: shared_file.as_ref().map(|file| v1::SharedMemory {
                process: std::process::id(),
                descriptor: file.as_raw_fd() as u32,
                staging_bytes: STAGING_ADDRESSES.end - STAGING_ADDRESSES.start,
            }),
            kernel_timeout_seconds: tenant.quotas.kernel_timeout.as_secs_f64(),
            resume_seconds: if request.resumable { self.terms.resume_seconds } else { 0.0 },
            observe: request.observe,
            ..self.terms.clone()
        };
        let holdings = Holdings::new(admission, seats, shared_file, tenant, host);
        let opening = Opening { description, label, holdings, limit: pool.session_limit };
        let session = Arc::new(Session::new(caller, opening, self.facilities.clone()));
        metrics::SESSIONS_OPENED.with_label_values(&[&pool.name]).inc();
        lock(&self.known).insert(session.description.id.clone(), session.clone());
        self.living.send_modify(|living| *living += 1);
        tokio::spawn(self.clone().follow(session.clone(), room));
        Ok(session)
    }

    async fn follow(self: Arc<Self>, session: Arc<Session>, room: Charge) {
        session.live().await;
        drop(room);
        self.living.send_modify(|living| *living -= 1);
        session.linger().await;
        lock(&self.known).remove(&session.description.id);
    }

    /// The session that a call names, if it is the caller's.
    pub fn visit<T>(&self, request: &tonic::Request<T>) -> Result<Visit, Error> {
        let id = request.metadata().get(SESSION_METADATA).and_then(|id| id.to_str().ok()).ok_or_else(|| {
            CudaCode::InvalidValue.error(format!("send the id that OpenSession gave as `{SESSION_METADATA}` metadata"))
        })?;
        let caller = Caller::of(request)?;
        let session = lock(&self.known).get(id).filter(|session| Arc::ptr_eq(&session.tenant, &caller.tenant)).cloned();
        // When a proxy cannot reach the node that an id names, it passes the call to another.
        let unknown = || match id.split_once(':').and_then(|(node, _)| node.parse::<Name>().ok()) {
            Some(node) if *node != self.node => CudaCode::DevicesUnavailable
                .error(format!("the session was on {node}, which is down or out of reach; open a new one")),
            _ => CudaCode::ContextIsDestroyed.error("there is no such session, or it has ended; open a new one"),
        };
        session.ok_or_else(unknown)?.visit()
    }

    /// Refuses a call that is meant for another daemon. Each numbers its own sessions and devices, so behind a proxy a
    /// call that `changes` one must say which it means.
    pub fn check_node<T>(&self, request: &tonic::Request<T>, changes: bool) -> Result<(), Error> {
        let why = match request.metadata().get(NODE_METADATA) {
            Some(named) if named != self.node.as_str() => "the call names another node",
            None if changes && self.behind_proxy => "behind a proxy the call must name its node, as --node does",
            _ => return Ok(()),
        };
        Err(CudaCode::InvalidValue.error(format!("this is node {}, and {why}", self.node)))
    }

    /// Those that have not ended, oldest first.
    pub fn list(&self) -> Vec<Arc<Session>> {
        let mut living: Vec<_> =
            lock(&self.known).values().filter(|session| session.check().is_ok()).cloned().collect();
        living.sort_by_key(|session| session.description.number);
        living
    }

    /// Resolves when no session is open.
    pub async fn all_ended(&self) {
        let _ = self.living.subscribe().wait_for(|&living| living == 0).await;
    }

    /// Ends every session, and waits for their processes to go.
    pub async fn shut_down(&self) {
        for session in self.list() {
            session.end(CudaCode::DevicesUnavailable.error("the server is shutting down"));
        }
        self.facilities.engine.all_ended().await;
        self.facilities.compiler.program.all_ended().await;
    }

    /// Ends the sessions that hold most beyond their allocations, whenever the host's budget is overrun.
    async fn relieve_host(self: Arc<Self>) {
        let host = &self.facilities.host;
        loop {
            host.overrun().await;
            lock(&self.known)
                .values()
                .filter(|session| session.check().is_err())
                .for_each(|ended| ended.mailbox.discard());
            while host.is_overrun() {
                // One within its share of the spare is not the cause. If they all are, ending them would not help.
                let sessions = self.list();
                let share = host.spare_bytes() / sessions.len().max(1) as u64;
                let greatest =
                    sessions.iter().map(|session| (session.excess_bytes(), session)).max_by_key(|(excess, _)| *excess);
                let Some((excess, session)) = greatest.filter(|(excess, _)| *excess > share) else { break };
                let why = format!(
                    "the server is out of host memory, and ended this session, which took {} beyond its allocations: \
                     for local memory, queued work, unread commands and answers, managed memory or compiling",
                    Size(excess)
                );
                session.end(Error { sticky: true, ..CudaCode::MemoryAllocation.error(why) });
                session.mailbox.discard();
            }
        }
    }

    /// Ends the sessions whose tokens have been revoked or have expired.
    async fn follow_tokens(self: Arc<Self>) {
        loop {
            let _ = self.living.subscribe().wait_for(|&living| living > 0).await;
            tokio::time::sleep(TOKEN_CHECK).await;
            let Ok(Some(valid)) = self.access.tokens.current() else { continue };
            let revoked = |session: &Arc<Session>| session.token.is_some_and(|token| valid.find(&token).is_none());
            for session in self.list().into_iter().filter(revoked) {
                session.end(access::refusal("the session's token has been revoked, or has expired"));
            }
        }
    }
}
