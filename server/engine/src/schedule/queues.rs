//! Queues of actions, and CUDA's rules for the order between them.
//!
//! A stream is a queue. So is each synchronize: one reply, which depends on points in other queues.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::work::Action;

/// Never used twice, so a queue that has gone is known to have finished.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueId(u64);

/// The moment when a queue has completed this many actions.
#[derive(Clone, Copy)]
pub struct Point(QueueId, u64);

pub type Points = SmallVec<[Point; 1]>;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A device's legacy default stream.
    Default,
    Blocking,
    NonBlocking,
    /// The engine's own, which is no stream, so that no synchronize waits for it.
    Internal,
}

struct Entry {
    after: Points,
    action: Action,
    /// The host memory that it held when it was queued.
    bytes: usize,
}

struct Queue {
    kind: Kind,
    /// The device whose failure drops its actions.
    device: Option<usize>,
    urgent: bool,
    /// It goes when it is empty.
    closed: bool,
    waiting: VecDeque<Entry>,
    /// An action has been taken from `waiting` and is not yet complete.
    running: bool,
    completed: u64,
    /// Queues whose next action waits for this one, by the count that they wait for.
    watchers: BinaryHeap<Reverse<(u64, QueueId)>>,
}

impl Queue {
    fn submitted(&self) -> u64 {
        self.completed + u64::from(self.running) + self.waiting.len() as u64
    }
}

#[derive(Default)]
pub struct Queues {
    all: FxHashMap<QueueId, Queue>,
    last_id: u64,
    /// The streams with work that is not complete.
    busy: FxHashSet<QueueId>,
    /// Each device's default stream.
    defaults: Vec<QueueId>,
    /// Queues whose next action may have become ready.
    pub woken: Vec<QueueId>,
    /// The host memory that waiting actions hold.
    pub bytes: usize,
    /// How many actions are waiting.
    pub actions: u64,
}

impl Queues {
    pub fn new(devices: usize) -> Self {
        let mut queues = Self::default();
        queues.defaults = (0..devices).map(|device| queues.open(Kind::Default, Some(device), false)).collect();
        queues
    }

    pub fn default_stream(&self, device: usize) -> QueueId {
        self.defaults[device]
    }

    pub fn open(&mut self, kind: Kind, device: Option<usize>, urgent: bool) -> QueueId {
        self.last_id += 1;
        let (waiting, watchers) = Default::default();
        let queue = Queue { kind, device, urgent, closed: false, waiting, running: false, completed: 0, watchers };
        self.all.insert(QueueId(self.last_id), queue);
        QueueId(self.last_id)
    }

    pub fn close(&mut self, id: QueueId) {
        self.queue(id).closed = true;
        self.settle(id);
    }

    fn queue(&mut self, id: QueueId) -> &mut Queue {
        self.all.get_mut(&id).expect("a queue stays while it is open or has work")
    }

    pub fn device(&self, id: QueueId) -> Option<usize> {
        self.all[&id].device
    }

    pub fn is_urgent(&self, id: QueueId) -> bool {
        self.all[&id].urgent
    }

    pub fn is_reached(&self, Point(id, count): Point) -> bool {
        self.all.get(&id).is_none_or(|queue| queue.completed >= count)
    }

    /// The end of what has been queued, unless that has been reached.
    pub fn tail(&self, id: QueueId) -> Option<Point> {
        let queue = &self.all[&id];
        (queue.completed < queue.submitted()).then(|| Point(id, queue.submitted()))
    }

    /// The ends of the busy streams of one device, or of all.
    pub fn tails(&self, device: Option<usize>) -> Points {
        self.tails_where(|queue| device.is_none() || queue.device == device)
    }

    fn tails_where(&self, test: impl Fn(&Queue) -> bool) -> Points {
        self.busy.iter().filter(|id| test(&self.all[id])).filter_map(|&id| self.tail(id)).collect()
    }

    pub fn has_launch(&self, device: usize) -> bool {
        let streams = self.busy.iter().map(|id| &self.all[id]).filter(|queue| queue.device == Some(device));
        streams.flat_map(|queue| &queue.waiting).any(|entry| matches!(entry.action, Action::Launch(_)))
    }

    /// What the default stream's rule makes a new action on `id` wait for.
    pub fn implied(&self, id: QueueId) -> Points {
        let queue = &self.all[&id];
        match (queue.kind, queue.device) {
            (Kind::Default, device) => self.tails_where(|other| other.kind == Kind::Blocking && other.device == device),
            (Kind::Blocking, Some(device)) => self.tail(self.defaults[device]).into_iter().collect(),
            _ => Points::new(),
        }
    }

    /// What a synchronize of stream `id` waits for.
    pub fn outstanding(&self, id: QueueId) -> Points {
        let mut points = if self.all[&id].kind == Kind::Default { self.implied(id) } else { Points::new() };
        points.extend(self.tail(id));
        points
    }

    /// Returns the point at which the action is complete.
    pub fn push(&mut self, id: QueueId, mut after: Points, action: Action) -> Point {
        after.extend(self.implied(id));
        let bytes = size_of::<Entry>() + after.capacity() * size_of::<Point>() + action.weight();
        self.bytes += bytes;
        self.actions += 1;
        let queue = self.queue(id);
        let (was_idle, kind) = (queue.completed == queue.submitted(), queue.kind);
        queue.waiting.push_back(Entry { after, action, bytes });
        let point = Point(id, queue.submitted());
        if was_idle {
            self.woken.push(id);
            self.busy.extend((kind != Kind::Internal).then_some(id));
        }
        point
    }

    /// The queue's next action, if nothing holds it back. If another queue does, this one is woken when it stops.
    pub fn peek(&mut self, id: QueueId) -> Option<&Action> {
        loop {
            let queue = self.all.get_mut(&id).filter(|queue| !queue.running)?;
            let Some(point) = queue.waiting.front_mut()?.after.last().copied() else { break };
            if !self.is_reached(point) {
                self.queue(point.0).watchers.push(Reverse((point.1, id)));
                return None;
            }
            self.queue(id).waiting[0].after.pop();
        }
        Some(&self.all[&id].waiting[0].action)
    }

    /// Takes the action that [`Queues::peek`] gave. The queue then waits for [`Queues::complete`].
    pub fn take(&mut self, id: QueueId) -> Action {
        let queue = self.queue(id);
        queue.running = true;
        let Entry { action, bytes, .. } = queue.waiting.pop_front().expect("the action was just seen");
        self.bytes -= bytes;
        self.actions -= 1;
        action
    }

    pub fn complete(&mut self, id: QueueId) {
        let queue = self.queue(id);
        queue.running = false;
        queue.completed += 1;
        self.settle(id);
    }

    /// Empties a device's queues as though all their work were complete, and returns what had not started.
    pub fn clear(&mut self, device: usize) -> Vec<Action> {
        let mut ids: Vec<_> = self.all.iter().filter(|(_, queue)| queue.device == Some(device)).collect();
        // A synchronize is answered after the actions that it waited for.
        ids.sort_by_key(|&(&id, queue)| (queue.kind == Kind::Internal, id));
        let mut entries = Vec::new();
        for id in ids.into_iter().map(|(&id, _)| id).collect::<Vec<_>>() {
            let queue = self.queue(id);
            (queue.completed, queue.running) = (queue.submitted(), false);
            entries.extend(queue.waiting.drain(..));
            self.settle(id);
        }
        self.bytes -= entries.iter().map(|entry| entry.bytes).sum::<usize>();
        self.actions -= entries.len() as u64;
        entries.into_iter().map(|entry| entry.action).collect()
    }

    /// Wakes whatever the queue's progress lets go on.
    fn settle(&mut self, id: QueueId) {
        let Some(queue) = self.all.get_mut(&id) else { return };
        while let Some(&Reverse((_, watcher))) = queue.watchers.peek().filter(|next| next.0.0 <= queue.completed) {
            queue.watchers.pop();
            self.woken.push(watcher);
        }
        if queue.completed < queue.submitted() {
            return self.woken.push(id);
        }
        self.busy.remove(&id);
        if queue.closed {
            self.all.remove(&id);
        }
    }
}
