//! Word that a job has changed: directly on this node, and through PostgreSQL's NOTIFY from the others.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use simgpu_proto::lock;
use simgpu_proto::v1::{Job, JobState};
use sqlx::postgres::{PgConnectOptions, PgListener, PgPoolOptions};
use tokio::sync::{Notify, watch};

use crate::database::Transaction;
use crate::{Result, Store};

/// A payload is a job's id, followed by `QUEUED` if it is.
const CHANNEL: &str = "simgpu_jobs";
const QUEUED: &str = " queued";
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);
/// In case word is lost, as on a connection that dies silently.
const LOOK_ANYWAY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct News {
    followed: Mutex<HashMap<String, watch::Sender<()>>>,
    queued: Notify,
}

impl News {
    fn followed(&self) -> MutexGuard<'_, HashMap<String, watch::Sender<()>>> {
        lock(&self.followed)
    }

    fn tell(&self, payload: &str) {
        let queued = payload.strip_suffix(QUEUED).inspect(|_| self.queued.notify_one());
        if let Some(followers) = self.followed().get(queued.unwrap_or(payload)) {
            followers.send_replace(());
        }
    }
}

/// Hears of one job's changes, from when it was made.
pub struct Subscription {
    news: Arc<News>,
    id: String,
    changes: watch::Receiver<()>,
}

impl Subscription {
    /// Returns when the job may have changed.
    pub async fn changed(&mut self) {
        let _ = tokio::time::timeout(LOOK_ANYWAY, self.changes.changed()).await;
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut followed = self.news.followed();
        // Let go under the lock, or two that leave together would each count the other.
        self.changes = watch::channel(()).1;
        if followed.get(&self.id).is_some_and(watch::Sender::is_closed) {
            followed.remove(&self.id);
        }
    }
}

impl Store {
    pub fn subscribe(&self, id: &str) -> Subscription {
        let changes = self.news.followed().entry(id.to_owned()).or_default().subscribe();
        Subscription { news: self.news.clone(), id: id.to_owned(), changes }
    }

    /// Returns when a job may have joined the queue since this last returned. It serves one caller.
    pub async fn queue_grew(&self) {
        let _ = tokio::time::timeout(LOOK_ANYWAY, self.news.queued.notified()).await;
    }

    /// Commits a change to `job`, and tells every node.
    pub(crate) async fn commit(&self, mut transaction: Transaction, job: &Job) -> Result<()> {
        let payload = format!("{}{}", job.id, if job.state() == JobState::Queued { QUEUED } else { "" });
        if self.database.is_shared() {
            sqlx::query("SELECT pg_notify($1, $2)").bind(CHANNEL).bind(&payload).execute(&mut *transaction).await?;
        }
        transaction.commit().await?;
        self.news.tell(&payload);
        Ok(())
    }
}

pub(crate) async fn listen(options: PgConnectOptions, news: Arc<News>) {
    let pool = PgPoolOptions::new().max_connections(1).connect_lazy_with(options);
    loop {
        // Whatever breaks this connection also breaks the store's others, whose callers report it.
        let _: sqlx::Result<()> = async {
            let mut listener = PgListener::connect_with(&pool).await?;
            listener.listen(CHANNEL).await?;
            // Anything may have happened while nobody listened.
            news.queued.notify_one();
            news.followed().values().for_each(|followers| followers.send_replace(()));
            while let Some(notification) = listener.try_recv().await? {
                news.tell(notification.payload());
            }
            Ok(())
        }
        .await;
        tokio::time::sleep(RECONNECT_PAUSE).await;
    }
}
