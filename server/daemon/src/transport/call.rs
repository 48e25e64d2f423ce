//! One call: its request to a service, and the response to HTTP/2.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::Either;
use h2::server::SendResponse;
use h2::{Reason, RecvStream, SendStream};
use http::{HeaderValue, Request, Response};
use http_body::Body as _;
use simgpu_proto::Bytes;
use tonic::Status;
use tonic::body::Body;
use tower::Service;

use super::{Inbox, Server};
use crate::access::{self, Peer};
use crate::meter::{Charge, Meter};

/// Health and reflection need no token, so a call of either may send only this much in all.
const PUBLIC_REQUEST_BYTES: u64 = 64 << 10;
/// On one connection.
const MAX_HEALTH_CALLS: u64 = 16;

/// What the calls of one connection share.
pub struct Calls {
    server: Arc<Server>,
    peer: Arc<Peer>,
    health: Arc<Meter>,
}

impl Calls {
    pub fn new(server: Arc<Server>, peer: Peer) -> Self {
        let health = access::limit(MAX_HEALTH_CALLS, "the connection", "health checks");
        Self { server, peer: Arc::new(peer), health }
    }

    /// Answers in a task. Says whether this call, or an earlier one, has shown that the peer is a tenant.
    pub fn start(&self, request: Request<RecvStream>, mut respond: SendResponse<Bytes>) -> bool {
        let public = match request.uri().path() {
            path if path.starts_with("/grpc.health.") => Some(&self.health),
            path if path.starts_with("/grpc.reflection.") => Some(&self.server.reflection_calls),
            _ => None,
        };
        let time = request.headers().get("grpc-timeout").and_then(timeout);
        let (mut head, mut stream) = request.into_parts();
        let inbox = Inbox::new(&self.server.host, public.map_or(u64::MAX, |_| PUBLIC_REQUEST_BYTES));
        head.extensions.insert(self.peer.clone());
        head.extensions.insert(inbox.clone());
        let request = Request::from_parts(head, inbox.reader(&mut stream));

        let (place, mut response) = match public.map(|meter| Charge::take(1, [meter])).transpose() {
            Ok(place) => (place, Either::Left(self.server.routes.clone().call(request))),
            Err(error) => (None, Either::Right(std::future::ready(Ok(Status::from(error).into_http())))),
        };
        // The gate must have seen the call by the time this returns, and the router only passes it on when polled.
        let early = (&mut response).now_or_never();
        tokio::spawn(async move {
            let answer = async {
                let Ok(response) = match early {
                    Some(response) => response,
                    None => tokio::select! {
                        biased;
                        response = response => response,
                        _ = poll_fn(|cx| respond.poll_reset(cx)) => return,
                        () = expiry(time) => Ok(Status::deadline_exceeded("the call's deadline has passed").into_http()),
                    },
                };
                send(response, &mut respond).await;
            };
            tokio::select! {
                biased;
                never = inbox.fill(stream) => match never {},
                () = answer => drop(place),
            }
        });
        self.peer.is_tenant()
    }
}

/// The value of `grpc-timeout`: a number, and a letter for its unit.
fn timeout(value: &HeaderValue) -> Option<Duration> {
    let (number, unit) = value.to_str().ok()?.split_at(value.len().checked_sub(1)?);
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(number.parse().ok()?)
}

async fn expiry(time: Option<Duration>) {
    match time {
        Some(time) => tokio::time::sleep(time).await,
        None => std::future::pending().await,
    }
}

/// Stops early if the client cancels the call, or goes.
async fn send(response: Response<Body>, respond: &mut SendResponse<Bytes>) -> Option<()> {
    let (head, mut body) = response.into_parts();
    let empty = body.is_end_stream();
    let mut sender = respond.send_response(Response::from_parts(head, ()), empty).ok().filter(|_| !empty)?;
    loop {
        let next = poll_fn(|cx| match sender.poll_reset(cx) {
            Poll::Ready(_) => Poll::Ready(None),
            Poll::Pending => Pin::new(&mut body).poll_frame(cx).map(Some),
        });
        match next.await?.map(|frame| frame.map(|frame| frame.into_data())) {
            Some(Ok(Ok(data))) => {
                room(&mut sender).await?;
                sender.send_data(data, false).ok()?;
            }
            Some(Ok(Err(trailers))) => return sender.send_trailers(trailers.into_trailers().ok()?).ok(),
            Some(Err(_)) => {
                sender.send_reset(Reason::INTERNAL_ERROR);
                return None;
            }
            None => return sender.send_data(Bytes::new(), true).ok(),
        }
    }
}

/// h2 buffers whatever it is given, so each piece waits until most of the last has gone.
async fn room(sender: &mut SendStream<Bytes>) -> Option<()> {
    sender.reserve_capacity(1);
    while sender.capacity() == 0 {
        poll_fn(|cx| sender.poll_capacity(cx)).await?.ok()?;
    }
    Some(())
}
