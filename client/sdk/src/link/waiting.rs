//! Blocking on a future: leading, or following the thread that does.

use std::pin::pin;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::{Arc, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::{Link, State};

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
    /// Async tasks in [`Link::room`].
    pub for_room: Vec<Waker>,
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
        self.0.set_led(&mut self.0.lock().waiters, false);
    }
}

impl Link {
    /// Runs a future that waits for nothing but this link.
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        let mut future = pin!(future);
        let mut lead = None;
        loop {
            let seen = self.pumps.load(Acquire);
            if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&self.blocking)) {
                return output;
            }
            let mut state = self.lock();
            if !state.waiters.led {
                self.set_led(&mut state.waiters, true);
                lead = Some(Lead(self));
            }
            if state.traffic.batch_bytes() > 0 {
                self.pump(&mut state);
            } else if self.pumps.load(Acquire) != seen {
                continue;
            } else if lead.is_some() {
                self.lead(state);
            } else {
                state.waiters.followers += 1;
                self.pumped.wait(state).unwrap_or_else(PoisonError::into_inner).waiters.followers -= 1;
            }
        }
    }

    /// Waits until the socket is ready or another thread has pumped, and pumps.
    fn lead(&self, mut state: MutexGuard<'_, State>) {
        let spin = if state.waiters.last_wait < WORTH_SPINNING { SPIN } else { Duration::ZERO };
        let writable = if self.socket.full.load(Relaxed) { PollFlags::OUT } else { PollFlags::empty() };
        state.waiters.leader_away = true;
        drop(state);

        let started = Instant::now();
        let mut watched =
            [PollFd::new(&self.socket.fd, PollFlags::IN | writable), PollFd::new(&self.watch.nudge, PollFlags::IN)];
        while poll(&mut watched, (started.elapsed() < spin).then_some(&Timespec::default())) == Ok(0) {
            std::thread::yield_now();
        }

        let mut state = self.lock();
        if !std::mem::take(&mut state.waiters.leader_away) {
            self.watch.clear_nudge();
        }
        state.waiters.last_wait = started.elapsed();
        self.pump(&mut state);
    }

    fn set_led(&self, waiters: &mut Waiters, led: bool) {
        waiters.led = led;
        self.watch.set_socket(&self.socket, !led);
    }

    pub(super) fn wake_waiters(&self, waiters: &mut Waiters) {
        self.watch.set_socket(&self.socket, !waiters.led);
        if std::mem::take(&mut waiters.leader_away) {
            self.watch.nudge();
        }
        if waiters.followers > 0 {
            self.pumped.notify_all();
        }
        waiters.for_room.drain(..).for_each(Waker::wake);
    }
}
