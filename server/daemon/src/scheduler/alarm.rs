//! The kernel's clock of a process's CPU time, and an alarm on it. A process can neither turn these back nor off.

#![allow(unsafe_code)]

use std::time::Duration;
use std::{io, mem, ptr};

use rustix::process::Pid;

/// The thread to which alarms go, as signals that it keeps blocked.
#[derive(Clone, Copy)]
pub struct Listener(Pid);

fn signals() -> libc::sigset_t {
    // SAFETY: a set of signals is plain bits, which these calls only write.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigemptyset(&mut set);
        libc::sigaddset(&mut set, libc::SIGRTMIN());
        set
    }
}

fn timespec(time: Duration) -> libc::timespec {
    libc::timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos().into() }
}

impl Listener {
    /// Makes this thread the listener, for good.
    pub fn here() -> Self {
        // SAFETY: this changes only the calling thread's mask.
        unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &signals(), ptr::null_mut()) };
        Self(rustix::thread::gettid())
    }

    /// On the listening thread, waits at most `time` for an alarm, and returns its key.
    pub fn wait(self, time: Option<Duration>) -> Option<usize> {
        let time = time.map(timespec);
        // SAFETY: the pointers are to live values, or null where that is allowed. A timer's signal has a value.
        unsafe {
            let mut info: libc::siginfo_t = mem::zeroed();
            let signal = libc::sigtimedwait(&signals(), &mut info, time.as_ref().map_or(ptr::null(), ptr::from_ref));
            (signal > 0 && info.si_code == libc::SI_TIMER).then(|| info.si_value().sival_ptr.addr())
        }
    }
}

pub struct Clock {
    id: libc::clockid_t,
    timer: libc::timer_t,
}

// SAFETY: a timer belongs to the whole process, and its handle is only a number.
unsafe impl Send for Clock {}

impl Clock {
    /// Its alarm will come to `listener` with `key`.
    pub fn of(process: Pid, listener: Listener, key: usize) -> io::Result<Self> {
        let (mut id, mut timer) = (0, ptr::null_mut());
        // SAFETY: zero is valid for every field of an event, and the pointers are to live values.
        unsafe {
            let mut event: libc::sigevent = mem::zeroed();
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, libc::SIGRTMIN());
            event.sigev_notify_thread_id = listener.0.as_raw_pid();
            event.sigev_value.sival_ptr = ptr::without_provenance_mut(key);
            match libc::clock_getcpuclockid(process.as_raw_pid(), &mut id) {
                0 if libc::timer_create(id, &mut event, &mut timer) == 0 => Ok(Self { id, timer }),
                0 => Err(io::Error::last_os_error()),
                code => Err(io::Error::from_raw_os_error(code)),
            }
        }
    }

    /// `None` once the process has been reaped.
    pub fn read(&self) -> Option<Duration> {
        let mut time = timespec(Duration::ZERO);
        // SAFETY: the pointer is to a live value.
        let read = unsafe { libc::clock_gettime(self.id, &mut time) } == 0;
        read.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
    }

    /// Rings once, when the process has used `time` more.
    pub fn ring_after(&self, time: Duration) {
        let setting = libc::itimerspec { it_interval: timespec(Duration::ZERO), it_value: timespec(time) };
        // SAFETY: the timer lives as long as `self`. This fails only if the process has gone.
        unsafe { libc::timer_settime(self.timer, 0, &setting, ptr::null_mut()) };
    }
}

impl Drop for Clock {
    fn drop(&mut self) {
        // SAFETY: nothing uses the timer after this.
        unsafe { libc::timer_delete(self.timer) };
    }
}
