//! The thread that looks after the link while no caller does.

use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::{io, ptr, thread};

use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{EventfdFlags, Timespec, eventfd};
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime};

use super::Link;
use super::grpc::broken;
use super::socket::Socket;

/// The longest that a command stays in the batch.
const LINGER: Timespec = Timespec { tv_sec: 0, tv_nsec: 250_000 };
/// A daemon that owes an answer is pinged after each silence this long.
const SILENCE: Timespec = Timespec { tv_sec: 5, tv_nsec: 0 };
/// Silences are counted, not timed, so that the time that this process spends suspended does not count.
const MAX_SILENCES: i64 = 6;

const NO_DATA: EventData = EventData::new_u64(0);

/// What sleeping threads wait on. Callers change it, under the link's lock, without waking anybody.
///
/// The system calls on these descriptors cannot fail once they exist, so their results are ignored.
pub(super) struct Watch {
    epoll: OwnedFd,
    timer: OwnedFd,
    /// Wakes the leader.
    pub nudge: OwnedFd,
    /// The socket's events that `epoll` reports.
    events: AtomicU32,
}

impl Watch {
    pub fn new(socket: &Socket) -> io::Result<Self> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        epoll::add(&epoll, &timer, NO_DATA, EventFlags::IN)?;
        epoll::add(&epoll, &socket.fd, NO_DATA, EventFlags::empty())?;
        let nudge = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Self { epoll, timer, nudge, events: AtomicU32::new(0) })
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

pub(super) fn run(link: &Link) {
    let (mut silences, mut reads) = (0, 0);
    loop {
        let mut events = [MaybeUninit::uninit(); 2];
        let timed_out = epoll::wait(&link.watch.epoll, &mut events, Some(&SILENCE)).map(|(ready, _)| ready.is_empty());
        let Ok(mut state) = link.working() else { return };
        match timed_out {
            Ok(true) => {
                let heard = std::mem::replace(&mut reads, link.socket.reads.load(Relaxed)) != reads;
                silences = if heard || !state.traffic.is_waiting() { 0 } else { silences + 1 };
                if silences >= MAX_SILENCES {
                    let seconds = MAX_SILENCES * SILENCE.tv_sec;
                    link.fail(&mut state, broken(format!("the daemon has not answered for {seconds} seconds")));
                } else if silences > 0 {
                    state.traffic.channel.ping();
                }
            }
            Ok(false) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return link.fail(&mut state, broken(error)),
        }
        link.pump(&mut state);
    }
}
