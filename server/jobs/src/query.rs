//! What clients ask about their jobs.

use simgpu_proto::job::{CHUNK_BYTES, start_of};
use simgpu_proto::v1::job_buffer::Input;
use simgpu_proto::v1::{Job, JobResult, JobState, ListJobsRequest, ListJobsResponse};
use simgpu_proto::{Bytes, CudaCode};
use sqlx::{AssertSqlSafe, Row};

use crate::parts::{self, Part};
use crate::{Error, Result, Scope, Store, row};

const USUAL_PAGE: u32 = 100;
const LARGEST_PAGE: u32 = 1000;

/// A place in an output of a job that succeeded.
pub struct Output {
    id: String,
    buffer: usize,
    offset: u64,
    bytes: u64,
}

impl Store {
    /// Another tenant's job is as good as none.
    pub async fn job(&self, scope: &Scope, id: &str) -> Result<Job> {
        // PostgreSQL would take a NUL for a failure of its own.
        if !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(Error::unknown(id));
        }
        let select = sqlx::query("SELECT * FROM jobs WHERE id = $1").bind(start_of(id));
        let job = row::fetch(select, &mut *self.database.readers.acquire().await?).await?;
        let visible = |job: &Job| !matches!(scope, Scope::Tenant(tenant) if *tenant != job.tenant);
        job.filter(visible).ok_or_else(|| Error::unknown(id))
    }

    /// What came of a job, with the data of its outputs if they are small.
    pub async fn result(&self, job: &Job) -> Result<Option<JobResult>> {
        let Some(mut result) = self.bare_result(job).await? else { return Ok(None) };
        if result.outputs.iter().map(|output| output.bytes).sum::<u64>() <= CHUNK_BYTES as u64 {
            for (buffer, output) in result.outputs.iter_mut().enumerate() {
                let mut start = Output { id: job.id.clone(), buffer, offset: 0, bytes: output.bytes };
                output.input = Some(Input::Data(self.read(&mut start).await?.unwrap_or_default()));
            }
        }
        Ok(Some(result))
    }

    async fn bare_result(&self, job: &Job) -> Result<Option<JobResult>> {
        if !job.state().has_ended() {
            return Ok(None);
        }
        parts::decode(&mut *self.database.readers.acquire().await?, &job.id, Part::Result).await
    }

    pub async fn output(&self, job: &Job, name: &str, offset: u64) -> Result<Output> {
        if job.state() != JobState::Succeeded {
            let why = format!("job {} has no outputs: its state is {}", job.id, job.state().name());
            let code = if job.state().has_ended() { CudaCode::IllegalState } else { CudaCode::NotReady };
            return Err(code.error(why).into());
        }
        let outputs = self.bare_result(job).await?.ok_or_else(|| Error::unknown(&job.id))?.outputs;
        let Some(buffer) = outputs.iter().position(|output| output.name == name) else {
            let names: Vec<_> = outputs.iter().map(|output| &output.name).collect();
            return Err(Error::invalid(format!("job {} has no output {:?}, only {names:?}", job.id, start_of(name))));
        };
        match outputs[buffer].bytes {
            bytes if offset > bytes => Err(Error::invalid(format!("{name} has {bytes} bytes, so no byte {offset}"))),
            bytes => Ok(Output { id: job.id.clone(), buffer, offset, bytes }),
        }
    }

    /// The next piece of an output, or `None` at its end.
    pub async fn read(&self, output: &mut Output) -> Result<Option<Bytes>> {
        if output.offset >= output.bytes {
            return Ok(None);
        }
        let (chunk, skip) = (output.offset / CHUNK_BYTES as u64, output.offset as usize % CHUNK_BYTES);
        let part = Part::Output { buffer: output.buffer, chunk };
        let data = parts::get(&mut *self.database.readers.acquire().await?, &output.id, part).await?;
        let data = data.filter(|data| data.len() > skip).ok_or_else(|| Error::unknown(&output.id))?.slice(skip..);
        output.offset += data.len() as u64;
        Ok(Some(data))
    }

    pub async fn list(&self, scope: &Scope, request: &ListJobsRequest) -> Result<ListJobsResponse> {
        let tenant = match scope {
            _ if request.tenant.contains('\0') => return Ok(ListJobsResponse::default()),
            Scope::All => &request.tenant,
            Scope::Tenant(own) if request.tenant.is_empty() || request.tenant == *own => own,
            Scope::Tenant(_) => return Err(CudaCode::NotPermitted.error("only an admin sees others' jobs").into()),
        };
        let (submitted, id) = match request.page_token.as_str() {
            "" => (i64::MAX, String::new()),
            token => parse_token(token).ok_or_else(|| Error::invalid("the page token is not one that a list gave"))?,
        };
        let size = if request.page_size == 0 { USUAL_PAGE } else { request.page_size.min(LARGEST_PAGE) } as usize;

        let whose = if tenant.is_empty() { "$1 = ''" } else { "tenant = $1" };
        let select = sqlx::query(AssertSqlSafe(format!(
            "SELECT * FROM jobs WHERE {whose} AND $2 IN (0, state) AND (submitted, id) < ($3, $4)
             ORDER BY submitted DESC, id DESC LIMIT $5"
        )));
        let select = select.bind(tenant).bind(i64::from(request.state)).bind(submitted).bind(id).bind(size as i64 + 1);
        let rows = select.fetch_all(&self.database.readers).await?;
        let jobs: Vec<_> = rows.iter().take(size).map(row::job).collect::<Result<_>>()?;
        let mut next_page_token = String::new();
        if rows.len() > size {
            next_page_token = format!("{}-{}", rows[size - 1].try_get::<i64, _>("submitted")?, jobs[size - 1].id);
        }
        Ok(ListJobsResponse { jobs, next_page_token })
    }

    /// Gives the job, and whether this ended it.
    pub async fn cancel(&self, scope: &Scope, id: &str) -> Result<(Job, bool)> {
        self.job(scope, id).await?;
        match self.end(self.database.begin().await?, id, JobState::Cancelled, None, None).await? {
            Some(job) => Ok((job, true)),
            None => Ok((self.job(scope, id).await?, false)),
        }
    }

    pub async fn delete(&self, scope: &Scope, id: &str) -> Result<()> {
        let job = self.job(scope, id).await?;
        let mut transaction = self.database.writers.begin().await?;
        sqlx::query("DELETE FROM jobs WHERE id = $1").bind(id).execute(&mut *transaction).await?;
        self.commit(transaction, &job).await
    }
}

fn parse_token(token: &str) -> Option<(i64, String)> {
    let (submitted, id) = token.split_once('-')?;
    Some((submitted.parse().ok()?, format!("{:016x}", u64::from_str_radix(id, 16).ok()?)))
}
