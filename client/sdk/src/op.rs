//! One set of operations for both async and blocking callers.

use crate::Result;
use crate::link::Link;

/// Something that may have to wait for the daemon. Nothing happens until it is awaited or [waited](Op::wait) for.
#[must_use = "an operation does nothing until `.await` or `.wait()`"]
pub trait Op<T>: IntoFuture<Output = Result<T>, IntoFuture: Send> + Send {
    /// Blocks this thread until the operation is done. It needs no runtime and no thread-local state, so it works
    /// in destructors and `atexit` handlers.
    fn wait(self) -> Result<T>;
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
}
