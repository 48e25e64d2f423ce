//! A block's barriers: whom they order, and who misses them.

use simgpu_abi::{Event, WARP, lanes_of};

use crate::explain::Bug;
use crate::launch::Reporter;
use crate::order::{Known, Order};
use crate::{Actor, Threads};

/// The barrier of `__syncthreads()`, or a numbered one, since it last opened.
#[derive(Default)]
struct Barrier {
    /// `None` for that of `__syncthreads()`.
    id: Option<u32>,
    /// How many warps it waits for; zero for all.
    needed: u32,
    /// A bit for each warp.
    arrived: u32,
    waiting: Threads,
    /// The first thread to wait at each of its instructions.
    places: Vec<Actor>,
    known: Known,
}

#[derive(Default)]
pub struct Barriers {
    all: Vec<Barrier>,
    /// Those that came to the last `__syncthreads()`.
    alive: Threads,
    /// Each fork that has been passed since, and those who took each side of it.
    forks: Vec<(u32, [Threads; 2])>,
}

fn first_of(probe: u32, threads: impl Iterator<Item = u32>) -> Option<Actor> {
    threads.zip(0..).find(|(lanes, _)| *lanes != 0).map(|(lanes, warp)| Actor::new(probe, warp, lanes))
}

fn both<'a>(a: &'a Threads, b: &'a Threads) -> impl Iterator<Item = u32> + 'a {
    a.iter().zip(b).map(|(a, b)| a & b)
}

impl Barriers {
    pub fn begin(&mut self, threads: &Threads) {
        self.alive = *threads;
        self.all.retain(|barrier| barrier.arrived == 0);
        self.forks.clear();
    }

    pub fn fork(&mut self, event: &Event) {
        let at = self.forks.iter().position(|fork| fork.0 == event.probe).unwrap_or_else(|| {
            self.forks.push((event.probe, Default::default()));
            self.forks.len() - 1
        });
        for (side, lanes) in self.forks[at].1.iter_mut().zip([event.flags, event.lanes & !event.flags]) {
            side[event.warp as usize] |= lanes;
        }
    }

    pub fn arrive(&mut self, event: &Event, id: Option<u32>, threads: u32, waits: bool, order: &mut Order) {
        let at = self.all.iter().position(|barrier| barrier.id == id).unwrap_or_else(|| {
            self.all.push(Barrier { id, ..Barrier::default() });
            self.all.len() - 1
        });
        let barrier = &mut self.all[at];
        barrier.needed = threads.div_ceil(WARP);
        barrier.arrived |= 1 << event.warp;
        if waits {
            barrier.waiting[event.warp as usize] |= event.lanes;
            if barrier.places.iter().all(|place| place.probe() != event.probe) {
                barrier.places.push(Actor::of(event));
            }
        }
        if barrier.needed != 0 {
            order.tell(event.warp, &mut barrier.known);
            if barrier.arrived.count_ones() >= barrier.needed {
                barrier.open(order);
            }
        }
    }

    /// The first lanes to go on from a barrier show that all who will come to it have.
    pub fn release(&mut self, event: &Event, order: &mut Order, out: &mut Reporter) {
        let held_them = |barrier: &Barrier| barrier.waiting[event.warp as usize] & event.lanes != 0;
        let Some(at) = self.all.iter().position(held_them) else { return };
        if self.all[at].id.is_none() {
            self.call_roll(&self.all[at], out);
            self.alive = self.all[at].waiting;
            self.forks.clear();
        }
        self.all[at].open(order);
    }

    fn call_roll(&self, barrier: &Barrier, out: &mut Reporter) {
        let here = match barrier.places[..] {
            [one, other, ..] => return out.report(Bug::DifferentBarriers, &[one, other]),
            [here] if barrier.waiting != self.alive => here,
            _ => return,
        };
        let absent: Threads = std::array::from_fn(|warp| self.alive[warp] & !barrier.waiting[warp]);
        let [came, missed] = [&barrier.waiting, &absent].map(|all| all.iter().map(|lanes| lanes.count_ones()).sum());
        let mut sides = self.forks.iter().flat_map(|(probe, sides)| sides.iter().map(move |side| (*probe, side)));
        let went_round = sides.find_map(|(probe, side)| {
            first_of(probe, both(side, &absent)).filter(|_| both(side, &barrier.waiting).all(|lanes| lanes == 0))
        });
        if let Some(other) = went_round {
            out.report(Bug::SkippedBarrier { came, missed }, &[other, here]);
        } else if let Some(gone) = first_of(0, absent.into_iter()).filter(|_| !out.launch.is_library(here.probe())) {
            out.report(Bug::EarlyExit { came, missed, first: gone.thread() }, &[here]);
        }
    }

    /// A thread at each instruction at which some wait.
    pub fn waiting(&self) -> impl Iterator<Item = Actor> {
        self.all.iter().flat_map(|barrier| &barrier.places).copied()
    }
}

impl Barrier {
    fn open(&mut self, order: &mut Order) {
        if self.needed == 0 {
            order.sync_block();
        } else {
            let waiting = lanes_of(self.arrived.into()).filter(|&warp| self.waiting[warp] != 0);
            waiting.for_each(|warp| order.learn(warp as u32, &self.known));
        }
        (self.arrived, self.waiting) = Default::default();
        self.places.clear();
    }
}
