//! What CUDA keeps for each host thread.
//!
//! [`THREAD`] has no destructor, because the main thread's run before `atexit` handlers and static destructors do.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;

use simgpu::Launch;

use super::Gpus;

pub type Id = usize;

pub struct Thread {
    pub device: Cell<i32>,
    pub last_error: Cell<u32>,
    /// A launch's arguments may launch too, so this is a stack. It holds no memory while it is empty.
    configured: RefCell<ManuallyDrop<Vec<Configured>>>,
}

/// What stands between `<<<` and `>>>`, waiting for its kernel.
pub struct Configured {
    pub launch: Launch,
    pub stream: usize,
    /// From `cudaSetupArgument`.
    pub params: Vec<u8>,
}

struct CleanUp;

thread_local! {
    pub static THREAD: Thread = const {
        let configured = RefCell::new(ManuallyDrop::new(Vec::new()));
        Thread { device: Cell::new(0), last_error: Cell::new(0), configured }
    };
    static CLEAN_UP: CleanUp = const { CleanUp };
}

/// Unlike that of any other live thread.
pub fn id() -> Id {
    THREAD.with(|thread| std::ptr::from_ref(thread).addr())
}

pub fn push(configured: Configured) {
    THREAD.with(|thread| thread.configured.borrow_mut().push(configured));
}

pub fn pop() -> Option<Configured> {
    THREAD.with(|thread| {
        let mut stack = thread.configured.borrow_mut();
        let top = stack.pop();
        stack.shrink_to_fit();
        top
    })
}

/// Destroys this thread's default streams when it ends. The main thread keeps its own for static destructors.
pub(super) fn clean_up_at_exit() {
    if rustix::thread::gettid() != rustix::process::getpid() {
        // It fails only if the thread is ending already.
        let _ = CLEAN_UP.try_with(|_| ());
    }
}

impl Drop for CleanUp {
    fn drop(&mut self) {
        Gpus::started().iter().flat_map(|gpus| &gpus.contexts).for_each(|context| context.forget_thread(id()));
    }
}
