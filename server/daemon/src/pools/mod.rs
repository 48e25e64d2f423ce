//! The daemon's pools of devices, and which of them a session goes to.

mod device;
mod pool;
mod properties;

use std::sync::Arc;

use simgpu_proto::files::unknown;
use simgpu_proto::v1::{DeviceSelector, OpenSessionRequest, Waiter};
use simgpu_proto::{CudaCode, Error};

pub use self::device::{Device, Seat, Share};
pub use self::pool::Pool;
use crate::access::Caller;
use crate::config::PoolSettings;

pub const MAX_DEVICES_PER_SESSION: usize = 16;

/// The default is first.
pub struct Pools(Vec<Pool>);

impl Pools {
    pub fn new(settings: &[PoolSettings]) -> Self {
        let mut indices = 0..;
        Self(settings.iter().map(|pool| Pool::new(pool, &mut indices)).collect())
    }

    pub fn all(&self) -> impl Iterator<Item = &Pool> + Clone {
        self.0.iter()
    }

    /// The others do not exist, as far as this caller can tell.
    pub fn open_to(&self, caller: &Caller) -> Vec<&Pool> {
        self.all().filter(|pool| caller.admin || pool.admits(&caller.tenant.name)).collect()
    }

    pub fn device(&self, index: u32) -> Result<&Arc<Device>, Error> {
        let devices = || self.all().flat_map(|pool| &pool.devices);
        devices().nth(index as usize).ok_or_else(|| {
            let count = devices().count();
            CudaCode::InvalidDevice
                .error(format!("there is no device {index}: the server has {count}, numbered from 0"))
        })
    }

    /// Chooses a new session's devices, and waits for them if it must.
    pub async fn place(
        &self,
        caller: &Caller,
        request: &OpenSessionRequest,
        label: &str,
        on_place: impl FnMut(u32),
    ) -> Result<(&Pool, Vec<Seat>), Error> {
        let cards = cards(&request.devices)?;
        let candidates = self.candidates(caller, &request.pool, &cards)?;
        // A pool that can serve at once comes first, and a shared one before an exclusive one.
        let best = candidates.iter().filter(|pool| pool.choose(&cards, |_| true).is_some()).min_by_key(|pool| {
            let waiting = if pool.exclusive { pool.waiting() } else { 0 };
            let free = pool.choose_free(&cards).filter(|_| waiting == 0);
            let sessions = free.map(|devices| devices.iter().map(|device| device.sessions()).sum::<u32>());
            (pool.choose(&cards, Device::in_service).is_none(), sessions.is_none(), pool.exclusive, sessions, waiting)
        });
        let Some(pool) = best else {
            let wanted: Vec<_> = cards.iter().map(|card| if card.is_empty() { "any" } else { card }).collect();
            let have: Vec<_> =
                candidates.iter().map(|pool| format!("pool {} has {}", pool.name, pool.cards())).collect();
            let why = format!("this server has too few devices for {:.200?}: {}", wanted.join(", "), have.join("; "));
            return Err(CudaCode::NoDevice.error(why));
        };
        let waiter = Waiter { tenant: caller.tenant.name.clone(), label: label.to_owned(), ..Default::default() };
        Ok((pool, pool.take(&cards, waiter, on_place).await?))
    }

    fn candidates(&self, caller: &Caller, name: &str, cards: &[&str]) -> Result<Vec<&Pool>, Error> {
        let mut pools = self.open_to(caller);
        if pools.is_empty() {
            return Err(CudaCode::NotPermitted.error(format!("tenant {} may use no pool here", caller.tenant.name)));
        } else if !name.is_empty() {
            let missing = || CudaCode::NoDevice.error(unknown("pool", name, pools.iter().map(|pool| &*pool.name)));
            return Ok(vec![pools.iter().find(|pool| pool.name == name).ok_or_else(missing)?]);
        } else if cards.iter().all(|card| card.is_empty()) {
            pools.truncate(1);
        }
        Ok(pools)
    }
}

/// A card's name for each device wanted.
fn cards(selectors: &[DeviceSelector]) -> Result<Vec<&str>, Error> {
    let names = selectors.iter().flat_map(|wanted| std::iter::repeat_n(&wanted.card, wanted.count.max(1) as usize));
    let cards: Vec<_> =
        names.take(MAX_DEVICES_PER_SESSION + 1).map(|name| &name[..name.floor_char_boundary(255)]).collect();
    if cards.len() > MAX_DEVICES_PER_SESSION {
        return Err(CudaCode::InvalidValue.error(format!("a session has at most {MAX_DEVICES_PER_SESSION} devices")));
    }
    Ok(cards)
}
