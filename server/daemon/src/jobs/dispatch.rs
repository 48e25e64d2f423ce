//! Chooses the jobs that this node runs.
//!
//! It gets a session first, and only then claims a job for it. So a job that waits for a pool or a quota stays in the
//! queue, where any node can take it, and holds none of this node's places.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use simgpu_jobs::{Claim, Lane, Outcome, Store, in_time};
use simgpu_proto::Error;
use tokio::task::{AbortHandle, Id, JoinSet};
use tokio::time::Instant;

use super::attempt::Attempt;
use super::run::Seat;
use super::{Jobs, RETRY_PAUSE, is_hopeless, metrics};
use crate::drain::Phase;

/// How long a lane rests when there was no room for its job, unless another job ends first.
const REST: Duration = Duration::from_secs(1);
/// How many of a tenant's lanes may stand in pools' queues.
const MAX_WAITING: usize = 8;

struct Dispatcher {
    jobs: Arc<Jobs>,
    store: Arc<Store>,
    /// Each says whether it put its job back.
    attempts: JoinSet<bool>,
    running: HashMap<Id, Lane>,
    openings: JoinSet<(Lane, Result<Seat, Error>)>,
    /// The lanes that stand in an exclusive pool's queue.
    waiting: HashMap<Lane, AbortHandle>,
    resting: HashMap<Lane, Instant>,
    /// When each tenant last started a job.
    turns: HashMap<String, Instant>,
}

/// Returns when the daemon takes no more work. The jobs that it has started go on.
pub async fn run(jobs: Arc<Jobs>, store: Arc<Store>) {
    let (attempts, running, openings, waiting, resting, turns) = Default::default();
    let mut dispatcher = Dispatcher { jobs, store, attempts, running, openings, waiting, resting, turns };
    while dispatcher.jobs.sessions.drain.phase() < Phase::Closed {
        if let Err(error) = in_time(dispatcher.step()).await {
            metrics::note_failure(&error);
            // Nobody should wait behind a lane that cannot use its turn.
            dispatcher.openings.shutdown().await;
            dispatcher.waiting.clear();
            let _ = tokio::time::timeout(RETRY_PAUSE, dispatcher.jobs.stopped()).await;
        }
    }
    dispatcher.attempts.detach_all();
}

impl Dispatcher {
    /// Starts what it can, and waits for something to change.
    async fn step(&mut self) -> simgpu_jobs::Result<()> {
        self.fill().await?;
        let rested = self.resting.values().min().copied();
        tokio::select! {
            () = self.store.queue_grew() => {}
            () = self.jobs.sessions.drain.reached(Phase::Closed) => {}
            () = tokio::time::sleep_until(rested.unwrap_or_else(Instant::now)), if rested.is_some() => {}
            Some(ended) = self.attempts.join_next_with_id() => {
                let (id, put_back) = ended.unwrap_or_else(|panic| (panic.id(), true));
                match self.running.remove(&id).filter(|_| put_back) {
                    Some(lane) => self.rest(lane),
                    None => self.resting.clear(),
                }
            }
            Some(opened) = self.openings.join_next() => {
                // It has waited for a device that nobody else can use, so it does not wait for a place too.
                if let Ok((lane, seat)) = opened {
                    self.waiting.remove(&lane);
                    self.start(&lane, seat).await?;
                }
            }
        }
        Ok(())
    }

    async fn fill(&mut self) -> simgpu_jobs::Result<()> {
        self.resting.retain(|_, until| *until > Instant::now());
        if self.is_full() && self.waiting.is_empty() {
            return Ok(());
        }
        let mut lanes = self.store.lanes().await?;
        let emptied = self.waiting.extract_if(|waiting, _| lanes.iter().all(|(lane, _)| lane != waiting));
        emptied.for_each(|(_, opening)| opening.abort());

        while let Some((lane, left)) = self.choose(&mut lanes) {
            *left -= 1;
            let mut opening = Box::pin(Seat::open(self.jobs.clone(), lane.clone()));
            if let Some(seat) = (&mut opening).now_or_never() {
                if !self.start(lane, seat).await? {
                    *left = 0;
                }
            } else {
                let owned = lane.clone();
                self.waiting.insert(lane.clone(), self.openings.spawn(opening.map(|seat| (owned, seat))));
            }
        }
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.running.len() >= self.jobs.settings.running
    }

    /// Of the tenant with the fewest jobs running, and then the longest since its turn, the oldest lane that can start.
    fn choose<'a>(&self, lanes: &'a mut [(Lane, i64)]) -> Option<&'a mut (Lane, i64)> {
        let running = |lane: &Lane| self.running.values().filter(|other| other.tenant == lane.tenant).count();
        let waiting = |lane: &Lane| self.waiting.keys().filter(|other| other.tenant == lane.tenant).count();
        let can_start = |(lane, left): &&mut (Lane, i64)| {
            let idle = !self.waiting.contains_key(lane) && !self.resting.contains_key(lane);
            let allowed = running(lane) < self.jobs.settings.running_per_tenant && waiting(lane) < MAX_WAITING;
            *left > 0 && !self.is_full() && idle && allowed
        };
        lanes.iter_mut().filter(can_start).min_by_key(|(lane, _)| (running(lane), self.turns.get(&lane.tenant)))
    }

    /// Says whether it took a job from the lane.
    async fn start(&mut self, lane: &Lane, seat: Result<Seat, Error>) -> simgpu_jobs::Result<bool> {
        let must_wait = |bytes| seat.as_ref().is_ok_and(|seat| seat.must_wait_for(bytes));
        let claim = match &seat {
            Err(error) if !is_hopeless(error) => Claim::NoRoom,
            _ => self.store.claim(lane, &self.jobs.sessions.node, must_wait).await?,
        };
        let lease = match claim {
            Claim::Taken(lease) => *lease,
            Claim::NoRoom => {
                self.rest(lane.clone());
                return Ok(false);
            }
            Claim::Empty => return Ok(false),
        };
        match seat {
            Ok(seat) => {
                let attempt = Attempt::new(self.jobs.clone(), self.store.clone(), lease, seat);
                self.running.insert(self.attempts.spawn(attempt.run()).id(), lane.clone());
                self.turns.insert(lane.tenant.clone(), Instant::now());
            }
            Err(error) => {
                metrics::note(&self.store.finish(&lease, Outcome::Failed(error), &Default::default(), &[]).await?);
            }
        }
        Ok(true)
    }

    fn rest(&mut self, lane: Lane) {
        self.resting.insert(lane, Instant::now() + REST);
    }
}
