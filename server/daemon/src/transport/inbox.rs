//! What a client has sent in a call and its service has not read. It counts against the host's budget.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use h2::{FlowControl, RecvStream};
use http_body::{Body, Frame};
use simgpu_proto::files::Size;
use simgpu_proto::{Bytes, lock};
use tonic::Status;

use crate::host::{Excess, Host};

/// A frame keeps alive the whole buffer into which it was read, however small it is. So one that has waited this long is
/// copied, into a piece of at most this size.
const SETTLE_TIME: Duration = Duration::from_millis(20);
const PIECE_BYTES: usize = 256 << 10;

pub struct Inbox(Mutex<State>);

struct State {
    /// The copies, and then the frames as they came.
    settled: VecDeque<Bytes>,
    frames: VecDeque<Bytes>,
    /// How many of `frames` were there at the last settling.
    old: usize,
    unread_bytes: u64,
    /// What the reader is known to keep.
    buffer_bytes: u64,
    held: Excess,
    /// How much has come in all, and how much may.
    total_bytes: u64,
    limit_bytes: u64,
    /// How the request ended, once it has.
    end: Option<Result<(), Status>>,
    reader: Option<Waker>,
}

impl Inbox {
    pub(super) fn new(host: &Arc<Host>, limit_bytes: u64) -> Arc<Self> {
        Arc::new(Self(Mutex::new(State {
            settled: VecDeque::new(),
            frames: VecDeque::new(),
            old: 0,
            unread_bytes: 0,
            buffer_bytes: 0,
            held: Excess::new(host),
            total_bytes: 0,
            limit_bytes,
            end: None,
            reader: None,
        })))
    }

    pub fn held_bytes(&self) -> u64 {
        lock(&self.0).held.bytes()
    }

    /// Counts a buffer that the reader keeps for as long as the call lasts, and that never shrinks.
    pub fn note_buffer(&self, bytes: u64) {
        let mut state = lock(&self.0);
        state.buffer_bytes = state.buffer_bytes.max(bytes);
        state.account();
    }

    /// Drops what has come and what is still to come.
    pub fn discard(&self) {
        let state = &mut *lock(&self.0);
        (state.settled, state.frames, state.old, state.unread_bytes, state.buffer_bytes) = Default::default();
        state.account();
        state.finish(Ok(()));
    }

    /// The request's body. The client may send more only as this is read.
    pub(super) fn reader(self: &Arc<Self>, stream: &mut RecvStream) -> Reader {
        Reader { inbox: self.clone(), window: stream.flow_control().clone() }
    }

    /// Takes everything from h2 as it comes. Dropping this fails a request that has not ended.
    pub(super) async fn fill(&self, mut stream: RecvStream) -> Infallible {
        let _filling = Filling(self);
        let mut settling = std::pin::pin!(None);
        poll_fn(|cx| {
            let mut state = lock(&self.0);
            state.receive(&mut stream, cx);
            while !state.frames.is_empty() {
                if settling.is_none() {
                    state.old = state.frames.len();
                    settling.set(Some(tokio::time::sleep(SETTLE_TIME)));
                }
                if settling.as_mut().as_pin_mut().is_some_and(|timer| timer.poll(cx).is_pending()) {
                    break;
                }
                settling.set(None);
                state.settle();
            }
            Poll::Pending
        })
        .await
    }
}

struct Filling<'a>(&'a Inbox);

impl Drop for Filling<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.0.0);
        // The reader may outlive the call, and nothing would settle these.
        state.old = state.frames.len();
        state.settle();
        state.finish(Err(Status::unavailable("the call was cut off")));
    }
}

impl State {
    fn receive(&mut self, stream: &mut RecvStream, cx: &mut Context<'_>) {
        while let Poll::Ready(frame) = stream.poll_data(cx) {
            let data = match frame {
                Some(Ok(data)) => data,
                Some(Err(error)) => return self.finish(Err(error.into())),
                None => return self.finish(Ok(())),
            };
            self.total_bytes += data.len() as u64;
            if self.total_bytes > self.limit_bytes {
                let why = format!("a call that needs no token may send at most {}", Size(self.limit_bytes));
                self.finish(Err(Status::resource_exhausted(why)));
            }
            // What comes too late is dropped, and earns the client no more room.
            if self.end.is_none() && !data.is_empty() {
                self.unread_bytes += data.len() as u64;
                self.frames.push_back(data);
                self.account();
                self.wake();
            }
        }
    }

    fn settle(&mut self) {
        let mut old = self.frames.drain(..std::mem::take(&mut self.old)).peekable();
        while let Some(first) = old.next() {
            let mut piece = first.to_vec();
            while let Some(next) = old.next_if(|next| piece.len() + next.len() <= PIECE_BYTES) {
                piece.extend_from_slice(&next);
            }
            self.settled.push_back(piece.into_boxed_slice().into());
        }
    }

    fn finish(&mut self, end: Result<(), Status>) {
        if self.end.is_none() {
            self.end = Some(end);
            self.wake();
        }
    }

    fn account(&mut self) {
        self.held.set(self.unread_bytes + self.buffer_bytes);
    }

    fn wake(&mut self) {
        self.reader.take().into_iter().for_each(Waker::wake);
    }
}

pub(super) struct Reader {
    inbox: Arc<Inbox>,
    window: FlowControl,
}

impl Body for Reader {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let Self { inbox, window } = self.get_mut();
        let state = &mut *lock(&inbox.0);
        let frame = || state.frames.pop_front().inspect(|_| state.old = state.old.saturating_sub(1));
        if let Some(data) = state.settled.pop_front().or_else(frame) {
            state.unread_bytes -= data.len() as u64;
            state.account();
            // It fails only once the call has ended.
            let _ = window.release_capacity(data.len());
            return Poll::Ready(Some(Ok(Frame::data(data))));
        }
        match &state.end {
            Some(end) => Poll::Ready(end.clone().err().map(Err)),
            None => {
                state.reader = Some(cx.waker().clone());
                Poll::Pending
            }
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.inbox.discard();
    }
}

#[cfg(test)]
#[tokio::test]
async fn frames_that_wait_are_counted_and_copied_out_of_their_buffers() {
    let (near, far) = tokio::io::duplex(1 << 16);
    let (mut client, connection) = h2::client::handshake(far).await.unwrap();
    tokio::spawn(connection);
    let (_response, mut sender) =
        client.send_request(http::Request::post("http://a/").body(()).unwrap(), false).unwrap();
    (0..50).for_each(|byte| sender.send_data(vec![byte].into(), false).unwrap());
    let mut server = h2::server::handshake(near).await.unwrap();
    let (request, _respond) = server.accept().await.unwrap().unwrap();
    tokio::spawn(async move { server.accept().await });

    let (host, mut stream) = (Arc::new(Host::new(1 << 20)), request.into_body());
    let inbox = Inbox::new(&host, u64::MAX);
    let (mut reader, filler) = (inbox.reader(&mut stream), inbox.clone());
    tokio::spawn(async move { filler.fill(stream).await });
    let settled = async {
        while lock(&inbox.0).settled.iter().map(Bytes::len).sum::<usize>() < 50 {
            tokio::time::sleep(SETTLE_TIME).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), settled).await.unwrap();
    assert_eq!(host.memory.used(), 50);
    let piece = poll_fn(|cx| Pin::new(&mut reader).poll_frame(cx)).await.unwrap().unwrap().into_data().unwrap();
    assert_eq!((piece.to_vec(), host.memory.used()), (Vec::from_iter(0..50), 0));
}
