//! The connection to a daemon, shared by every thread of a session.
//!
//! Whoever holds the lock may *pump*: send the batch and handle what has arrived, without blocking.
//!
//! - A command that needs no answer only joins the batch. The batch goes out with the next command that does need
//!   one, or when it is large or old. A chain of launches and its synchronize are thus one write.
//! - A thread that blocks for an answer *leads*: it watches the socket itself, so that the answer wakes no other
//!   thread. Others that block meanwhile *follow*, on a condition variable.
//! - While nobody leads, a background thread watches the socket. It also sends a batch that was left behind, gives up
//!   on a daemon that has gone silent, and makes each connection: the first, and those that resume the session.

mod attached;
mod background;
mod callbacks;
mod endpoint;
mod exit;
mod fork;
mod grpc;
mod opening;
mod outbox;
mod recovery;
mod rpc;
mod socket;
mod tls;
mod traffic;
mod waiting;

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Release;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use futures_channel::oneshot;
use http::HeaderValue;
use simgpu_proto::Call;
use simgpu_proto::v1::{command, notice};

use self::background::Watch;
use self::endpoint::Endpoint;
use self::grpc::{Channel, broken};
pub(crate) use self::opening::Connecting;
use self::outbox::Outbox;
use self::recovery::{Break, Recovery};
pub(crate) use self::rpc::Rpc;
use self::rpc::Slots;
use self::traffic::{FULL_BATCH_BYTES, OnReply, Traffic};
use self::waiting::Waiters;
use crate::{CudaCode, Error, Options, Result};

/// A thread that adds to a batch this old sends it, so that the device has work while a long chain is queued.
const STALE_BATCH: Duration = Duration::from_micros(100);

pub(crate) struct Link {
    state: Mutex<State>,
    endpoint: Endpoint,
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

#[derive(Default)]
pub(crate) struct State {
    channel: Option<Channel>,
    recovery: Recovery,
    /// The session's id, for as long as the daemon may hold it for this link.
    session: Option<HeaderValue>,
    /// When the link fails, and with what, unless a session has been opened by then.
    deadline: Option<(Instant, Error)>,
    /// When the first caller that has paused is to be woken.
    pause_ends: Option<Instant>,
    /// How many calls are in progress, other than the session stream.
    rpcs: usize,
    slots: Slots,
    traffic: Traffic,
    /// Why the link has ended.
    failure: Option<Error>,
    /// When the first quiet command joined the batch.
    batch_started: Option<Instant>,
    /// Whether the background thread's timer is set. It outlasts its batch, since setting it is slow in a virtual machine.
    timer_set: bool,
    waiters: Waiters,
}

impl Link {
    /// It connects when the first call is made.
    fn spawn(options: &Options) -> Result<OpenLink> {
        let outbox = Arc::<Outbox>::default();
        let link = Arc::new(Self {
            state: Mutex::new(State { traffic: Traffic::new(outbox.clone()), ..State::default() }),
            endpoint: Endpoint::new(options)?,
            watch: Watch::new().map_err(broken)?,
            outbox,
            pumps: AtomicU64::new(0),
            pumped: Condvar::new(),
            blocking: waiting::blocking_waker(),
            process: fork::Process::current(),
        });
        let watched = link.clone();
        background::spawn("simgpu-link", move || background::run(&watched)).map_err(broken)?;
        Ok(OpenLink(link))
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
            self.set_timer(&mut state, true);
        }
        Ok(())
    }

    fn set_timer(&self, state: &mut State, set: bool) {
        if std::mem::replace(&mut state.timer_set, set) != set {
            self.watch.set_timer(set);
        }
    }

    /// Waits until the daemon has caught up enough to be sent more.
    pub async fn room(&self) -> Result<()> {
        if self.outbox.has_room() { Ok(()) } else { self.until(|_| self.outbox.has_room().then_some(())).await }
    }

    pub async fn pause(&self, time: Duration) -> Result<()> {
        let end = Instant::now() + time;
        let over = |state: &mut State| {
            let over = Instant::now() >= end;
            if !over && state.pause_ends.is_none_or(|first| end < first) {
                state.pause_ends = Some(end);
                self.watch.alarm();
            }
            over.then_some(())
        };
        self.until(over).await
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

    pub fn with_reports<T>(&self, use_them: impl FnOnce(&mut crate::reports::Reports) -> T) -> T {
        use_them(&mut self.lock().traffic.reports)
    }

    pub fn take_notices(&self) -> VecDeque<notice::Kind> {
        self.lock().traffic.take_notices()
    }

    /// Fails in the child of a `fork`, where the socket is the parent's and the lock may be held for ever.
    pub fn check_process(&self) -> Result<()> {
        self.process.check()
    }

    /// Ends the link and its session, without waiting.
    pub fn close(&self) {
        if let Ok(mut state) = self.working() {
            self.end(&mut state, CudaCode::ContextIsDestroyed.error("the session is closed"));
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
        simgpu_proto::lock(&self.state)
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
        state.batch_started = None;
        match state.traffic.pump(state.channel.as_mut()) {
            Ok(()) => {
                if state.traffic.attached.confirmed {
                    state.recovery.answered();
                    self.outbox.make_room_for_replay(state.traffic.attached.round_trip);
                }
                self.announce(state);
            }
            Err(why) => self.lose(state, why),
        }
    }

    /// Starts the session's stream on the present connection, if there is a session.
    fn join(&self, state: &mut State) {
        let Some(session) = state.session.clone() else { return };
        let started = state.channel.as_mut().map(|channel| {
            channel.join(session);
            state.traffic.attached.start(channel)
        });
        if let Err(why) = started.unwrap_or_else(|| Err(Break::Lost("it closed as the session opened".to_owned()))) {
            self.lose(state, why);
        }
    }

    /// Gives up the connection, and the link too unless it can have another.
    fn lose(&self, state: &mut State, mut why: Break) {
        if state.failure.is_some() {
            return;
        }
        if state.traffic.attached.confirmed {
            state.recovery.answered();
        }
        if let Some(channel) = state.channel.take() {
            if state.session.is_none() {
                why = self.endpoint.explain(&channel.socket, why);
            }
            self.watch.remove_socket(&channel.socket);
            channel.socket.shut();
        }
        state.traffic.attached.detach();
        match state.recovery.broke(why, state.traffic.attached.progress() + state.slots.calls) {
            Ok(()) => {
                self.watch.alarm();
                self.announce(state);
            }
            Err(error) => self.fail(state, error),
        }
    }

    /// Ends a link whose session is lost.
    fn fail(&self, state: &mut State, error: Error) {
        state.session = None;
        self.end(state, error);
    }

    /// Ends the link, and with it the session and the background thread.
    fn end(&self, state: &mut State, error: Error) {
        let sticky = state.recovery.policy != recovery::Policy::OnDemand;
        state.traffic.abandon(state.failure.insert(Error { sticky, ..error }));
        // A resumable session is closed by the background thread, and any other by the end of its connection.
        state.session.take_if(|_| !state.traffic.attached.resumable);
        if let (None, Some(channel)) = (&state.session, &state.channel) {
            channel.socket.shut();
        }
        self.watch.alarm();
        self.announce(state);
    }

    fn announce(&self, state: &mut State) {
        self.pumps.fetch_add(1, Release);
        self.wake_waiters(state);
    }
}
