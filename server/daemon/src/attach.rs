//! The session stream.

use std::sync::Arc;

use simgpu_proto::v1::{AttachRequest, AttachResponse};
use simgpu_proto::{CudaCode, Error};
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::codegen::BoxStream;
use tonic::{Code, Status, Streaming};

use crate::session::{Origin, Session, Visit};

/// How many batches wait for a client that is slow to read, before its engine is made to wait.
const BATCHES_IN_FLIGHT: usize = 8;

pub type Responses = BoxStream<AttachResponse>;

pub fn start(visit: Visit, requests: Streaming<AttachRequest>) -> Result<Responses, Error> {
    let (sender, receiver) = mpsc::channel(BATCHES_IN_FLIGHT);
    visit.mailbox.attach(sender.clone())?;
    let reader = tokio::spawn(async move {
        let reading = async {
            tokio::select! {
                result = read(&visit, requests) => result,
                () = sender.closed() => Err(CudaCode::ContextIsDestroyed.error("the client's connection was lost")),
            }
        };
        let failure = visit.unless_ended(reading).await.flatten().err();
        let closed = || CudaCode::ContextIsDestroyed.error("the client closed the session's stream");
        visit.end(failure.clone().unwrap_or_else(closed));
        failure
    });

    // The channel closes when the session ends, so the reason comes after every reply.
    let failure = tokio_stream::once(reader).then(|reader| reader).filter_map(|failure| failure.ok().flatten());
    Ok(Box::pin(ReceiverStream::new(receiver).map(Ok).chain(failure.map(|error| Err(error.into())))))
}

async fn read(session: &Arc<Session>, mut requests: Streaming<AttachRequest>) -> Result<(), Error> {
    let unreadable = |status: Status| {
        let too_large = status.code() == Code::OutOfRange;
        let code = if too_large { CudaCode::InvalidValue } else { CudaCode::ContextIsDestroyed };
        code.error(format!("the session's stream broke: {}", status.message()))
    };
    while let Some(batch) = requests.message().await.map_err(unreadable)? {
        session.submit(batch.commands, Origin::Stream).await?;
    }
    Ok(())
}
