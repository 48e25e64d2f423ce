//! Closing resumable sessions. A lost connection does not end one, so the daemon must be told, even as the process exits.

#![allow(unsafe_code)]

use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::task::Poll;
use std::time::{Duration, Instant};

use http::HeaderValue;
use simgpu_proto::lock;
use simgpu_proto::v1::CloseSessionRequest;

use super::Link;
use super::endpoint::{Endpoint, secret};
use super::grpc::{Channel, framed};
use super::recovery::Break;
use crate::receipt::Receipt;
use crate::{Error, Options};

/// After this long, the session is left to its grace period.
const PATIENCE: Duration = Duration::from_secs(2);
const ATTEMPTS: usize = 8;

struct Open {
    link: Arc<Link>,
    _receipt: Option<Receipt>,
}

/// The links whose sessions the daemon still holds.
static OPEN: Mutex<Vec<Open>> = Mutex::new(Vec::new());
static CLOSED: Condvar = Condvar::new();
/// The process that last added one. Any other is the child of a `fork`.
static OWNER: AtomicU32 = AtomicU32::new(0);
static EXITING: AtomicBool = AtomicBool::new(false);

/// Unlike an `atexit` handler, this runs after the program's static destructors, which may still use a device.
// SAFETY: the section holds pointers to functions of this type.
#[unsafe(link_section = ".fini_array")]
#[used]
static AT_EXIT: extern "C" fn() = close_all;

/// It takes no link's lock, which this thread may hold if it exits from a signal handler.
extern "C" fn close_all() {
    if OWNER.load(Acquire) == std::process::id() {
        EXITING.store(true, Release);
        let mut links = open();
        links.retain(|open| open.link.check_process().is_ok());
        links.iter().for_each(|open| open.link.watch.alarm());
        drop(CLOSED.wait_timeout_while(links, PATIENCE, |links| !links.is_empty()));
    }
}

fn open() -> MutexGuard<'static, Vec<Open>> {
    lock(&OPEN)
}

pub(super) fn is_exiting() -> bool {
    EXITING.load(Acquire)
}

pub(super) fn register(link: &Arc<Link>, session: &str) {
    let _receipt = Receipt::write(&link.endpoint.address, session);
    open().push(Open { link: link.clone(), _receipt });
    OWNER.store(std::process::id(), Release);
}

/// The last act of a link's thread.
pub(super) fn finish(link: &Arc<Link>) {
    let mut state = link.lock();
    let (mut channel, session) = (state.channel.take(), state.session.take());
    drop(state);
    if let Some(session) = session {
        let deadline = Instant::now() + PATIENCE;
        for _ in 0..ATTEMPTS {
            let channel = channel.take().map_or_else(|| link.endpoint.dial(deadline), Ok);
            if !matches!(channel.and_then(|channel| close(channel, &session, deadline)), Err(Break::Lost(_))) {
                break;
            }
        }
    }
    open().retain(|other| !Arc::ptr_eq(&other.link, link));
    CLOSED.notify_all();
}

impl Link {
    /// Closes a session that has no link. Its patience counts from `started`.
    pub fn close_session(options: &Options, id: &str, started: Instant) -> Result<(), Error> {
        let deadline = started + PATIENCE;
        Ok(close(Endpoint::new(options)?.dial(deadline)?, &secret("session's id", id)?, deadline)?)
    }
}

/// Waits for the answer, since the daemon drops a call whose connection has closed.
fn close(mut channel: Channel, session: &HeaderValue, deadline: Instant) -> Result<(), Break> {
    channel.join(session.clone());
    let mut exchange = channel.start("GpuService/CloseSession", None)?;
    exchange.send(framed(&CloseSessionRequest {})?.into(), true);
    let socket = channel.socket.clone();
    let closed = socket.block_on(deadline, |cx| match (channel.drive(cx), exchange.poll_end(cx)) {
        (Err(why), Poll::Pending) => Poll::Ready(Err(why)),
        (_, ended) => ended,
    });
    socket.shut();
    closed.unwrap_or(Ok(()))
}
