//! What the node that runs a job does with it.

use simgpu_proto::Bytes;
use simgpu_proto::v1::{Job, JobResult, JobSpec, JobState};
use sqlx::{AssertSqlSafe, Row};

use crate::database::Transaction;
use crate::parts::{self, Part};
use crate::{Error, Result, Store, micros, row};

/// One tenant's queued jobs that want the same kind of device. They start in order, and hold up no other lane.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lane {
    pub tenant: String,
    pub pool: String,
    pub card: String,
}

pub enum Claim {
    Taken(Box<Lease>),
    NoRoom,
    /// Other nodes have taken the lane's jobs, or they were cancelled.
    Empty,
}

/// The right to run a job, until [`Error::LeaseLost`].
pub struct Lease {
    /// As it was when claimed.
    pub job: Job,
    fence: i64,
}

/// A mebibyte of the result's output `buffer`, or what is left of it.
pub struct OutputChunk {
    pub buffer: usize,
    pub chunk: u64,
    pub data: Bytes,
}

/// How an attempt ended.
#[derive(Clone, Debug)]
pub enum Outcome {
    Succeeded,
    Failed(simgpu_proto::Error),
    /// Something failed that another attempt may not meet. The job is put back if it has attempts left.
    Interrupted(simgpu_proto::Error),
    /// It cannot run here now, and this attempt does not count.
    Postponed(simgpu_proto::Error),
}

impl Store {
    /// The lanes that have jobs, and how many, with the oldest first.
    pub async fn lanes(&self) -> Result<Vec<(Lane, i64)>> {
        let select = sqlx::query_as(
            "SELECT tenant, pool, card, COUNT(*) FROM jobs WHERE state = 2
             GROUP BY tenant, pool, card ORDER BY MIN(submitted)",
        );
        let rows = select.fetch_all(&self.database.readers).await?;
        Ok(rows.into_iter().map(|(tenant, pool, card, jobs)| (Lane { tenant, pool, card }, jobs)).collect())
    }

    /// Takes the first job of a lane, unless it `must_wait` for the bytes of device memory that it needs.
    pub async fn claim(&self, lane: &Lane, node: &str, must_wait: impl FnOnce(u64) -> bool) -> Result<Claim> {
        let (mut transaction, now) = self.database.begin().await?;
        let select = sqlx::query_as(AssertSqlSafe(format!(
            "SELECT id, device_bytes FROM jobs WHERE state = 2 AND tenant = $1 AND pool = $2 AND card = $3
             ORDER BY submitted LIMIT 1 {}",
            self.database.unless_locked()
        )));
        let first = select.bind(&lane.tenant).bind(&lane.pool).bind(&lane.card).fetch_optional(&mut *transaction);
        let Some((id, device_bytes)): Option<(String, i64)> = first.await? else { return Ok(Claim::Empty) };
        if must_wait(device_bytes as u64) {
            return Ok(Claim::NoRoom);
        }
        let update = sqlx::query(
            "UPDATE jobs SET state = 3, fence = fence + 1, attempts = attempts + 1, node = $2, started = $3, due = $4,
                             error = $5
             WHERE id = $1 RETURNING *",
        );
        let update = update.bind(id).bind(node).bind(now).bind(now + micros(self.rules.lease));
        let row = update.bind(row::encode_error(None)).fetch_one(&mut *transaction).await?;
        let lease = Lease { job: row::job(&row)?, fence: row.try_get("fence")? };
        self.commit(transaction, &lease.job).await?;
        Ok(Claim::Taken(Box::new(lease)))
    }

    /// The job as it was submitted, less its buffers' data. Every buffer has its size in `bytes`.
    pub async fn spec(&self, lease: &Lease) -> Result<JobSpec> {
        let mut connection = self.database.readers.acquire().await?;
        let spec = parts::decode(&mut connection, &lease.job.id, Part::Spec).await?.ok_or(Error::LeaseLost)?;
        let module = parts::decode(&mut connection, &lease.job.id, Part::Module).await?.ok_or(Error::LeaseLost)?;
        Ok(JobSpec { module: Some(module), ..spec })
    }

    /// One mebibyte of an input.
    pub async fn input(&self, lease: &Lease, buffer: usize, chunk: u64) -> Result<Bytes> {
        let mut connection = self.database.readers.acquire().await?;
        parts::get(&mut connection, &lease.job.id, Part::Input { buffer, chunk }).await?.ok_or(Error::LeaseLost)
    }

    /// Fails if the lease is lost, and writes nothing.
    pub async fn check(&self, lease: &Lease) -> Result<()> {
        let select = sqlx::query("SELECT id FROM jobs WHERE id = $1 AND fence = $2 AND state = 3");
        let row = select.bind(&lease.job.id).bind(lease.fence).fetch_optional(&self.database.readers).await?;
        row.map(drop).ok_or(Error::LeaseLost)
    }

    /// Renews the lease, and stores progress and outputs.
    pub async fn renew(&self, lease: &Lease, launches_done: usize, outputs: &[OutputChunk]) -> Result<()> {
        if !outputs.is_empty() {
            self.database.check_room(outputs.iter().map(|output| output.data.len() as u64).sum())?;
        }
        let (transaction, _) = self.hold(lease, launches_done, outputs).await?;
        self.commit(transaction, &lease.job).await
    }

    /// Gives up the lease. `outputs` are those not stored yet.
    pub async fn finish(
        &self,
        lease: &Lease,
        outcome: Outcome,
        result: &JobResult,
        outputs: &[OutputChunk],
    ) -> Result<Job> {
        let held = self.hold(lease, result.launch_milliseconds.len(), outputs).await?;
        self.settle(held, &lease.job, outcome, Some(result)).await
    }

    /// Starts a transaction in which the lease cannot be lost.
    async fn hold(&self, lease: &Lease, launches_done: usize, outputs: &[OutputChunk]) -> Result<(Transaction, i64)> {
        let (mut transaction, now) = self.database.begin().await?;
        let update =
            sqlx::query("UPDATE jobs SET due = $3, launches_done = $4 WHERE id = $1 AND fence = $2 AND state = 3");
        let update = update.bind(&lease.job.id).bind(lease.fence).bind(now + micros(self.rules.lease));
        if update.bind(launches_done as i64).execute(&mut *transaction).await?.rows_affected() == 0 {
            return Err(Error::LeaseLost);
        }
        for &OutputChunk { buffer, chunk, ref data } in outputs {
            parts::put(&mut transaction, &lease.job.id, Part::Output { buffer, chunk }, data).await?;
        }
        Ok((transaction, now))
    }

    /// Ends or puts back a job whose row the transaction has locked.
    pub(crate) async fn settle(
        &self,
        (mut transaction, now): (Transaction, i64),
        job: &Job,
        outcome: Outcome,
        result: Option<&JobResult>,
    ) -> Result<Job> {
        let (state, error, attempts) = match outcome {
            Outcome::Succeeded => (JobState::Succeeded, None, job.attempts),
            Outcome::Failed(error) => (JobState::Failed, Some(error), job.attempts),
            Outcome::Interrupted(mut error) if job.attempts >= self.rules.max_attempts => {
                error.message = format!("attempt {} was the last: {}", job.attempts, error.message);
                (JobState::Failed, Some(error), job.attempts)
            }
            Outcome::Interrupted(error) => (JobState::Queued, Some(error), job.attempts),
            Outcome::Postponed(error) => (JobState::Queued, Some(error), job.attempts - 1),
        };
        if state.has_ended() {
            return self.end((transaction, now), &job.id, state, error, result).await?.ok_or(Error::LeaseLost);
        }
        parts::clear_outputs(&mut transaction, &job.id).await?;
        // Its wait counts from its submission, or a job that never finds room would wait for ever.
        let update = sqlx::query(
            "UPDATE jobs SET state = 2, attempts = $2, error = $3, due = submitted + $4, started = 0, launches_done = 0
             WHERE id = $1 RETURNING *",
        );
        let update = update.bind(&job.id).bind(i64::from(attempts)).bind(row::encode_error(error));
        let job = row::job(&update.bind(micros(self.rules.queue_timeout)).fetch_one(&mut *transaction).await?)?;
        self.commit(transaction, &job).await?;
        Ok(job)
    }
}
