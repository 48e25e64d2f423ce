//! Plain RPCs that may be sent again after a lost connection, and are run once.

use std::cmp::Ordering;
use std::sync::Arc;

use prost::Message;
use simgpu_proto::v1::command::Request;
use simgpu_proto::v1::reply::Response;
use simgpu_proto::wire::CALL_SLOTS;
use simgpu_proto::{CALL_METADATA, CudaCode, Error};
use tokio::sync::watch;
use tonic::metadata::MetadataMap;

use super::memory;
use crate::session::Session;

type Outcome = Result<Option<Response>, Error>;

/// A slot's latest call.
pub(super) struct Slot {
    number: u64,
    outcome: watch::Receiver<Option<Outcome>>,
    /// Of its request and then of its answer.
    pub bytes: usize,
}

pub(super) type Slots = [Option<Slot>; CALL_SLOTS];

impl Session {
    /// Runs a plain RPC's command, unless its metadata says that it is one which has been run.
    pub async fn call_once(self: &Arc<Self>, metadata: &MetadataMap, request: Request) -> Outcome {
        let Some(name) = metadata.get(CALL_METADATA) else { return self.call(request).await };
        let parse = |(slot, number): (&str, &str)| Some((slot.parse::<usize>().ok()?, number.parse::<u64>().ok()?));
        let name = name.to_str().ok().and_then(|name| name.split_once('.')).and_then(parse);
        let (slot, number) = name.filter(|(slot, _)| *slot < CALL_SLOTS).ok_or_else(|| {
            CudaCode::InvalidValue.error(format!("`{CALL_METADATA}` is SLOT.NUMBER, with a slot below {CALL_SLOTS}"))
        })?;

        let mut outcome = self.mailbox.with_state(|state| {
            let latest = &mut state.slots[slot];
            match latest.as_ref().map(|latest| (number.cmp(&latest.number), &latest.outcome)) {
                Some((Ordering::Less, _)) => Err(CudaCode::IllegalState.error("a later call has had this slot")),
                Some((Ordering::Equal, outcome)) => Ok(outcome.clone()),
                _ => Ok(latest.insert(self.start_call(slot, number, request)).outcome.clone()),
            }
        })?;
        let outcome = outcome.wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone());
        // Its task stops early only with the session.
        outcome.unwrap_or_else(|| self.check().map(|()| None))
    }

    /// The call outlives its connection, for as long as anybody could ask for its outcome.
    fn start_call(self: &Arc<Self>, slot: usize, number: u64, request: Request) -> Slot {
        let ((sender, outcome), bytes) = (watch::channel(None), request.encoded_len());
        self.spawn(|session| async move {
            let outcome = tokio::select! {
                outcome = session.call(request) => outcome,
                () = sender.closed() => return,
            };
            session.mailbox.with_state(|state| {
                if let Some(kept) = state.slots[slot].as_mut().filter(|kept| kept.number == number) {
                    kept.bytes = match &outcome {
                        Ok(answer) => {
                            answer.as_ref().map_or(0, |answer| answer.encoded_len() + memory::of_response(answer))
                        }
                        Err(error) => error.encoded_len() + memory::of_error(error),
                    };
                }
            });
            sender.send_replace(Some(outcome));
        });
        Slot { number, outcome, bytes }
    }
}
