//! gRPC calls on an HTTP/2 connection that is polled by hand.
//!
//! tonic's client needs a runtime thread between the caller and the socket, which costs two wake-ups a round trip.

use std::fmt::Display;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use h2::client::{Connection, ResponseFuture, SendRequest};
use h2::{Ping, PingPong, RecvStream, SendStream};
use http::{HeaderMap, HeaderValue, Request, StatusCode};
use prost::Message;
use prost::bytes::{Buf, Bytes, BytesMut};
use simgpu_proto::{CALL_METADATA, SESSION_METADATA, wire};
use tokio::io::{AsyncRead, AsyncWrite};
use tonic::{Code, Status};

use super::recovery::Break;
use super::socket::Socket;
use crate::{CudaCode, Error};

type Result<T, E = Break> = std::result::Result<T, E>;

/// Each message follows a flag for compression and a big-endian length.
pub(super) const PREFIX_BYTES: usize = 5;

/// Fills in the prefix for which `message` has left room.
pub(super) fn seal(message: &mut [u8]) {
    let length = (message.len() - PREFIX_BYTES) as u32;
    message[1..PREFIX_BYTES].copy_from_slice(&length.to_be_bytes());
}

/// A message behind its prefix.
pub(super) fn framed(message: &impl Message) -> Result<Vec<u8>, Error> {
    let mut bytes = vec![0; PREFIX_BYTES];
    message.encode(&mut bytes).map_err(broken)?;
    seal(&mut bytes);
    Ok(bytes)
}

pub(super) fn broken(cause: impl Display) -> Error {
    CudaCode::DevicesUnavailable.error(format!("the connection to simgpud failed: {cause}"))
}

fn lost(cause: impl Display) -> Break {
    Break::Lost(cause.to_string())
}

/// A socket, with or without TLS.
pub(super) trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

/// One connection.
pub(super) struct Channel {
    pub socket: Arc<Socket>,
    connection: Connection<Box<dyn Transport>>,
    requests: SendRequest<Bytes>,
    pings: PingPong,
    /// `SCHEME://AUTHORITY`.
    origin: String,
    metadata: HeaderMap,
}

impl Channel {
    pub fn new(
        socket: Arc<Socket>,
        transport: Box<dyn Transport>,
        origin: String,
        metadata: HeaderMap,
    ) -> Result<Self> {
        let handshake = h2::client::Builder::new()
            .max_frame_size(wire::MAX_FRAME_BYTES)
            .initial_window_size(wire::WIDE_WINDOW_BYTES)
            .initial_connection_window_size(wire::CONNECTION_WINDOW_BYTES)
            .enable_push(false)
            .handshake(transport);
        // The handshake only writes a few bytes to an empty socket.
        let Poll::Ready(shaken) = pin!(handshake).poll(&mut Context::from_waker(Waker::noop())) else {
            return Err(lost("the socket takes no data"));
        };
        let (requests, mut connection) = shaken.map_err(lost)?;
        let pings = connection.ping_pong().expect("a new connection has its pings");
        Ok(Self { socket, connection, requests, pings, origin, metadata })
    }

    /// Makes later calls part of this session.
    pub fn join(&mut self, session: HeaderValue) {
        self.metadata.insert(SESSION_METADATA, session);
    }

    /// Starts `SERVICE/METHOD`, with `number` as its `simgpu-call`.
    pub fn start(&mut self, method: &str, number: Option<&str>) -> Result<Exchange> {
        let request = Request::post(format!("{}/simgpu.v1.{method}", self.origin))
            .header("content-type", "application/grpc")
            .header("te", "trailers");
        let request = number.into_iter().fold(request, |request, number| request.header(CALL_METADATA, number));
        let mut request = request.body(()).map_err(broken)?;
        request.headers_mut().extend(self.metadata.clone());
        // Each handle may have one request waiting for the server's limit on streams.
        let (response, sender) = self.requests.clone().send_request(request, false).map_err(lost)?;
        Ok(Exchange { sender, response, body: None, unread: Bytes::new(), partial: BytesMut::new() })
    }

    /// Reads and writes as much as the socket allows. Fails once the connection has ended.
    pub fn drive(&mut self, cx: &mut Context<'_>) -> Result<()> {
        match Pin::new(&mut self.connection).poll(cx) {
            Poll::Pending => Ok(()),
            Poll::Ready(Ok(())) => Err(lost("the other end closed it")),
            Poll::Ready(Err(error)) => Err(lost(error)),
        }
    }

    /// Asks for a sign of life, unless the last request is still unanswered.
    pub fn ping(&mut self) {
        let _ = self.pings.poll_pong(&mut Context::from_waker(Waker::noop()));
        let _ = self.pings.send_ping(Ping::opaque());
    }
}

/// One call in progress.
pub(super) struct Exchange {
    sender: SendStream<Bytes>,
    response: ResponseFuture,
    body: Option<RecvStream>,
    /// The rest of the latest frame.
    unread: Bytes,
    /// The start of a message that spans frames.
    partial: BytesMut,
}

impl Exchange {
    /// Queues a [sealed](seal) message. If the call has ended, [`Exchange::poll_message`] says why.
    pub fn send(&mut self, message: Bytes, last: bool) {
        let _ = self.sender.send_data(message, last);
    }

    /// The next message, or `None` once the call has ended well.
    pub fn poll_message(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>>> {
        loop {
            if let Some(message) = self.next_message()? {
                return Poll::Ready(Ok(Some(message)));
            }
            let Some(body) = &mut self.body else {
                let (head, body) = ready!(Pin::new(&mut self.response).poll(cx)).map_err(lost)?.into_parts();
                if head.headers.contains_key("grpc-status") {
                    return Poll::Ready(ended(&head.headers));
                } else if !head.status.is_success() {
                    return Poll::Ready(Err(refusal(head.status)));
                }
                self.body = Some(body);
                continue;
            };
            match ready!(body.poll_data(cx)) {
                Some(frame) => self.unread = frame.map_err(lost)?,
                None => {
                    return body.poll_trailers(cx).map(|trailers| ended(&trailers.map_err(lost)?.unwrap_or_default()));
                }
            }
            body.flow_control().release_capacity(self.unread.len()).map_err(lost)?;
        }
    }

    /// Skips to the end of the call.
    pub fn poll_end(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        while ready!(self.poll_message(cx))?.is_some() {}
        Poll::Ready(Ok(()))
    }

    fn next_message(&mut self) -> Result<Option<Bytes>> {
        // A message that lies within one frame is not copied.
        if self.partial.is_empty() && missing(&self.unread)? == 0 {
            let mut message = self.unread.split_to(PREFIX_BYTES + length(&self.unread)?);
            message.advance(PREFIX_BYTES);
            return Ok(Some(message));
        }
        while !self.unread.is_empty() {
            let wanted = missing(&self.partial)?;
            self.partial.reserve(wanted);
            self.partial.extend_from_slice(&self.unread.split_to(wanted.min(self.unread.len())));
            if missing(&self.partial)? == 0 {
                return Ok(Some(self.partial.split().freeze().slice(PREFIX_BYTES..)));
            }
        }
        Ok(None)
    }
}

/// How many bytes `start` lacks of a whole prefix or, if it has that, of a whole message.
fn missing(start: &[u8]) -> Result<usize> {
    let wanted = PREFIX_BYTES + if start.len() < PREFIX_BYTES { 0 } else { length(start)? };
    Ok(wanted.saturating_sub(start.len()))
}

fn length(mut prefix: &[u8]) -> Result<usize> {
    match (prefix.get_u8(), prefix.get_u32() as usize) {
        (0, length @ ..=wire::MAX_MESSAGE_BYTES) => Ok(length),
        _ => Err(broken("the server does not speak simgpu's protocol").into()),
    }
}

fn refusal(status: StatusCode) -> Break {
    let cause = format!("the server answered with HTTP {status}");
    // These are a proxy's, when it cannot reach the daemon.
    if matches!(status.as_u16(), 502..=504) { lost(cause) } else { broken(cause).into() }
}

fn ended(trailers: &HeaderMap) -> Result<Option<Bytes>> {
    let status = Status::from_header_map(trailers).ok_or_else(|| lost("a call ended without a status"))?;
    let cause = if status.message().is_empty() { status.code().description() } else { status.message() };
    match status.code() {
        Code::Ok => Ok(None),
        // Every error of the daemon's own has details.
        Code::Unavailable | Code::Cancelled | Code::Internal | Code::Unknown if status.details().is_empty() => {
            Err(lost(cause))
        }
        _ if status.message().is_empty() => Err(broken(cause).into()),
        _ => Err(Error::from(status).into()),
    }
}
