//! Gets replies and notices to the client: on its stream, or to the plain RPC that waits for them.

mod memory;
mod slots;
mod stream;

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use prost::Message;
use simgpu_proto::v1::reply::Response;
use simgpu_proto::v1::{AttachRequest, AttachResponse, Notice, Reply, notice, server_message};
use simgpu_proto::{CudaCode, Error};
use tokio::sync::{Notify, oneshot};

use self::slots::Slots;
use self::stream::Stream;
use crate::host::{Excess, Host};
use crate::lock;

/// How much output, and how many notices of all kinds, are kept for a session with no stream.
const KEPT_OUTPUT_BYTES: usize = 1 << 20;
const KEPT_NOTICES: usize = 4096;
/// No notice from a sound engine is larger.
const MAX_NOTICE_BYTES: usize = 512 << 10;

pub struct Mailbox {
    state: Mutex<State>,
    /// What is kept for a client that has not read it, or may ask for it again.
    held: Mutex<Excess>,
    /// Held while reading a stream, so that the next one's commands come after the last of its own.
    pub reader: tokio::sync::Mutex<()>,
    /// The stream has come or gone, or has room again.
    changed: Notify,
}

#[derive(Default)]
struct State {
    stream: Stream,
    /// Whether the latest stream still has its connection.
    connected: bool,
    slots: Slots,
    closed: bool,
    /// The plain RPCs in progress, by the id of their command.
    callers: HashMap<u64, oneshot::Sender<Option<Response>>>,
    last_id: u64,
    notices: VecDeque<Notice>,
    kept_bytes: usize,
    kept_list_bytes: usize,
    /// Of a report that the engine has yet to finish.
    arriving_bytes: usize,
    /// Output that was not kept, to be reported with the next that is.
    dropped_bytes: u64,
}

/// A plain RPC's place in the mailbox, given up when dropped.
pub struct Caller<'a> {
    pub id: u64,
    reply: oneshot::Receiver<Option<Response>>,
    mailbox: &'a Mailbox,
}

impl Caller<'_> {
    pub async fn reply(&mut self) -> Option<Response> {
        (&mut self.reply).await.ok().flatten()
    }
}

impl Drop for Caller<'_> {
    fn drop(&mut self) {
        lock(&self.mailbox.state).callers.remove(&self.id);
    }
}

impl Mailbox {
    pub fn new(host: &Arc<Host>) -> Self {
        let (state, reader, changed) = Default::default();
        Self { state, held: Mutex::new(Excess::new(host)), reader, changed }
    }

    pub fn held_bytes(&self) -> u64 {
        lock(&self.held).bytes()
    }

    pub fn note_arriving(&self, bytes: usize) {
        self.with_state(|state| state.arriving_bytes = if state.closed { 0 } else { bytes });
    }

    /// Starts a stream, as [`Stream::attach`] does, and gives its number.
    pub fn attach(&self, attempt: Option<u64>, received: u64) -> Result<u64, Error> {
        self.change(|state| {
            if state.closed {
                return Err(CudaCode::ContextIsDestroyed.error("the session has ended; open a new one"));
            }
            state.stream.attach(attempt, received)?;
            state.connected = true;
            let kept = state.take_notices();
            state.stream.push(kept.into_iter().map(server_message::Kind::Notice));
            Ok(state.stream.attempt)
        })
    }

    /// Notes that a stream has lost its connection.
    pub fn release(&self, attempt: u64) {
        self.change(|state| {
            state.connected &= state.stream.attempt != attempt;
            state.tidy();
        });
    }

    /// Whether a stream has lost its connection, or has been replaced.
    pub fn is_released(&self, attempt: u64) -> bool {
        !lock(&self.state).has(attempt)
    }

    pub async fn released(&self, attempt: u64) {
        self.until(|state| !state.has(attempt)).await;
    }

    pub async fn replaced(&self, attempt: u64) {
        self.until(|state| state.stream.attempt != attempt).await;
    }

    /// Counts a batch that a stream has brought, unless the next stream is to bring it.
    pub fn take(&self, attempt: u64, batch: &AttachRequest) -> bool {
        self.making_room(|state| {
            let current = state.has(attempt);
            if current {
                state.stream.take(batch);
            }
            current
        })
    }

    /// Forgets the batches that the client has counted.
    pub fn acknowledge(&self, received: u64) {
        self.making_room(|state| state.stream.acknowledge(received));
    }

    /// A stream's next batch. They run out when it is released, or when the session has ended and all have been sent.
    pub fn poll_next(&self, attempt: u64, cx: &Context<'_>) -> Poll<Option<AttachResponse>> {
        self.making_room(|state| match state.has(attempt).then(|| state.stream.poll_next(cx)) {
            Some(Poll::Pending) if !state.closed => Poll::Pending,
            Some(Poll::Ready(batch)) => Poll::Ready(Some(batch)),
            _ => Poll::Ready(None),
        })
    }

    pub fn close(&self) {
        self.change(|state| {
            (state.closed, state.slots, state.arriving_bytes) = (true, Slots::default(), 0);
            state.tidy();
        });
    }

    /// Resolves when a closed mailbox has nothing left to send.
    pub async fn emptied(&self) {
        self.until(|state| !state.connected || state.stream.bytes == 0).await;
    }

    /// Drops what a closed mailbox has yet to send. The client is still told why its session ended.
    pub fn drop_unsent(&self) {
        self.change(|state| state.stream.clear());
    }

    /// Drops its notices as well, which a job would otherwise collect after the end.
    pub fn discard(&self) {
        self.drop_unsent();
        self.take_notices();
    }

    pub fn caller(&self) -> Caller<'_> {
        let (sender, reply) = oneshot::channel();
        let mut state = lock(&self.state);
        state.last_id += 1;
        let id = state.last_id;
        state.callers.insert(id, sender);
        Caller { id, reply, mailbox: self }
    }

    pub fn answer_caller(&self, reply: Reply) {
        if let Some(caller) = lock(&self.state).callers.remove(&reply.id) {
            let _ = caller.send(reply.response);
        }
    }

    /// Waits while the client is slow to read. With no stream, notices are kept and replies have nobody to go to.
    pub async fn send(&self, messages: Vec<server_message::Kind>) {
        if messages.is_empty() {
            return;
        }
        let full = self.with_state(|state| {
            if state.closed {
                return false;
            } else if state.stream.attempt > 0 {
                state.stream.push(messages);
            } else {
                for message in messages {
                    if let server_message::Kind::Notice(notice) = message {
                        state.keep(notice);
                    }
                }
            }
            state.stream.is_full()
        });
        if full {
            self.until(|state| state.closed || !state.stream.is_full()).await;
        }
    }

    pub fn take_notices(&self) -> Vec<Notice> {
        self.with_state(State::take_notices)
    }

    fn with_state<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = lock(&self.state);
        let outcome = change(&mut state);
        let answers: usize = state.slots.iter().flatten().map(|slot| slot.bytes).sum();
        let notices = state.kept_bytes + state.kept_list_bytes;
        lock(&self.held).set((state.arriving_bytes + state.stream.bytes + notices + answers) as u64);
        outcome
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let outcome = self.with_state(change);
        self.changed.notify_waiters();
        outcome
    }

    /// Like [`Mailbox::change`], for what happens with every batch: it wakes nobody unless room has been made.
    fn making_room<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        self.with_state(|state| {
            let was_full = state.stream.is_full();
            let outcome = change(state);
            if was_full && !state.stream.is_full() {
                self.changed.notify_waiters();
            }
            outcome
        })
    }

    async fn until(&self, condition: impl Fn(&State) -> bool) {
        loop {
            let changed = self.changed.notified();
            if condition(&lock(&self.state)) {
                return;
            }
            changed.await;
        }
    }
}

impl State {
    fn has(&self, attempt: u64) -> bool {
        self.connected && self.stream.attempt == attempt
    }

    /// Wakes the stream, and lets go of batches that can never be sent.
    fn tidy(&mut self) {
        if self.closed && !self.connected {
            self.stream.clear();
        }
        self.stream.wake();
    }

    fn keep(&mut self, notice: Notice) {
        if notice.encoded_len() > MAX_NOTICE_BYTES {
            return;
        }
        self.kept_bytes += notice.encoded_len();
        self.kept_list_bytes += memory::of_notice(&notice);
        self.notices.push_back(notice);
        while self.kept_bytes > KEPT_OUTPUT_BYTES || self.notices.len() > KEPT_NOTICES {
            // Output and reports go first, since a stream may be waiting on a host function's notice.
            let vital =
                |notice: &Notice| matches!(notice.kind, Some(notice::Kind::HostFunction(_) | notice::Kind::Fault(_)));
            let oldest = self.notices.iter().position(|notice| !vital(notice));
            let Some(dropped) = self.notices.remove(oldest.unwrap_or(0)) else { break };
            self.kept_bytes -= dropped.encoded_len();
            self.kept_list_bytes -= memory::of_notice(&dropped);
            if let Some(notice::Kind::Output(output)) = dropped.kind {
                let lost = output.dropped_bytes.saturating_add(output.text.len() as u64);
                self.dropped_bytes = self.dropped_bytes.saturating_add(lost);
            }
        }
    }

    fn take_notices(&mut self) -> Vec<Notice> {
        (self.kept_bytes, self.kept_list_bytes) = (0, 0);
        let mut notices = Vec::from(std::mem::take(&mut self.notices));
        for notice in &mut notices {
            if let Some(notice::Kind::Output(output)) = &mut notice.kind {
                output.dropped_bytes = output.dropped_bytes.saturating_add(std::mem::take(&mut self.dropped_bytes));
            }
        }
        notices
    }
}
