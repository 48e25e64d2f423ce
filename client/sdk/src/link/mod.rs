//! The connection to a daemon, shared by every thread of a session.
//!
//! Whoever holds the lock may *pump*: send the batch and handle what has arrived, without blocking.
//!
//! - A command that needs no answer only joins the batch. The batch goes out with the next command that does need
//!   one, or when it is large or old. A chain of launches and its synchronize are thus one write.
//! - A thread that blocks for an answer *leads*: it watches the socket itself, so that the answer wakes no other
//!   thread. Others that block meanwhile *follow*, on a condition variable.
//! - While nobody leads, a background thread watches the socket. It also sends a batch that was left behind, and
//!   gives up on a daemon that has gone silent.

mod background;
mod callbacks;
mod fork;
mod grpc;
mod outbox;
mod rpc;
mod socket;
mod traffic;
mod waiting;

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Release;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use futures_channel::oneshot;
use prost::Message;
use simgpu_proto::Call;
use simgpu_proto::v1::{command, notice};

use self::background::Watch;
use self::grpc::{Channel, broken};
use self::outbox::Outbox;
pub(crate) use self::rpc::Rpc;
use self::socket::Socket;
use self::traffic::{FULL_BATCH_BYTES, OnReply, Traffic};
use self::waiting::Waiters;
use crate::{CudaCode, Error, Options, Result};

/// A thread that adds to a batch this old sends it, so that the device has work while a long chain is queued.
const STALE_BATCH: Duration = Duration::from_micros(100);

pub(crate) struct Link {
    state: Mutex<State>,
    socket: Arc<Socket>,
    watch: Watch,
    outbox: Arc<Outbox>,
    /// Counts pumps. A blocked thread looks at its future again after each.
    pumps: AtomicU64,
    pumped: Condvar,
    /// What [`Link::block_on`] polls with. It is only recognised, and waking it does nothing.
    blocking: Waker,
    process: fork::Process,
}

/// Closes the link when dropped. The link's own thread holds it too, so it cannot do that itself.
pub(crate) struct OpenLink(pub Arc<Link>);

impl Drop for OpenLink {
    fn drop(&mut self) {
        self.0.close();
    }
}

struct State {
    traffic: Traffic,
    /// Why the link has ended.
    failure: Option<Error>,
    /// When the first quiet command joined the batch. The background thread's timer runs while this is set.
    batch_started: Option<Instant>,
    waiters: Waiters,
}

impl Link {
    pub fn connect(options: &Options) -> Result<Arc<Self>> {
        let address = &options.address;
        let socket = Arc::new(Socket::connect(address).map_err(|cause| {
            let remedy = "start one, or run the program under `simgpu run`";
            CudaCode::DevicesUnavailable.error(format!("cannot reach a simgpud at {address}: {cause}; {remedy}"))
        })?);
        let outbox = Arc::<Outbox>::default();
        let mut channel = Channel::new(socket.clone(), address, options.token.as_deref())?;
        options.node.iter().try_for_each(|node| channel.add_secret("simgpu-node", node))?;
        let traffic = Traffic::new(channel, outbox.clone());
        let link = Arc::new(Self {
            state: Mutex::new(State { traffic, failure: None, batch_started: None, waiters: Waiters::default() }),
            watch: Watch::new(&socket).map_err(broken)?,
            socket,
            outbox,
            pumps: AtomicU64::new(0),
            pumped: Condvar::new(),
            blocking: waiting::blocking_waker(),
            process: fork::Process::current(),
        });
        let watched = link.clone();
        background::spawn("simgpu-link", move || background::run(&watched)).map_err(broken)?;
        Ok(link)
    }

    /// Opens the session stream. Commands may follow at once.
    pub fn attach(&self, session: &str) -> Result<()> {
        self.working()?.traffic.attach(session)
    }

    /// Makes a plain RPC, which does not queue behind the session stream.
    pub async fn unary<R: Message + Default>(&self, method: &str, request: impl Message) -> Result<R> {
        let answer = {
            let mut state = self.working()?;
            let answer = state.traffic.start_unary(method, &request)?;
            self.pump(&mut state);
            answer
        };
        R::decode(self.answer(answer).await??).map_err(broken)
    }

    /// Adds a command to the batch now. The future, which must be polled for the batch to go out, gives its response.
    pub fn call<C: Call<Response: Send + 'static>>(
        &self,
        request: C,
    ) -> Result<impl Future<Output = Result<C::Response>> + use<'_, C>> {
        self.call_then(request, |response| response)
    }

    /// Like [`Link::call`], but gives what `then` makes of the response as it arrives, even if nobody waits for it.
    pub fn call_then<C: Call, T: Send + 'static, F: FnOnce(Result<C::Response>) -> Result<T> + Send + 'static>(
        &self,
        request: C,
        then: F,
    ) -> Result<impl Future<Output = Result<T>> + use<'_, C, T, F>> {
        let (sender, receiver) = oneshot::channel();
        let on_reply = |reply| {
            // The caller may have stopped waiting.
            let _ = sender.send(then(C::response(reply)));
            Ok(())
        };
        let mut state = self.working()?;
        state.traffic.push(request.into(), Some(Box::new(on_reply)))?;
        if state.traffic.batch_bytes() >= FULL_BATCH_BYTES {
            self.pump(&mut state);
        }
        Ok(async { self.answer(receiver).await? })
    }

    /// Sends the batch now.
    pub fn flush(&self) {
        self.pump(&mut self.lock());
    }

    /// Adds a command that nobody waits for to the batch, unless `device` has failed. It keeps nothing of `request`.
    pub fn send(&self, device: u32, request: command::Request, on_reply: Option<OnReply>) -> Result<()> {
        let mut state = self.healthy(device)?;
        state.traffic.push(request, on_reply)?;
        let now = Instant::now();
        let stale = state.batch_started.is_some_and(|started| now - started >= STALE_BATCH);
        if stale || state.traffic.batch_bytes() >= FULL_BATCH_BYTES {
            self.pump(&mut state);
        } else if state.batch_started.is_none() {
            state.batch_started = Some(now);
            self.watch.set_timer(true);
        }
        Ok(())
    }

    /// Waits until the daemon has caught up enough to be sent more.
    pub fn room(&self) -> impl Future<Output = Result<()>> {
        poll_fn(move |cx| {
            if !self.outbox.has_room() {
                let mut state = self.working()?;
                if !self.outbox.has_room() {
                    if !self.is_blocking(cx) {
                        state.waiters.for_room.push(cx.waker().clone());
                    }
                    return Poll::Pending;
                }
            }
            Poll::Ready(Ok(()))
        })
    }

    /// Fails if the link or the device has.
    pub fn check(&self, device: u32) -> Result<()> {
        self.healthy(device).map(drop)
    }

    pub fn forget_fault(&self, device: u32) {
        self.lock().traffic.faults.remove(&device);
    }

    /// Fails, once, if the daemon has refused a command that nobody waited for.
    pub fn take_refusal(&self) -> Result<()> {
        self.lock().traffic.refusal.take().map_or(Ok(()), Err)
    }

    pub fn take_notices(&self) -> VecDeque<notice::Kind> {
        self.lock().traffic.take_notices()
    }

    /// Fails in the child of a `fork`, where the socket is the parent's and the lock may be held for ever.
    pub fn check_process(&self) -> Result<()> {
        self.process.check()
    }

    /// Ends the link, and with it the session and the background thread.
    pub fn close(&self) {
        if let Ok(mut state) = self.working() {
            self.fail(&mut state, CudaCode::ContextIsDestroyed.error("the session is closed"));
        }
    }

    async fn answer<T>(&self, mut receiver: oneshot::Receiver<T>) -> Result<T> {
        let answer = poll_fn(|cx| {
            let answer = Pin::new(&mut receiver).poll(cx);
            // A blocking caller sends the batch once it leads, so that a quick answer cannot wake another thread.
            if answer.is_pending() && !self.is_blocking(cx) {
                self.pump(&mut self.lock());
            }
            answer
        });
        answer
            .await
            .map_err(|oneshot::Canceled| self.lock().failure.clone().unwrap_or_else(|| broken("no answer came")))
    }

    fn is_blocking(&self, cx: &Context<'_>) -> bool {
        cx.waker().will_wake(&self.blocking)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn working(&self) -> Result<MutexGuard<'_, State>> {
        self.check_process()?;
        let state = self.lock();
        state.failure.clone().map_or(Ok(state), Err)
    }

    fn healthy(&self, device: u32) -> Result<MutexGuard<'_, State>> {
        let state = self.working()?;
        state.traffic.faults.get(&device).cloned().map_or(Ok(state), Err)
    }

    fn pump(&self, state: &mut State) {
        if state.failure.is_some() {
            return;
        }
        if state.batch_started.take().is_some() {
            self.watch.set_timer(false);
        }
        match state.traffic.pump() {
            Ok(()) => self.announce(state),
            Err(error) => self.fail(state, error),
        }
    }

    fn fail(&self, state: &mut State, error: Error) {
        state.traffic.abandon(state.failure.insert(Error { sticky: true, ..error }));
        // This also wakes the background thread. It can fail only if the socket is shut already.
        let _ = rustix::net::shutdown(&self.socket.fd, rustix::net::Shutdown::Both);
        self.announce(state);
    }

    fn announce(&self, state: &mut State) {
        self.pumps.fetch_add(1, Release);
        self.wake_waiters(&mut state.waiters);
    }
}
