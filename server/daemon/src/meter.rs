//! Counts what is in use against a limit: a card's memory, a tenant's quota, the host's budget.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use simgpu_proto::Error;

/// The facts of a refusal.
pub struct Shortage {
    pub wanted: u64,
    pub used: u64,
    pub limit: u64,
    /// The part of `used` that the refused [`Charge`] holds.
    pub own: u64,
}

pub struct Meter {
    used: AtomicU64,
    pub limit: u64,
    explain: Box<dyn Fn(Shortage) -> Error + Send + Sync>,
}

impl Meter {
    pub fn new(limit: u64, explain: impl Fn(Shortage) -> Error + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { used: AtomicU64::new(0), limit, explain: Box::new(explain) })
    }

    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }
}

/// One amount, held on each of some meters until this is dropped.
pub struct Charge {
    meters: Vec<Arc<Meter>>,
    amount: u64,
}

impl Charge {
    /// It starts at nothing. The first meter that refuses explains why.
    pub fn on<const N: usize>(meters: [&Arc<Meter>; N]) -> Self {
        Self { meters: meters.map(Arc::clone).into(), amount: 0 }
    }

    pub fn take<const N: usize>(amount: u64, meters: [&Arc<Meter>; N]) -> Result<Self, Error> {
        let mut charge = Self::on(meters);
        charge.grow(amount).map(|()| charge)
    }

    pub fn amount(&self) -> u64 {
        self.amount
    }

    /// How much it could grow now.
    pub fn room(&self) -> u64 {
        self.meters.iter().map(|meter| meter.limit.saturating_sub(meter.used())).min().unwrap_or(u64::MAX)
    }

    pub fn grow(&mut self, wanted: u64) -> Result<(), Error> {
        for (place, meter) in self.meters.iter().enumerate() {
            let add = |used: u64| used.checked_add(wanted).filter(|&used| used <= meter.limit || wanted == 0);
            if let Err(used) = meter.used.fetch_update(Relaxed, Relaxed, add) {
                self.meters[..place].iter().for_each(|meter| _ = meter.used.fetch_sub(wanted, Relaxed));
                return Err((meter.explain)(Shortage { wanted, used, limit: meter.limit, own: self.amount }));
            }
        }
        self.amount += wanted;
        Ok(())
    }

    /// An engine may be the one that says how much, so this never gives back more than is held.
    pub fn shrink(&mut self, amount: u64) {
        self.set(self.amount.saturating_sub(amount));
    }

    /// Records what is in use already, even past a limit.
    pub fn set(&mut self, amount: u64) {
        let change = amount.wrapping_sub(std::mem::replace(&mut self.amount, amount));
        self.meters.iter().for_each(|meter| _ = meter.used.fetch_add(change, Relaxed));
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}

#[test]
fn a_refused_charge_leaves_every_meter_as_it_was() {
    let meter = |limit| Meter::new(limit, |short| simgpu_proto::CudaCode::Unknown.error(short.limit.to_string()));
    let (wide, narrow) = (meter(100), meter(10));
    let mut charge = Charge::take(6, [&wide, &narrow]).unwrap();
    assert_eq!(charge.grow(5).unwrap_err().message, "10");
    assert_eq!((wide.used(), narrow.used(), charge.room()), (6, 6, 4));
    charge.shrink(1000);
    charge.set(12);
    assert_eq!((wide.used(), charge.room()), (12, 0));
    drop(charge);
    assert_eq!((wide.used(), narrow.used()), (0, 0));
}
