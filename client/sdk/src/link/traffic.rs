//! The commands on their way out, and what has come back. Nothing here blocks or knows about threads.

use std::collections::{HashMap, VecDeque};
use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Wake, Waker};

use prost::encoding::message;
use simgpu_proto::v1::{Command, DeviceOutput, Notice, Reply, command, notice, reply, server_message};
use simgpu_proto::wire::MAX_MESSAGE_BYTES;

use super::attached::Attached;
use super::callbacks::Callbacks;
use super::grpc::{Channel, PREFIX_BYTES};
use super::outbox::Outbox;
use super::recovery::Break;
use crate::{CudaCode, Error, Result};

/// The number of `AttachRequest.commands`. A batch is that field, repeated.
const COMMANDS_FIELD: u32 = 1;
/// A batch is sent as soon as it is this large.
pub(super) const FULL_BATCH_BYTES: usize = 32 << 10;
/// What a batch may gain as it is sent.
const RECEIVED_FIELD_BYTES: usize = 16;
/// Device output that no call has collected is dropped, oldest first, beyond this. The largest `printf` buffer fits.
const MAX_OUTPUT_BYTES: usize = 257 << 20;

/// Takes a command's reply, and fails with an error that nobody has been told. It is dropped if the link fails first.
pub(crate) type OnReply = Box<dyn FnOnce(Option<reply::Response>) -> Result<()> + Send>;

#[derive(Default)]
pub(super) struct Traffic {
    pub attached: Attached,
    /// The encoded commands that h2 has not been given yet.
    batch: Vec<u8>,
    outbox: Arc<Outbox>,
    last_id: u64,
    awaited: HashMap<u64, OnReply>,
    pub callbacks: Callbacks,
    stirred: Arc<Stirred>,
    /// The sticky error of each failed device.
    pub faults: HashMap<u32, Error>,
    /// The first refusal of a command that nobody waited for.
    pub refusal: Option<Error>,
    notices: VecDeque<notice::Kind>,
    output_bytes: usize,
    pub reports: crate::reports::Reports,
}

/// Set when h2 has more to do.
#[derive(Default)]
struct Stirred(AtomicBool);

impl Wake for Stirred {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

impl Traffic {
    pub fn new(outbox: Arc<Outbox>) -> Self {
        Self { outbox, ..Self::default() }
    }

    /// Encodes a command into the batch, and keeps nothing of `request`. Without `on_reply` it is quiet.
    pub fn push(&mut self, request: command::Request, on_reply: Option<OnReply>) -> Result<()> {
        self.last_id += 1;
        let command = Command { id: self.last_id, quiet: on_reply.is_none(), request: Some(request) };
        let bytes = message::encoded_len(COMMANDS_FIELD, &command);
        if self.batch.len() + bytes + RECEIVED_FIELD_BYTES > MAX_MESSAGE_BYTES {
            let why = format!("a request of {bytes} bytes is too large: the limit is {MAX_MESSAGE_BYTES}");
            return Err(CudaCode::InvalidValue.error(why));
        }
        self.batch.reserve(PREFIX_BYTES + bytes + RECEIVED_FIELD_BYTES);
        self.batch.resize(self.batch.len().max(PREFIX_BYTES), 0);
        message::encode(COMMANDS_FIELD, &command, &mut self.batch);
        self.awaited.extend(on_reply.map(|on_reply| (command.id, on_reply)));
        Ok(())
    }

    /// The id that the next command will have.
    pub fn next_id(&self) -> u64 {
        self.last_id + 1
    }

    pub fn batch_bytes(&self) -> usize {
        self.batch.len()
    }

    /// Whether the daemon owes an answer, or has yet to read something.
    pub fn is_waiting(&self) -> bool {
        !self.awaited.is_empty() || !self.outbox.is_empty()
    }

    /// Whether h2 has asked for a pump.
    pub fn take_stirred(&self) -> bool {
        self.stirred.0.swap(false, Relaxed)
    }

    pub fn take_notices(&mut self) -> VecDeque<notice::Kind> {
        self.output_bytes = 0;
        mem::take(&mut self.notices)
    }

    /// Sends the batch and handles all that has arrived. An error is the end of the connection.
    pub fn pump(&mut self, channel: Option<&mut Channel>) -> std::result::Result<(), Break> {
        if !self.batch.is_empty() {
            self.attached.send(&mut self.batch, &self.outbox);
        }
        let Some(channel) = channel else { return Ok(()) };
        let waker = Waker::from(self.stirred.clone());
        let cx = &mut Context::from_waker(&waker);
        self.take_stirred();
        loop {
            // What arrived before the connection ended may say why it did.
            let connection = channel.drive(cx);
            while let Some(messages) = self.attached.next(channel, cx)? {
                for message in messages {
                    match message.kind {
                        Some(server_message::Kind::Reply(reply)) => self.replied(reply),
                        Some(server_message::Kind::Notice(Notice { kind: Some(notice) })) => self.noticed(notice),
                        _ => {}
                    }
                }
            }
            connection?;
            if !self.take_stirred() {
                return Ok(());
            }
        }
    }

    /// Lets go of everything that waits for an answer.
    pub fn abandon(&mut self, error: &Error) {
        self.callbacks.abandon(error);
        self.awaited.clear();
        self.batch.clear();
    }

    fn replied(&mut self, reply: Reply) {
        let untold = match (self.awaited.remove(&reply.id), reply.response) {
            (Some(on_reply), response) => on_reply(response).err(),
            (None, Some(reply::Response::Error(error))) => Some(error),
            (None, _) => None,
        };
        if untold.is_some() {
            self.callbacks.run(reply.id, untold.clone());
        }
        // A sticky error has come as a notice already.
        if let Some(error) = untold.filter(|error| !error.sticky) {
            self.refusal.get_or_insert(error);
        }
    }

    fn noticed(&mut self, notice: notice::Kind) {
        match &notice {
            notice::Kind::Fault(fault) => self.faults.extend(fault.error.clone().map(|error| (fault.device, error))),
            notice::Kind::Output(output) => self.output_bytes += weight(output),
            notice::Kind::HostFunction(due) => return self.callbacks.run(due.call, due.error.clone()),
            _ => return self.reports.add(notice),
        }
        self.notices.push_back(notice);
        while self.output_bytes > MAX_OUTPUT_BYTES {
            let mut outputs = self.notices.iter_mut().enumerate().filter_map(|(place, notice)| match notice {
                notice::Kind::Output(output) => Some((place, output)),
                _ => None,
            });
            let Some(((place, oldest), (_, next))) = outputs.next().zip(outputs.next()) else { break };
            let lost = oldest.dropped_bytes.saturating_add(oldest.text.len() as u64);
            next.dropped_bytes = next.dropped_bytes.saturating_add(lost);
            self.output_bytes -= weight(oldest);
            self.notices.remove(place);
        }
    }
}

fn weight(output: &DeviceOutput) -> usize {
    size_of::<notice::Kind>() + output.text.len()
}

#[test]
fn output_that_nobody_collects_is_dropped_oldest_first_and_counted() {
    let (mut traffic, text) = (Traffic::default(), simgpu_proto::Bytes::from(vec![0; 1 << 20]));
    traffic.noticed(notice::Kind::Fault(Default::default()));
    for device in 0..1000 {
        traffic.noticed(notice::Kind::Output(DeviceOutput { device, text: text.clone(), dropped_bytes: 0 }));
    }
    let notices = traffic.take_notices();
    assert!(notices.len() == 257 && matches!(notices[0], notice::Kind::Fault(_)));
    assert_eq!(notices[1], notice::Kind::Output(DeviceOutput { device: 744, text, dropped_bytes: 744 << 20 }));
}
