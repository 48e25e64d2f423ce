//! Executable graphs: their instantiation, their updates and their launches.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use simgpu::{Event, Op, Result, Stream, StreamOptions};

use super::{Graphs, References, Work, replacement};
use crate::abi::invalid;
use crate::state::Gpus;
use crate::state::copy::Timing;

pub struct Exec {
    pub flags: u64,
    plan: Plan,
    /// The handle of the stream that it was last launched on, and the end of that launch.
    last_launch: Option<(u64, Event)>,
}

/// A snapshot of a graph.
struct Plan {
    /// In the order in which their nodes were added.
    steps: Vec<Step>,
    /// Indices of `steps`, each after those that it depends on.
    order: Vec<usize>,
    objects: References,
}

struct Step {
    node: usize,
    after: Vec<usize>,
    work: Work,
    child: Option<Plan>,
    enabled: bool,
}

/// Why a graph cannot update an executable one: a `cudaGraphExecUpdateResult`, and the node that differs.
pub struct Mismatch {
    pub result: u32,
    pub node: usize,
}

impl Plan {
    fn new(graphs: &mut Graphs, graph: usize) -> Result<Self> {
        let graph = graphs.graph(graph)?;
        let (nodes, objects) = (graph.nodes.clone(), graph.objects.clone());
        let handles: Vec<_> = nodes.keys().copied().collect();
        let step = |(node, super::Node { work, after, .. })| {
            let mut after: Vec<_> = after.iter().filter_map(|node| handles.binary_search(node).ok()).collect();
            after.sort_unstable();
            Ok(Step { node, after, child: Self::of_child(graphs, &work)?, work, enabled: true })
        };
        let steps = nodes.into_iter().map(step).collect::<Result<Vec<_>>>()?;
        let order = sort(&steps).ok_or_else(|| invalid("the graph has a cycle"))?;
        Ok(Self { steps, order, objects })
    }

    fn of_child(graphs: &mut Graphs, work: &Work) -> Result<Option<Self>> {
        if let Work::Child(child) = work { Self::new(graphs, *child).map(Some) } else { Ok(None) }
    }

    /// The step of a node of this graph or of one inside it.
    fn step(&mut self, node: usize) -> Option<&mut Step> {
        match self.steps.binary_search_by_key(&node, |step| step.node) {
            Ok(index) => Some(&mut self.steps[index]),
            Err(_) => self.steps.iter_mut().find_map(|step| step.child.as_mut()?.step(node)),
        }
    }

    fn mismatch(&self, new: &Plan) -> Option<Mismatch> {
        const TOPOLOGY: u32 = 2;
        const NODE_TYPE: u32 = 3;
        if self.steps.len() != new.steps.len() {
            return Some(Mismatch { result: TOPOLOGY, node: 0 });
        }
        self.steps.iter().zip(&new.steps).find_map(|(old, new)| match old.child.as_ref().zip(new.child.as_ref()) {
            _ if old.after != new.after => Some(Mismatch { result: TOPOLOGY, node: new.node }),
            _ if old.work.kind() != new.work.kind() => Some(Mismatch { result: NODE_TYPE, node: new.node }),
            children => children.and_then(|(old, new)| old.mismatch(new)),
        })
    }

    /// Takes the parameters of a plan of the same shape. The steps keep their nodes, and stay enabled or not.
    fn update(&mut self, new: Plan) {
        self.objects = new.objects;
        self.steps.iter_mut().zip(new.steps).for_each(|(step, new)| step.update(new.work, new.child));
    }
}

impl Step {
    fn update(&mut self, work: Work, child: Option<Plan>) {
        self.work = work;
        if let Some((old, new)) = self.child.as_mut().zip(child) {
            old.update(new);
        }
    }
}

/// The order that is closest to that in which the nodes were added, unless there is a cycle.
fn sort(steps: &[Step]) -> Option<Vec<usize>> {
    let mut waiting: Vec<_> = steps.iter().map(|step| step.after.len()).collect();
    let mut followers = vec![Vec::new(); steps.len()];
    for (index, step) in steps.iter().enumerate() {
        step.after.iter().for_each(|&earlier| followers[earlier].push(index));
    }
    let mut ready: BinaryHeap<_> = (0..steps.len()).filter(|&index| waiting[index] == 0).map(Reverse).collect();
    let mut order = Vec::new();
    while let Some(Reverse(index)) = ready.pop() {
        order.push(index);
        for &follower in &followers[index] {
            waiting[follower] -= 1;
            ready.extend((waiting[follower] == 0).then_some(Reverse(follower)));
        }
    }
    (order.len() == steps.len()).then_some(order)
}

impl Exec {
    /// `cudaGraphInstantiateFlagAutoFreeOnLaunch`.
    const AUTO_FREE: u64 = 1;

    pub fn new(graphs: &mut Graphs, graph: usize, flags: u64) -> Result<Self> {
        Ok(Self { flags, plan: Plan::new(graphs, graph)?, last_launch: None })
    }

    fn step(&mut self, node: usize) -> Result<&mut Step> {
        self.plan.step(node).ok_or_else(|| invalid(format!("{node:#x} is no node of the graph that was instantiated")))
    }

    pub fn set(&mut self, graphs: &mut Graphs, node: usize, work: Work) -> Result<()> {
        let (step, child) = (self.step(node)?, Plan::of_child(graphs, &work)?);
        let work = replacement(&step.work, work)?;
        if step.child.as_ref().zip(child.as_ref()).is_some_and(|(old, new)| old.mismatch(new).is_some()) {
            return Err(invalid("the new child graph has another shape"));
        }
        step.update(work, child);
        Ok(())
    }

    pub fn enabled(&mut self, node: usize) -> Result<&mut bool> {
        let step = self.step(node)?;
        match step.work {
            Work::Kernel(_) | Work::Copy(..) | Work::Fill(..) => Ok(&mut step.enabled),
            _ => Err(invalid("only kernels, copies and memsets can be disabled")),
        }
    }

    /// Takes the parameters of `graph`, unless that has another shape.
    pub fn update(&mut self, graphs: &mut Graphs, graph: usize) -> Result<Option<Mismatch>> {
        let new = Plan::new(graphs, graph)?;
        Ok(self.plan.mismatch(&new).or_else(|| {
            self.plan.update(new);
            None
        }))
    }
}

impl Gpus {
    pub fn launch_graph(&'static self, stream: &Stream, exec: &mut Exec) -> Result<()> {
        self.captures.refuse(stream, "launch a graph on")?;
        let unfreed = |step: &Step| matches!(&step.work, Work::Alloc(memory) if self.pools.is_allocated(memory));
        if exec.flags & Exec::AUTO_FREE == 0 && exec.plan.steps.iter().any(unfreed) {
            return Err(invalid("memory that the graph's last launch allocated has not been freed"));
        }
        // Launches of one graph follow one another, whatever their streams.
        let end = match exec.last_launch.take() {
            Some((last, end)) if last == stream.handle() && end.device() == stream.device() => end,
            last => {
                // The wait fails if the event's device has been reset, and then there is nothing to wait for.
                last.inspect(|(_, end)| _ = stream.wait_for(end).wait());
                stream.device().create_event(false).wait()?
            }
        };
        self.push_changes()?;
        self.run_plan(stream, &exec.plan)?;
        stream.record(&end).wait()?;
        exec.last_launch = Some((stream.handle(), end));
        self.block_if_asked(stream)
    }

    fn run_plan(&'static self, stream: &Stream, plan: &Plan) -> Result<()> {
        for step in plan.order.iter().map(|&index| &plan.steps[index]).filter(|step| step.enabled) {
            let device = match &step.work {
                Work::Kernel(kernel) => kernel.function.kernel.module().device(),
                Work::Record(_, event) => event.device(),
                _ => stream.device(),
            };
            if device == stream.device() {
                self.run_step(stream, step)?;
            } else {
                let side = device.create_stream(StreamOptions { non_blocking: true, priority: 0 }).wait()?;
                follow(&side, stream)?;
                self.run_step(&side, step)?;
                follow(stream, &side)?;
            }
        }
        if plan.objects.is_empty() {
            return Ok(());
        }
        let in_use = plan.objects.clone();
        stream.call(move |_| drop(in_use)).wait()
    }

    fn run_step(&'static self, stream: &Stream, step: &Step) -> Result<()> {
        match &step.work {
            Work::Kernel(work) => stream.launch_packed(&work.function.kernel, work.launch, work.params.to_vec()).wait(),
            Work::Copy(transfer, _) => self.run_transfer(stream, *transfer, Timing::InGraph),
            Work::Fill(to, extent, pattern) => self.run_fill(stream, *to, *extent, pattern),
            Work::Host(call) => self.queue_host_call(stream, *call),
            Work::Child(_) | Work::Empty => step.child.iter().try_for_each(|child| self.run_plan(stream, child)),
            Work::Wait(_, event) => stream.wait_for(event).wait(),
            Work::Record(_, event) => stream.record(event).wait(),
            Work::Alloc(memory) => {
                self.pools.alloc_in_graph(memory);
                Ok(())
            }
            Work::Free(memory) => self.pools.free_in_graph(memory.buffer.address()),
        }
    }
}

/// Makes the later work of `follower` wait for the work now on `leader`.
fn follow(follower: &Stream, leader: &Stream) -> Result<()> {
    let event = leader.device().create_event(false).wait()?;
    leader.record(&event).wait()?;
    follower.wait_for(&event).wait()
}
