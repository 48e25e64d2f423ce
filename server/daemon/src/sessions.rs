//! The open sessions, by id.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use rustix::rand::{GetRandomFlags, getrandom};
use simgpu_proto::v1::{self, DeviceSelector};
use simgpu_proto::{CudaCode, DEVICE_ADDRESSES, Error, SESSION_METADATA, wire};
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
        };
        let terms = v1::Session {
            address_base: DEVICE_ADDRESSES.start,
            address_bytes: DEVICE_ADDRESSES.end - DEVICE_ADDRESSES.start,
            max_copy_bytes: wire::MAX_COPY_BYTES as u32,
            max_message_bytes: wire::MAX_MESSAGE_BYTES as u32,
            lease_seconds: options.session_lease,
            kernel_timeout_seconds: options.kernel_timeout().as_secs_f64(),
            ..Default::default()
        };
        let (open, opened) = Default::default();
        Ok(Self { pool: Pool::new(&options.device), facilities: Arc::new(facilities), terms, open, opened })
    }

    pub fn open(self: &Arc<Self>, selectors: &[DeviceSelector]) -> Result<v1::Session, Error> {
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
        let shares = self.pool.place(selectors)?;
        let devices = shares.iter().map(|share| share.properties().clone()).collect();
        let description = v1::Session { id: id.clone(), devices, ..self.terms.clone() };
        // The id is a secret, so logs use a number.
        let number = self.opened.fetch_add(1, Ordering::Relaxed) + 1;
        let session = Arc::new(Session::new(number, description.clone(), shares, self.facilities.clone()));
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
