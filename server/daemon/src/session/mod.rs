//! A session: its share of the devices, its engine, and its life from opening to end.

mod commands;
mod engine;
mod holdings;
mod mailbox;
mod modules;
mod outline;
mod vigil;

use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use simgpu_proto::files::Time;
use simgpu_proto::{CudaCode, Error, v1};
use tokio::sync::watch;
use tokio::time::Instant;
use tracing::Instrument;

pub use self::commands::Origin;
use self::engine::Link;
pub use self::holdings::{Admission, Holdings};
use self::mailbox::Mailbox;
use self::modules::Modules;
use crate::access::Caller;
use crate::child::Program;
use crate::compile::{Compiler, Workshop};
use crate::host::Host;
use crate::scheduler::{Backlog, Scheduler, Usage};
use crate::tenant::Tenant;
use crate::{lock, metrics};

/// How long a session that failed is remembered, so that a client's next call is told why. Its last answers are kept
/// no longer than this either.
const AFTERLIFE: Duration = Duration::from_secs(60);
/// The least time that a client which means to attach has to do so.
const ATTACH_TIME: Duration = Duration::from_secs(10);

/// What the daemon lends to every session.
pub struct Facilities {
    pub engine: Program,
    pub compiler: Arc<Compiler>,
    pub host: Arc<Host>,
    pub scheduler: Scheduler,
    pub workers: u32,
    pub hardware_bounds: bool,
}

/// What a new session is given.
pub struct Opening {
    pub description: v1::Session,
    pub label: String,
    pub holdings: Holdings,
    /// How long its pool lets it last.
    pub limit: Option<Duration>,
}

pub struct Session {
    pub description: v1::Session,
    pub tenant: Arc<Tenant>,
    /// The hash of the token that opened it.
    pub token: Option<blake3::Hash>,
    label: String,
    opened: Instant,
    limit: Option<Duration>,
    pub mailbox: Mailbox,
    /// Until the session ends.
    holdings: Mutex<Option<Holdings>>,
    /// The way to the engine, once it has been started. Holding this keeps commands in order.
    link: tokio::sync::Mutex<Option<Link>>,
    /// Whether the engine's queues are full.
    congested: watch::Sender<bool>,
    /// Its part of its tenant's queued commands, if those have a quota.
    backlog: Option<Backlog>,
    usage: Arc<Usage>,
    modules: Modules,
    workshop: Workshop,
    facilities: Arc<Facilities>,
    /// The calls in progress, and when the last one ended.
    visits: Mutex<(usize, Instant)>,
    /// Why the session ended, once it has.
    ended: watch::Sender<Option<Error>>,
    pub span: tracing::Span,
}

impl Session {
    pub fn new(caller: &Caller, opening: Opening, facilities: Arc<Facilities>) -> Self {
        let (Opening { description, label, holdings, limit }, tenant) = (opening, caller.tenant.clone());
        let span = tracing::warn_span!(parent: None, "session", number = description.number, tenant = tenant.name);
        let devices: Vec<_> = description.devices.iter().map(|device| device.pool_index).collect();
        tracing::info!(parent: &span, pool = description.pool, ?devices, label, "opened");
        let opened = Instant::now();
        let usage = Arc::new(Usage::new(&facilities.scheduler, tenant.account.clone()));
        Self {
            description,
            token: caller.token,
            label,
            opened,
            limit,
            mailbox: Mailbox::new(&facilities.host),
            holdings: Mutex::new(Some(holdings)),
            link: Default::default(),
            congested: watch::Sender::new(false),
            modules: Modules::default(),
            workshop: Workshop::new(facilities.compiler.clone(), &tenant.name, usage.clone()),
            backlog: tenant.backlogs.clone().map(Backlog::new),
            usage,
            tenant,
            facilities,
            visits: Mutex::new((0, opened)),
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
    pub fn check(&self) -> Result<(), Error> {
        self.ended.borrow().clone().map_or(Ok(()), Err)
    }

    pub fn status(&self) -> v1::SessionStatus {
        v1::SessionStatus {
            number: self.description.number,
            tenant: self.tenant.name.clone(),
            label: self.label.clone(),
            pool: self.description.pool.clone(),
            devices: self.description.devices.iter().map(|device| device.pool_index).collect(),
            used_bytes: self.used_bytes(),
            age_seconds: self.opened.elapsed().as_secs_f64(),
            cpu_seconds: self.usage.cpu_time().as_secs_f64(),
            utilization: (self.usage.cores() / f64::from(self.facilities.workers)).min(1.0),
        }
    }

    /// Resolves when the session has ended, and ends it if its lease or its pool's limit runs out.
    pub async fn live(&self) {
        let expiry = async {
            let Some(limit) = self.limit else { return self.idle().await };
            tokio::time::timeout(limit, self.idle()).await.unwrap_or_else(|_| {
                let why = format!("a session in pool {} may last {}", self.description.pool, Time(limit));
                Error { sticky: true, ..CudaCode::DevicesUnavailable.error(why) }
            })
        };
        tokio::select! {
            expired = self.unless_ended(expiry) => expired.into_iter().for_each(|reason| self.end(reason)),
            never = self.follow_resident() => match never {},
        }
    }

    /// Resolves when nobody has called for too long.
    async fn idle(&self) -> Error {
        let lease = Duration::from_secs(self.description.lease_seconds.into());
        // A resumable session's client attaches at once. If it does not, it never learned of the session.
        let grace = Duration::from_secs_f64(self.description.resume_seconds);
        let mut wait = if grace.is_zero() { lease } else { grace.max(ATTACH_TIME).min(lease) };
        loop {
            let (calls, last) = *lock(&self.visits);
            if calls > 0 || last != self.opened {
                wait = lease;
            }
            match calls {
                0 if last.elapsed() >= wait => {
                    return CudaCode::ContextIsDestroyed.error(format!("the session was idle for {wait:?}"));
                }
                0 => tokio::time::sleep_until(last + wait).await,
                _ => tokio::time::sleep(wait).await,
            }
        }
    }

    /// Resolves when a session that has ended can be forgotten.
    pub async fn linger(&self) {
        if self.check().is_err_and(|reason| reason.sticky) {
            tokio::time::sleep(AFTERLIFE).await;
        } else {
            let _ = tokio::time::timeout(AFTERLIFE, self.mailbox.emptied()).await;
        }
        self.mailbox.drop_unsent();
    }

    /// Frees the session's devices, and stops its tasks, which takes its processes with them.
    pub fn end(&self, reason: Error) {
        let first = self.ended.send_if_modified(|ended| ended.is_none() && ended.replace(reason.clone()).is_none());
        if first {
            tracing::info!(parent: &self.span, reason = reason.message, "ended");
            if reason.sticky {
                metrics::SESSIONS_FAILED.with_label_values(&[&reason.cuda_name]).inc();
            }
            self.give_up_holdings();
            self.backlog.iter().for_each(Backlog::close);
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
