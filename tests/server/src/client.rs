//! A blocking client. Its connection runs only while it waits, so commands sent between waits form one batch.

use std::collections::HashMap;
use std::marker::PhantomData;

use simgpu_proto::v1::admin_service_client::AdminServiceClient;
use simgpu_proto::v1::argument::Value;
use simgpu_proto::v1::gpu_service_client::GpuServiceClient;
use simgpu_proto::v1::{self, notice, reply, server_message};
use simgpu_proto::{Bytes, Call, Error, SESSION_METADATA, wire};
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Response, Status, Streaming};

use crate::{KERNELS, PATIENCE};

/// Every session asks for shared memory, under this key.
pub const KEY: u64 = 0x1234;

type Rpc = GpuServiceClient<Channel>;

/// Makes plain RPCs. Dropping it cuts the connection with no goodbye.
pub struct Connection {
    pub session: v1::Session,
    pub token: Option<String>,
    pub channel: Channel,
    rpc: Rpc,
    runtime: Runtime,
}

impl Connection {
    pub fn new(address: &str) -> Self {
        let url = if address.starts_with("unix:") { address.to_owned() } else { format!("http://{address}") };
        Self::to(Endpoint::from_shared(url).unwrap())
    }

    pub fn to(endpoint: Endpoint) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let endpoint = endpoint
            .max_frame_size(wire::MAX_FRAME_BYTES)
            .initial_stream_window_size(wire::STREAM_WINDOW_BYTES)
            .initial_connection_window_size(wire::CONNECTION_WINDOW_BYTES);
        let channel = runtime.block_on(endpoint.connect()).unwrap();
        let rpc = Rpc::new(channel.clone()).max_decoding_message_size(wire::MAX_MESSAGE_BYTES);
        Self { session: Default::default(), token: None, channel, rpc, runtime }
    }

    /// Opens a session on these cards, by name and count.
    pub fn open(self, cards: &[(&str, u32)]) -> Result<Self, Error> {
        self.open_in("", cards)
    }

    pub fn open_in(mut self, pool: &str, cards: &[(&str, u32)]) -> Result<Self, Error> {
        let devices = cards.iter().map(|&(card, count)| v1::DeviceSelector { card: card.to_owned(), count }).collect();
        let request =
            v1::OpenSessionRequest { devices, shared_memory_key: KEY, pool: pool.into(), ..Default::default() };
        self.session = self.rpc(Rpc::open_session, request)?.session.unwrap();
        Ok(self)
    }

    /// A request with this connection's token and session.
    pub fn request<Q>(&self, message: Q) -> Request<Q> {
        let mut request = Request::new(message);
        request.metadata_mut().insert(SESSION_METADATA, self.session.id.parse().unwrap());
        if let Some(token) = &self.token {
            request.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
        }
        request
    }

    /// Runs the connection until `work` is done.
    pub fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        patiently(&self.runtime, work)
    }

    /// Calls a method of [`AdminServiceClient`].
    pub fn admin<Q, A>(
        &self,
        method: impl AsyncFnOnce(&mut AdminServiceClient<Channel>, Request<Q>) -> Result<Response<A>, Status>,
        message: Q,
    ) -> Result<A, Error> {
        Ok(self.wait(method(&mut AdminServiceClient::new(self.channel.clone()), self.request(message)))?.into_inner())
    }

    pub fn status(&self) -> v1::GetStatusResponse {
        self.admin(AdminServiceClient::get_status, v1::GetStatusRequest {}).unwrap()
    }

    /// Calls a method of [`GpuServiceClient`] in this session.
    pub fn rpc<Q, A>(
        &mut self,
        method: impl AsyncFnOnce(&mut Rpc, Request<Q>) -> Result<Response<A>, Status>,
        message: Q,
    ) -> Result<A, Error> {
        let request = self.request(message);
        Ok(patiently(&self.runtime, method(&mut self.rpc, request))?.into_inner())
    }

    pub fn pool(&mut self) -> Vec<v1::PoolDevice> {
        self.rpc(Rpc::list_devices, v1::ListDevicesRequest {}).unwrap().devices
    }
}

fn patiently<T>(runtime: &Runtime, work: impl Future<Output = T>) -> T {
    runtime.block_on(async { tokio::time::timeout(PATIENCE, work).await.expect("the daemon does not answer") })
}

/// A command whose reply has not been taken.
pub struct Pending<C>(u64, PhantomData<C>);

/// A session with its stream attached.
pub struct Client {
    /// First, so that the connection is cut before the stream could be closed politely.
    pub connection: Connection,
    pub notices: Vec<notice::Kind>,
    /// The replies that have not been taken, by id.
    pub replies: HashMap<u64, Option<reply::Response>>,
    outgoing: mpsc::UnboundedSender<v1::AttachRequest>,
    incoming: Streaming<v1::AttachResponse>,
    batch: Vec<v1::Command>,
    last_id: u64,
    module: Option<u64>,
}

impl Client {
    pub fn attach(mut connection: Connection) -> Self {
        let (outgoing, requests) = mpsc::unbounded_channel();
        let incoming = connection.rpc(Rpc::attach, UnboundedReceiverStream::new(requests)).unwrap();
        let (notices, replies, batch) = Default::default();
        Self { connection, notices, replies, outgoing, incoming, batch, last_id: 0, module: None }
    }

    fn push(&mut self, request: impl Call, quiet: bool) {
        self.last_id += 1;
        self.batch.push(v1::Command { id: self.last_id, quiet, request: Some(request.into()) });
    }

    /// Sends a quiet command.
    pub fn post(&mut self, request: impl Call) {
        self.push(request, true);
    }

    pub fn send<C: Call>(&mut self, request: C) -> Pending<C> {
        self.push(request, false);
        Pending(self.last_id, PhantomData)
    }

    /// Ends the batch.
    pub fn flush(&mut self) {
        if !self.batch.is_empty() {
            let _ = self
                .outgoing
                .send(v1::AttachRequest { commands: std::mem::take(&mut self.batch), ..Default::default() });
        }
    }

    /// Reads the stream until `done`.
    pub fn read_until(&mut self, done: impl Fn(&Self) -> bool) -> Result<(), Error> {
        self.flush();
        while !done(self) {
            let batch = patiently(&self.connection.runtime, self.incoming.message())?.expect("the stream has ended");
            for message in batch.messages {
                match message.kind.unwrap() {
                    server_message::Kind::Reply(reply) => {
                        assert_eq!(self.replies.insert(reply.id, reply.response), None)
                    }
                    server_message::Kind::Notice(notice) => self.notices.extend(notice.kind),
                }
            }
        }
        Ok(())
    }

    pub fn is_answered<C>(&self, pending: &Pending<C>) -> bool {
        self.replies.contains_key(&pending.0)
    }

    pub fn wait<C: Call>(&mut self, pending: Pending<C>) -> Result<C::Response, Error> {
        self.read_until(|client| client.is_answered(&pending))?;
        C::response(self.replies.remove(&pending.0).unwrap())
    }

    pub fn call<C: Call>(&mut self, request: C) -> Result<C::Response, Error> {
        let pending = self.send(request);
        self.wait(pending)
    }

    /// Waits for device 0, and checks that no quiet command was refused.
    pub fn synchronize(&mut self) -> Result<(), Error> {
        self.call(v1::SynchronizeDeviceRequest { device: 0 })?;
        assert!(
            !self.replies.values().any(|reply| matches!(reply, Some(reply::Response::Error(_)))),
            "{:?}",
            self.replies
        );
        Ok(())
    }

    pub fn reset(&mut self) {
        self.call(v1::ResetDeviceRequest { device: 0 }).unwrap();
        self.replies.clear();
        self.notices.clear();
        self.module = None;
    }

    pub fn malloc(&mut self, bytes: u64) -> u64 {
        self.call(v1::MallocRequest { device: 0, bytes, kind: 0 }).unwrap().address
    }

    pub fn free_bytes(&mut self) -> u64 {
        self.call(v1::GetMemoryInfoRequest { device: 0 }).unwrap().free_bytes
    }

    pub fn stream(&mut self, non_blocking: bool) -> u64 {
        self.call(v1::CreateStreamRequest { non_blocking, ..Default::default() }).unwrap().stream
    }

    pub fn write(&mut self, stream: u64, address: u64, data: &Bytes) {
        for offset in (0..data.len()).step_by(wire::COPY_CHUNK_BYTES) {
            let data = data.slice(offset..data.len().min(offset + wire::COPY_CHUNK_BYTES));
            self.post(v1::MemcpyToDeviceRequest {
                stream,
                address: address + offset as u64,
                data,
                ..Default::default()
            });
            self.flush();
        }
    }

    pub fn read_into(&mut self, stream: u64, address: u64, into: &mut [u8]) -> Result<(), Error> {
        let pieces = into.chunks_mut(wire::COPY_CHUNK_BYTES).zip((address..).step_by(wire::COPY_CHUNK_BYTES));
        let ask = |(piece, address)| {
            let piece: &mut [u8] = piece;
            let request =
                v1::MemcpyFromDeviceRequest { stream, address, bytes: piece.len() as u64, ..Default::default() };
            (piece, self.send(request))
        };
        for (piece, pending) in pieces.map(ask).collect::<Vec<_>>() {
            piece.copy_from_slice(&self.wait(pending)?.data);
        }
        Ok(())
    }

    pub fn read(&mut self, stream: u64, address: u64, bytes: usize) -> Vec<u8> {
        let mut data = vec![0; bytes];
        self.read_into(stream, address, &mut data).unwrap();
        data
    }

    pub fn read_u32(&mut self, stream: u64, address: u64) -> u32 {
        u32::from_le_bytes(self.read(stream, address, 4).try_into().unwrap())
    }

    /// A launch of one thread of one of [`KERNELS`] on device 0, all of whose parameters are 64 bits wide.
    pub fn kernel(&mut self, name: &str, arguments: &[u64]) -> v1::LaunchRequest {
        if self.module.is_none() {
            let request = v1::LoadModuleRequest { ptx: KERNELS.to_owned(), ..Default::default() };
            self.module = Some(self.call(request).unwrap().module);
        }
        v1::LaunchRequest {
            module: self.module.unwrap(),
            kernel_name: name.to_owned(),
            grid: Some([1; 3].into()),
            block: Some([1; 3].into()),
            arguments: arguments.iter().map(|&value| v1::Argument { value: Some(Value::U64(value)) }).collect(),
            ..Default::default()
        }
    }

    pub fn launch(&mut self, stream: u64, name: &str, arguments: &[u64]) {
        self.launch_grid(stream, name, [1, 1], arguments);
    }

    pub fn launch_grid(&mut self, stream: u64, name: &str, [blocks, threads]: [u32; 2], arguments: &[u64]) {
        let (grid, block) = (Some([blocks, 1, 1].into()), Some([threads, 1, 1].into()));
        let request = v1::LaunchRequest { stream, grid, block, ..self.kernel(name, arguments) };
        self.post(request);
    }

    /// Holds up a stream with a host function, until [`Client::open_gate`].
    pub fn gate(&mut self, stream: u64) -> u64 {
        let call = self.last_id;
        self.post(v1::LaunchHostFunctionRequest { device: 0, stream, call });
        call
    }

    pub fn open_gate(&mut self, call: u64) {
        let reached = notice::Kind::HostFunction(v1::HostFunctionCall { call, error: None });
        self.read_until(|client| client.notices.contains(&reached)).unwrap();
        self.connection.rpc(Rpc::complete_host_function, v1::CompleteHostFunctionRequest { call }).unwrap();
    }
}
