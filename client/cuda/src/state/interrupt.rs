//! Lets Ctrl-C end the wait for a session, even in a program that catches it.
//!
//! A handler such as Python's only takes a note, which nothing reads until the call returns.

#![allow(unsafe_code)]

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, ptr};

use libc::{SIG_DFL, SIG_IGN, SIGINT, c_int, sigaction};
use simgpu::{CudaCode, Op, Result};

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

extern "C" fn note(_: c_int) {
    INTERRUPTED.store(true, Relaxed);
}

/// The program's own handler gets the signal afterwards.
pub fn wait<T>(op: impl Op<T>) -> Result<T> {
    // SAFETY: zeroes are a valid action, and the call only fills it.
    let own = unsafe {
        let mut own: sigaction = mem::zeroed();
        sigaction(SIGINT, ptr::null(), &mut own);
        own
    };
    if matches!(own.sa_sigaction, SIG_DFL | SIG_IGN) {
        return op.wait();
    }
    let noting = sigaction { sa_sigaction: note as *const () as usize, sa_flags: libc::SA_RESTART, ..own };
    // SAFETY: the handler touches only an atomic.
    unsafe { sigaction(SIGINT, &noting, ptr::null_mut()) };
    let interrupted = || CudaCode::DevicesUnavailable.error("the wait for a GPU was interrupted");
    let outcome = op.wait_checking(|| if INTERRUPTED.load(Relaxed) { Err(interrupted()) } else { Ok(()) });
    // SAFETY: this puts back the program's action, and sends the signal that it was owed.
    unsafe {
        sigaction(SIGINT, &own, ptr::null_mut());
        if INTERRUPTED.swap(false, Relaxed) {
            libc::kill(libc::getpid(), SIGINT);
        }
    }
    outcome.flatten()
}
