//! Who gets the slots: the tenant that has had least for its weight, and then its session that has had least.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use simgpu_ipc::slots::Demand;

use super::{TICK, Usage};

/// A session with urgent work gets this many turns for each that its tenant's ordinary sessions get between them.
const URGENT_TURNS: u32 = 7;

/// CPU time over weight, in nanoseconds. It changes only under the scheduler's lock.
#[derive(Default)]
pub struct Standing(AtomicU64);

impl Standing {
    pub fn advance(&self, time: Duration, weight: u32) {
        self.0.fetch_add((time / weight).as_nanos() as u64, Relaxed);
    }

    /// Its value, once raised to the floor.
    fn above(&self, floor: &Floor) -> u64 {
        let floor = floor.0.load(Relaxed);
        self.0.fetch_max(floor, Relaxed).max(floor)
    }
}

/// The least that a standing may be. It follows those who are served, so that idling saves up only a short head start.
#[derive(Default)]
pub struct Floor(AtomicU64);

/// A process's part in a deal.
pub struct Bid {
    pub process: usize,
    pub usage: Arc<Usage>,
    pub demand: Demand,
    /// What it is dealt: the slots that those before it have left, whether or not it wants so many.
    pub slots: u32,
    /// Its session's weight within its tenant, until the next deal.
    pub weight: u32,
}

/// Shares `slots` between the bids. Processes of one session keep their order.
pub fn deal(bids: &mut [Bid], slots: u32, floor: &Floor) {
    let head_start = (2 * TICK * slots).as_nanos() as u64;
    let rank = |bid: &Bid| {
        let (usage, account) = (&bid.usage, &bid.usage.account);
        let delay = if bid.demand.urgent { 0 } else { head_start };
        (account.standing.above(floor), Arc::as_ptr(account), usage.standing.above(&account.floor) + delay)
    };
    bids.sort_by_cached_key(rank);

    let mut free = slots;
    for bids in bids.chunk_by_mut(|one, other| Arc::ptr_eq(&one.usage.account, &other.usage.account)) {
        let ordinary = bids.iter().filter(|bid| bid.demand.workers > 0 && !bid.demand.urgent).count() as u32;
        for bid in bids {
            bid.weight = if bid.demand.urgent { URGENT_TURNS * ordinary.max(1) } else { 1 };
            bid.slots = free;
            if free.min(bid.demand.workers) > 0 {
                let (account, (tenant, _, session)) = (&bid.usage.account, rank(bid));
                floor.0.fetch_max(tenant.saturating_sub(head_start / u64::from(account.weight)), Relaxed);
                account.floor.0.fetch_max(session.saturating_sub(2 * head_start), Relaxed);
            }
            free = free.saturating_sub(bid.demand.workers);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;
    use crate::scheduler::{Account, Scheduler};

    fn sessions<const N: usize>(weight: u32) -> [Arc<Usage>; N] {
        let account = Arc::new(Account::new(weight, None));
        let scheduler = Scheduler::start(4).unwrap();
        std::array::from_fn(|_| Arc::new(Usage::new(&scheduler, account.clone())))
    }

    /// How many of four slots each session gets on average, when it wants so many workers and is urgent or not.
    fn shares(floor: &Floor, wants: &[(&Arc<Usage>, u32, bool)]) -> Vec<f64> {
        const TICKS: u32 = 2000;
        let mut shares = vec![0.0; wants.len()];
        for _ in 0..TICKS {
            let bid = |(process, &(usage, workers, urgent))| Bid {
                process,
                usage: Arc::clone(usage),
                demand: Demand { workers, urgent },
                slots: 0,
                weight: 1,
            };
            let mut bids: Vec<_> = wants.iter().enumerate().map(bid).collect();
            deal(&mut bids, 4, floor);
            for bid in bids {
                let used = bid.slots.min(bid.demand.workers);
                bid.usage.charge(TICK * used, bid.weight, true, Instant::now());
                shares[bid.process] += f64::from(used) / f64::from(TICKS);
            }
        }
        shares.iter().map(|share| (share * 20.0).round() / 20.0).collect()
    }

    #[test]
    fn tenants_share_by_weight_and_their_sessions_evenly() {
        let ([a, b], [c]) = (sessions(1), sessions(3));
        assert_eq!(shares(&Floor::default(), &[(&a, 4, false), (&b, 4, false), (&c, 4, false)]), [0.5, 0.5, 3.0]);
    }

    #[test]
    fn what_a_tenant_leaves_goes_to_others_and_is_not_saved_up() {
        let (floor, [a], [b], [c]) = (Floor::default(), sessions(1), sessions(3), sessions(4));
        assert_eq!(shares(&floor, &[(&a, 4, false), (&b, 1, false)]), [3.0, 1.0]);
        assert_eq!(shares(&floor, &[(&a, 4, false), (&b, 4, false), (&c, 4, false)]), [0.5, 1.5, 2.0]);
    }

    #[test]
    fn urgency_counts_within_a_tenant_only_and_starves_nobody() {
        let ([a, b, c], [d]) = (sessions(4), sessions(1));
        let wants = [(&a, 4, false), (&b, 4, false), (&c, 4, true), (&d, 4, false)];
        assert_eq!(shares(&Floor::default(), &wants), [0.2, 0.2, 2.8, 0.8]);
    }
}
