//! The open sessions, by id.

use std::collections::HashMap;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use rustix::rand::{GetRandomFlags, getrandom};
use simgpu_ipc::host_memory;
use simgpu_proto::{CudaCode, DEVICE_ADDRESSES, Error, HOST_ADDRESSES, SESSION_METADATA, STAGING_ADDRESSES, v1, wire};
use tonic::metadata::MetadataMap;

use crate::child::Program;
use crate::compile::Compiler;
use crate::options::Options;
use crate::pool::Pool;
use crate::session::{Facilities, Session, Visit};
use crate::{cores, lock};

const MAX_SESSIONS: usize = 4096;

pub struct Sessions {
    pub pool: Pool,
    facilities: Arc<Facilities>,
    /// What every session's description starts from.
    terms: v1::Session,
    open: Mutex<HashMap<String, Arc<Session>>>,
    opened: AtomicU64,
}

impl Sessions {
    pub fn new(options: &Options) -> anyhow::Result<Self> {
        let facilities = Facilities {
            engine: Program::find(simgpu_ipc::engine::PROGRAM)?,
            compiler: Arc::new(Compiler::new(options)?),
            workers: options.workers.unwrap_or(cores() as u32),
            hardware_bounds: options.hardware_bounds,
        };
        let terms = v1::Session {
            address_base: DEVICE_ADDRESSES.start,
            address_bytes: DEVICE_ADDRESSES.end - DEVICE_ADDRESSES.start,
            host_address_base: HOST_ADDRESSES.start,
            max_copy_bytes: wire::MAX_COPY_BYTES as u32,
            max_message_bytes: wire::MAX_MESSAGE_BYTES as u32,
            lease_seconds: options.session_lease,
            kernel_timeout_seconds: options.kernel_timeout().as_secs_f64(),
            ..Default::default()
        };
        let (open, opened) = Default::default();
        Ok(Self { pool: Pool::new(&options.device), facilities: Arc::new(facilities), terms, open, opened })
    }

    /// `own_user` if the client is on this machine and could read the daemon's memory anyway.
    pub fn open(self: &Arc<Self>, request: &v1::OpenSessionRequest, own_user: bool) -> Result<v1::Session, Error> {
        let mut secret = [0; 16];
        getrandom(&mut secret, GetRandomFlags::empty())
            .map_err(|error| CudaCode::OperatingSystem.error(format!("cannot make a session id: {error}")))?;
        let id = format!("{:032x}", u128::from_ne_bytes(secret));

        let mut open = lock(&self.open);
        if open.len() >= MAX_SESSIONS {
            return Err(
                CudaCode::DevicesUnavailable.error(format!("the server has {MAX_SESSIONS} sessions; try later"))
            );
        }
        let shares = self.pool.place(&request.devices)?;
        let devices = shares.iter().map(|share| share.properties().clone()).collect();
        let mut description = v1::Session { id: id.clone(), devices, ..self.terms.clone() };
        // A session works without shared memory, only more slowly.
        let key = Some(request.shared_memory_key).filter(|&key| key != 0 && own_user);
        let host_memory = key.and_then(|key| host_memory::create(key).ok());
        description.shared_memory = host_memory.as_ref().map(|file| v1::SharedMemory {
            process: std::process::id(),
            descriptor: file.as_raw_fd() as u32,
            staging_bytes: STAGING_ADDRESSES.end - STAGING_ADDRESSES.start,
        });
        description.max_pinned_bytes = match host_memory {
            // It is the client's own memory, and there is only one copy of it.
            Some(_) => physical_bytes(),
            None => description.devices.iter().map(|device| device.total_memory_bytes).sum(),
        };
        // The id is a secret, so logs use a number.
        let number = self.opened.fetch_add(1, Ordering::Relaxed) + 1;
        let session = Arc::new(Session::new(number, description.clone(), shares, host_memory, self.facilities.clone()));
        open.insert(id.clone(), session.clone());

        let sessions = self.clone();
        tokio::spawn(async move {
            session.live().await;
            lock(&sessions.open).remove(&id);
        });
        Ok(description)
    }

    /// The session that a call names.
    pub fn visit(&self, metadata: &MetadataMap) -> Result<Visit, Error> {
        let id = metadata.get(SESSION_METADATA).and_then(|id| id.to_str().ok()).ok_or_else(|| {
            CudaCode::InvalidValue.error(format!("send the id that OpenSession gave as `{SESSION_METADATA}` metadata"))
        })?;
        let session = lock(&self.open).get(id).cloned();
        let unknown =
            || CudaCode::ContextIsDestroyed.error("there is no such session, or it has ended; open a new one");
        session.ok_or_else(unknown)?.visit()
    }

    /// Ends every session, and waits for their processes to go.
    pub async fn shut_down(&self) {
        for session in lock(&self.open).values() {
            session.end(CudaCode::DevicesUnavailable.error("the server is shutting down"));
        }
        self.facilities.engine.all_ended().await;
        self.facilities.compiler.program.all_ended().await;
    }
}

fn physical_bytes() -> u64 {
    let info = rustix::system::sysinfo();
    info.totalram * u64::from(info.mem_unit)
}
