//! Tasks: blocks run on stacks of their own, so that they can be paused anywhere and resumed by any worker.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};
use simgpu_abi::{Dim3, Fault, FaultKind, Location};

use super::grid::Launch;
use super::tally::Tally;
use super::warps::Block;
use super::workspace::Workspace;

/// Room for the slots of the fast form and for the spills of the largest kernel. Only what is touched costs memory.
const STACK_BYTES: usize = 16 << 20;

thread_local! {
    static SPARE_STACK: Cell<Option<DefaultStack>> = const { Cell::new(None) };
}

/// What a task owns. It is kept off the task's stack, which is abandoned at a fault with no destructor run.
pub struct Runner {
    pub launch: Arc<Launch>,
    pub worker: usize,
    /// In use by the fast form.
    pub workspace: RefCell<Option<Workspace>>,
    /// In use by the general form: the block that it runs, and one that has ended.
    pub blocks: RefCell<[Option<Box<Block>>; 2]>,
    pub tallies: RefCell<Vec<Tally>>,
    pub may_tally: Cell<bool>,
    interrupt: Cell<*const AtomicBool>,
    yielder: Cell<*const Yielder<(), ()>>,
}

impl Runner {
    /// The flag of the worker that is running this task.
    pub fn interrupt(&self) -> *const AtomicBool {
        self.interrupt.get()
    }

    fn suspend(&self) {
        // SAFETY: this is only called on the task's stack, where its yielder lives.
        unsafe { &*self.yielder.get() }.suspend(());
    }

    /// Whether [`Runner::check_in`] has anything to do.
    pub fn is_wanted(&self) -> bool {
        // SAFETY: `Task::resume` set the pointer from a reference that lasts until the task suspends.
        unsafe { &*self.interrupt() }.load(Relaxed) || self.launch.is_over()
    }

    /// Gives the worker back if it is wanted, and ends the task if the launch is over, blaming that thread.
    pub fn check_in(&self, block: Dim3, thread: Dim3, location: Option<&Location>) {
        if self.is_wanted() && !self.launch.is_over() {
            self.suspend();
        }
        if self.launch.is_over() {
            self.fail(Fault { kind: FaultKind::Stopped, block, thread, location: location.cloned() });
        }
    }

    /// Ends the task. The first fault of a launch is the one reported.
    pub fn fail(&self, fault: Fault) -> ! {
        drop(self.launch.fault.set(fault));
        self.suspend();
        unreachable!("a task that failed is not resumed")
    }
}

pub struct Task {
    /// Returns whether it left blocks that are polling. It is only taken by the destructor.
    coroutine: Option<Coroutine<(), (), bool, DefaultStack>>,
    runner: Box<Runner>,
}

// SAFETY: the frames on a task's stack hold no thread-local state and no lock across a suspension, and everything
// that they point to is `Send`.
unsafe impl Send for Task {}

pub enum Outcome {
    Paused(Task),
    Spinning,
    /// It has nothing more to do, or it failed.
    Done,
}

impl Task {
    /// Fails the launch if there is no memory for a stack.
    pub fn new(launch: &Arc<Launch>, worker: usize) -> Option<Task> {
        let Ok(stack) = SPARE_STACK.take().map_or_else(|| DefaultStack::new(STACK_BYTES), Ok) else {
            drop(launch.fault.set(Fault {
                kind: FaultKind::OutOfMemory,
                block: [0; 3],
                thread: [0; 3],
                location: None,
            }));
            return None;
        };
        let runner = Box::new(Runner {
            launch: launch.clone(),
            worker,
            workspace: RefCell::default(),
            blocks: RefCell::default(),
            tallies: RefCell::default(),
            may_tally: true.into(),
            interrupt: Cell::default(),
            yielder: Cell::default(),
        });
        let pointer: *const Runner = &*runner;
        let coroutine = Coroutine::with_stack(stack, move |yielder, ()| {
            // SAFETY: the task owns the runner, and outlives its coroutine.
            let runner = unsafe { &*pointer };
            runner.yielder.set(yielder);
            runner.run_blocks()
        });
        Some(Task { coroutine: Some(coroutine), runner })
    }

    pub fn resume(mut self, interrupt: &AtomicBool) -> Outcome {
        self.runner.interrupt.set(interrupt);
        let result = self.coroutine.as_mut().expect("only the destructor takes it").resume(());
        // SAFETY: every x86-64 CPU has it. It publishes what generated code has stored past the caches.
        unsafe { std::arch::x86_64::_mm_sfence() };
        match result {
            CoroutineResult::Yield(()) if self.runner.launch.fault.get().is_none() => Outcome::Paused(self),
            CoroutineResult::Return(true) => Outcome::Spinning,
            _ => Outcome::Done,
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        if let Some(mut coroutine) = self.coroutine.take() {
            // SAFETY: nothing on the stack needs its destructor run, and nothing outside points into it.
            unsafe { coroutine.force_reset() };
            SPARE_STACK.set(Some(coroutine.into_stack()));
        }
    }
}
