//! A job's work, as the commands that any client would send.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use simgpu_jobs::{Lane, OutputChunk};
use simgpu_proto::files::Size;
use simgpu_proto::job::{CHUNK_BYTES, MAX_PRINTED_BYTES, device_bytes};
use simgpu_proto::v1::{self, JobBuffer, JobResult, notice};
use simgpu_proto::{Call, CudaCode, Error};

use super::attempt::{Attempt, patiently};
use super::{Jobs, RETRY_PAUSE, arguments};
use crate::session::Visit;

/// How many chunks of output go to the database at a time.
const BATCH_CHUNKS: usize = 8;

/// A session for one job, which ends when this is dropped.
pub struct Seat {
    pub session: Visit,
    jobs: Arc<Jobs>,
    /// The device memory that it could have when it was opened, and if it were alone.
    free_bytes: u64,
    most_bytes: u64,
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.session.end(CudaCode::ContextIsDestroyed.error("its job is over"));
    }
}

impl Seat {
    pub async fn open(jobs: Arc<Jobs>, lane: Lane) -> Result<Self, Error> {
        let (caller, request) = jobs.opening(&lane);
        caller.tenant.account.check_kernel_time()?;
        let session = jobs.sessions.open(&caller, &request, drop).await?.visit()?;
        let memory = session.memory_info(0)?;
        let limits = [caller.tenant.device_memory.limit, jobs.sessions.facilities.host.memory.limit];
        let most_bytes = limits.into_iter().fold(memory.total_bytes, u64::min);
        Ok(Self { session, jobs, free_bytes: memory.free_bytes, most_bytes })
    }

    /// Whether other sessions hold what keeps these bytes from fitting.
    pub fn must_wait_for(&self, bytes: u64) -> bool {
        self.free_bytes < bytes && bytes <= self.most_bytes && self.has_company()
    }

    pub fn has_company(&self) -> bool {
        self.jobs.sessions.list().iter().any(|other| !Arc::ptr_eq(other, &self.session))
    }

    async fn call<C: Call>(&self, request: C) -> Result<C::Response, Error> {
        C::response(self.session.call(request.into()).await?)
    }

    async fn synchronize(&self) -> Result<(), Error> {
        self.call(v1::SynchronizeDeviceRequest::default()).await.map(drop)
    }
}

/// What an attempt has to show so far.
pub struct Run<'a> {
    attempt: &'a Attempt,
    result: JobResult,
    printed: VecDeque<u8>,
    /// Those not stored yet.
    outputs: Vec<OutputChunk>,
}

impl<'a> Run<'a> {
    pub fn new(attempt: &'a Attempt) -> Self {
        let device = attempt.seat.session.description.devices[0].name.clone();
        Self {
            attempt,
            result: JobResult { device, ..Default::default() },
            printed: VecDeque::new(),
            outputs: Vec::new(),
        }
    }

    pub async fn all(&mut self) -> Result<(), Error> {
        let Attempt { store, lease, seat, .. } = self.attempt;
        let mut spec = patiently(|| store.spec(lease)).await?;
        if device_bytes(&spec) > seat.most_bytes {
            let (needed, most) = (Size(device_bytes(&spec)), Size(seat.most_bytes));
            let why = format!("the job's buffers need {needed}, and its card, its quota and the host allow {most}");
            // No wait will mend this.
            return Err(Error { sticky: true, ..CudaCode::MemoryAllocation.error(why) });
        }
        let v1::JobModule { images, ptx } = spec.module.take().unwrap_or_default();
        let module = seat.call(v1::LoadModuleRequest { images, ptx, ..Default::default() }).await?;

        let mut addresses = HashMap::new();
        for buffer in &spec.buffers {
            let address = match buffer.variable {
                true => arguments::variable(&module, buffer)?,
                false => seat.call(v1::MallocRequest { bytes: buffer.bytes, ..Default::default() }).await?.address,
            };
            addresses.insert(buffer.name.as_str(), address);
        }
        // A mistake in the last launch should not wait for the others to run.
        let card = &seat.session.description.devices[0];
        let launches = arguments::launches(card, &module, &addresses, &spec.launches).await?;

        for (index, buffer) in spec.buffers.iter().enumerate().filter(|(_, buffer)| buffer.input.is_some()) {
            self.fill(index, buffer, addresses[buffer.name.as_str()]).await?;
        }
        self.launch(launches).await?;
        for buffer in spec.buffers.iter().filter(|buffer| buffer.output) {
            self.keep(buffer, addresses[buffer.name.as_str()]).await?;
        }
        Ok(())
    }

    async fn fill(&self, index: usize, buffer: &JobBuffer, start: u64) -> Result<(), Error> {
        let Attempt { store, lease, seat, .. } = self.attempt;
        let chunks = buffer.bytes.div_ceil(CHUNK_BYTES as u64);
        let read = |chunk| patiently(move || store.input(lease, index, chunk));
        let mut next = if chunks > 0 { Some(read(0).await?) } else { None };
        let mut chunk = 0;
        // The database finds each chunk while the engine takes the one before.
        while let Some(data) = next {
            let address = start + chunk * CHUNK_BYTES as u64;
            chunk += 1;
            let following = async { if chunk < chunks { read(chunk).await.map(Some) } else { Ok(None) } };
            let copy = seat.call(v1::MemcpyToDeviceRequest { address, data, ..Default::default() });
            (next, _) = tokio::try_join!(following, copy)?;
        }
        Ok(())
    }

    async fn launch(&mut self, launches: Vec<v1::LaunchRequest>) -> Result<(), Error> {
        let seat = &self.attempt.seat;
        let start_event = seat.call(v1::CreateEventRequest::default()).await?.event;
        let end_event = seat.call(v1::CreateEventRequest::default()).await?.event;
        let record = |event| seat.call(v1::RecordEventRequest { event, ..Default::default() });
        for (launch, number) in launches.into_iter().zip(1..) {
            // Starting again would spend the same time again, so it waits where it is.
            while seat.session.tenant.account.check_kernel_time().is_err() {
                seat.session.unless_ended(tokio::time::sleep(RETRY_PAUSE)).await?;
            }
            record(start_event).await?;
            seat.call(launch).await?;
            record(end_event).await?;
            seat.synchronize().await?;
            let time = seat.call(v1::GetElapsedTimeRequest { start_event, end_event }).await?;
            self.result.launch_milliseconds.push(time.milliseconds);
            self.attempt.launches_done.send_replace(number);
            self.gather_printed();
        }
        Ok(())
    }

    async fn keep(&mut self, buffer: &JobBuffer, start: u64) -> Result<(), Error> {
        let Attempt { store, lease, seat, .. } = self.attempt;
        for (offset, chunk) in (0..buffer.bytes).step_by(CHUNK_BYTES).zip(0..) {
            if self.outputs.len() == BATCH_CHUNKS {
                patiently(|| store.renew(lease, self.result.launch_milliseconds.len(), &self.outputs)).await?;
                self.outputs.clear();
            }
            let (address, bytes) = (start + offset, (buffer.bytes - offset).min(CHUNK_BYTES as u64));
            let data = seat.call(v1::MemcpyFromDeviceRequest { address, bytes, ..Default::default() }).await?.data;
            // An engine could otherwise store more than its tenant was charged for.
            if data.len() as u64 != bytes {
                return Err(CudaCode::Unknown.error("the session's engine gave a copy of the wrong size"));
            }
            self.outputs.push(OutputChunk { buffer: self.result.outputs.len(), chunk, data });
        }
        self.result.outputs.push(JobBuffer { input: None, ..buffer.clone() });
        Ok(())
    }

    fn gather_printed(&mut self) {
        for notice in self.attempt.seat.session.mailbox.take_notices() {
            let Some(notice::Kind::Output(output)) = notice.kind else { continue };
            self.printed.extend(&output.text);
            let excess = self.printed.drain(..self.printed.len().saturating_sub(MAX_PRINTED_BYTES)).len() as u64;
            let dropped = &mut self.result.dropped_printed_bytes;
            *dropped = dropped.saturating_add(output.dropped_bytes).saturating_add(excess);
        }
    }

    pub fn end(mut self, succeeded: bool) -> (JobResult, Vec<OutputChunk>) {
        self.gather_printed();
        if !succeeded {
            self.result.outputs.clear();
            self.outputs.clear();
        }
        (JobResult { printed: Vec::from(self.printed).into(), ..self.result }, self.outputs)
    }
}
