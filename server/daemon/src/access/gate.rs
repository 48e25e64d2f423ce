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
/// What a call may take before its first message, which is mostly its headers.
const CALL_BYTES: u64 = 16 << 10;
/// A tenant may have this much in headers, and as much in messages, however much of the server's total others have.
const ASSURED_BYTES: u64 = 8 << 20;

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
        let session_stream: Option<Arc<Inbox>> =
            request.extensions().get().filter(|_| request.uri().path().ends_with("/Attach")).cloned();
        let (own, total) = (&caller.tenant.request_bytes, &self.access.request_bytes);
        let (_call, mut headers) = (Charge::take(1, [&caller.tenant.calls])?, Charge::on([total]));
        grow(&mut headers, CALL_BYTES, caller.tenant.calls.used() * CALL_BYTES)?;
        let held = Held {
            _call,
            _headers: headers,
            // A stream's messages are in the host's budget instead.
            message: Mutex::new(if session_stream.is_some() { Charge::on([own]) } else { Charge::on([own, total]) }),
            own: own.clone(),
            total: total.clone(),
        };
        request.extensions_mut().insert(caller);
        Ok(request.map(|body| Metered { body, held: held.into(), session_stream, prefix: Vec::new(), unread: 0 }))
    }
}

struct Held {
    _call: Charge,
    _headers: Charge,
    /// The size of the messages that the service has.
    message: Mutex<Charge>,
    /// The tenant's bytes, and the server's.
    own: Arc<Meter>,
    total: Arc<Meter>,
}

/// Adds `bytes` for a tenant that has `used` already.
fn grow(charge: &mut Charge, bytes: u64, used: u64) -> Result<(), Error> {
    if used + bytes > ASSURED_BYTES {
        return charge.grow(bytes);
    }
    charge.set(charge.amount() + bytes);
    Ok(())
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
        let mut charge = Charge::on([&self.held.own, &self.held.total]);
        Poll::Ready(Some(Ok(match grow(&mut charge, data.len() as u64, self.held.own.used()) {
            Ok(()) => Frame::data(Bytes::from_owner(Unsent { data, _charge: charge })),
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
            grow(&mut message, length, self.held.own.used())?;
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
