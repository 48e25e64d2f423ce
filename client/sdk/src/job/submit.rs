//! Sending a job: in one message if it is small, and otherwise with its large buffers after it.

use prost::Message;
use simgpu_proto::job::{CHUNK_BYTES, validate};
use simgpu_proto::v1::job_buffer::Input;
use simgpu_proto::{Bytes, v1};

use super::retry::retrying;
use super::{Job, JobSpec, JobState, present};
use crate::session::random;
use crate::{Client, Op};

/// The most data that goes with the job itself, and in each later message.
const PART_BYTES: usize = 8 * CHUNK_BYTES;

impl Client {
    /// Returns once the job and all its data are on the server's disk.
    pub fn submit_job(&self, job: &JobSpec) -> impl Op<Job> {
        self.submit_job_with_progress(job, |_, _| {})
    }

    /// Like [`Client::submit_job`], and tells `progress` how many bytes of large buffers have gone, of how many.
    pub fn submit_job_with_progress(&self, job: &JobSpec, mut progress: impl FnMut(u64, u64) + Send) -> impl Op<Job> {
        retrying(self, move |mut retry| async move {
            validate(&job.spec)?;
            let (request, uploads) = split(job);
            let response: v1::SubmitJobResponse = retry.call(self, "JobService/SubmitJob", request).await?;
            let mut job = present(response.job)?;

            let (mut sent, total) = (0, uploads.iter().map(|(_, data)| data.len() as u64).sum());
            for (buffer, data) in uploads {
                for offset in (0..data.len()).step_by(PART_BYTES) {
                    if job.state() != JobState::Uploading {
                        return Ok(job);
                    }
                    let data = data.slice(offset..data.len().min(offset + PART_BYTES));
                    sent += data.len() as u64;
                    let request = v1::WriteJobInputRequest { id: job.id, buffer, offset: offset as u64, data };
                    let response: v1::WriteJobInputResponse =
                        retry.call(self, "JobService/WriteJobInput", request).await?;
                    job = present(response.job)?;
                    progress(sent, total);
                }
            }
            Ok(job)
        })
    }
}

/// The first message, and the data that does not fit in it, by buffer.
fn split(job: &JobSpec) -> (v1::SubmitJobRequest, Vec<(u32, Bytes)>) {
    let (mut spec, mut uploads) = (job.spec.clone(), Vec::new());
    let mut room = PART_BYTES.saturating_sub(spec.module.as_ref().map_or(0, Message::encoded_len));
    for (buffer, index) in spec.buffers.iter_mut().zip(0..) {
        match &buffer.input {
            Some(Input::Data(data)) if data.len() <= room => room -= data.len(),
            Some(Input::Data(data)) => {
                // Only a key of the caller's can meet another job.
                let digest = if job.key.is_empty() { Vec::new() } else { blake3::hash(data).as_bytes().to_vec() };
                uploads.push((index, data.clone()));
                (buffer.bytes, buffer.input) = (buffer.size(), Some(Input::UploadDigest(digest.into())));
            }
            _ => {}
        }
    }
    let idempotency_key = if job.key.is_empty() { random_key() } else { job.key.clone() };
    (v1::SubmitJobRequest { spec: Some(spec), idempotency_key }, uploads)
}

/// Makes this SDK's own retries safe.
fn random_key() -> String {
    format!("{:016x}{:016x}", random(), random())
}
