//! The connections that have yet to show a tenant. When there are too many, the oldest makes way.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use crate::{lock, metrics};

const PLACES: usize = 512;
/// Each has at least this long, so that a crowd which arrives at once only waits.
const LEAST_STAY: Duration = Duration::from_secs(2);
const LOOK_AGAIN: Duration = Duration::from_millis(5);

#[derive(Default)]
pub struct Lobby(Mutex<Guests>);

#[derive(Default)]
struct Guests {
    /// In order of arrival, each with its time and the way to dismiss it.
    present: BTreeMap<u64, (Instant, oneshot::Sender<()>)>,
    arrivals: u64,
}

/// Given up when dropped.
pub struct Place(Arc<Lobby>, u64);

impl Lobby {
    /// Waits for a place. The receiver is sent a message if its connection must close.
    pub async fn enter(self: &Arc<Self>) -> (Place, oneshot::Receiver<()>) {
        loop {
            {
                let mut guests = lock(&self.0);
                if guests.present.len() < PLACES || guests.dismiss_oldest() {
                    let ((dismiss, dismissed), number) = (oneshot::channel(), guests.arrivals);
                    guests.arrivals += 1;
                    guests.present.insert(number, (Instant::now(), dismiss));
                    return (Place(self.clone(), number), dismissed);
                }
            }
            tokio::time::sleep(LOOK_AGAIN).await;
        }
    }

    /// Dismisses all that have had their time.
    pub fn clear(&self) {
        while lock(&self.0).dismiss_oldest() {}
    }
}

impl Guests {
    fn dismiss_oldest(&mut self) -> bool {
        let oldest = self.present.first_entry().filter(|oldest| oldest.get().0.elapsed() >= LEAST_STAY);
        let Some(oldest) = oldest else { return false };
        metrics::REFUSALS.with_label_values(&["strangers"]).inc();
        let _ = oldest.remove().1.send(());
        true
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        lock(&self.0.0).present.remove(&self.1);
    }
}
