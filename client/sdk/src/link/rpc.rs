//! The gRPC calls other than the session stream.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use prost::Message;
use simgpu_proto::wire::CALL_SLOTS;

use super::grpc::{Exchange, broken, framed};
use super::recovery::{Break, Policy};
use super::{Link, State};
use crate::Result;

/// A call in progress, which is cancelled when dropped. Answers are read only when asked for.
pub(crate) struct Rpc {
    link: Arc<Link>,
    method: &'static str,
    /// Its `simgpu-call` metadata.
    number: Option<String>,
    /// It starts when it is first used and there is a connection.
    exchange: Option<Exchange>,
    /// The link's count of breaks when it started, which names its connection.
    breaks: u64,
}

/// The plain RPCs of a resumable session. The daemon keeps the answer of the latest in each slot.
#[derive(Default)]
pub(super) struct Slots {
    busy: [bool; CALL_SLOTS],
    pub calls: u64,
}

struct Slot<'a>(&'a Link, usize);

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        if let Ok(mut state) = self.0.working() {
            let were_all_busy = !state.slots.busy.contains(&false);
            state.slots.busy[self.1] = false;
            if were_all_busy {
                self.0.announce(&mut state);
            }
        }
    }
}

impl Link {
    /// Prepares a call of `SERVICE/METHOD`.
    pub fn start(self: &Arc<Self>, method: &'static str) -> Result<Rpc> {
        self.working()?.rpcs += 1;
        Ok(Rpc { link: self.clone(), method, number: None, exchange: None, breaks: 0 })
    }

    /// Makes a plain RPC in the session, which does not queue behind the session stream. It is run once, however often
    /// it has to be sent.
    pub async fn unary<R: Message + Default>(
        self: &Arc<Self>,
        method: &'static str,
        request: impl Message,
    ) -> Result<R> {
        let free_slot = |state: &mut State| {
            let slot = state.slots.busy.iter().position(|busy| !busy)?;
            state.slots.busy[slot] = true;
            state.slots.calls += 1;
            let resumable = state.traffic.attached.resumable;
            Some((Slot(self, slot), resumable.then(|| format!("{slot}.{}", state.slots.calls))))
        };
        let (_slot, number) = self.until(free_slot).await?;
        loop {
            let mut rpc = self.start(method)?;
            rpc.number = number.clone();
            let call = async {
                rpc.put(&request, true).await?;
                rpc.answer().await
            };
            match call.await {
                Err(why @ (Break::Lost(_) | Break::Unreachable { .. })) => rpc.drop_connection(why),
                answer => return Ok(answer?),
            }
        }
    }

    /// Waits until there is a connection that the daemon has not disowned, and gives what `with` makes of it.
    pub async fn connected<T>(
        &self,
        mut with: impl FnMut(&mut State) -> std::result::Result<T, Break>,
    ) -> std::result::Result<T, Break> {
        let mut asked = None;
        let attempt = |state: &mut State| {
            if state.channel.is_some() && !state.recovery.is_resuming() {
                match with(state) {
                    // The server has said that this connection takes no more calls.
                    Err(why @ Break::Lost(_)) => self.lose(state, why),
                    outcome => return Some(outcome),
                }
            }
            if state.recovery.policy != Policy::OnDemand {
                return None;
            }
            if asked.replace(state.recovery.breaks).is_some_and(|breaks| breaks != state.recovery.breaks) {
                return state.recovery.latest.clone().map(Err);
            }
            if !std::mem::replace(&mut state.recovery.wanted, true) {
                self.watch.alarm();
            }
            None
        };
        self.until(attempt).await?
    }
}

impl Rpc {
    /// Sends a message, and waits for room for the next. If the call has ended, [`Rpc::next`] says why.
    pub async fn send(&mut self, message: &impl Message, last: bool) -> Result<()> {
        self.put(message, last).await?;
        if last { Ok(()) } else { self.link.room().await }
    }

    /// The next answer, or `None` once the call has ended well.
    pub async fn next<R: Message + Default>(&mut self) -> Result<Option<R>> {
        Ok(self.get().await?)
    }

    /// The answer of a call that has one.
    pub async fn only<R: Message + Default>(mut self) -> Result<R> {
        Ok(self.answer().await?)
    }

    async fn answer<R: Message + Default>(&mut self) -> std::result::Result<R, Break> {
        let answer = self.get().await?.ok_or_else(|| broken("no answer came"))?;
        // Dropping the call before its end would cancel it.
        self.get::<()>().await.map(|_| answer)
    }

    pub(super) async fn put(&mut self, message: &impl Message, last: bool) -> std::result::Result<(), Break> {
        let bytes = self.link.outbox.take(&mut framed(message)?);
        let (link, exchange) = self.exchange().await?;
        let mut state = link.working()?;
        exchange.send(bytes, last);
        link.pump(&mut state);
        Ok(())
    }

    pub(super) async fn get<R: Message + Default>(&mut self) -> std::result::Result<Option<R>, Break> {
        self.exchange().await?;
        let Self { link, exchange: Some(exchange), breaks, .. } = self else { unreachable!("it has just started") };
        let message = poll_fn(|cx| {
            let mut state = link.working()?;
            loop {
                let message = exchange.poll_message(&mut Context::from_waker(Waker::noop()));
                // Reading frees part of the window, which the daemon may be waiting to hear.
                let stirred = state.traffic.take_stirred();
                if stirred {
                    link.pump(&mut state);
                }
                let same_connection = state.recovery.breaks == *breaks;
                match message {
                    Poll::Ready(Err(Break::Lost(_))) if !same_connection => {
                        return Poll::Ready(Err(state.recovery.latest.clone().expect("a connection broke")));
                    }
                    Poll::Ready(Err(Break::Lost(_))) => return message,
                    Poll::Ready(_) => {
                        if same_connection {
                            state.recovery.answered();
                        }
                        return message;
                    }
                    Poll::Pending if stirred => {}
                    Poll::Pending => return link.wait(&mut state, cx).map_err(Break::Final),
                }
            }
        });
        Ok(message.await?.map(|message| R::decode(message).map_err(broken)).transpose()?)
    }

    /// Gives up the call's connection, so that the next call has a new one.
    pub(super) fn drop_connection(&self, why: Break) {
        if let Ok(mut state) = self.link.working()
            && self.exchange.is_some()
            && state.recovery.breaks == self.breaks
        {
            self.link.lose(&mut state, why);
        }
    }

    async fn exchange(&mut self) -> std::result::Result<(&Link, &mut Exchange), Break> {
        let exchange = match self.exchange.take() {
            Some(exchange) => exchange,
            None => {
                let start = |state: &mut State| {
                    self.breaks = state.recovery.breaks;
                    state.channel.as_mut().expect("it is connected").start(self.method, self.number.as_deref())
                };
                self.link.connected(start).await?
            }
        };
        Ok((&self.link, self.exchange.insert(exchange)))
    }
}

impl Drop for Rpc {
    fn drop(&mut self) {
        if self.link.check_process().is_err() {
            // h2's lock may have been held at the fork.
            return std::mem::forget(self.exchange.take());
        }
        let mut state = self.link.lock();
        state.rpcs -= 1;
        self.exchange = None;
        if state.traffic.take_stirred() {
            self.link.pump(&mut state);
        }
    }
}
