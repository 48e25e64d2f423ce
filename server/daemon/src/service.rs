//! The gRPC services.

use std::sync::Arc;

use simgpu_proto::v1::gpu_service_server::{GpuService, GpuServiceServer};
use simgpu_proto::wire::MAX_MESSAGE_BYTES;
use simgpu_proto::{Call, CudaCode, v1};
use tonic::service::Routes;
use tonic::transport::server::UdsConnectInfo;
use tonic::{Request, Response, Status, Streaming};

use crate::attach::{self, Responses};
use crate::sessions::Sessions;

type Answer<T> = Result<Response<T>, Status>;

pub async fn routes(sessions: Arc<Sessions>) -> anyhow::Result<Routes> {
    let gpu = GpuServiceServer::new(Service(sessions))
        .max_decoding_message_size(MAX_MESSAGE_BYTES)
        .max_encoding_message_size(MAX_MESSAGE_BYTES);
    let (reporter, health) = tonic_health::server::health_reporter();
    reporter.set_serving::<GpuServiceServer<Service>>().await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(simgpu_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
    };
    let routes = Routes::new(gpu).add_service(health);
    Ok(routes.add_service(reflection().build_v1()?).add_service(reflection().build_v1alpha()?))
}

/// Whether the caller came through a Unix socket, as the user that runs the daemon.
fn is_own_user<T>(request: &Request<T>) -> bool {
    let peer = request.extensions().get::<UdsConnectInfo>().and_then(|connection| connection.peer_cred);
    peer.is_some_and(|peer| peer.uid() == rustix::process::geteuid().as_raw())
}

struct Service(Arc<Sessions>);

impl Service {
    /// Any command, as a plain RPC.
    async fn call<C: Call>(&self, request: Request<C>) -> Answer<C::Response> {
        let session = self.0.visit(request.metadata())?;
        let reply = session.call(request.into_inner().into()).await?;
        Ok(Response::new(C::response(reply)?))
    }
}

macro_rules! implement_service {
    ($($method:ident $variant:ident $request:ident $response:ident;)*) => {
        #[tonic::async_trait]
        impl GpuService for Service {
            async fn list_devices(&self, _: Request<v1::ListDevicesRequest>) -> Answer<v1::ListDevicesResponse> {
                Ok(Response::new(v1::ListDevicesResponse { devices: self.0.pool.list() }))
            }

            async fn open_session(&self, request: Request<v1::OpenSessionRequest>) -> Answer<v1::OpenSessionResponse> {
                let session = self.0.open(request.get_ref(), is_own_user(&request))?;
                Ok(Response::new(v1::OpenSessionResponse { session: Some(session) }))
            }

            type QueueSessionStream = tonic::codegen::BoxStream<v1::QueueSessionResponse>;

            async fn queue_session(&self, call: Request<v1::QueueSessionRequest>) -> Answer<Self::QueueSessionStream> {
                let session = self.0.open(&call.get_ref().session.clone().unwrap_or_default(), is_own_user(&call))?;
                let news = Some(v1::queue_session_response::News::Session(session));
                Ok(Response::new(Box::pin(tokio_stream::once(Ok(v1::QueueSessionResponse { news })))))
            }

            async fn get_session(&self, request: Request<v1::GetSessionRequest>) -> Answer<v1::GetSessionResponse> {
                let session = self.0.visit(request.metadata())?.description.clone();
                Ok(Response::new(v1::GetSessionResponse { session: Some(session) }))
            }

            async fn close_session(&self, call: Request<v1::CloseSessionRequest>) -> Answer<v1::CloseSessionResponse> {
                self.0.visit(call.metadata())?.end(CudaCode::ContextIsDestroyed.error("the session was closed"));
                Ok(Response::new(v1::CloseSessionResponse {}))
            }

            async fn read_notices(&self, request: Request<v1::ReadNoticesRequest>) -> Answer<v1::ReadNoticesResponse> {
                let notices = self.0.visit(request.metadata())?.mailbox.take_notices();
                Ok(Response::new(v1::ReadNoticesResponse { notices }))
            }

            type AttachStream = Responses;

            async fn attach(&self, request: Request<Streaming<v1::AttachRequest>>) -> Answer<Responses> {
                Ok(Response::new(attach::start(self.0.visit(request.metadata())?, request.into_inner())?))
            }

            $(async fn $method(&self, request: Request<v1::$request>) -> Answer<v1::$response> {
                self.call(request).await
            })*
        }
    };
}

simgpu_proto::with_commands!(implement_service);
