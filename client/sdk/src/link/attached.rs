//! The session stream, which a resumable session carries from one connection to the next.
//!
//! Each side counts the other's batches, and keeps its own until it hears that they have been counted.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use prost::Message;
use prost::bytes::Bytes;
use simgpu_proto::v1::{AcknowledgeRequest, AttachRequest, AttachResponse, ServerMessage};

use super::grpc::{Channel, Exchange, broken, framed, seal};
use super::outbox::Outbox;
use super::recovery::Break;
use crate::{CudaCode, Error};

#[derive(Default)]
pub(super) struct Attached {
    pub resumable: bool,
    exchange: Option<Exchange>,
    /// How many streams have been started.
    attempt: u64,
    /// The daemon has answered on this one, and so said what it lacks.
    pub confirmed: bool,
    /// When this one was started, and how long the first answer on it took.
    started: Option<Instant>,
    pub round_trip: Duration,
    /// The batches that follow the `taken` which the daemon is known to have.
    kept: VecDeque<Bytes>,
    taken: u64,
    received: u64,
    /// The daemon has asked to be told `received`.
    asked: bool,
    acknowledging: Vec<Exchange>,
}

impl Attached {
    pub fn start(&mut self, channel: &mut Channel) -> Result<(), Break> {
        let exchange = self.exchange.insert(channel.start("GpuService/Attach", None)?);
        if self.resumable {
            (self.attempt, self.started) = (self.attempt + 1, Some(Instant::now()));
            let first = AttachRequest { attempt: self.attempt, received: self.received, ..Default::default() };
            exchange.send(framed(&first)?.into(), false);
            if self.attempt == 1 {
                self.replay();
            }
        }
        Ok(())
    }

    pub fn detach(&mut self) {
        (self.exchange, self.confirmed, self.asked) = (None, false, false);
        self.acknowledging.clear();
    }

    /// Grows as batches get through.
    pub fn progress(&self) -> u64 {
        self.taken + self.received
    }

    /// Takes a batch that has room for its prefix, and sends it now or once the session has been resumed.
    pub fn send(&mut self, batch: &mut Vec<u8>, outbox: &Arc<Outbox>) {
        if self.resumable {
            // Protobuf messages merge when they are joined.
            AttachRequest { received: self.received, ..Default::default() }.encode_raw(batch);
        }
        seal(batch);
        let batch = outbox.take(batch);
        if self.resumable {
            self.kept.push_back(batch.clone());
        }
        if let Some(exchange) = self.exchange.as_mut().filter(|_| self.confirmed || self.attempt <= 1) {
            exchange.send(batch, false);
        }
    }

    /// The next batch from the daemon, if one has arrived.
    pub fn next(&mut self, channel: &mut Channel, cx: &mut Context<'_>) -> Result<Option<Vec<ServerMessage>>, Break> {
        let Some(Poll::Ready(message)) = self.exchange.as_mut().map(|exchange| exchange.poll_message(cx)) else {
            return self.acknowledge(channel, cx).map(|()| None);
        };
        let message = message.map_err(|why| self.explain(why))?;
        let batch = message.ok_or_else(|| CudaCode::ContextIsDestroyed.error("simgpud ended the session"))?;
        let batch = AttachResponse::decode(batch).map_err(broken)?;
        if self.resumable {
            let newly = batch.taken.checked_sub(self.taken).filter(|&newly| newly <= self.kept.len() as u64);
            self.kept.drain(..newly.ok_or_else(|| broken("the daemon has lost count of the commands"))? as usize);
            self.taken = batch.taken;
            self.round_trip = self.started.take().map_or(self.round_trip, |started| started.elapsed());
            self.received += u64::from(!batch.messages.is_empty());
            if !std::mem::replace(&mut self.confirmed, true) && self.attempt > 1 {
                self.replay();
            }
            self.asked |= batch.acknowledge;
        }
        Ok(Some(batch.messages))
    }

    fn replay(&mut self) {
        if let Some(exchange) = &mut self.exchange {
            self.kept.iter().for_each(|batch| exchange.send(batch.clone(), false));
        }
    }

    /// This can fail, so it must not come between counting a batch and handing it over.
    fn acknowledge(&mut self, channel: &mut Channel, cx: &mut Context<'_>) -> Result<(), Break> {
        if std::mem::take(&mut self.asked) {
            let mut exchange = channel.start("GpuService/Acknowledge", None)?;
            exchange.send(framed(&AcknowledgeRequest { received: self.received })?.into(), true);
            self.acknowledging.push(exchange);
        }
        let mut outcome = Ok(());
        self.acknowledging.retain_mut(|exchange| {
            let Poll::Ready(ended) = exchange.poll_end(cx) else { return true };
            // The daemon may be waiting for it. Resuming tells it the same, or finds out why the session has ended.
            if let Err(why) = ended {
                outcome = Err(Break::Lost(Error::from(why).message));
            }
            false
        });
        outcome
    }

    fn explain(&self, why: Break) -> Break {
        match why {
            Break::Final(error)
                if !self.confirmed && self.attempt > 1 && error.code() == CudaCode::ContextIsDestroyed =>
            {
                broken(format!("it was cut, and the daemon that answers now says: {}", error.message)).into()
            }
            why => why,
        }
    }
}
