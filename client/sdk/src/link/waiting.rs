//! Blocking on a future: leading, or following the thread that does.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::atomic::Ordering::Acquire;
use std::sync::{Arc, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::{Link, State};
use crate::Result;

/// How long a leader polls before it sleeps. Any longer would take a core from the kernel that it waits for.
const SPIN: Duration = Duration::from_micros(50);
/// After a wait longer than this, the next one starts asleep.
const WORTH_SPINNING: Duration = Duration::from_micros(150);

#[derive(Default)]
pub(super) struct Waiters {
    led: bool,
    /// The leader is watching the socket, and would miss an answer that another thread read.
    leader_away: bool,
    last_wait: Duration,
    followers: usize,
    /// Async tasks that look again after the next pump.
    tasks: Vec<Waker>,
}

/// Unlike `Waker::noop`, this one can be told from every other.
pub(super) fn blocking_waker() -> Waker {
    struct Blocking;
    impl Wake for Blocking {
        fn wake(self: Arc<Self>) {}
    }
    Arc::new(Blocking).into()
}

/// Hands the socket back to the background thread when dropped.
struct Lead<'a>(&'a Link);

impl Drop for Lead<'_> {
    fn drop(&mut self) {
        self.0.set_led(&mut self.0.lock(), false);
    }
}

impl Link {
    /// Runs a future that waits for nothing but this link.
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        self.block_until(pin!(future), None).expect("there is no deadline")
    }

    /// Like [`Link::block_on`], but gives `None` if the future is still pending at `deadline`.
    pub fn block_until<F: Future>(&self, mut future: Pin<&mut F>, deadline: Option<Instant>) -> Option<F::Output> {
        let mut lead = None;
        loop {
            let seen = self.pumps.load(Acquire);
            if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&self.blocking)) {
                return Some(output);
            }
            let mut state = self.lock();
            if !state.waiters.led {
                self.set_led(&mut state, true);
                lead = Some(Lead(self));
            }
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            if state.traffic.batch_bytes() > 0 {
                self.pump(&mut state);
            } else if left == Some(Duration::ZERO) {
                return None;
            } else if self.pumps.load(Acquire) != seen {
                continue;
            } else if lead.is_some() {
                self.lead(state, left);
            } else {
                state.waiters.followers += 1;
                let woken = self.pumped.wait_timeout(state, left.unwrap_or(Duration::MAX));
                woken.unwrap_or_else(PoisonError::into_inner).0.waiters.followers -= 1;
            }
        }
    }

    /// Waits until `look` finds something, unless the link fails. It looks again after each pump.
    pub(super) fn until<T>(&self, mut look: impl FnMut(&mut State) -> Option<T>) -> impl Future<Output = Result<T>> {
        poll_fn(move |cx| {
            let mut state = self.working()?;
            match look(&mut state) {
                Some(found) => Poll::Ready(Ok(found)),
                None => self.wait(&mut state, cx),
            }
        })
    }

    /// Has the task polled again after the next pump, unless there will be none.
    pub(super) fn wait<T>(&self, state: &mut State, cx: &Context<'_>) -> Poll<Result<T>> {
        state.failure.clone().map_or(Ok(()), Err)?;
        if !self.is_blocking(cx) {
            state.waiters.tasks.push(cx.waker().clone());
        }
        Poll::Pending
    }

    /// Waits until the socket is ready or another thread has pumped, but no longer than `limit`, and pumps.
    fn lead(&self, mut state: MutexGuard<'_, State>, limit: Option<Duration>) {
        let spin = if state.waiters.last_wait < WORTH_SPINNING { SPIN } else { Duration::ZERO };
        let socket = state.channel.as_ref().map(|channel| channel.socket.clone());
        let nudge = PollFd::new(&self.watch.nudge, PollFlags::IN);
        let mut watched = [socket.as_ref().map_or(nudge.clone(), |socket| socket.interest()), nudge];
        if spin.is_zero() {
            self.set_timer(&mut state, false);
        }
        state.waiters.leader_away = true;
        drop(state);

        let started = Instant::now();
        let mut idle = true;
        while idle && started.elapsed() < spin {
            idle = poll(&mut watched, Some(&Timespec::default())) == Ok(0);
            if idle {
                std::thread::yield_now();
            }
        }
        if idle {
            // A signal only makes the caller look again.
            let _ = poll(&mut watched, limit.and_then(|limit| limit.try_into().ok()).as_ref());
        }

        let mut state = self.lock();
        if !std::mem::take(&mut state.waiters.leader_away) {
            self.watch.clear_nudge();
        }
        state.waiters.last_wait = started.elapsed();
        self.pump(&mut state);
    }

    fn set_led(&self, state: &mut State, led: bool) {
        state.waiters.led = led;
        self.watch_socket(state);
    }

    fn watch_socket(&self, state: &State) {
        if let Some(channel) = &state.channel {
            self.watch.set_socket(&channel.socket, !state.waiters.led);
        }
    }

    pub(super) fn wake_waiters(&self, state: &mut State) {
        self.watch_socket(state);
        let waiters = &mut state.waiters;
        if std::mem::take(&mut waiters.leader_away) {
            self.watch.nudge();
        }
        if waiters.followers > 0 {
            self.pumped.notify_all();
        }
        waiters.tasks.drain(..).for_each(Waker::wake);
    }
}
