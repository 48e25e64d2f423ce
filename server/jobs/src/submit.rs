//! Taking a job in, within its tenant's quotas.

use std::time::Duration;

use prost::Message;
use rustix::rand::{GetRandomFlags, getrandom};
use simgpu_proto::CudaCode;
use simgpu_proto::job::{self, CHUNK_BYTES, MAX_KEY_BYTES, MAX_PRINTED_BYTES};
use simgpu_proto::v1::job_buffer::Input;
use simgpu_proto::v1::{Job, JobBuffer, JobSpec, JobState, WriteJobInputRequest};
use sqlx::{AnyConnection, Row};

use crate::parts::{self, Part};
use crate::row::{self, OVERHEAD_BYTES};
use crate::{Error, Quota, Result, Scope, Store, micros};

/// How long an upload may stall.
const UPLOAD_PATIENCE: Duration = Duration::from_secs(3600);
const GRPC_ALREADY_EXISTS: i32 = 6;

impl Store {
    /// Gives the job, and whether it is new. An empty `key` is none.
    pub async fn submit(&self, tenant: &str, quota: Quota, key: &str, mut spec: JobSpec) -> Result<(Job, bool)> {
        job::validate(&spec)?;
        job::check_text("an idempotency key", key, MAX_KEY_BYTES).map_err(Error::invalid)?;
        let fingerprint = blake3::hash(&spec.encode_to_vec());
        let module = spec.module.take().unwrap_or_default().encode_to_vec();
        let inline: Vec<_> = spec.buffers.iter_mut().map(take_data).collect();
        let bytes = self.charge(&spec, module.len())?;

        let (mut transaction, now) = self.database.begin().await?;
        let submitted: i64 = sqlx::query_scalar(
            "INSERT INTO job_tenants (name, last_submitted) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE
             SET last_submitted = CASE WHEN job_tenants.last_submitted < $2 THEN $2
                                       ELSE job_tenants.last_submitted + 1 END
             RETURNING last_submitted",
        )
        .bind(tenant)
        .bind(now)
        .fetch_one(&mut *transaction)
        .await?;
        if let Some(job) = earlier(&mut transaction, tenant, key, fingerprint).await? {
            return Ok((job, false));
        }
        check_quota(&mut transaction, tenant, quota, bytes).await?;
        self.database.check_room(bytes)?;

        let uploads =
            spec.buffers.iter().zip(&inline).filter(|(buffer, data)| buffer.input.is_some() && data.is_none());
        let missing: u64 = uploads.map(|(buffer, _)| buffer.bytes.div_ceil(CHUNK_BYTES as u64)).sum();
        let (state, due) = self.awaiting(missing as i64, now);
        let insert = sqlx::query(
            "INSERT INTO jobs (id, tenant, idempotency_key, fingerprint, label, pool, card, state, due, missing_chunks,
                               stored_bytes, launches, submitted, device_bytes, error)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15) RETURNING *",
        );
        let insert = insert.bind(new_id()?).bind(tenant).bind(key).bind(fingerprint.as_slice());
        let insert = insert.bind(&spec.label).bind(&spec.pool).bind(&spec.card).bind(state).bind(due);
        let insert = insert.bind(missing as i64).bind(bytes as i64).bind(spec.launches.len() as i64).bind(submitted);
        let insert = insert.bind(job::device_bytes(&spec).try_into().unwrap_or(i64::MAX));
        let job = row::job(&insert.bind(row::encode_error(None)).fetch_one(&mut *transaction).await?)?;

        parts::put(&mut transaction, &job.id, Part::Spec, &spec.encode_to_vec()).await?;
        parts::put(&mut transaction, &job.id, Part::Module, &module).await?;
        for (buffer, data) in inline.iter().enumerate() {
            put_input(&mut transaction, &job.id, buffer, 0, data.as_deref().unwrap_or_default()).await?;
        }
        self.commit(transaction, &job).await?;
        Ok((job, true))
    }

    /// Stores part of an input, and queues the job if that was the last.
    pub async fn write_input(&self, scope: &Scope, write: &WriteJobInputRequest) -> Result<Job> {
        let id = &self.job(scope, &write.id).await?.id;
        let (mut transaction, now) = self.database.begin().await?;
        // This also locks the row.
        let missing =
            sqlx::query_scalar("UPDATE jobs SET due = due WHERE id = $1 AND state = 1 RETURNING missing_chunks");
        let Some(missing): Option<i64> = missing.bind(id).fetch_optional(&mut *transaction).await? else {
            transaction.rollback().await?;
            return self.job(scope, id).await;
        };
        let spec: JobSpec = parts::decode(&mut transaction, id, Part::Spec).await?.unwrap_or_default();
        check_write(&spec, write).map_err(Error::invalid)?;
        self.database.check_room(write.data.len() as u64)?;

        let missing =
            missing - put_input(&mut transaction, id, write.buffer as usize, write.offset, &write.data).await?;
        let (state, due) = self.awaiting(missing, now);
        let update = sqlx::query("UPDATE jobs SET missing_chunks = $2, state = $3, due = $4 WHERE id = $1 RETURNING *");
        let job = row::job(&update.bind(id).bind(missing).bind(state).bind(due).fetch_one(&mut *transaction).await?)?;
        self.commit(transaction, &job).await?;
        Ok(job)
    }

    /// The `state` and `due` of a job that has yet to start.
    fn awaiting(&self, missing_chunks: i64, now: i64) -> (i64, i64) {
        match missing_chunks {
            0 => (JobState::Queued as i64, now + micros(self.rules.queue_timeout)),
            _ => (JobState::Uploading as i64, now + micros(UPLOAD_PATIENCE)),
        }
    }

    /// The most that a job can come to hold. Counting it from the start means that no result breaks a quota.
    fn charge(&self, spec: &JobSpec, module_bytes: usize) -> Result<u64> {
        let copies = |buffer: &JobBuffer| u64::from(buffer.input.is_some()) + u64::from(buffer.output);
        let data = spec.buffers.iter().map(|buffer| buffer.bytes.saturating_mul(copies(buffer)));
        let bytes = data.fold((module_bytes + spec.encoded_len()) as u64, u64::saturating_add);
        let most = self.rules.max_job_bytes;
        if bytes > most {
            let (bytes, most) = (mebibytes(bytes), mebibytes(most));
            let why = format!("the job's module, inputs and outputs come to {bytes}, and the limit is {most}");
            return Err(Error::invalid(why));
        }
        Ok(bytes + OVERHEAD_BYTES + MAX_PRINTED_BYTES as u64)
    }
}

async fn check_quota(connection: &mut AnyConnection, tenant: &str, quota: Quota, bytes: u64) -> Result<()> {
    let (queued, stored): (i64, i64) = sqlx::query_as(
        "SELECT COUNT(*) FILTER (WHERE state <= 3), CAST(COALESCE(SUM(stored_bytes), 0) AS BIGINT)
             FROM jobs WHERE tenant = $1",
    )
    .bind(tenant)
    .fetch_one(connection)
    .await?;
    let most = quota.stored_bytes;
    let why = if queued as u64 >= quota.queued {
        format!("{tenant} has {queued} jobs that have not ended, which is its quota; wait for some, or cancel them")
    } else if bytes.saturating_add(stored as u64) > most {
        let (bytes, stored, most) = (mebibytes(bytes), mebibytes(stored as u64), mebibytes(most));
        format!("the job needs {bytes}, and the jobs of {tenant} hold {stored} of its quota of {most}; delete some")
    } else {
        return Ok(());
    };
    Err(CudaCode::MemoryAllocation.error(why).into())
}

/// The tenant's job with this key, which must be the same job.
async fn earlier(connection: &mut AnyConnection, tenant: &str, key: &str, spec: blake3::Hash) -> Result<Option<Job>> {
    let select = sqlx::query("SELECT * FROM jobs WHERE tenant = $1 AND idempotency_key = $2 AND idempotency_key <> ''");
    let Some(row) = select.bind(tenant).bind(key).fetch_optional(connection).await? else { return Ok(None) };
    let job = row::job(&row)?;
    if row.try_get::<&[u8], _>("fingerprint")? != spec.as_slice() {
        let why = format!("the idempotency key {key:?} belongs to job {}, which differs; use a new key", job.id);
        return Err(simgpu_proto::Error { grpc_code: GRPC_ALREADY_EXISTS, ..CudaCode::InvalidValue.error(why) }.into());
    }
    Ok(Some(job))
}

/// Leaves empty data behind, as the mark of an input.
fn take_data(buffer: &mut JobBuffer) -> Option<simgpu_proto::Bytes> {
    buffer.bytes = buffer.size();
    match &mut buffer.input {
        Some(Input::Data(data)) => Some(std::mem::take(data)),
        _ => None,
    }
}

fn check_write(spec: &JobSpec, write: &WriteJobInputRequest) -> std::result::Result<(), String> {
    let buffer = spec.buffers.get(write.buffer as usize);
    let Some(JobBuffer { name, bytes, input: Some(Input::UploadDigest(_)), .. }) = buffer else {
        return Err(format!("the job awaits no upload to buffer {}", write.buffer));
    };
    let (start, end) = (write.offset, write.offset.saturating_add(write.data.len() as u64));
    let whole = |offset: u64| offset.is_multiple_of(CHUNK_BYTES as u64);
    if start == end || end > *bytes || !whole(start) || !(whole(end) || end == *bytes) {
        return Err(format!("bytes {start} to {end} are not whole mebibytes of the {bytes} in {name}, or its end"));
    }
    Ok(())
}

/// Gives how many of the chunks were new.
async fn put_input(connection: &mut AnyConnection, id: &str, buffer: usize, offset: u64, data: &[u8]) -> Result<i64> {
    let mut new = 0;
    for (data, chunk) in data.chunks(CHUNK_BYTES).zip(offset / CHUNK_BYTES as u64..) {
        new += i64::from(parts::put(connection, id, Part::Input { buffer, chunk }, data).await?);
    }
    Ok(new)
}

fn new_id() -> Result<String> {
    let mut bytes = [0; 8];
    getrandom(&mut bytes, GetRandomFlags::empty()).map_err(|cause| sqlx::Error::Io(cause.into()))?;
    Ok(format!("{:016x}", u64::from_ne_bytes(bytes)))
}

fn mebibytes(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}
