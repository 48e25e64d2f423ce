//! A gRPC call other than the session stream, as its caller holds it.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use prost::Message;

use super::Link;
use super::grpc::{Exchange, broken, framed};
use crate::Result;

/// Cancels the call when dropped. Answers are read only when asked for, so a slow reader slows the daemon.
pub(crate) struct Rpc {
    link: Arc<Link>,
    exchange: Option<Exchange>,
}

impl Link {
    /// Starts `SERVICE/METHOD`.
    pub fn start(self: &Arc<Self>, method: &'static str) -> Result<Rpc> {
        Ok(Rpc { exchange: Some(self.working()?.traffic.channel.start(method)?), link: self.clone() })
    }
}

impl Rpc {
    /// Sends a message once there is room. If the call has ended, [`Rpc::next`] says why.
    pub async fn send(&mut self, message: &impl Message, last: bool) -> Result<()> {
        let mut bytes = framed(message)?;
        self.link.room().await?;
        let mut state = self.link.working()?;
        self.exchange.as_mut().expect("it is there until dropped").send(self.link.outbox.take(&mut bytes), last);
        self.link.pump(&mut state);
        Ok(())
    }

    /// The next answer, or `None` once the call has ended well.
    pub async fn next<R: Message + Default>(&mut self) -> Result<Option<R>> {
        let (link, exchange) = (&self.link, self.exchange.as_mut().expect("it is there until dropped"));
        let message = poll_fn(|cx| {
            link.check_process()?;
            let mut state = link.lock();
            loop {
                let message = exchange.poll_message(&mut Context::from_waker(Waker::noop()));
                let stirred = state.failure.is_none() && state.traffic.is_stirred();
                if stirred {
                    link.pump(&mut state);
                }
                if message.is_ready() {
                    return message;
                } else if !stirred {
                    state.failure.clone().map_or(Ok(()), Err)?;
                    if !link.is_blocking(cx) {
                        state.waiters.for_room.push(cx.waker().clone());
                    }
                    return Poll::Pending;
                }
            }
        });
        message.await?.map(|message| R::decode(message).map_err(broken)).transpose()
    }

    /// The answer of a call that has one.
    pub async fn only<R: Message + Default>(mut self) -> Result<R> {
        let answer = self.next().await?.ok_or_else(|| broken("no answer came"))?;
        // Dropping the call before its end would cancel it.
        self.next::<()>().await.map(|_| answer)
    }
}

impl Drop for Rpc {
    fn drop(&mut self) {
        self.exchange = None;
        if let Ok(mut state) = self.link.working() {
            self.link.pump(&mut state);
        }
    }
}
