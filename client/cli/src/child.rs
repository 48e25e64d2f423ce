//! Runs a program as if it stood in this process's place: it gets our signals, and we end as it does.

#![allow(unsafe_code)]

use std::ffi::OsString;
use std::mem::MaybeUninit;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};
use std::{fmt, io, ptr};

use anyhow::Result;
use libc::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, c_int, sigset_t};
use rustix::process::{self, DumpableBehavior, Pid, Signal};

const FORWARDED: [c_int; 7] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM];

/// While this exists, the signals that would end this process wait for [`Signals::run`], so that it can clean up.
pub struct Signals {
    held: sigset_t,
    before: sigset_t,
}

#[derive(Debug)]
pub struct CannotStart(OsString, io::Error);

impl Signals {
    pub fn hold() -> Self {
        let (mut held, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
        // SAFETY: `sigemptyset` fills `held` and `sigprocmask` fills `before`. This process has one thread.
        unsafe {
            libc::sigemptyset(held.as_mut_ptr());
            for signal in FORWARDED.into_iter().chain([SIGCHLD]) {
                libc::sigaddset(held.as_mut_ptr(), signal);
            }
            // Were it ignored, children would vanish without a status.
            libc::signal(SIGCHLD, libc::SIG_DFL);
            libc::sigprocmask(libc::SIG_BLOCK, held.as_ptr(), before.as_mut_ptr());
            Self { held: held.assume_init(), before: before.assume_init() }
        }
    }

    /// Makes `command` start with the signal mask that this process did.
    pub fn unblocked<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        let before = self.before;
        // SAFETY: `sigprocmask` may be called between `fork` and `exec`.
        unsafe {
            command.pre_exec(move || {
                libc::sigprocmask(libc::SIG_SETMASK, &before, ptr::null_mut());
                Ok(())
            })
        }
    }

    /// Whether a signal has come that will end this process.
    pub fn any_waiting() -> bool {
        FORWARDED.into_iter().any(is_pending)
    }

    /// Runs `command` to its end, passing signals on.
    pub fn run(&self, command: &mut Command) -> Result<ExitStatus> {
        // SIGKILL cannot be passed on by hand.
        // SAFETY: this is one system call, which may be made between `fork` and `exec`.
        unsafe { command.pre_exec(|| Ok(process::set_parent_process_death_signal(Some(Signal::KILL))?)) };
        // A signal from the terminal that is already waiting came too early to reach the child.
        let early = FORWARDED.map(is_pending);
        let spawned = self.unblocked(command).spawn();
        let mut child = spawned.map_err(|cause| CannotStart(command.get_program().to_owned(), cause))?;
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            let Some((signal, from_terminal)) = self.next() else { continue };
            let Some(index) = FORWARDED.iter().position(|&forwarded| forwarded == signal) else { continue };
            // The terminal signals the whole group, the child included. But its hang-up goes to one process.
            if (!from_terminal || early[index] || !matches!(signal, SIGINT | SIGQUIT))
                && let Some(signal) = Signal::from_named_raw(signal)
            {
                process::kill_process(Pid::from_child(&child), signal)?;
            }
        }
    }

    /// Waits for a signal, and says whether the kernel sent it.
    fn next(&self) -> Option<(c_int, bool)> {
        let mut info = MaybeUninit::uninit();
        // SAFETY: `info` is read only if the call has filled it.
        unsafe {
            let signal = libc::sigwaitinfo(&self.held, info.as_mut_ptr());
            (signal > 0).then(|| (signal, info.assume_init().si_code == libc::SI_KERNEL))
        }
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        // SAFETY: `before` is a whole signal set.
        unsafe { libc::sigprocmask(libc::SIG_SETMASK, &self.before, ptr::null_mut()) };
    }
}

fn is_pending(signal: c_int) -> bool {
    let mut pending = MaybeUninit::uninit();
    // SAFETY: the set is read only if the first call has filled it.
    unsafe { libc::sigpending(pending.as_mut_ptr()) == 0 && libc::sigismember(pending.as_ptr(), signal) == 1 }
}

/// Dies of the signal that ended the program, if one did, so that a shell reacts as it would have without us.
pub fn end_like(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else { return ExitCode::from(status.code().unwrap_or(1) as u8) };
    // Our core file would replace the program's.
    let _ = process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
    // SAFETY: neither call touches memory.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    ExitCode::from(128 + signal as u8)
}

impl CannotStart {
    /// What a shell would exit with.
    pub fn exit_status(&self) -> u8 {
        if self.1.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
    }
}

impl fmt::Display for CannotStart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot run {}: {}", self.0.display(), self.1)
    }
}

impl std::error::Error for CannotStart {}
