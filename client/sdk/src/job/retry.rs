//! Every call about a job can be repeated, so a restart of its daemon need not reach the caller.

use std::time::{Duration, Instant};

use prost::Message;
use tonic::Code;

use crate::{Client, Error, Op, Result};

/// How long a daemon may stay out of reach.
const PATIENCE: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Spaces out the tries of one operation.
pub(super) struct Retry {
    client: Client,
    failing_since: Option<Instant>,
}

impl Retry {
    /// Returns when it is time to try again, or gives the error back.
    pub async fn after(&mut self, error: Error) -> Result<()> {
        let failing = self.failing_since.get_or_insert_with(Instant::now).elapsed();
        if Code::from_i32(error.grpc_code) != Code::Unavailable || failing > PATIENCE {
            return Err(error);
        }
        self.client.pause(failing.clamp(FIRST_PAUSE, LONGEST_PAUSE)).await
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

pub(super) fn retrying<T, W>(client: &Client, work: impl FnOnce(Retry) -> W) -> impl Op<T>
where
    W: Future<Output = Result<T>> + Send,
{
    client.op(work(Retry { client: client.clone(), failing_since: None }))
}
