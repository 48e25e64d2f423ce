//! One pool: which of its devices a request gets, and who waits for them.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use simgpu_proto::v1::{PoolDevice, Waiter};
use simgpu_proto::{CudaCode, Error};
use tokio::sync::watch;

use super::MAX_DEVICES_PER_SESSION;
use super::device::{Device, Seat};
use crate::config::PoolSettings;
use crate::lock;

pub struct Pool {
    pub name: String,
    pub exclusive: bool,
    pub session_limit: Option<Duration>,
    pub(super) devices: Vec<Arc<Device>>,
    devices_per_session: Option<usize>,
    tenants: Option<Vec<String>>,
    /// Held while placing too, so that no exclusive device is given twice.
    queue: Mutex<Queue>,
    changed: watch::Sender<()>,
}

#[derive(Default)]
struct Queue {
    /// In the order of their tickets.
    waiting: VecDeque<(u64, Instant, Waiter)>,
    last_ticket: u64,
}

/// A place in the queue, given up when dropped.
struct Ticket<'a>(&'a Pool, u64);

impl Ticket<'_> {
    fn ahead(&self, queue: &Queue) -> usize {
        queue.waiting.partition_point(|(ticket, ..)| *ticket < self.1)
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let mut queue = lock(&self.0.queue);
        let place = self.ahead(&queue);
        queue.waiting.remove(place);
        self.0.changed.send_replace(());
    }
}

impl Pool {
    pub(super) fn new(settings: &PoolSettings, indices: &mut impl Iterator<Item = u32>) -> Self {
        let changed = watch::Sender::new(());
        let cards = settings.devices.iter().flat_map(|devices| std::iter::repeat_n(&devices.card, devices.count));
        Self {
            name: settings.name.to_string(),
            exclusive: settings.exclusive,
            session_limit: settings.session_limit,
            devices: cards.zip(indices).map(|(card, index)| Device::new(card, index, changed.clone()).into()).collect(),
            devices_per_session: settings.devices_per_session.or(settings.exclusive.then_some(1)),
            tenants: settings.tenants.clone(),
            queue: Mutex::default(),
            changed,
        }
    }

    /// A name in the pool's list may end in `*`, which stands for anything.
    pub(super) fn admits(&self, tenant: &str) -> bool {
        let matches = |name: &String| name.strip_suffix('*').map_or(name == tenant, |start| tenant.starts_with(start));
        self.tenants.as_ref().is_none_or(|tenants| tenants.iter().any(matches))
    }

    pub fn cards(&self) -> String {
        self.devices.iter().map(|device| device.properties.card.as_str()).collect::<Vec<_>>().join(", ")
    }

    pub fn describe(&self) -> impl Iterator<Item = PoolDevice> {
        let describe = |device: &Arc<Device>| PoolDevice {
            pool: self.name.clone(),
            exclusive: self.exclusive,
            ..device.describe()
        };
        self.devices.iter().map(describe)
    }

    pub fn waiters(&self) -> Vec<Waiter> {
        let describe = |((_, since, waiter), place): (&(u64, Instant, Waiter), u32)| Waiter {
            place,
            waited_seconds: since.elapsed().as_secs_f64(),
            ..waiter.clone()
        };
        lock(&self.queue).waiting.iter().zip(1..).map(describe).collect()
    }

    pub(super) fn waiting(&self) -> usize {
        lock(&self.queue).waiting.len()
    }

    /// The least loaded of the `usable` devices for these cards, where an empty name means any.
    pub(super) fn choose(&self, cards: &[&str], usable: impl Fn(&Device) -> bool) -> Option<Vec<&Arc<Device>>> {
        let mut free: Vec<_> = self.devices.iter().filter(|device| usable(device)).collect();
        let mut wanted: Vec<_> = match (cards, self.devices_per_session) {
            ([], None) => {
                free.truncate(MAX_DEVICES_PER_SESSION);
                return Some(free).filter(|all| !all.is_empty());
            }
            ([], Some(count)) => std::iter::repeat_n("", count).enumerate().collect(),
            _ => cards.iter().copied().enumerate().collect(),
        };
        free.sort_by_cached_key(|device| device.load());
        // "Any card" chooses last, so that it does not take the only one of a kind that is wanted by name.
        wanted.sort_by_key(|(_, card)| card.is_empty());
        let mut chosen = Vec::new();
        for (place, card) in wanted {
            let fits = |device: &&Arc<Device>| card.is_empty() || device.properties.card.eq_ignore_ascii_case(card);
            chosen.push((place, free.remove(free.iter().position(fits)?)));
        }
        chosen.sort_by_key(|(place, _)| *place);
        Some(chosen.into_iter().map(|(_, device)| device).collect())
    }

    /// What a request would get now, if nobody were ahead of it.
    pub(super) fn choose_free(&self, cards: &[&str]) -> Option<Vec<&Arc<Device>>> {
        self.choose(cards, |device| device.in_service() && !(self.exclusive && device.sessions() > 0))
    }

    /// Takes devices, strictly in turn if they are exclusive, so that a request for many is not passed for ever.
    pub(super) async fn take(
        &self,
        cards: &[&str],
        waiter: Waiter,
        mut on_place: impl FnMut(u32),
    ) -> Result<Vec<Seat>, Error> {
        let mut changed = self.changed.subscribe();
        let count = self.choose(cards, |_| true).map_or(0, |devices| devices.len() as u32);
        let ticket = {
            let mut queue = lock(&self.queue);
            queue.last_ticket += 1;
            let ticket = queue.last_ticket;
            queue.waiting.push_back((
                ticket,
                Instant::now(),
                Waiter { devices: count, pool: self.name.clone(), ..waiter },
            ));
            Ticket(self, ticket)
        };
        let mut told = None;
        loop {
            let ahead = {
                let queue = lock(&self.queue);
                let ahead = ticket.ahead(&queue);
                if (ahead == 0 || !self.exclusive)
                    && let Some(devices) = self.choose_free(cards)
                {
                    return Ok(devices.into_iter().map(Seat::new).collect());
                }
                ahead
            };
            if self.choose(cards, Device::in_service).is_none() {
                let why = format!("the devices of pool {} that the session needs are drained or lost", self.name);
                return Err(CudaCode::DevicesUnavailable.error(why));
            }
            if told.replace(ahead) != Some(ahead) {
                on_place(ahead as u32 + 1);
            }
            let _ = changed.changed().await;
        }
    }
}
