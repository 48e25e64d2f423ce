//! A tenant's quota of kernel time: a bucket that its engines drain and that refills evenly.

use std::time::{Duration, Instant};

/// A bucket that has run dry opens again when it holds this part of the quota, so that a kernel has time to finish.
const REOPEN_AT: f64 = 0.1;
/// What may be used beyond the quota, to stop kernels and to fetch their results, in seconds.
const MAX_DEBT: f64 = 10.0;

pub struct Allowance {
    pub quota: Duration,
    pub period: Duration,
    /// In seconds, as of `updated`.
    balance: f64,
    updated: Instant,
    spent: bool,
}

impl Allowance {
    pub fn new(quota: Duration, period: Duration, now: Instant) -> Self {
        Self { quota, period, balance: quota.as_secs_f64(), updated: now, spent: quota.is_zero() }
    }

    pub fn charge(&mut self, time: Duration, now: Instant) {
        let (quota, elapsed) = (self.quota.as_secs_f64(), now.saturating_duration_since(self.updated));
        self.updated += elapsed;
        self.balance = (self.balance + quota * elapsed.div_duration_f64(self.period) - time.as_secs_f64()).min(quota);
        self.spent = self.balance <= if self.spent { REOPEN_AT * quota } else { 0.0 };
    }

    /// If it is spent, how long until it opens again.
    pub fn wait(&mut self, now: Instant) -> Option<Duration> {
        self.charge(Duration::ZERO, now);
        let periods = REOPEN_AT - self.balance / self.quota.as_secs_f64();
        self.spent.then(|| Duration::try_from_secs_f64(periods * self.period.as_secs_f64()).unwrap_or(Duration::MAX))
    }

    pub fn used(&mut self, now: Instant) -> f64 {
        self.charge(Duration::ZERO, now);
        self.quota.as_secs_f64() - self.balance
    }

    pub fn is_overdrawn(&mut self, now: Instant) -> bool {
        self.used(now) > self.quota.as_secs_f64() + MAX_DEBT
    }
}

#[test]
fn an_allowance_runs_dry_refills_and_never_holds_more_than_its_quota() {
    let (seconds, start) = (Duration::from_secs, Instant::now());
    let mut allowance = Allowance::new(seconds(10), seconds(100), start);
    allowance.charge(seconds(9), start);
    assert_eq!(allowance.wait(start), None);
    allowance.charge(seconds(2), start);
    assert_eq!(allowance.wait(start), Some(seconds(20)));
    assert!(allowance.wait(start + seconds(19)).is_some());
    assert_eq!(allowance.wait(start + seconds(21)), None);

    let later = start + seconds(1000);
    assert_eq!(allowance.wait(later), None);
    allowance.charge(seconds(10), later);
    assert!(allowance.wait(later).is_some() && !allowance.is_overdrawn(later));
    allowance.charge(seconds(11), later);
    assert!(allowance.is_overdrawn(later) && !allowance.is_overdrawn(later + seconds(20)));
}
