//! The session stream, and its passing from one connection to the next.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use simgpu_proto::v1::{AttachRequest, AttachResponse};
use simgpu_proto::{CudaCode, Error};
use tokio::sync::oneshot;
use tokio_stream::Stream;
use tonic::codegen::BoxStream;
use tonic::{Code, Status, Streaming};
use tracing::Instrument;

use crate::session::{Origin, Session, Visit};

pub type Responses = BoxStream<AttachResponse>;

pub async fn start(visit: Visit, mut requests: Streaming<AttachRequest>) -> Result<Responses, Status> {
    let grace = Duration::try_from_secs_f64(visit.description.resume_seconds).ok().filter(|grace| !grace.is_zero());
    let attempt = if grace.is_some() {
        let first = visit.unless_ended(requests.message()).await??.ok_or_else(broke)?;
        if !first.commands.is_empty() {
            let why = "a resumable session's stream starts with a message that has an `attempt` and no commands";
            return Err(CudaCode::InvalidValue.error(why).into());
        }
        visit.mailbox.attach(Some(first.attempt), first.received)?
    } else {
        visit.mailbox.attach(None, 0)?
    };

    let (reason, ended) = oneshot::channel();
    let responses = Outgoing { session: visit.clone(), attempt, ended: Some(ended) };
    let span = visit.span.clone();
    tokio::spawn(async move { drop(reason.send(serve(&visit, attempt, grace, requests).await)) }.instrument(span));
    Ok(Box::pin(responses))
}

/// Having no details, it tells the client to try again.
fn broke() -> Status {
    Status::unavailable("the session's stream broke, or was replaced")
}

/// Returns when the session has ended, with what to tell the client, or when another stream has taken over.
async fn serve(
    session: &Arc<Session>,
    attempt: u64,
    grace: Option<Duration>,
    requests: Streaming<AttachRequest>,
) -> Option<Error> {
    let lost = |why: &str| CudaCode::ContextIsDestroyed.error(why);
    let reading = read(session, attempt, requests);
    let Some(grace) = grace else {
        let reading = async {
            tokio::select! {
                result = reading => result?.map_or(Ok(()), |cause| Err(lost(&format!("the session's stream broke: {cause}")))),
                () = session.mailbox.released(attempt) => Err(lost("the client's connection was lost")),
            }
        };
        let failure = session.unless_ended(reading).await.flatten().err();
        session.end(failure.clone().unwrap_or_else(|| lost("the client closed the session's stream")));
        return failure;
    };

    // A proxy may pass on a lost connection as a clean end, so neither ends the session.
    let reading = async { reading.await.map(|_| session.mailbox.release(attempt)) };
    let waiting = async {
        session.mailbox.released(attempt).await;
        tracing::debug!("connection lost");
        let resumed = tokio::time::timeout(grace, session.mailbox.replaced(attempt)).await;
        resumed
            .map_err(|_| lost(&format!("the client's connection was lost, and it did not resume within {grace:?}")))?;
        tracing::info!("resumed");
        Ok(())
    };
    let failure = session.unless_ended(async { tokio::try_join!(reading, waiting) }).await.flatten().err();
    failure.inspect(|error| session.end(error.clone()))
}

/// Passes on batches while this is the session's stream, and gives the cause if it broke. A batch that has been counted
/// is passed on whole, whatever becomes of the stream.
async fn read(
    session: &Arc<Session>,
    attempt: u64,
    mut requests: Streaming<AttachRequest>,
) -> Result<Option<String>, Error> {
    let mut released = std::pin::pin!(session.mailbox.released(attempt));
    let _turn = tokio::select! {
        turn = session.mailbox.reader.lock() => turn,
        () = &mut released => return Ok(None),
    };
    loop {
        let batch = tokio::select! {
            biased;
            batch = requests.message() => batch,
            () = &mut released => return Ok(None),
        };
        match batch {
            Ok(Some(batch)) if session.mailbox.take(attempt, &batch) => {
                session.submit(batch.commands, Origin::Stream).await?;
            }
            Ok(_) => return Ok(None),
            Err(status) if status.code() == Code::OutOfRange => {
                return Err(CudaCode::InvalidValue.error(format!("the session's stream broke: {}", status.message())));
            }
            Err(status) => return Ok(Some(status.message().to_owned())),
        }
    }
}

/// One stream's responses. It is dropped when its connection is lost.
struct Outgoing {
    session: Arc<Session>,
    attempt: u64,
    /// Gives why the session ended. It is taken once the stream has.
    ended: Option<oneshot::Receiver<Option<Error>>>,
}

impl Stream for Outgoing {
    type Item = Result<AttachResponse, Status>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Self { session, attempt, ended } = self.get_mut();
        let Some(reason) = ended else { return Poll::Ready(None) };
        // The batches run out when the session ends, so the reason comes after every reply.
        let last = match ready!(session.mailbox.poll_next(*attempt, cx)) {
            Some(batch) => return Poll::Ready(Some(Ok(batch))),
            None if session.mailbox.is_released(*attempt) => Some(broke()),
            None => ready!(Pin::new(reason).poll(cx)).ok().flatten().map(Status::from),
        };
        *ended = None;
        Poll::Ready(last.map(Err))
    }
}

impl Drop for Outgoing {
    fn drop(&mut self) {
        self.session.mailbox.release(self.attempt);
    }
}
