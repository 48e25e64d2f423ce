//! Plain RPCs that may be sent again after a lost connection, and are run once.

use std::cmp::Ordering;
use std::sync::Arc;

use simgpu_proto::v1::command::Request;
use simgpu_proto::v1::reply::Response;
use simgpu_proto::wire::CALL_SLOTS;
use simgpu_proto::{CALL_METADATA, CudaCode, Error};
use tokio::sync::watch;
use tonic::metadata::MetadataMap;

use crate::lock;
use crate::session::Session;

type Outcome = Result<Option<Response>, Error>;

/// The number of each slot's latest call, and its outcome once it has one.
pub(super) type Slots = [Option<(u64, watch::Receiver<Option<Outcome>>)>; CALL_SLOTS];

impl Session {
    /// Runs a plain RPC's command, unless its metadata says that it is one which has been run.
    pub async fn call_once(self: &Arc<Self>, metadata: &MetadataMap, request: Request) -> Outcome {
        let Some(name) = metadata.get(CALL_METADATA) else { return self.call(request).await };
        let parse = |(slot, number): (&str, &str)| Some((slot.parse::<usize>().ok()?, number.parse::<u64>().ok()?));
        let name = name.to_str().ok().and_then(|name| name.split_once('.')).and_then(parse);
        let (slot, number) = name.filter(|(slot, _)| *slot < CALL_SLOTS).ok_or_else(|| {
            CudaCode::InvalidValue.error(format!("`{CALL_METADATA}` is SLOT.NUMBER, with a slot below {CALL_SLOTS}"))
        })?;

        let mut outcome = {
            let latest = &mut lock(&self.mailbox.state).slots[slot];
            match latest.as_ref().map(|(latest, outcome)| (number.cmp(latest), outcome)) {
                Some((Ordering::Less, _)) => return Err(CudaCode::IllegalState.error("a later call has had this slot")),
                Some((Ordering::Equal, outcome)) => outcome.clone(),
                _ => latest.insert((number, self.start_call(request))).1.clone(),
            }
        };
        let outcome = outcome.wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone());
        // Its task stops early only with the session.
        outcome.unwrap_or_else(|| self.check().map(|()| None))
    }

    /// The call outlives its connection, for as long as anybody could ask for its outcome.
    fn start_call(self: &Arc<Self>, request: Request) -> watch::Receiver<Option<Outcome>> {
        let (sender, receiver) = watch::channel(None);
        self.spawn(|session| async move {
            tokio::select! {
                outcome = session.call(request) => drop(sender.send_replace(Some(outcome))),
                () = sender.closed() => {}
            }
        });
        receiver
    }
}
