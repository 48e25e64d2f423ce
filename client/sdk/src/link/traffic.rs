//! The commands on their way out, and what has come back. Nothing here blocks or knows about threads.

use std::collections::{HashMap, VecDeque};
use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Wake, Waker};

use futures_channel::oneshot;
use prost::Message;
use prost::bytes::Bytes;
use prost::encoding::message;
use simgpu_proto::v1::{AttachResponse, Command, Reply, command, notice, reply, server_message};
use simgpu_proto::wire::MAX_MESSAGE_BYTES;

use super::callbacks::Callbacks;
use super::grpc::{Channel, Exchange, PREFIX_BYTES, broken, framed, seal};
use super::outbox::Outbox;
use crate::{CudaCode, Error, Result};

/// The number of `AttachRequest.commands`. A batch is that field, repeated.
const COMMANDS_FIELD: u32 = 1;
/// A batch is sent as soon as it is this large.
pub(super) const FULL_BATCH_BYTES: usize = 32 << 10;
/// Device output that no call has collected is dropped, oldest first, beyond this.
const MAX_OUTPUT_BYTES: usize = 256 << 20;

/// Takes a command's reply, and fails with an error that nobody has been told. It is dropped if the link fails first.
pub(crate) type OnReply = Box<dyn FnOnce(Option<reply::Response>) -> Result<()> + Send>;

pub(super) struct Traffic {
    pub channel: Channel,
    attached: Option<Exchange>,
    unary: Vec<(Exchange, Option<oneshot::Sender<Result<Bytes>>>)>,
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
    pub fn new(channel: Channel, outbox: Arc<Outbox>) -> Self {
        Self {
            channel,
            attached: None,
            unary: Vec::new(),
            batch: Vec::new(),
            outbox,
            last_id: 0,
            awaited: HashMap::new(),
            callbacks: Callbacks::default(),
            stirred: Arc::default(),
            faults: HashMap::new(),
            refusal: None,
            notices: VecDeque::new(),
            output_bytes: 0,
        }
    }

    pub fn attach(&mut self, session: &str) -> Result<()> {
        self.channel.join(session)?;
        self.attached = Some(self.channel.start("GpuService/Attach")?);
        Ok(())
    }

    pub fn start_unary(&mut self, method: &str, request: &impl Message) -> Result<oneshot::Receiver<Result<Bytes>>> {
        let bytes = framed(request)?;
        let mut exchange = self.channel.start(&format!("GpuService/{method}"))?;
        exchange.send(bytes.into(), true);
        let (sender, receiver) = oneshot::channel();
        self.unary.push((exchange, Some(sender)));
        Ok(receiver)
    }

    /// Encodes a command into the batch, and keeps nothing of `request`. Without `on_reply` it is quiet.
    pub fn push(&mut self, request: command::Request, on_reply: Option<OnReply>) -> Result<()> {
        self.last_id += 1;
        let command = Command { id: self.last_id, quiet: on_reply.is_none(), request: Some(request) };
        let bytes = message::encoded_len(COMMANDS_FIELD, &command);
        if self.batch.len() + bytes > MAX_MESSAGE_BYTES {
            let why = format!("a request of {bytes} bytes is too large: the limit is {MAX_MESSAGE_BYTES}");
            return Err(CudaCode::InvalidValue.error(why));
        }
        self.batch.reserve(PREFIX_BYTES + bytes);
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
        !self.awaited.is_empty() || !self.unary.is_empty() || !self.outbox.is_empty()
    }

    pub fn is_stirred(&self) -> bool {
        self.stirred.0.load(Relaxed)
    }

    pub fn take_notices(&mut self) -> VecDeque<notice::Kind> {
        self.output_bytes = 0;
        mem::take(&mut self.notices)
    }

    /// Sends the batch and handles all that has arrived. An error is the end of the link.
    pub fn pump(&mut self) -> Result<()> {
        if let Some(attached) = self.attached.as_mut().filter(|_| !self.batch.is_empty()) {
            seal(&mut self.batch);
            attached.send(self.outbox.take(&mut self.batch), false);
        }
        let waker = Waker::from(self.stirred.clone());
        let cx = &mut Context::from_waker(&waker);
        loop {
            self.stirred.0.store(false, Relaxed);
            // What arrived before the connection ended may say why it did.
            let connection = self.channel.drive(cx);
            self.finish_unary(cx);
            self.read_stream(cx)?;
            connection?;
            if !self.stirred.0.load(Relaxed) {
                return Ok(());
            }
        }
    }

    /// Lets go of everything that waits for an answer.
    pub fn abandon(&mut self, error: &Error) {
        self.callbacks.abandon(error);
        self.awaited.clear();
        self.unary.clear();
        self.batch.clear();
    }

    fn finish_unary(&mut self, cx: &mut Context<'_>) {
        // A call is read to its end, since dropping it sooner would cancel it.
        self.unary.retain_mut(|(exchange, sender)| {
            while let Poll::Ready(message) = exchange.poll_message(cx) {
                let ended = !matches!(message, Ok(Some(_)));
                if let Some(sender) = sender.take() {
                    let _ = sender.send(message.and_then(|message| message.ok_or_else(|| broken("no answer came"))));
                }
                if ended {
                    return false;
                }
            }
            true
        });
    }

    fn read_stream(&mut self, cx: &mut Context<'_>) -> Result<()> {
        while let Some(Poll::Ready(message)) = self.attached.as_mut().map(|attached| attached.poll_message(cx)) {
            let batch = message?.ok_or_else(|| CudaCode::ContextIsDestroyed.error("simgpud ended the session"))?;
            for message in AttachResponse::decode(batch).map_err(broken)?.messages {
                match message.kind {
                    Some(server_message::Kind::Reply(reply)) => self.replied(reply),
                    Some(server_message::Kind::Notice(notice)) => notice.kind.into_iter().for_each(|n| self.noticed(n)),
                    None => {}
                }
            }
        }
        Ok(())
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
            notice::Kind::Output(output) => self.output_bytes += output.text.len(),
            notice::Kind::HostFunction(due) => return self.callbacks.run(due.call, due.error.clone()),
        }
        self.notices.push_back(notice);
        for oldest in &mut self.notices {
            if self.output_bytes <= MAX_OUTPUT_BYTES {
                break;
            }
            if let notice::Kind::Output(output) = oldest {
                let dropped = mem::take(&mut output.text).len();
                output.dropped_bytes += dropped as u64;
                self.output_bytes -= dropped;
            }
        }
    }
}
