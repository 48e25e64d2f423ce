//! Gets replies and notices to the client: on its stream, or to the plain RPC that waits for them.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;

use prost::Message;
use simgpu_proto::v1::reply::Response;
use simgpu_proto::v1::{AttachResponse, Notice, Reply, ServerMessage, notice, server_message};
use simgpu_proto::{CudaCode, Error};
use tokio::sync::{mpsc, oneshot};

use crate::lock;

/// How much output, and how many notices of all kinds, are kept for a session with no stream.
const KEPT_OUTPUT_BYTES: usize = 1 << 20;
const KEPT_NOTICES: usize = 4096;
/// No notice from a sound engine is larger.
const MAX_NOTICE_BYTES: usize = 512 << 10;

#[derive(Default)]
pub struct Mailbox(Mutex<State>);

#[derive(Default)]
struct State {
    stream: Option<mpsc::Sender<AttachResponse>>,
    closed: bool,
    /// The plain RPCs in progress, by the id of their command.
    callers: HashMap<u64, oneshot::Sender<Option<Response>>>,
    last_id: u64,
    notices: VecDeque<Notice>,
    kept_bytes: usize,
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
        lock(&self.mailbox.0).callers.remove(&self.id);
    }
}

impl Mailbox {
    pub fn attach(&self, stream: mpsc::Sender<AttachResponse>) -> Result<(), Error> {
        let mut state = lock(&self.0);
        if state.stream.is_some() || state.closed {
            return Err(CudaCode::IllegalState.error("the session has had its stream already; open another session"));
        }
        let kept = state.take_notices().into_iter().map(server_message::Kind::Notice);
        if kept.len() > 0 {
            // The channel is new, and so has room.
            let _ = stream.try_send(batch(kept));
        }
        state.stream = Some(stream);
        Ok(())
    }

    pub fn close(&self) {
        let mut state = lock(&self.0);
        (state.stream, state.closed) = (None, true);
    }

    pub fn caller(&self) -> Caller<'_> {
        let (sender, reply) = oneshot::channel();
        let mut state = lock(&self.0);
        state.last_id += 1;
        let id = state.last_id;
        state.callers.insert(id, sender);
        Caller { id, reply, mailbox: self }
    }

    pub fn answer_caller(&self, reply: Reply) {
        if let Some(caller) = lock(&self.0).callers.remove(&reply.id) {
            let _ = caller.send(reply.response);
        }
    }

    /// Waits while the client is slow to read. With no stream, notices are kept and replies have nobody to go to.
    pub async fn send(&self, messages: Vec<server_message::Kind>) {
        if messages.is_empty() {
            return;
        }
        let stream = {
            let mut state = lock(&self.0);
            let Some(stream) = state.stream.clone() else {
                for message in messages {
                    if let server_message::Kind::Notice(notice) = message {
                        state.keep(notice);
                    }
                }
                return;
            };
            stream
        };
        let _ = stream.send(batch(messages)).await;
    }

    pub fn take_notices(&self) -> Vec<Notice> {
        lock(&self.0).take_notices()
    }
}

fn batch(messages: impl IntoIterator<Item = server_message::Kind>) -> AttachResponse {
    AttachResponse { messages: messages.into_iter().map(|kind| ServerMessage { kind: Some(kind) }).collect() }
}

impl State {
    fn keep(&mut self, notice: Notice) {
        if notice.encoded_len() > MAX_NOTICE_BYTES {
            return;
        }
        self.kept_bytes += notice.encoded_len();
        self.notices.push_back(notice);
        while self.kept_bytes > KEPT_OUTPUT_BYTES || self.notices.len() > KEPT_NOTICES {
            // Output goes first, since a stream may be waiting on a host function's notice.
            let oldest = self.notices.iter().position(|notice| matches!(notice.kind, Some(notice::Kind::Output(_))));
            let Some(dropped) = self.notices.remove(oldest.unwrap_or(0)) else { break };
            self.kept_bytes -= dropped.encoded_len();
            if let Some(notice::Kind::Output(output)) = dropped.kind {
                let lost = output.dropped_bytes.saturating_add(output.text.len() as u64);
                self.dropped_bytes = self.dropped_bytes.saturating_add(lost);
            }
        }
    }

    fn take_notices(&mut self) -> Vec<Notice> {
        self.kept_bytes = 0;
        let mut notices = Vec::from(std::mem::take(&mut self.notices));
        for notice in &mut notices {
            if let Some(notice::Kind::Output(output)) = &mut notice.kind {
                output.dropped_bytes = output.dropped_bytes.saturating_add(std::mem::take(&mut self.dropped_bytes));
            }
        }
        notices
    }
}
