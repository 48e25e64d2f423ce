//! Stands before a service. It refuses a stranger before any of the request is read, and bounds what a tenant's
//! requests and unread answers take of the daemon's memory.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use http::{HeaderMap, Request, Response};
use http_body::Frame;
use simgpu_proto::wire::MAX_MESSAGE_BYTES;
use simgpu_proto::{Bytes, Error};
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::BoxFuture;
use tonic::server::NamedService;
use tower::Service;

use super::{Access, Peer};
use crate::lock;
use crate::meter::{Charge, Meter};
use crate::transport::Inbox;

/// Each gRPC message follows a flag and a big-endian length.
const PREFIX_BYTES: usize = 5;
/// tonic keeps a buffer as large as a stream's largest message. This much of it is in what every session is charged.
const FREE_BUFFER_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub struct Gate<S> {
    pub access: Arc<Access>,
    pub service: S,
}

impl<S: NamedService> NamedService for Gate<S> {
    const NAME: &'static str = S::NAME;
}

impl<S> Service<Request<Body>> for Gate<S>
where
    S: Service<Request<Metered>, Response = Response<Body>, Error = Infallible, Future: Send + 'static>,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<Response<Body>, Infallible>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        self.service.poll_ready(cx)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let call = self.admit(request).map(|request| {
            let Metered { held, session_stream, .. } = request.body();
            (held.clone(), session_stream.is_some(), self.service.call(request))
        });
        Box::pin(async move {
            match call {
                // The session's mailbox counts what it has not sent.
                Ok((_held, true, answer)) => answer.await,
                // A plain RPC keeps its request until it answers.
                Ok((held, false, answer)) => Ok(answer.await?.map(|body| {
                    lock(&held.message).set(0);
                    Body::new(Answer { body, held })
                })),
                Err(error) => Ok(Status::from(error).into_http()),
            }
        })
    }
}

impl<S> Gate<S> {
    fn admit(&self, mut request: Request<Body>) -> Result<Request<Metered>, Error> {
        let authorization = request.headers().get(http::header::AUTHORIZATION);
        let peer: &Arc<Peer> = request.extensions().get().expect("the transport names the peer");
        let caller = self.access.identify(authorization, peer)?;
        self.access.count_connection(peer, &caller.tenant)?;
        let held = Held {
            _call: Charge::take(1, [&caller.tenant.calls])?,
            message: Mutex::new(Charge::on([&caller.tenant.request_bytes])),
            meter: caller.tenant.request_bytes.clone(),
        };
        request.extensions_mut().insert(caller);
        let session_stream = request.extensions().get().filter(|_| request.uri().path().ends_with("/Attach")).cloned();
        Ok(request.map(|body| Metered { body, held: held.into(), session_stream, prefix: Vec::new(), unread: 0 }))
    }
}

struct Held {
    _call: Charge,
    /// The size of the messages that the service has.
    message: Mutex<Charge>,
    meter: Arc<Meter>,
}

/// A response's body, of which each piece is charged for until HTTP/2 has sent it.
struct Answer {
    body: Body,
    held: Arc<Held>,
}

struct Unsent {
    data: Bytes,
    _charge: Charge,
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}

impl http_body::Body for Answer {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let data = match ready!(Pin::new(&mut self.body).poll_frame(cx)).transpose()?.map(Frame::into_data) {
            Some(Ok(data)) => data,
            Some(Err(trailers)) => return Poll::Ready(Some(Ok(trailers))),
            None => return Poll::Ready(None),
        };
        Poll::Ready(Some(Ok(match Charge::take(data.len() as u64, [&self.held.meter]) {
            Ok(_charge) => Frame::data(Bytes::from_owner(Unsent { data, _charge })),
            Err(error) => {
                let mut trailers = HeaderMap::new();
                Status::from(error).add_header(&mut trailers)?;
                self.body = Body::empty();
                Frame::trailers(trailers)
            }
        })))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }
}

/// A request's body, of which each message is charged for as its length goes by.
pub struct Metered {
    body: Body,
    held: Arc<Held>,
    /// The reader of a session's stream is done with a message by the time it asks for more. Others keep their first.
    session_stream: Option<Arc<Inbox>>,
    prefix: Vec<u8>,
    /// What is still to come of the present message.
    unread: usize,
}

impl Metered {
    fn scan(&mut self, mut bytes: &[u8]) -> Result<(), Error> {
        loop {
            let skipped = self.unread.min(bytes.len());
            self.unread -= skipped;
            let (prefix, rest) =
                bytes[skipped..].split_at((PREFIX_BYTES - self.prefix.len()).min(bytes.len() - skipped));
            self.prefix.extend_from_slice(prefix);
            let [_, a, b, c, d] = self.prefix[..] else { return Ok(()) };
            self.prefix.clear();
            (self.unread, bytes) = (u32::from_be_bytes([a, b, c, d]) as usize, rest);
            // The codec refuses a larger one, and says why.
            let (mut message, length) = (lock(&self.held.message), self.unread.min(MAX_MESSAGE_BYTES) as u64);
            if let Some(inbox) = &self.session_stream {
                message.set(0);
                inbox.note_buffer(length.saturating_sub(FREE_BUFFER_BYTES));
            }
            message.grow(length)?;
        }
    }
}

impl http_body::Body for Metered {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        if self.session_stream.is_some() && self.unread == 0 {
            lock(&self.held.message).set(0);
        }
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        if let Some(data) = frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref()) {
            self.scan(data).map_err(Status::from)?;
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }
}
