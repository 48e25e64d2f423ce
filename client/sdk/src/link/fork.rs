//! Tells the child of a `fork` from its parent, without a system call.

#![allow(unsafe_code)]

use std::sync::Once;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::{CudaCode, Result};

static GENERATION: AtomicU32 = AtomicU32::new(0);

pub(super) struct Process(u32);

impl Process {
    pub fn current() -> Self {
        extern "C" fn in_child() {
            GENERATION.fetch_add(1, Relaxed);
        }
        static REGISTER: Once = Once::new();
        // SAFETY: the handler touches only an atomic, which is allowed after a `fork`.
        REGISTER.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
        Self(GENERATION.load(Relaxed))
    }

    pub fn check(&self) -> Result<()> {
        if self.0 == GENERATION.load(Relaxed) {
            return Ok(());
        }
        Err(CudaCode::InitializationError
            .error("this process was forked after it first used a GPU, and so cannot use one: fork first, or exec"))
    }
}
