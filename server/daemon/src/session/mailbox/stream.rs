//! The batches on their way to the client, and the counts by which a resumable session carries them to a new stream.

use std::collections::VecDeque;
use std::task::{Context, Poll, Waker};

use prost::Message;
use simgpu_proto::v1::{AttachRequest, AttachResponse, ServerMessage, server_message};
use simgpu_proto::wire::WIDE_WINDOW_BYTES;
use simgpu_proto::{CudaCode, Error};

use super::memory;

/// How much waits for a client that is slow to read, before its engine is made to wait.
const UNSENT_BYTES: usize = 1 << 20;
/// A resumable session also keeps what has been sent, until the client has counted it.
const UNCOUNTED_BYTES: usize = WIDE_WINDOW_BYTES as usize + ASK_EVERY_BYTES + UNSENT_BYTES;
/// The client is asked for its count after this much, which leaves room for a full window on the way.
const ASK_EVERY_BYTES: usize = 3 << 20;
/// The client is told the count of its batches after this much, even if there is nothing else to say.
const COUNT_EVERY_BYTES: usize = 1 << 20;
/// What keeping a batch costs beyond its contents.
const BATCH_BYTES: usize = 1 << 10;

#[derive(Default)]
pub(super) struct Stream {
    resumable: bool,
    /// The latest stream's number, or zero before the first.
    pub attempt: u64,
    /// Each with its weight. The first has the number `first`, and the next to be sent has `next`.
    batches: VecDeque<(AttachResponse, usize)>,
    pub bytes: usize,
    unsent_bytes: usize,
    first: u64,
    next: u64,
    /// How much has been queued since the client was last asked for its count.
    unasked_bytes: usize,
    /// The client's batches, and how much they have held since it was last told their count.
    taken: u64,
    untold_bytes: usize,
    waker: Option<Waker>,
}

impl Stream {
    /// Replaces any earlier stream. `attempt` is absent if the session is not resumable.
    pub fn attach(&mut self, attempt: Option<u64>, received: u64) -> Result<(), Error> {
        let refuse = |why: &str| Err(CudaCode::IllegalState.error(why));
        match attempt {
            None if self.attempt > 0 => return refuse("the session has had its stream already; open another session"),
            Some(attempt) if attempt <= self.attempt => {
                return refuse("a resumable session's stream must start with a higher `attempt` than any before it");
            }
            _ if !(self.first..=self.first + self.batches.len() as u64).contains(&received) => {
                return refuse("`received` is not the number of batches that the client has had");
            }
            _ => {}
        }
        (self.resumable, self.attempt, self.next) = (attempt.is_some(), attempt.unwrap_or(1), received);
        self.untold_bytes = COUNT_EVERY_BYTES;
        self.acknowledge(received);
        self.unsent_bytes = self.bytes;
        self.wake();
        Ok(())
    }

    pub fn push(&mut self, messages: impl IntoIterator<Item = server_message::Kind>) {
        let messages: Vec<_> = messages.into_iter().map(|kind| ServerMessage { kind: Some(kind) }).collect();
        if messages.is_empty() {
            return;
        }
        let lists: usize = messages.iter().flat_map(|message| &message.kind).map(memory::of_message).sum();
        let mut batch = AttachResponse { messages, ..Default::default() };
        let weight = BATCH_BYTES + batch.encoded_len() + size_of_val(batch.messages.as_slice()) + lists;
        self.unasked_bytes += weight;
        if self.resumable && self.unasked_bytes >= ASK_EVERY_BYTES {
            (batch.acknowledge, self.unasked_bytes) = (true, 0);
        }
        self.bytes += weight;
        self.unsent_bytes += weight;
        self.batches.push_back((batch, weight));
        self.wake();
    }

    pub fn is_full(&self) -> bool {
        self.unsent_bytes > UNSENT_BYTES || self.bytes > UNCOUNTED_BYTES
    }

    /// Forgets the batches that the client has.
    pub fn acknowledge(&mut self, received: u64) {
        while self.first < received.min(self.next) && self.pop().is_some() {}
    }

    /// Counts one of the client's batches.
    pub fn take(&mut self, batch: &AttachRequest) {
        if !self.resumable {
            return;
        }
        self.acknowledge(batch.received);
        self.taken += 1;
        self.untold_bytes += BATCH_BYTES + batch.encoded_len();
        if self.untold_bytes >= COUNT_EVERY_BYTES {
            self.wake();
        }
    }

    pub fn poll_next(&mut self, cx: &Context<'_>) -> Poll<AttachResponse> {
        let batch = if self.resumable { self.next_kept() } else { self.pop() };
        if batch.is_none() {
            self.waker = Some(cx.waker().clone());
        }
        batch.map_or(Poll::Pending, Poll::Ready)
    }

    pub fn clear(&mut self) {
        while self.pop().is_some() {}
        self.next = self.first;
    }

    pub fn wake(&mut self) {
        self.waker.take().into_iter().for_each(Waker::wake);
    }

    fn next_kept(&mut self) -> Option<AttachResponse> {
        // A count that is due goes alone, so that it is not held up by a large batch.
        let batch = if self.untold_bytes >= COUNT_EVERY_BYTES {
            AttachResponse::default()
        } else {
            let (batch, weight) = self.batches.get((self.next - self.first) as usize)?;
            self.unsent_bytes -= weight;
            self.next += 1;
            batch.clone()
        };
        self.untold_bytes = 0;
        Some(AttachResponse { taken: self.taken, ..batch })
    }

    fn pop(&mut self) -> Option<AttachResponse> {
        let (batch, weight) = self.batches.pop_front()?;
        self.bytes -= weight;
        self.unsent_bytes = self.unsent_bytes.min(self.bytes);
        self.first += 1;
        Some(batch)
    }
}

#[test]
fn a_stream_cannot_come_late_or_claim_what_was_never_sent() {
    let sent = |stream: &mut Stream| {
        let batches = std::iter::from_fn(|| stream.next_kept());
        batches.filter(|batch| !batch.messages.is_empty()).count()
    };
    let mut stream = Stream::default();
    assert!(stream.attach(Some(0), 0).is_err());
    stream.attach(Some(2), 0).unwrap();
    (0..3).for_each(|_| stream.push([server_message::Kind::Reply(Default::default())]));
    stream.acknowledge(u64::MAX);
    assert_eq!(sent(&mut stream), 3);
    stream.acknowledge(1);
    for (attempt, received) in [(1, 1), (2, 1), (3, 0), (3, 4)] {
        assert!(stream.attach(Some(attempt), received).is_err(), "{attempt} {received}");
    }
    stream.attach(Some(3), 2).unwrap();
    assert_eq!(sent(&mut stream), 1);
}
