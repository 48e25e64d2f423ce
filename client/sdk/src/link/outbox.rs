//! The batches that h2 has been given and the socket has not or, in a resumable session, that the daemon has not counted.

use std::mem;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use prost::bytes::Bytes;
use simgpu_proto::lock;
use simgpu_proto::wire::{STREAM_WINDOW_BYTES, WIDE_WINDOW_BYTES};

/// Senders wait while this much is queued for the socket.
const MAX_UNSENT_BYTES: usize = 1 << 20;
/// Buffers that are kept for reuse. Fresh ones would cost a large copy a fault for each page.
const MAX_SPARES: usize = 24;

#[derive(Default)]
pub(super) struct Outbox {
    unsent: AtomicUsize,
    /// How much more may be on its way to the daemon.
    in_flight: AtomicUsize,
    spare: Mutex<Vec<Vec<u8>>>,
}

impl Outbox {
    pub fn is_empty(&self) -> bool {
        self.unsent.load(Relaxed) == 0
    }

    pub fn has_room(&self) -> bool {
        self.unsent.load(Relaxed) < MAX_UNSENT_BYTES + self.in_flight.load(Relaxed)
    }

    /// Allows for the batches that are kept after they have been sent, at a byte a nanosecond. Any more would only queue
    /// here, and leave the caches.
    pub fn make_room_for_replay(&self, round_trip: Duration) {
        let bytes = round_trip.as_nanos().clamp(STREAM_WINDOW_BYTES.into(), WIDE_WINDOW_BYTES.into());
        self.in_flight.store(bytes as usize, Relaxed);
    }

    /// Takes the bytes of `batch`, which count as unsent until they are dropped, and leaves it empty.
    pub fn take(self: &Arc<Self>, batch: &mut Vec<u8>) -> Bytes {
        self.unsent.fetch_add(batch.len(), Relaxed);
        let next = lock(&self.spare).pop().unwrap_or_default();
        Bytes::from_owner(Unsent { batch: mem::replace(batch, next), outbox: self.clone() })
    }
}

struct Unsent {
    batch: Vec<u8>,
    outbox: Arc<Outbox>,
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.batch
    }
}

impl Drop for Unsent {
    fn drop(&mut self) {
        self.outbox.unsent.fetch_sub(self.batch.len(), Relaxed);
        let mut spare = lock(&self.outbox.spare);
        if spare.len() < MAX_SPARES && self.batch.capacity() <= MAX_UNSENT_BYTES {
            self.batch.clear();
            spare.push(mem::take(&mut self.batch));
        }
    }
}
