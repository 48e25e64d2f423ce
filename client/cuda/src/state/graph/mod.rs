//! Graphs. They live in this process alone: a launch queues the nodes on its stream, in an order that the edges allow.

mod capture;
mod exec;
mod objects;

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use simgpu::{Event, Launch, Result};

pub use self::capture::{CaptureInfo, CaptureMode, Captures};
pub use self::exec::{Exec, Mismatch};
pub use self::objects::{Objects, References};
use super::code::Function;
use super::copy::{Extent, Side, Transfer};
use super::handles;
use super::order::HostCall;
use super::pool::GraphMemory;
use crate::abi::invalid;
use crate::abi::volume::Memcpy3D;

/// What a node does.
#[derive(Clone)]
pub enum Work {
    Kernel(KernelWork),
    /// With the caller's own description, if it gave one.
    Copy(Transfer, Option<Box<Memcpy3D>>),
    Fill(Side, Extent, Vec<u8>),
    Host(HostCall),
    /// A graph that the node owns.
    Child(usize),
    Empty,
    /// An event, and its handle.
    Wait(usize, Arc<Event>),
    Record(usize, Arc<Event>),
    Alloc(Arc<GraphMemory>),
    Free(Arc<GraphMemory>),
}

#[derive(Clone)]
pub struct KernelWork {
    pub function: Arc<Function>,
    pub launch: Launch,
    pub params: Arc<[u8]>,
    /// The address of each argument in `params`, which a program may ask for.
    pub arguments: Arc<[usize]>,
    /// The launch attributes that have been set and that change no result, by their numbers.
    pub hints: BTreeMap<u32, [i32; 16]>,
}

impl Work {
    /// Its `cudaGraphNodeType`.
    pub fn kind(&self) -> u32 {
        match self {
            Self::Kernel(_) => 0,
            Self::Copy(..) => 1,
            Self::Fill(..) => 2,
            Self::Host(_) => 3,
            Self::Child(_) => 4,
            Self::Empty => 5,
            Self::Wait(..) => 6,
            Self::Record(..) => 7,
            Self::Alloc(_) => 10,
            Self::Free(_) => 11,
        }
    }

    fn is_memory(&self) -> bool {
        matches!(self, Self::Alloc(_) | Self::Free(_))
    }
}

#[derive(Clone)]
pub struct Node {
    pub work: Work,
    /// The nodes that it depends on.
    pub after: Vec<usize>,
    /// The node that it is a clone of, or zero.
    pub original: usize,
}

#[derive(Default)]
pub struct Graph {
    /// By handle, and so in the order in which they were added.
    pub nodes: BTreeMap<usize, Node>,
    pub objects: References,
    is_child: bool,
}

/// Every graph of the process.
#[derive(Default)]
pub struct Graphs {
    graphs: FxHashMap<usize, Graph>,
    /// The graph of each node.
    owners: FxHashMap<usize, usize>,
}

impl Graph {
    pub fn edges(&self) -> impl Iterator<Item = (usize, usize)> {
        self.nodes.iter().flat_map(|(&to, node)| node.after.iter().map(move |&from| (from, to)))
    }

    /// These nodes and all that they depend on.
    fn ancestors(&self, mut unvisited: Vec<usize>) -> FxHashSet<usize> {
        let mut found = FxHashSet::default();
        while let Some(node) = unvisited.pop() {
            unvisited.extend(self.nodes.get(&node).filter(|_| found.insert(node)).iter().flat_map(|node| &node.after));
        }
        found
    }

    pub fn check_members(&self, nodes: &[usize]) -> Result<()> {
        let stranger = nodes.iter().find(|node| !self.nodes.contains_key(node));
        stranger.map_or(Ok(()), |node| Err(invalid(format!("{node:#x} is no node of that graph"))))
    }
}

impl Graphs {
    pub fn create(&mut self) -> usize {
        let handle = handles::fresh();
        self.graphs.insert(handle, Graph::default());
        handle
    }

    pub fn graph(&mut self, handle: usize) -> Result<&mut Graph> {
        self.graphs
            .get_mut(&handle)
            .ok_or_else(|| invalid(format!("{handle:#x} is no graph, or it has been destroyed")))
    }

    pub fn owner(&self, node: usize) -> Result<usize> {
        self.owners
            .get(&node)
            .copied()
            .ok_or_else(|| invalid(format!("{node:#x} is no node, or it has been destroyed")))
    }

    pub fn node(&mut self, node: usize) -> Result<&mut Node> {
        Ok(self.graph(self.owner(node)?)?.nodes.get_mut(&node).expect("a node is in its owner"))
    }

    pub fn destroy(&mut self, handle: usize) -> Result<()> {
        if self.graph(handle)?.is_child {
            return Err(invalid("a child graph belongs to its node"));
        }
        self.remove(handle);
        Ok(())
    }

    fn remove(&mut self, handle: usize) {
        for (node, Node { work, .. }) in self.graphs.remove(&handle).unwrap_or_default().nodes {
            self.owners.remove(&node);
            self.discard(work);
        }
    }

    fn discard(&mut self, work: Work) {
        if let Work::Child(child) = work {
            self.remove(child);
        }
    }

    /// Gives a node a copy of its own of a child graph.
    fn adopt(&mut self, work: Work) -> Result<Work> {
        let Work::Child(graph) = work else { return Ok(work) };
        let child = self.clone_graph(graph)?;
        self.graph(child)?.is_child = true;
        Ok(Work::Child(child))
    }

    pub fn add(&mut self, graph: usize, after: &[usize], work: Work) -> Result<usize> {
        self.graph(graph)?.check_members(after)?;
        if after.iter().collect::<FxHashSet<_>>().len() < after.len() {
            return Err(invalid("a dependency is listed twice"));
        }
        let (work, node) = (self.adopt(work)?, handles::fresh());
        self.graph(graph)?.nodes.insert(node, Node { work, after: after.to_vec(), original: 0 });
        self.owners.insert(node, graph);
        Ok(node)
    }

    pub fn set(&mut self, node: usize, work: Work) -> Result<()> {
        let work = replacement(&self.node(node)?.work, work)?;
        let work = self.adopt(work)?;
        let old = std::mem::replace(&mut self.node(node)?.work, work);
        self.discard(old);
        Ok(())
    }

    pub fn destroy_node(&mut self, node: usize) -> Result<()> {
        let graph = self.without_memory(self.owner(node)?)?;
        graph.nodes.values_mut().for_each(|other| other.after.retain(|&dependency| dependency != node));
        let removed = graph.nodes.remove(&node).expect("a node is in its owner");
        self.owners.remove(&node);
        self.discard(removed.work);
        Ok(())
    }

    /// Adds edges, each from its first node to its second, or removes them. It changes all of them or none.
    pub fn change_edges(&mut self, graph: usize, edges: &[(usize, usize)], add: bool) -> Result<()> {
        let graph = if add { self.graph(graph)? } else { self.without_memory(graph)? };
        let mut seen = FxHashSet::default();
        for &(from, to) in edges {
            graph.check_members(&[from, to])?;
            if from == to || graph.nodes[&to].after.contains(&from) == add || !seen.insert((from, to)) {
                let verb = if add { "add" } else { "remove" };
                return Err(invalid(format!("cannot {verb} the edge from {from:#x} to {to:#x}")));
            }
        }
        for &(from, to) in edges {
            let after = &mut self.node(to)?.after;
            if add { after.push(from) } else { after.retain(|&other| other != from) }
        }
        Ok(())
    }

    pub fn clone_graph(&mut self, original: usize) -> Result<usize> {
        let original = self.without_memory(original)?;
        let (nodes, objects) = (original.nodes.clone(), original.objects.clone());
        let twins: FxHashMap<_, _> = nodes.keys().map(|&node| (node, handles::fresh())).collect();
        let clone = self.create();
        self.graph(clone)?.objects = objects;
        for (original, Node { work, after, .. }) in nodes {
            let node =
                Node { work: self.adopt(work)?, after: after.iter().map(|node| twins[node]).collect(), original };
            self.graph(clone)?.nodes.insert(twins[&original], node);
            self.owners.insert(twins[&original], clone);
        }
        Ok(clone)
    }

    fn without_memory(&mut self, handle: usize) -> Result<&mut Graph> {
        let graph = self.graph(handle)?;
        if graph.nodes.values().any(|node| node.work.is_memory()) {
            let why = "a graph that allocates or frees cannot be cloned or nested, and cannot lose nodes or edges";
            return Err(simgpu::CudaCode::NotSupported.error(why));
        }
        Ok(graph)
    }
}

/// What a node does once it has been given new parameters. A kernel keeps its attributes.
fn replacement(old: &Work, mut new: Work) -> Result<Work> {
    if old.kind() != new.kind() || old.is_memory() {
        return Err(invalid(format!("a node of type {} cannot take those parameters", old.kind())));
    }
    if let (Work::Kernel(old), Work::Kernel(new)) = (old, &mut new) {
        (new.launch.cooperative, new.hints) = (old.launch.cooperative, old.hints.clone());
    }
    Ok(new)
}
