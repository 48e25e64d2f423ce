//! The thread that looks after the link while no caller does.

#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, MutexGuard};
use std::time::{Duration, Instant};
use std::{io, ptr, thread};

use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{EventfdFlags, Timespec, eventfd};
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime};

use super::grpc::broken;
use super::recovery::Break;
use super::socket::Socket;
use super::{Link, State, exit};
use crate::CudaCode;

/// The longest that a command stays in the batch.
const LINGER: Timespec = Timespec { tv_sec: 0, tv_nsec: 250_000 };
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

const NO_DATA: EventData = EventData::new_u64(0);

/// What sleeping threads wait on. Callers change it, under the link's lock, without waking anybody.
///
/// The system calls on these descriptors cannot fail once they exist, so their results are ignored.
pub(super) struct Watch {
    epoll: OwnedFd,
    timer: OwnedFd,
    /// Wakes the background thread.
    alarm: OwnedFd,
    /// Wakes the leader.
    pub nudge: OwnedFd,
    /// The socket's events that `epoll` reports.
    events: AtomicU32,
}

impl Watch {
    pub fn new() -> io::Result<Self> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        epoll::add(&epoll, &timer, NO_DATA, EventFlags::IN | EventFlags::ET)?;
        let event = || eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
        let (alarm, nudge) = (event()?, event()?);
        // Each write is reported once, so it need never be read.
        epoll::add(&epoll, &alarm, NO_DATA, EventFlags::IN | EventFlags::ET)?;
        Ok(Self { epoll, timer, alarm, nudge, events: AtomicU32::new(0) })
    }

    pub fn add_socket(&self, socket: &Socket) -> io::Result<()> {
        self.events.store(0, Relaxed);
        Ok(epoll::add(&self.epoll, &socket.fd, NO_DATA, EventFlags::empty())?)
    }

    pub fn remove_socket(&self, socket: &Socket) {
        let _ = epoll::delete(&self.epoll, &socket.fd);
    }

    pub fn alarm(&self) {
        let _ = rustix::io::write(&self.alarm, &1_u64.to_ne_bytes());
    }

    /// Starts the wait for more commands to batch, or cancels it even if it has run out.
    pub fn set_timer(&self, running: bool) {
        let it_value = if running { LINGER } else { Timespec::default() };
        let once = Itimerspec { it_interval: Timespec::default(), it_value };
        let _ = timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once);
    }

    /// Says whether the background thread is to watch the socket.
    pub fn set_socket(&self, socket: &Socket, watched: bool) {
        let mut events = EventFlags::empty();
        events.set(EventFlags::IN, watched);
        events.set(EventFlags::OUT, watched && socket.full.load(Relaxed));
        if self.events.swap(events.bits(), Relaxed) != events.bits() {
            let _ = epoll::modify(&self.epoll, &socket.fd, NO_DATA, events);
        }
    }

    pub fn nudge(&self) {
        let _ = rustix::io::write(&self.nudge, &1_u64.to_ne_bytes());
    }

    pub fn clear_nudge(&self) {
        let _ = rustix::io::read(&self.nudge, &mut [0; 8]);
    }
}

/// Starts a thread with every signal blocked, so that the program's signals go to the program's own threads.
pub(super) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: the first call fills `all`, and the second `before`.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let spawned = thread::Builder::new().name(name.into()).spawn(work);
    // SAFETY: `before` was filled above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    spawned.map(drop)
}

pub(super) fn run(link: &Arc<Link>) {
    let (mut state, mut silence) = (link.lock(), Silence::default());
    while state.failure.is_none() {
        let now = Instant::now();
        let deadline = state.deadline.clone().or_else(|| state.recovery.deadline());
        let dial = state.recovery.next_dial(now).filter(|_| state.channel.is_none());
        match deadline {
            _ if exit::is_exiting() => link.end(&mut state, CudaCode::CudartUnloading.error("the process is exiting")),
            Some((at, error)) if at <= now => link.fail(&mut state, error),
            deadline => {
                let deadline = deadline.map(|(at, _)| at);
                state = if dial.is_some_and(|at| at <= now) {
                    silence = Silence::default();
                    connect(link, state, deadline.into_iter().fold(now + CONNECT_TIMEOUT, Instant::min))
                } else {
                    let next = deadline.into_iter().chain(dial).chain(state.pause_ends).min();
                    sleep(link, state, next.map(|at| at - now), &mut silence)
                };
                state.pause_ends.take_if(|end| *end <= Instant::now());
                // The timer has run out, or will to no purpose. Either way the next batch needs it set afresh.
                state.timer_set = false;
                link.pump(&mut state);
            }
        }
    }
    drop(state);
    exit::finish(link);
}

fn connect<'a>(link: &'a Link, mut state: MutexGuard<'a, State>, deadline: Instant) -> MutexGuard<'a, State> {
    state.recovery.dialing(Instant::now());
    drop(state);
    let channel = link.endpoint.dial(deadline);
    let channel =
        channel.and_then(|channel| Ok(link.watch.add_socket(&channel.socket).map(|()| channel).map_err(broken)?));
    let mut state = link.lock();
    match channel {
        _ if state.failure.is_some() => {}
        Ok(channel) => {
            state.channel = Some(channel);
            link.join(&mut state);
        }
        Err(why) => link.lose(&mut state, why),
    }
    state
}

/// Silences are counted, not timed, so that the time that this process spends suspended does not count.
#[derive(Default)]
struct Silence {
    count: u32,
    reads: u64,
}

/// Waits for something to do, or for at most `limit`, and pings a daemon that has been silent.
fn sleep<'a>(
    link: &'a Link,
    state: MutexGuard<'a, State>,
    limit: Option<Duration>,
    silence: &mut Silence,
) -> MutexGuard<'a, State> {
    let (interval, borne) = state.recovery.silences();
    drop(state);
    let timeout = limit.unwrap_or(interval).min(interval);
    let mut events = [MaybeUninit::uninit(); 3];
    let timed_out = epoll::wait(&link.watch.epoll, &mut events, timeout.try_into().ok().as_ref());
    let timed_out = timed_out.map(|(ready, _)| ready.is_empty());

    let mut state = link.lock();
    // A resumable session must notice a dead connection even while idle, to be back in time.
    let waiting = state.traffic.is_waiting() || state.rpcs > 0 || state.traffic.attached.resumable;
    match (timed_out, &mut state.channel) {
        (Ok(true), Some(channel)) if timeout == interval => {
            let heard = std::mem::replace(&mut silence.reads, channel.socket.reads.load(Relaxed)) != silence.reads;
            silence.count = if heard || !waiting { 0 } else { silence.count + 1 };
            if silence.count >= borne {
                link.lose(&mut state, Break::Lost(format!("the daemon has not answered for {:.0?}", interval * borne)));
            } else if silence.count > 0 {
                channel.ping();
            }
        }
        (Ok(_) | Err(rustix::io::Errno::INTR), _) => {}
        (Err(error), _) => link.fail(&mut state, broken(error)),
    }
    state
}
