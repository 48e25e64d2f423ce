//! The gRPC services.

use std::sync::Arc;

use simgpu_proto::v1::admin_service_server::AdminServiceServer;
use simgpu_proto::v1::gpu_service_server::{GpuService, GpuServiceServer};
use simgpu_proto::v1::job_service_server::JobServiceServer;
use simgpu_proto::v1::queue_session_response::News;
use simgpu_proto::wire::MAX_MESSAGE_BYTES;
use simgpu_proto::{Call, CudaCode, v1};
use tokio::sync::watch;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::WatchStream;
use tonic::codegen::BoxStream;
use tonic::service::Routes;
use tonic::{Request, Response, Status, Streaming};
use tonic_health::ServingStatus;

use crate::access::{Caller, Gate};
use crate::admin::Admin;
use crate::attach::{self, Responses};
use crate::drain::Phase;
use crate::jobs::{self, Jobs};
use crate::pools::Pool;
use crate::sessions::Sessions;

pub type Answer<T> = Result<Response<T>, Status>;

/// Health and reflection need no token.
pub async fn routes(admin: &Admin, jobs: &Arc<Jobs>) -> anyhow::Result<Routes> {
    let sessions = admin.sessions.clone();
    let gpu = GpuServiceServer::new(Service(sessions.clone()))
        .max_decoding_message_size(MAX_MESSAGE_BYTES)
        .max_encoding_message_size(MAX_MESSAGE_BYTES);
    let jobs = JobServiceServer::new(jobs::Service(jobs.clone())).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let routes = Routes::new(Gate { access: sessions.access.clone(), service: gpu })
        .add_service(Gate { access: sessions.access.clone(), service: jobs })
        .add_service(Gate { access: sessions.access.clone(), service: AdminServiceServer::new(admin.clone()) });

    let (reporter, health) = tonic_health::server::health_reporter();
    reporter.set_serving::<GpuServiceServer<Service>>().await;
    tokio::spawn(async move {
        sessions.drain.reached(Phase::Leaving).await;
        reporter.set_not_serving::<GpuServiceServer<Service>>().await;
        reporter.set_service_status("", ServingStatus::NotServing).await;
    });
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(simgpu_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
    };
    Ok(routes.add_service(health).add_service(reflection().build_v1()?).add_service(reflection().build_v1alpha()?))
}

struct Service(Arc<Sessions>);

impl Service {
    /// Any command, as a plain RPC.
    async fn call<C: Call>(&self, request: Request<C>) -> Answer<C::Response> {
        let session = self.0.visit(&request)?;
        let (metadata, _, request) = request.into_parts();
        let reply = session.call_once(&metadata, request.into()).await?;
        Ok(Response::new(C::response(reply)?))
    }

    /// A client that is slow to read is told only its latest place.
    fn queue(&self, caller: Caller, request: v1::OpenSessionRequest) -> BoxStream<v1::QueueSessionResponse> {
        let (sessions, (sender, receiver)) = (self.0.clone(), watch::channel(Ok(News::Place(0))));
        tokio::spawn(async move {
            let opening = sessions.open(&caller, &request, |place| _ = sender.send(Ok(News::Place(place))));
            tokio::select! {
                biased;
                () = sender.closed() => {}
                opened = opening => drop(sender.send(opened.map(|session| News::Session(session.description.clone())))),
            }
        });
        let sessions = self.0.clone();
        let respond = move |news: Result<News, simgpu_proto::Error>| match news {
            Ok(news) => Ok(v1::QueueSessionResponse { news: Some(news) }),
            // Having no details, it tells the client to try again, when a proxy may pick another daemon.
            Err(error) if sessions.drain.phase() == Phase::Closed => Err(Status::unavailable(error.message)),
            Err(error) => Err(error.into()),
        };
        Box::pin(WatchStream::from_changes(receiver).map(respond))
    }
}

macro_rules! implement_service {
    ($($method:ident $variant:ident $request:ident $response:ident;)*) => {
        #[tonic::async_trait]
        impl GpuService for Service {
            async fn list_devices(&self, request: Request<v1::ListDevicesRequest>) -> Answer<v1::ListDevicesResponse> {
                let pools = self.0.pools.open_to(&Caller::of(&request)?);
                let devices = pools.into_iter().flat_map(Pool::describe).collect();
                Ok(Response::new(v1::ListDevicesResponse { devices }))
            }

            async fn open_session(&self, request: Request<v1::OpenSessionRequest>) -> Answer<v1::OpenSessionResponse> {
                let session = self.0.open(&Caller::of(&request)?, request.get_ref(), drop).await?;
                Ok(Response::new(v1::OpenSessionResponse { session: Some(session.description.clone()) }))
            }

            type QueueSessionStream = BoxStream<v1::QueueSessionResponse>;

            async fn queue_session(&self, call: Request<v1::QueueSessionRequest>) -> Answer<Self::QueueSessionStream> {
                Ok(Response::new(self.queue(Caller::of(&call)?, call.into_inner().session.unwrap_or_default())))
            }

            async fn get_session(&self, request: Request<v1::GetSessionRequest>) -> Answer<v1::GetSessionResponse> {
                let session = self.0.visit(&request)?.description.clone();
                Ok(Response::new(v1::GetSessionResponse { session: Some(session) }))
            }

            async fn close_session(&self, call: Request<v1::CloseSessionRequest>) -> Answer<v1::CloseSessionResponse> {
                self.0.visit(&call)?.end(CudaCode::ContextIsDestroyed.error("the session was closed"));
                Ok(Response::new(v1::CloseSessionResponse {}))
            }

            async fn read_notices(&self, request: Request<v1::ReadNoticesRequest>) -> Answer<v1::ReadNoticesResponse> {
                let notices = self.0.visit(&request)?.mailbox.take_notices();
                Ok(Response::new(v1::ReadNoticesResponse { notices }))
            }

            type AttachStream = Responses;

            async fn attach(&self, request: Request<Streaming<v1::AttachRequest>>) -> Answer<Responses> {
                let session = self.0.visit(&request)?;
                request.extensions().get().into_iter().for_each(|inbox| session.answer_for(inbox));
                Ok(Response::new(attach::start(session, request.into_inner()).await?))
            }

            async fn acknowledge(&self, request: Request<v1::AcknowledgeRequest>) -> Answer<v1::AcknowledgeResponse> {
                self.0.visit(&request)?.mailbox.acknowledge(request.get_ref().received);
                Ok(Response::new(v1::AcknowledgeResponse {}))
            }

            $(async fn $method(&self, request: Request<v1::$request>) -> Answer<v1::$response> {
                self.call(request).await
            })*
        }
    };
}

simgpu_proto::with_commands!(implement_service);
