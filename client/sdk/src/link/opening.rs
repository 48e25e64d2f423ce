//! Making a link, and opening a session on it.

use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use simgpu_proto::v1::queue_session_response::News;
use simgpu_proto::v1::{self, OpenSessionRequest, QueueSessionRequest, QueueSessionResponse};

use super::grpc::broken;
use super::recovery::{Break, Policy};
use super::{Link, OpenLink, exit};
use crate::{CudaCode, Error, Op, Options, Result};

/// How long a request for a session is sent again, while connections are made and then break.
const PATIENCE: Duration = Duration::from_secs(5);

/// Makes a link, and then runs a future that waits for nothing else.
pub(crate) struct Connecting<F>(pub Result<Options>, pub fn(OpenLink, Options) -> F);

impl<T, F: Future<Output = Result<T>> + Send + 'static> Op<T> for Connecting<F> {
    fn wait(self) -> Result<T> {
        let options = self.0?;
        let link = Link::spawn(&options)?;
        link.0.clone().block_on(self.1(link, options))
    }
}

impl<T, F: Future<Output = Result<T>> + Send + 'static> IntoFuture for Connecting<F> {
    type Output = Result<T>;
    type IntoFuture = Pin<Box<dyn Future<Output = Result<T>> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let options = self.0?;
            self.1(Link::spawn(&options)?, options).await
        })
    }
}

impl Link {
    /// Asks for a session, waits its turn, and starts its stream.
    pub async fn open(self: &Arc<Self>, request: OpenSessionRequest, options: &mut Options) -> Result<v1::Session> {
        let retries = request.resumable;
        let request = QueueSessionRequest { session: Some(request) };
        let (mut queue_ends, mut patience_ends) = (None, None);
        for attempt in 0_u32.. {
            let mut rpc = self.start("GpuService/QueueSession")?;
            let asking = async {
                rpc.put(&request, true).await?;
                loop {
                    match rpc.get::<QueueSessionResponse>().await?.ok_or_else(|| broken("no session came"))?.news {
                        Some(News::Session(session)) => return Ok(session),
                        Some(News::Place(place)) => {
                            let at = queue_ends.take().map(|(at, _)| at);
                            queue_ends = options.queue_timeout.and_then(|timeout| {
                                Some((at.or(Instant::now().checked_add(timeout))?, timed_out(timeout, place)))
                            });
                            patience_ends = None;
                            (options.on_queue)(place);
                            self.set_deadline(queue_ends.clone());
                        }
                        None => {}
                    }
                }
            };
            match asking.await {
                Ok(session) => return self.attach(&session).map(|()| session),
                Err(Break::Unreachable { cause, .. }) if attempt == 0 => {
                    let remedy = "start one, or run the program under `simgpu run`";
                    return Err(CudaCode::DevicesUnavailable.error(format!("{cause}; {remedy}")));
                }
                Err(why @ (Break::Lost(_) | Break::Unreachable { .. })) if retries => {
                    let at = *patience_ends.get_or_insert_with(|| Instant::now() + PATIENCE);
                    let deadlines = queue_ends.clone().into_iter().chain([(at, why.clone().into())]);
                    self.set_deadline(deadlines.min_by_key(|(at, _)| *at));
                    rpc.drop_connection(why);
                }
                Err(why) => return Err(why.into()),
            }
        }
        unreachable!("the deadline ends the link")
    }

    fn set_deadline(&self, deadline: Option<(Instant, Error)>) {
        self.lock().deadline = deadline;
        self.watch.alarm();
    }

    /// Opens the session stream. Commands may follow at once.
    fn attach(self: &Arc<Self>, session: &v1::Session) -> Result<()> {
        let id = super::endpoint::secret("session's id", &session.id)?;
        let grace = Duration::try_from_secs_f64(session.resume_seconds).ok().filter(|grace| !grace.is_zero());
        let mut state = self.working()?;
        (state.session, state.deadline) = (Some(id), None);
        state.recovery.policy = grace.map_or(Policy::Never, Policy::Resume);
        if grace.is_some() {
            state.traffic.attached.resumable = true;
            self.outbox.make_room_for_replay(Duration::ZERO);
            exit::register(self, &session.id);
            // Its pings may be due sooner.
            self.watch.alarm();
        }
        self.join(&mut state);
        // With the stream started, the daemon knows that the session has reached its client.
        self.pump(&mut state);
        Ok(())
    }
}

fn timed_out(timeout: Duration, place: u32) -> Error {
    CudaCode::DevicesUnavailable
        .error(format!("no device came free within {timeout:?}: the session was number {place} in the queue"))
}
