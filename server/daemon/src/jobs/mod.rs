//! Batch jobs: the service that takes them, and the tasks that run them in ordinary sessions.

mod arguments;
mod attempt;
mod dispatch;
mod metrics;
mod run;
mod service;
mod settings;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use simgpu_jobs::{Lane, Location, Store, in_time};
use simgpu_proto::{CudaCode, Error, v1};
use tempfile::TempDir;
use tokio::sync::{OnceCell, watch};
use tokio::task::JoinSet;

pub use self::service::Service;
pub use self::settings::{JobSettings, JobTable};
use crate::access::Caller;
use crate::config::Settings;
use crate::lock;
use crate::sessions::Sessions;

/// How long to wait after the database has failed.
const RETRY_PAUSE: Duration = Duration::from_secs(1);
const SWEEP_PERIOD: Duration = Duration::from_secs(5);

pub struct Jobs {
    sessions: Arc<Sessions>,
    settings: JobSettings,
    /// A private daemon has none, and keeps its jobs only while it lives.
    location: Option<Location>,
    private: bool,
    temporary: Mutex<Option<TempDir>>,
    /// Opened on first use, unless it may hold jobs already.
    store: OnceCell<Arc<Store>>,
    /// The ids of the jobs that this node is running.
    running: watch::Sender<HashSet<String>>,
    stopping: watch::Sender<bool>,
    /// The dispatcher and the sweeper.
    tasks: Mutex<JoinSet<()>>,
}

impl Jobs {
    /// `address` is the first that the daemon listens on.
    pub fn start(settings: &Settings, sessions: Arc<Sessions>, address: &str) -> Arc<Self> {
        let usual = |folder: &PathBuf| Location::Sqlite(folder.join(settings::file_name(address)));
        let jobs = Arc::new(Self {
            sessions,
            settings: settings.jobs.clone(),
            location: settings.jobs.database.clone().or(settings.data_dir.as_ref().map(usual)),
            private: settings.private,
            temporary: Mutex::default(),
            store: OnceCell::new(),
            running: Default::default(),
            stopping: Default::default(),
            tasks: Mutex::default(),
        });
        if jobs.location.as_ref().is_some_and(|at| !matches!(at, Location::Sqlite(path) if !path.exists())) {
            tokio::spawn(jobs.clone().open_soon());
        }
        jobs
    }

    /// Sessions do not need the database, so the daemon serves while it is out of reach.
    async fn open_soon(self: Arc<Self>) {
        while let Err(error) = self.store().await {
            metrics::note_failure(&error.message);
            tokio::time::sleep(SWEEP_PERIOD).await;
        }
    }

    async fn store(self: &Arc<Self>) -> Result<&Arc<Store>, Error> {
        let open = || async {
            let location = self.location.clone().map_or_else(|| self.temporary_location(), Ok)?;
            let store = Arc::new(Store::open(&location, self.settings.rules.clone()).await?);
            tracing::info!(database = %location, "jobs are open");
            lock(&self.tasks).spawn(dispatch::run(self.clone(), store.clone()));
            lock(&self.tasks).spawn(self.clone().sweep(store.clone()));
            Ok(store)
        };
        self.store.get_or_try_init(open).await
    }

    fn temporary_location(&self) -> Result<Location, Error> {
        let refuse = |why: String| CudaCode::InitializationError.error(format!("the server cannot keep jobs: {why}"));
        if !self.private {
            return Err(refuse("it has no data folder; start it with --data-dir".into()));
        }
        let folder = TempDir::with_prefix("simgpu-jobs-").map_err(|error| refuse(error.to_string()))?;
        Ok(Location::Sqlite(lock(&self.temporary).insert(folder).path().join("jobs.sqlite")))
    }

    async fn sweep(self: Arc<Self>, store: Arc<Store>) {
        let rules = &self.settings.rules;
        let period = SWEEP_PERIOD.min(rules.lease / 2).min(rules.keep / 2);
        loop {
            // Deleting comes first, and the rest is tried whatever comes of it, since the disk may be full.
            let expired = in_time(store.expire()).await;
            let rescued = in_time(store.rescue(|id| self.running.borrow().contains(id))).await;
            let rescued = rescued.map(|jobs| jobs.iter().for_each(metrics::note));
            let counted = in_time(store.census()).await.map(metrics::set_census);
            if let Err(error) = expired.and(rescued).and(counted) {
                metrics::note_failure(&error);
            }
            if tokio::time::timeout(period, self.stopped()).await.is_ok() {
                return;
            }
        }
    }

    /// Who a lane's jobs run as, and what their sessions ask for. A job has its tenant's rights, and never an admin's.
    fn opening(&self, lane: &Lane) -> (Caller, v1::OpenSessionRequest) {
        let tenant = self.sessions.access.tenants.get(&lane.tenant);
        let devices = vec![v1::DeviceSelector { card: lane.card.clone(), count: 1 }];
        let request =
            v1::OpenSessionRequest { devices, pool: lane.pool.clone(), label: "job".into(), ..Default::default() };
        (Caller { tenant, admin: false, own_user: false, token: None }, request)
    }

    async fn stopped(&self) {
        let _ = self.stopping.subscribe().wait_for(|&stopping| stopping).await;
    }

    /// Hands back the jobs that are running, and sends watchers elsewhere. The drain must have closed.
    pub async fn shut_down(&self) {
        self.stopping.send_replace(true);
        let mut tasks = std::mem::take(&mut *lock(&self.tasks));
        while tasks.join_next().await.is_some() {}
        let _ = self.running.subscribe().wait_for(HashSet::is_empty).await;
        // Closing folds SQLite's log into its file.
        if let Some(store) = self.store.get() {
            store.close().await;
        }
        lock(&self.temporary).take();
    }
}

/// Whether a session could never be opened as asked, however long one waited.
fn is_hopeless(error: &Error) -> bool {
    matches!(error.code(), CudaCode::NoDevice | CudaCode::NotPermitted)
}
