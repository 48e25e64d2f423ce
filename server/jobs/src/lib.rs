//! The durable job queue, on SQLite for one daemon or on PostgreSQL for many.
//!
//! Every change is one transaction, on disk before it returns. A node *claims* a queued job under a lease, which it
//! renews. When a lease runs out any node puts the job back, and the old holder's writes are refused from then on.
//!
//! The SQL is what both databases accept, except in `database`. Time is the database's, so nodes' clocks may differ.

mod database;
mod error;
mod lease;
mod news;
mod parts;
mod query;
mod row;
mod submit;
mod sweep;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use crate::database::Database;
pub use crate::database::Location;
pub use crate::error::{Error, Result};
pub use crate::lease::{Claim, Lane, Lease, Outcome, OutputChunk};
use crate::news::News;
pub use crate::news::Subscription;
pub use crate::query::Output;

/// The limits and times that the queue keeps to.
#[derive(Clone, Debug)]
pub struct Rules {
    /// A job's module, inputs and outputs together.
    pub max_job_bytes: u64,
    pub max_attempts: u32,
    pub lease: Duration,
    /// How long a job may wait to start.
    pub queue_timeout: Duration,
    /// How long a job is kept once it has ended.
    pub keep: Duration,
}

/// What one tenant's jobs may take.
#[derive(Clone, Copy, Debug)]
pub struct Quota {
    /// Those that have not ended.
    pub queued: u64,
    /// All that they hold or may come to hold.
    pub stored_bytes: u64,
}

/// Whose jobs a call may reach.
#[derive(Clone, Debug)]
pub enum Scope {
    Tenant(String),
    All,
}

pub struct Store {
    database: Database,
    rules: Rules,
    news: Arc<News>,
}

impl Store {
    /// Creates the tables, or brings them up to date.
    pub async fn open(location: &Location, rules: Rules) -> Result<Self> {
        let news = Arc::<News>::default();
        Ok(Self { database: Database::open(location, &news).await?, rules, news })
    }

    /// Waits for the connections to close.
    pub async fn close(&self) {
        self.database.close().await;
    }
}

/// Gives up on a use of the store that has stalled. sqlx sets no keepalive, so it would wait for ever for the answer of
/// a server that has vanished, as in a failover.
pub async fn in_time<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    within(Duration::from_secs(120), work).await
}

async fn within<T>(time: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(time, work).await.map_err(|elapsed| sqlx::Error::Io(elapsed.into()))?
}

fn micros(time: Duration) -> i64 {
    time.as_micros() as i64
}

#[cfg(test)]
#[tokio::test]
async fn a_database_that_never_answers_is_given_up_for_now() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let location =
        Location::Postgres { url: format!("postgres://a@{}/b", silent.local_addr().unwrap()), password: None };
    let news = Arc::default();
    // Connecting has a longer timeout of its own, which this must not be mistaken for.
    let opening = async { Ok(Database::open(&location, &news).await.is_ok()) };
    let error = within(Duration::from_millis(50), opening).await.unwrap_err();
    assert!(error.may_pass(), "{error}");
}
