//! One set of operations for both async and blocking callers.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crate::Result;
use crate::link::Link;

/// How often [`Op::wait_checking`] checks.
const CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// Something that may have to wait for the daemon. Nothing happens until it is awaited or [waited](Op::wait) for.
///
/// Forgetting that draws a warning:
///
/// ```compile_fail
/// #![deny(unused_must_use)]
/// fn misuse(device: &simgpu::Device) {
///     device.synchronize();
/// }
/// ```
#[must_use = "an operation does nothing until `.await` or `.wait()`"]
pub trait Op<T>: IntoFuture<Output = Result<T>, IntoFuture: Send> + Send {
    /// Blocks this thread until the operation is done. It needs no runtime and no thread-local state, so it works
    /// in destructors and `atexit` handlers.
    fn wait(self) -> Result<T>;

    /// Like [`Op::wait`], but calls `check` at least every 50 ms meanwhile, and gives up if that fails.
    ///
    /// Giving up is like dropping the future: what the daemon has been sent still happens.
    ///
    /// ```no_run
    /// use std::time::{Duration, Instant};
    /// use simgpu::Op;
    ///
    /// fn stop_if_slow(device: &simgpu::Device) -> simgpu::Result<()> {
    ///     let deadline = Instant::now() + Duration::from_secs(5);
    ///     let in_time = || if Instant::now() < deadline { Ok(()) } else { Err("too slow") };
    ///     device.synchronize().wait_checking(in_time).unwrap_or_else(|_| device.reset().wait())
    /// }
    /// ```
    fn wait_checking<E>(self, mut check: impl FnMut() -> Checked<(), E>) -> Checked<Result<T>, E>
    where
        Self: Sized,
    {
        let (mut future, waker) = (pin!(self.into_future()), Waker::from(Arc::new(Unpark(thread::current()))));
        loop {
            if let Poll::Ready(outcome) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                return Ok(outcome);
            }
            thread::park_timeout(CHECK_INTERVAL);
            check()?;
        }
    }
}

type Checked<T, E> = std::result::Result<T, E>;

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// A future that waits for nothing but `link`.
pub(crate) struct OnLink<'a, F> {
    pub link: &'a Link,
    pub future: F,
}

impl<F: Future> IntoFuture for OnLink<'_, F> {
    type Output = F::Output;
    type IntoFuture = F;

    fn into_future(self) -> F {
        self.future
    }
}

impl<T, F: Future<Output = Result<T>> + Send> Op<T> for OnLink<'_, F> {
    fn wait(self) -> Result<T> {
        self.link.block_on(self.future)
    }

    fn wait_checking<E>(self, mut check: impl FnMut() -> Checked<(), E>) -> Checked<Result<T>, E> {
        let mut future = pin!(self.future);
        loop {
            // This thread does not lead while it checks, so the check may use the session.
            match self.link.block_until(future.as_mut(), Some(Instant::now() + CHECK_INTERVAL)) {
                Some(outcome) => return Ok(outcome),
                None => check()?,
            }
        }
    }
}
