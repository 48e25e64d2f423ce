//! Every call about a job can be repeated, so a restart of its daemon need not reach the caller.

use std::thread;
use std::time::{Duration, Instant};

use prost::Message;

use crate::session::OnThread;
use crate::{Client, Error, Op, Result};

/// How long a daemon may stay out of reach.
const PATIENCE: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const GRPC_UNAVAILABLE: i32 = 14;

/// Spaces out the tries of one operation.
pub(super) struct Retry {
    blocking: bool,
    failing_since: Option<Instant>,
}

impl Retry {
    /// Returns when it is time to try again, or gives the error back.
    pub async fn after(&mut self, error: Error) -> Result<()> {
        let failing = self.failing_since.get_or_insert_with(Instant::now).elapsed();
        if error.grpc_code != GRPC_UNAVAILABLE || failing > PATIENCE {
            return Err(error);
        }
        let pause = OnThread(move || {
            thread::sleep(failing.clamp(FIRST_PAUSE, LONGEST_PAUSE));
            Ok(())
        });
        if self.blocking { pause.wait() } else { pause.await }
    }

    /// The daemon has answered, so the next failure gets the full patience.
    pub fn reset(&mut self) {
        self.failing_since = None;
    }

    pub async fn call<R: Message + Default>(
        &mut self,
        client: &Client,
        method: &'static str,
        request: impl Message + Clone,
    ) -> Result<R> {
        self.reset();
        loop {
            let error = match client.unary(method, request.clone()).await {
                Ok(response) => return Ok(response),
                Err(error) => error,
            };
            self.after(error).await?;
        }
    }
}

/// An operation that may pause, which a blocked thread and a task do differently.
pub(super) struct Retrying<'a, F>(&'a Client, F);

pub(super) fn retrying<T, W, F>(client: &Client, work: F) -> Retrying<'_, F>
where
    F: FnOnce(Retry) -> W + Send,
    W: Future<Output = Result<T>> + Send,
{
    Retrying(client, work)
}

impl<W: Future, F: FnOnce(Retry) -> W> IntoFuture for Retrying<'_, F> {
    type Output = W::Output;
    type IntoFuture = W;

    fn into_future(self) -> W {
        self.1(Retry { blocking: false, failing_since: None })
    }
}

impl<T, W: Future<Output = Result<T>> + Send, F: FnOnce(Retry) -> W + Send> Op<T> for Retrying<'_, F> {
    fn wait(self) -> Result<T> {
        self.0.op(self.1(Retry { blocking: true, failing_since: None })).wait()
    }
}
