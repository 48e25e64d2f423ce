//! A session: its share of the devices, its engine, and its life from opening to end.

mod commands;
mod engine;
mod mailbox;
mod modules;

use std::ops::Deref;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use simgpu_proto::{CudaCode, Error, v1};
use tokio::sync::watch;
use tokio::time::Instant;
use tracing::Instrument;

pub use self::commands::Origin;
use self::engine::Link;
use self::mailbox::Mailbox;
use self::modules::Modules;
use crate::child::Program;
use crate::compile::{Compiler, Workshop};
use crate::lock;
use crate::pool::Share;

/// How long a session that failed is remembered, so that a client's next call is told why.
const AFTERLIFE: Duration = Duration::from_secs(60);

/// What the daemon lends to every session.
pub struct Facilities {
    pub engine: Program,
    pub compiler: Arc<Compiler>,
    pub workers: u32,
    pub hardware_bounds: bool,
}

pub struct Session {
    pub description: v1::Session,
    pub mailbox: Mailbox,
    /// One for each device, until the session ends.
    shares: Mutex<Vec<Share>>,
    /// What the engine shares with the client, if anything, until the session ends.
    host_memory: Mutex<Option<OwnedFd>>,
    /// The way to the engine, once it has been started. Holding this keeps commands in order.
    link: tokio::sync::Mutex<Option<Link>>,
    /// Whether the engine's queues are full.
    congested: watch::Sender<bool>,
    modules: Modules,
    workshop: Workshop,
    facilities: Arc<Facilities>,
    /// The calls in progress, and when the last one ended.
    visits: Mutex<(usize, Instant)>,
    /// Why the session ended, once it has.
    ended: watch::Sender<Option<Error>>,
    span: tracing::Span,
}

impl Session {
    pub fn new(
        number: u64,
        description: v1::Session,
        shares: Vec<Share>,
        host_memory: Option<OwnedFd>,
        facilities: Arc<Facilities>,
    ) -> Self {
        let span = tracing::warn_span!("session", number);
        let devices: Vec<_> = description.devices.iter().map(|device| device.pool_index).collect();
        tracing::info!(parent: &span, ?devices, "opened");
        Self {
            description,
            mailbox: Mailbox::default(),
            shares: Mutex::new(shares),
            host_memory: Mutex::new(host_memory),
            link: Default::default(),
            congested: watch::Sender::new(false),
            modules: Modules::default(),
            workshop: Workshop::new(facilities.compiler.clone()),
            facilities,
            visits: Mutex::new((0, Instant::now())),
            ended: watch::Sender::new(None),
            span,
        }
    }

    /// Begins a call.
    pub fn visit(self: Arc<Self>) -> Result<Visit, Error> {
        self.check()?;
        lock(&self.visits).0 += 1;
        Ok(Visit(self))
    }

    /// Fails, with the reason, if the session has ended.
    fn check(&self) -> Result<(), Error> {
        self.ended.borrow().clone().map_or(Ok(()), Err)
    }

    /// Resolves when the session can be forgotten, and ends it if its lease runs out.
    pub async fn live(&self) {
        let lease = Duration::from_secs(self.description.lease_seconds.into());
        let expiry = async {
            loop {
                let (calls, last) = *lock(&self.visits);
                match calls {
                    0 if last.elapsed() >= lease => break,
                    0 => tokio::time::sleep_until(last + lease).await,
                    _ => tokio::time::sleep(lease).await,
                }
            }
        };
        match self.unless_ended(expiry).await {
            Ok(()) => self.end(CudaCode::ContextIsDestroyed.error(format!("the session was idle for {lease:?}"))),
            Err(reason) if reason.sticky => tokio::time::sleep(AFTERLIFE).await,
            Err(_) => {}
        }
    }

    /// Frees the session's devices, and stops its tasks, which takes its processes with them.
    pub fn end(&self, reason: Error) {
        let first = self.ended.send_if_modified(|ended| ended.is_none() && ended.replace(reason.clone()).is_none());
        if first {
            tracing::info!(parent: &self.span, reason = ?reason.message, "ended");
            lock(&self.shares).clear();
            lock(&self.host_memory).take();
            self.mailbox.close();
            self.modules.clear();
            self.workshop.close();
        }
    }

    /// Runs `work`, unless or until the session ends.
    pub async fn unless_ended<T>(&self, work: impl Future<Output = T>) -> Result<T, Error> {
        let mut ended = self.ended.subscribe();
        let reason = async { ended.wait_for(Option::is_some).await.ok().and_then(|reason| reason.clone()) };
        tokio::select! {
            biased;
            Some(reason) = reason => Err(reason),
            result = work => Ok(result),
        }
    }

    /// Starts a task that lasts no longer than the session.
    fn spawn<F: Future<Output: Send> + Send + 'static>(self: &Arc<Self>, task: impl FnOnce(Arc<Self>) -> F) {
        let (session, task) = (self.clone(), task(self.clone()));
        tokio::spawn(async move { drop(session.unless_ended(task).await) }.instrument(self.span.clone()));
    }

    /// Uses the session's share of a device.
    fn with_share<T>(&self, device: u32, use_it: impl FnOnce(&mut Share) -> Result<T, Error>) -> Result<T, Error> {
        let mut shares = lock(&self.shares);
        self.check()?;
        let index = simgpu_proto::device_index(device, shares.len())?;
        use_it(&mut shares[index])
    }
}

/// A call in progress, during which the session's lease does not run out.
pub struct Visit(Arc<Session>);

impl Deref for Visit {
    type Target = Arc<Session>;

    fn deref(&self) -> &Arc<Session> {
        &self.0
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        let mut visits = lock(&self.0.visits);
        *visits = (visits.0 - 1, Instant::now());
    }
}
