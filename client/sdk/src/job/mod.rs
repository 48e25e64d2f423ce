//! Batch jobs, which the daemon runs while the client is away.

mod retry;
mod spec;
mod streams;
mod submit;

use prost::Message;
use simgpu_proto::v1;
pub use simgpu_proto::v1::{Job, JobResult, JobState};

use self::retry::retrying;
pub use self::spec::{JobArgument, JobBuffer, JobSpec};
pub use self::streams::{JobOutput, JobWatch};
use crate::{Client, CudaCode, Op, Pod, Result};

/// The most that the daemon lists at once.
const PAGE_SIZE: usize = 1000;

/// Which jobs to list. The default is all that the tenant may see.
#[derive(Clone, Debug, Default)]
pub struct JobFilter {
    /// Only those in this state.
    pub state: Option<JobState>,
    /// Only this tenant's. An admin sees any tenant's.
    pub tenant: Option<String>,
    /// Only this many of the newest.
    pub limit: Option<usize>,
}

/// Each call about a job is tried again for 30 seconds while the daemon is out of reach, and never takes effect twice.
impl Client {
    /// Where a job stands and, if it ran to its end or to a failure, its printf output, timings and list of outputs.
    pub fn job(&self, id: &str) -> impl Op<(Job, Option<JobResult>)> {
        let request = v1::GetJobRequest { id: id.to_owned() };
        self.ask("JobService/GetJob", request, |got: v1::GetJobResponse| Ok((present(got.job)?, got.result)))
    }

    /// Waits until a job has ended, and fails with the job's own error unless it succeeded.
    pub fn wait_for_job(&self, id: &str) -> impl Op<Job> {
        retrying(self, move |mut retry| async move {
            let mut watch = self.watch_job(id).1;
            loop {
                let job = present(watch.changed(self, &mut retry).await?)?;
                match job.state() {
                    JobState::Succeeded => return Ok(job),
                    JobState::Failed => return Err(present(job.error)?),
                    JobState::Cancelled => return Err(CudaCode::IllegalState.error(format!("job {id} was cancelled"))),
                    _ => {}
                }
            }
        })
    }

    /// Fetches an output of a job that succeeded. It fails if the job gave its elements another type than `T`.
    pub fn job_output<T: Pod + Send + Sync>(&self, id: &str, buffer: &JobBuffer<T>) -> impl Op<Vec<T>> {
        retrying(self, move |mut retry| async move {
            let refuse = |why| Err(CudaCode::InvalidValue.error(format!("cannot read {}: {why}", buffer.name)));
            let got: v1::GetJobResponse =
                retry.call(self, "JobService/GetJob", v1::GetJobRequest { id: id.to_owned() }).await?;
            // If there is no such output, the daemon will say why.
            let mut outputs = got.result.unwrap_or_default().outputs.into_iter();
            let output = outputs.find(|output| output.name == buffer.name).unwrap_or_default();
            let bytes = output.bytes.saturating_sub(buffer.offset_bytes) as usize;
            if !output.dtype.is_empty() && spec::dtype::<T>().is_some_and(|dtype| dtype != output.dtype) {
                return refuse(format!("it holds {:?}, not {}", output.dtype, std::any::type_name::<T>()));
            } else if bytes.checked_rem(size_of::<T>()) != Some(0) {
                return refuse(format!("its {bytes} bytes are no whole number of {}", std::any::type_name::<T>()));
            }

            let mut values = vec![T::zeroed(); bytes / size_of::<T>()];
            let mut rest: &mut [u8] = bytemuck::cast_slice_mut(&mut values);
            let mut pieces = self.read_job_output(id, &buffer.name).1;
            pieces.request.offset = buffer.offset_bytes;
            while let Some(piece) = pieces.piece(self, &mut retry).await? {
                present(rest.split_off_mut(..piece.len()))?.copy_from_slice(&piece);
            }
            present(rest.is_empty().then_some(values))
        })
    }

    /// Ends a job, and stops its kernel if one is running. A job that has ended stays as it is.
    pub fn cancel_job(&self, id: &str) -> impl Op<Job> {
        let request = v1::CancelJobRequest { id: id.to_owned() };
        self.ask("JobService/CancelJob", request, |response: v1::CancelJobResponse| present(response.job))
    }

    /// Forgets a job and its outputs now, which frees their part of the tenant's quota.
    pub fn delete_job(&self, id: &str) -> impl Op<()> {
        self.ask("JobService/DeleteJob", v1::DeleteJobRequest { id: id.to_owned() }, Ok)
    }

    /// Lists jobs, newest first.
    pub fn list_jobs(&self, filter: JobFilter) -> impl Op<Vec<Job>> {
        retrying(self, move |mut retry| async move {
            let (mut jobs, limit) = (Vec::new(), filter.limit.unwrap_or(usize::MAX));
            let mut request = v1::ListJobsRequest {
                state: filter.state.unwrap_or_default().into(),
                tenant: filter.tenant.unwrap_or_default(),
                ..Default::default()
            };
            while jobs.len() < limit {
                request.page_size = PAGE_SIZE.min(limit - jobs.len()) as u32;
                let page: v1::ListJobsResponse = retry.call(self, "JobService/ListJobs", request.clone()).await?;
                jobs.extend(page.jobs);
                request.page_token = page.next_page_token;
                if request.page_token.is_empty() {
                    break;
                }
            }
            Ok(jobs)
        })
    }

    fn ask<R: Message + Default, T>(
        &self,
        method: &'static str,
        request: impl Message + Clone,
        then: fn(R) -> Result<T>,
    ) -> impl Op<T> {
        retrying(self, move |mut retry| async move { then(retry.call(self, method, request).await?) })
    }
}

/// What a sound daemon always sends.
fn present<T>(part: Option<T>) -> Result<T> {
    part.ok_or_else(|| CudaCode::Unknown.error("the daemon's answer about a job is incomplete"))
}
