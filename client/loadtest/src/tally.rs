//! What one group's clients have seen so far.

use std::collections::BTreeMap;
use std::time::Duration;

use hdrhistogram::Histogram;

use crate::work::Failure;

/// Of microseconds.
pub type Latencies = Histogram<u64>;

fn latencies(digits: u8) -> Latencies {
    Latencies::new(digits).expect("that many digits are allowed")
}

pub struct Tally {
    /// These two leave out the warm-up.
    pub measured: Latencies,
    pub tenants: Vec<Latencies>,
    /// Since the last point of the timeline.
    pub recent: Latencies,
    pub recent_errors: u64,
    /// How many of each kind, and the first one's message.
    pub errors: BTreeMap<String, (u64, String)>,
    /// The clients that are ready to start, and those that have not finished.
    pub ready: u32,
    pub running: u32,
}

impl Tally {
    pub fn new(clients: u32, tenants: u32) -> Self {
        let (measured, recent, tenants) = (latencies(3), latencies(2), vec![latencies(2); tenants as usize]);
        Self { measured, tenants, recent, recent_errors: 0, errors: BTreeMap::new(), ready: 0, running: clients }
    }

    pub fn success(&mut self, tenant: usize, latency: Duration, measured: bool) {
        let counted = [&mut self.recent, &mut self.measured, &mut self.tenants[tenant]];
        for latencies in counted.into_iter().take(if measured { 3 } else { 1 }) {
            latencies.record(latency.as_micros() as u64).expect("a histogram grows to fit");
        }
    }

    pub fn failures(&mut self, count: u64, Failure { kind, message }: Failure) {
        self.errors.entry(kind).or_insert((0, message)).0 += count;
        self.recent_errors += count;
    }
}
