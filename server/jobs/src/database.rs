//! Opening a database, and all that differs between SQLite and PostgreSQL.

use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use sqlx::any::{AnyConnectOptions, AnyPoolOptions};
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{Any, AnyConnection, AnyPool, ConnectOptions, Connection, Executor, SqlSafeStr};
use tokio::task::JoinSet;

use crate::news::{self, News};
use crate::{Error, Result};

/// Versions count from 1.
const MIGRATIONS: [&str; 1] = [include_str!("../migrations/1_queue.sql")];

/// The first two take effect only in a new file. The log is checkpointed once it has passed 16 MiB, and a limit near
/// that would have it cut back and grown again each time.
const SQLITE_WRITER: &str = "PRAGMA page_size = 16384; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 33554432";
/// A node that freezes in a transaction must not keep its rows locked. At a stricter isolation level, which a server
/// may have as its default, one that has waited for a row's lock fails.
const POSTGRES_SESSION: &str = "SET idle_in_transaction_session_timeout = '30s'; SET client_min_messages = error;
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";
const POSTGRES_CONNECTIONS: u32 = 8;
const SQLITE_READERS: u32 = 4;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// SQLite must write in order to delete, so new data stops this far short of a full disk.
const SPARE_DISK_BYTES: u64 = 64 << 20;
/// How many free pages go back to the file system at a time, so that other writers get their turns.
const VACUUM_STEP: &str = "PRAGMA incremental_vacuum(1024)";

pub(crate) type Transaction = sqlx::Transaction<'static, Any>;

/// Where the jobs are kept. It prints without a URL's secrets.
#[derive(Clone)]
pub enum Location {
    /// One daemon's own.
    Sqlite(PathBuf),
    Postgres {
        url: String,
        password: Option<String>,
    },
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => path.display().fmt(f),
            Self::Postgres { .. } => f.write_str("PostgreSQL"),
        }
    }
}

pub(crate) struct Database {
    pub readers: AnyPool,
    /// SQLite has one writer at a time, and a pool of one makes the others wait in order.
    pub writers: AnyPool,
    kind: Kind,
}

enum Kind {
    Sqlite { lock: File },
    Postgres { _listener: JoinSet<()> },
}

impl Database {
    pub async fn open(location: &Location, news: &Arc<News>) -> Result<Self> {
        sqlx::any::install_default_drivers();
        match location {
            Location::Sqlite(path) => Self::sqlite(path).await,
            Location::Postgres { url, password } => Self::postgres(url, password.as_deref(), news).await,
        }
    }

    async fn sqlite(path: &Path) -> Result<Self> {
        let unusable = |cause: io::Error| Error::unusable(format!("{}: {cause}", path.display()));
        let path = std::path::absolute(path).map_err(unusable)?;
        let lock = own_file(&path).map_err(unusable)?;
        // The path goes through a URL, for which sqlx escapes all but `%`.
        let path = path.canonicalize().map_err(unusable)?.to_string_lossy().replace('%', "%25");
        let options = AnyConnectOptions::from_url(&SqliteConnectOptions::new().filename(path).to_url_lossy())?;
        let writers = pool(&options, 1, SQLITE_WRITER);
        migrate(&mut *writers.acquire().await?).await?;
        // No other daemon has the file, so whoever held these leases is dead.
        writers.execute("UPDATE jobs SET due = 0 WHERE state = 3").await?;
        let readers = pool(&options, SQLITE_READERS, "PRAGMA query_only = ON");
        Ok(Self { readers, writers, kind: Kind::Sqlite { lock } })
    }

    async fn postgres(url: &str, password: Option<&str>, news: &Arc<News>) -> Result<Self> {
        let mut options: AnyConnectOptions = url.parse().map_err(Error::unusable)?;
        if let Some(password) = password {
            options.database_url.query_pairs_mut().append_pair("password", password);
        }
        let own_options = (&options).try_into().map_err(Error::unusable)?;
        // A pool would say only that it timed out, and would keep the lock of a migration that failed.
        let connected = tokio::time::timeout(CONNECT_TIMEOUT, AnyConnection::connect_with(&options)).await;
        let mut first = connected.map_err(|elapsed| sqlx::Error::Io(elapsed.into()))??;
        migrate(&mut first).await?;
        first.close().await?;

        let writers = pool(&options, POSTGRES_CONNECTIONS, POSTGRES_SESSION);
        let listener = JoinSet::from_iter([news::listen(own_options, news.clone())]);
        Ok(Self { readers: writers.clone(), writers, kind: Kind::Postgres { _listener: listener } })
    }

    pub async fn close(&self) {
        self.readers.close().await;
        self.writers.close().await;
    }

    /// Starts a transaction, and gives the time.
    pub async fn begin(&self) -> Result<(Transaction, i64)> {
        let mut transaction = self.writers.begin().await?;
        let now = self.now(&mut transaction).await?;
        Ok((transaction, now))
    }

    pub async fn now(&self, connection: &mut AnyConnection) -> Result<i64> {
        let clock = match self.kind {
            Kind::Sqlite { .. } => "SELECT CAST(unixepoch('subsec') * 1000000 AS BIGINT)",
            Kind::Postgres { .. } => "SELECT CAST(extract(epoch FROM clock_timestamp()) * 1000000 AS BIGINT)",
        };
        Ok(sqlx::query_scalar(clock).fetch_one(connection).await?)
    }

    /// Ends a SELECT that picks rows to change, so that nodes neither pick the same nor wait for one another.
    pub fn unless_locked(&self) -> &'static str {
        if self.is_shared() { "FOR UPDATE SKIP LOCKED" } else { "" }
    }

    /// Whether other nodes may be using it.
    pub fn is_shared(&self) -> bool {
        matches!(self.kind, Kind::Postgres { .. })
    }

    /// Refuses new data that would leave too little of the disk. PostgreSQL's disk is out of sight.
    pub fn check_room(&self, bytes: u64) -> Result<()> {
        let Kind::Sqlite { lock } = &self.kind else { return Ok(()) };
        let disk = rustix::fs::fstatvfs(lock).map_err(|cause| sqlx::Error::Io(cause.into()))?;
        let free = disk.f_bavail.saturating_mul(disk.f_frsize);
        if free < bytes.saturating_add(SPARE_DISK_BYTES) { Err(Error::DiskFull) } else { Ok(()) }
    }

    /// Shrinks the file by what has been deleted. PostgreSQL's autovacuum does its own.
    pub async fn reclaim(&self) -> Result<()> {
        let free_pages = || sqlx::query_scalar::<_, i64>("PRAGMA freelist_count").fetch_one(&self.readers);
        if self.is_shared() || free_pages().await? == 0 {
            return Ok(());
        }
        // It answers with a row for each page that it frees.
        while !self.writers.fetch_all(VACUUM_STEP).await?.is_empty() {}
        self.writers.execute("PRAGMA wal_checkpoint(TRUNCATE)").await?;
        Ok(())
    }
}

fn pool(options: &AnyConnectOptions, connections: u32, setup: &'static str) -> AnyPool {
    AnyPoolOptions::new()
        .max_connections(connections)
        // Only a connection to a server can break while it is idle.
        .test_before_acquire(options.database_url.scheme() != "sqlite")
        .after_connect(move |connection, _| Box::pin(async move { connection.execute(setup).await.map(drop) }))
        .connect_lazy_with(options.clone().disable_statement_logging())
}

/// Makes the file this user's alone, and gives a lock that keeps other daemons from it.
fn own_file(path: &Path) -> io::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
    let create = |path: &Path| OpenOptions::new().create(true).append(true).mode(0o600).open(path);
    // Closing any descriptor of the database itself would drop SQLite's own locks.
    let lock = create(&path.with_added_extension("lock"))?;
    lock.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => io::Error::other("another simgpud has it; give each its own, or use PostgreSQL"),
        TryLockError::Error(error) => error,
    })?;
    create(path)?;
    Ok(lock)
}

async fn migrate(connection: &mut AnyConnection) -> Result<()> {
    let migration = |(sql, version): (&'static str, i64)| {
        Migration::new(version, "jobs".into(), MigrationType::Simple, sql.into_sql_str(), false)
    };
    let migrator = Migrator::with_migrations(MIGRATIONS.into_iter().zip(1..).map(migration).collect());
    migrator.run_direct(None, connection, false).await.map_err(|error| match error {
        MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _) => error.into(),
        MigrateError::VersionMissing(_) => Error::unusable("a later version of simgpud has changed it"),
        other => Error::unusable(other),
    })
}
