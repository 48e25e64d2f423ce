//! Stands before a service. It refuses a stranger before any of the request is read, and bounds what a tenant's
//! requests take of the daemon's memory.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use http::{Request, Response};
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
use crate::meter::Charge;

/// Each gRPC message follows a flag and a big-endian length.
const PREFIX_BYTES: usize = 5;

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
        let answer = self.admit(request).map(|request| (request.body().held.clone(), self.service.call(request)));
        Box::pin(async move {
            match answer {
                // A plain RPC keeps its request until it answers.
                Ok((_held, answer)) => answer.await,
                Err(error) => Ok(Status::from(error).into_http()),
            }
        })
    }
}

impl<S> Gate<S> {
    fn admit(&self, mut request: Request<Body>) -> Result<Request<Metered>, Error> {
        let authorization = request.headers().get(http::header::AUTHORIZATION);
        let caller = self.access.identify(authorization, &Peer::of(request.extensions()))?;
        let held = Held {
            _call: Charge::take(1, [&caller.tenant.calls])?,
            message: Mutex::new(Charge::on([&caller.tenant.request_bytes])),
        };
        request.extensions_mut().insert(caller);
        let session_stream = request.uri().path().ends_with("/Attach");
        Ok(request.map(|body| Metered { body, held: held.into(), session_stream, prefix: Vec::new(), unread: 0 }))
    }
}

struct Held {
    _call: Charge,
    /// The size of the latest message.
    message: Mutex<Charge>,
}

/// A request's body, of which each message is charged for as its length goes by.
pub struct Metered {
    body: Body,
    held: Arc<Held>,
    /// Its reader is done with a message by the time it asks for more.
    session_stream: bool,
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
            let mut message = lock(&self.held.message);
            message.set(0);
            // The codec refuses a larger one, and says why.
            message.grow(self.unread.min(MAX_MESSAGE_BYTES) as u64)?;
        }
    }
}

impl http_body::Body for Metered {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        if self.session_stream && self.unread == 0 {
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
