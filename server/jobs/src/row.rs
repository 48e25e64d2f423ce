//! A row of `jobs`.

use prost::Message;
use simgpu_proto::Error;
use simgpu_proto::v1::{Job, JobResult, JobState};
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::{Any, AnyConnection, Row};

use crate::database::Transaction;
use crate::parts::{self, Part};
use crate::{Result, Store, micros};

/// What a job counts for its row and its indexes, so that a quota also bounds the number of jobs.
pub(crate) const OVERHEAD_BYTES: u64 = 64 << 10;
const MAX_ERROR_BYTES: usize = 8 << 10;

pub(crate) type Query<'q> = sqlx::query::Query<'q, Any, AnyArguments>;

/// The job that a statement selects or returns, if any.
pub(crate) async fn fetch(query: Query<'_>, connection: &mut AnyConnection) -> Result<Option<Job>> {
    // Reading to the end, so that SQLite finishes the statement.
    query.fetch_all(connection).await?.first().map(job).transpose()
}

pub(crate) fn job(row: &AnyRow) -> Result<Job> {
    let number = |column: &str| row.try_get::<i64, _>(column);
    let time = |column| number(column).map(|micros| micros as f64 / 1e6);
    let error: &[u8] = row.try_get("error")?;
    let mut job = Job {
        id: row.try_get("id")?,
        tenant: row.try_get("tenant")?,
        label: row.try_get("label")?,
        state: number("state")? as i32,
        error: (!error.is_empty()).then(|| Error::decode(error)).transpose()?,
        launches: number("launches")? as u32,
        launches_done: number("launches_done")? as u32,
        attempts: number("attempts")? as u32,
        node: row.try_get("node")?,
        submit_time: time("submitted")?,
        start_time: time("started")?,
        end_time: time("ended")?,
        expire_time: 0.0,
        stored_bytes: number("stored_bytes")? as u64,
    };
    if job.state().has_ended() {
        job.expire_time = time("due")?;
    }
    Ok(job)
}

/// For the `error` column.
pub(crate) fn encode_error(error: Option<Error>) -> Vec<u8> {
    let Some(mut error) = error else { return Vec::new() };
    error.message.truncate(error.message.floor_char_boundary(MAX_ERROR_BYTES));
    error.encode_to_vec()
}

impl Store {
    /// Ends a job unless it has ended, drops what it no longer needs, and commits.
    pub(crate) async fn end(
        &self,
        (mut transaction, now): (Transaction, i64),
        id: &str,
        state: JobState,
        error: Option<Error>,
        result: Option<&JobResult>,
    ) -> Result<Option<Job>> {
        let encoded = result.map(Message::encode_to_vec);
        let outputs = result.iter().flat_map(|result| &result.outputs).map(|output| output.bytes);
        let bytes = OVERHEAD_BYTES + outputs.sum::<u64>() + encoded.as_ref().map_or(0, Vec::len) as u64;
        let update = sqlx::query(
            "UPDATE jobs SET state = $2, error = $3, ended = $4, due = $5, stored_bytes = $6
             WHERE id = $1 AND state <= 3 RETURNING *",
        );
        let update = update.bind(id).bind(state as i64).bind(encode_error(error));
        let update = update.bind(now).bind(now + micros(self.rules.keep)).bind(bytes as i64);
        let Some(job) = fetch(update, &mut transaction).await? else { return Ok(None) };

        parts::clear(&mut transaction, id, state == JobState::Succeeded).await?;
        if let Some(encoded) = encoded {
            parts::put(&mut transaction, id, Part::Result, &encoded).await?;
        }
        self.commit(transaction, &job).await?;
        Ok(Some(job))
    }
}
