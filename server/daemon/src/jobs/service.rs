//! JobService.

use std::sync::Arc;

use futures_util::stream::try_unfold;
use futures_util::{FutureExt, StreamExt};
use simgpu_jobs::{Lane, Quota, Scope, Store};
use simgpu_proto::v1::job_service_server::JobService;
use simgpu_proto::{CudaCode, Error, job, v1};
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status};

use super::{Jobs, is_hopeless, metrics};
use crate::access::Caller;
use crate::meter::Charge;
use crate::service::Answer;

/// The most that an answer holds: printf, small outputs and the rest; or one piece of an output, and its copies.
const ANSWER_BYTES: u64 = 3 << 20;

pub struct Service(pub Arc<Jobs>);

fn status(error: simgpu_jobs::Error) -> Status {
    if error.may_pass() {
        metrics::note_failure(&error);
    }
    Error::from(error).into()
}

impl Service {
    async fn enter<T>(&self, request: Request<T>) -> Result<(&Arc<Store>, Scope, T), Error> {
        let caller = Caller::of(&request)?;
        let scope = if caller.admin { Scope::All } else { Scope::Tenant(caller.tenant.name.clone()) };
        Ok((self.0.store().await?, scope, request.into_inner()))
    }

    /// Refuses a job that no device here could ever take.
    fn check_place(&self, tenant: &str, spec: &v1::JobSpec) -> Result<(), Error> {
        let lane = Lane { tenant: tenant.to_owned(), pool: spec.pool.clone(), card: spec.card.clone() };
        let (caller, request) = self.0.opening(&lane);
        let placed = self.0.sessions.pools.place(&caller, &request, "", drop).now_or_never();
        placed.and_then(Result::err).filter(is_hopeless).map_or(Ok(()), Err)
    }
}

/// Room to put an answer together, which may wait for the database. The gate counts it only once it has been encoded.
fn answer_room<T>(request: &Request<T>) -> Result<Charge, Error> {
    Charge::take(ANSWER_BYTES, [&Caller::of(request)?.tenant.request_bytes])
}

#[tonic::async_trait]
impl JobService for Service {
    async fn submit_job(&self, request: Request<v1::SubmitJobRequest>) -> Answer<v1::SubmitJobResponse> {
        let tenant = Caller::of(&request)?.tenant;
        let (store, _, request) = self.enter(request).await?;
        let spec = request.spec.unwrap_or_default();
        job::validate(&spec)?;
        self.check_place(&tenant.name, &spec)?;
        let quota = Quota { queued: tenant.quotas.queued_jobs, stored_bytes: tenant.quotas.job_storage };
        let (job, new) = store.submit(&tenant.name, quota, &request.idempotency_key, spec).await.map_err(status)?;
        if new {
            metrics::note_submitted(&job);
        }
        Ok(Response::new(v1::SubmitJobResponse { job: Some(job) }))
    }

    async fn write_job_input(&self, request: Request<v1::WriteJobInputRequest>) -> Answer<v1::WriteJobInputResponse> {
        let (store, scope, request) = self.enter(request).await?;
        let job = store.write_input(&scope, &request).await.map_err(status)?;
        Ok(Response::new(v1::WriteJobInputResponse { job: Some(job) }))
    }

    async fn get_job(&self, request: Request<v1::GetJobRequest>) -> Answer<v1::GetJobResponse> {
        let _room = answer_room(&request)?;
        let (store, scope, request) = self.enter(request).await?;
        let job = store.job(&scope, &request.id).await.map_err(status)?;
        let result = store.result(&job).await.map_err(status)?;
        Ok(Response::new(v1::GetJobResponse { job: Some(job), result }))
    }

    type WatchJobStream = BoxStream<v1::WatchJobResponse>;

    async fn watch_job(&self, request: Request<v1::WatchJobRequest>) -> Answer<Self::WatchJobStream> {
        let token = Caller::of(&request)?.token;
        let (store, scope, request) = self.enter(request).await?;
        let id = store.job(&scope, &request.id).await.map_err(status)?.id;
        let watch = (self.0.clone(), store.clone(), store.subscribe(&id), scope, id);
        let changes = try_unfold((watch, None::<v1::Job>), move |(mut watch, told)| async move {
            let (jobs, store, subscription, scope, id) = &mut watch;
            while told.as_ref().is_none_or(|job| !job.state().has_ended()) {
                let job = Some(store.job(scope, id).await.map_err(status)?);
                if job != told {
                    return Ok(Some((v1::WatchJobResponse { job: job.clone() }, (watch, job))));
                }
                tokio::select! {
                    biased;
                    () = subscription.changed() => jobs.sessions.access.recheck(token)?,
                    () = jobs.stopped() => Err(CudaCode::DevicesUnavailable.error("the server is shutting down"))?,
                }
            }
            Ok(None)
        });
        Ok(Response::new(changes.boxed()))
    }

    type ReadJobOutputStream = BoxStream<v1::ReadJobOutputResponse>;

    async fn read_job_output(&self, request: Request<v1::ReadJobOutputRequest>) -> Answer<Self::ReadJobOutputStream> {
        let room = answer_room(&request)?;
        let (store, scope, request) = self.enter(request).await?;
        let job = store.job(&scope, &request.id).await.map_err(status)?;
        let output = store.output(&job, &request.name, request.offset).await.map_err(status)?;
        let pieces = try_unfold((store.clone(), output, room), |(store, mut output, room)| async move {
            let piece = store.read(&mut output).await.map_err(status)?;
            Ok(piece.map(|data| (v1::ReadJobOutputResponse { data }, (store, output, room))))
        });
        Ok(Response::new(pieces.boxed()))
    }

    async fn cancel_job(&self, request: Request<v1::CancelJobRequest>) -> Answer<v1::CancelJobResponse> {
        let (store, scope, request) = self.enter(request).await?;
        let (job, ended_now) = store.cancel(&scope, &request.id).await.map_err(status)?;
        if ended_now {
            metrics::note(&job);
        }
        Ok(Response::new(v1::CancelJobResponse { job: Some(job) }))
    }

    async fn delete_job(&self, request: Request<v1::DeleteJobRequest>) -> Answer<v1::DeleteJobResponse> {
        let (store, scope, request) = self.enter(request).await?;
        store.delete(&scope, &request.id).await.map_err(status)?;
        Ok(Response::new(v1::DeleteJobResponse {}))
    }

    async fn list_jobs(&self, request: Request<v1::ListJobsRequest>) -> Answer<v1::ListJobsResponse> {
        let (store, scope, request) = self.enter(request).await?;
        Ok(Response::new(store.list(&scope, &request).await.map_err(status)?))
    }
}
