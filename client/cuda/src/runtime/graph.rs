//! Graphs, their edges, and the objects that they keep alive.

use std::ffi::{c_char, c_void};
use std::fmt::Write;
use std::sync::MutexGuard;

use simgpu::{CudaCode, Result};

use super::Call;
use crate::abi::graph::EdgeData;
use crate::abi::{In, Out, check_flags, invalid};
use crate::exports::exports;
use crate::report::unsupported;
use crate::state::graph::{Graphs, Work};
use crate::state::order::HostCall;
use crate::state::{Gpus, lock};

exports![
    cudaGraphCreate,
    cudaGraphDestroy,
    cudaGraphClone,
    cudaGraphNodeFindInClone,
    cudaGraphDestroyNode,
    cudaGraphNodeGetType,
    cudaGraphNodeGetContainingGraph,
    cudaGraphGetNodes,
    cudaGraphGetRootNodes,
    cudaGraphGetEdges,
    cudaGraphGetEdges_v2,
    cudaGraphGetEdges_abi12,
    cudaGraphNodeGetDependencies,
    cudaGraphNodeGetDependencies_v2,
    cudaGraphNodeGetDependencies_abi12,
    cudaGraphNodeGetDependentNodes,
    cudaGraphNodeGetDependentNodes_v2,
    cudaGraphNodeGetDependentNodes_abi12,
    cudaGraphAddDependencies,
    cudaGraphAddDependencies_v2,
    cudaGraphAddDependencies_abi12,
    cudaGraphRemoveDependencies,
    cudaGraphRemoveDependencies_v2,
    cudaGraphRemoveDependencies_abi12,
    cudaGraphDebugDotPrint,
    cudaUserObjectCreate,
    cudaUserObjectRetain,
    cudaUserObjectRelease,
    cudaGraphRetainUserObject,
    cudaGraphReleaseUserObject,
];

// CUDA 12's names for the forms that take the data of edges, which in CUDA 13 are the only ones.
pub use self::{
    cudaGraphAddDependencies as cudaGraphAddDependencies_v2, cudaGraphGetEdges as cudaGraphGetEdges_v2,
    cudaGraphNodeGetDependencies as cudaGraphNodeGetDependencies_v2,
    cudaGraphNodeGetDependentNodes as cudaGraphNodeGetDependentNodes_v2,
    cudaGraphRemoveDependencies as cudaGraphRemoveDependencies_v2,
};

pub fn graphs() -> Result<MutexGuard<'static, Graphs>> {
    Ok(lock(&Gpus::get()?.graphs))
}

/// Refuses edges other than ordinary ones.
pub fn check_edges(edges: In<EdgeData>, count: usize) -> Result<()> {
    let ordinary = edges.is_null() || edges.slice(count)?.iter().all(|edge| *edge == EdgeData::default());
    if ordinary { Ok(()) } else { Err(unsupported("an edge with ports or of the programmatic type")) }
}

/// Gives the length of a list if the caller passed no room for it, and otherwise as much as fits, padded with nulls.
fn list<const N: usize>(
    rows: &[[usize; N]],
    columns: [Out<usize>; N],
    edges: Out<EdgeData>,
    count: Out<usize>,
) -> Result<()> {
    if columns.iter().all(Out::is_null) {
        return count.set(rows.len());
    }
    let room = count.get()?;
    for index in 0..room {
        let row = rows.get(index).unwrap_or(&[0; N]);
        columns.iter().zip(row).try_for_each(|(column, &node)| column.at(index).set(node))?;
        edges.at(index).offer(EdgeData::default());
    }
    count.set(room.min(rows.len()))
}

pub fn cudaGraphCreate(_: Call, graph: Out<usize>, flags: u32) -> Result<()> {
    check_flags(flags, 0)?;
    graph.set_with(|| Ok(graphs()?.create()))
}

pub fn cudaGraphDestroy(_: Call, graph: usize) -> Result<()> {
    graphs()?.destroy(graph)
}

pub fn cudaGraphClone(_: Call, clone: Out<usize>, graph: usize) -> Result<()> {
    clone.set_with(|| graphs()?.clone_graph(graph))
}

pub fn cudaGraphNodeFindInClone(_: Call, found: Out<usize>, original: usize, clone: usize) -> Result<()> {
    let mut graphs = graphs()?;
    graphs.owner(original)?;
    let twin = graphs.graph(clone)?.nodes.iter().find(|(_, node)| node.original == original);
    found.set(*twin.ok_or_else(|| invalid("the graph holds no clone of that node"))?.0)
}

pub fn cudaGraphDestroyNode(_: Call, node: usize) -> Result<()> {
    graphs()?.destroy_node(node)
}

pub fn cudaGraphNodeGetType(_: Call, node: usize, kind: Out<u32>) -> Result<()> {
    kind.set(graphs()?.node(node)?.work.kind())
}

pub fn cudaGraphNodeGetContainingGraph(_: Call, node: usize, graph: Out<usize>) -> Result<()> {
    graph.set(graphs()?.owner(node)?)
}

pub fn cudaGraphGetNodes(_: Call, graph: usize, nodes: Out<usize>, count: Out<usize>) -> Result<()> {
    let all: Vec<_> = graphs()?.graph(graph)?.nodes.keys().map(|&node| [node]).collect();
    list(&all, [nodes], Out::declined(), count)
}

pub fn cudaGraphGetRootNodes(_: Call, graph: usize, nodes: Out<usize>, count: Out<usize>) -> Result<()> {
    let roots: Vec<_> = graphs()?
        .graph(graph)?
        .nodes
        .iter()
        .filter(|(_, node)| node.after.is_empty())
        .map(|(&node, _)| [node])
        .collect();
    list(&roots, [nodes], Out::declined(), count)
}

pub fn cudaGraphGetEdges(
    _: Call,
    graph: usize,
    from: Out<usize>,
    to: Out<usize>,
    edges: Out<EdgeData>,
    count: Out<usize>,
) -> Result<()> {
    let all: Vec<_> = graphs()?.graph(graph)?.edges().map(Into::into).collect();
    list(&all, [from, to], edges, count)
}

pub fn cudaGraphGetEdges_abi12(
    call: Call,
    graph: usize,
    from: Out<usize>,
    to: Out<usize>,
    count: Out<usize>,
) -> Result<()> {
    cudaGraphGetEdges(call, graph, from, to, Out::declined(), count)
}

pub fn cudaGraphNodeGetDependencies(
    _: Call,
    node: usize,
    nodes: Out<usize>,
    edges: Out<EdgeData>,
    count: Out<usize>,
) -> Result<()> {
    list(graphs()?.node(node)?.after.as_chunks().0, [nodes], edges, count)
}

pub fn cudaGraphNodeGetDependencies_abi12(call: Call, node: usize, nodes: Out<usize>, count: Out<usize>) -> Result<()> {
    cudaGraphNodeGetDependencies(call, node, nodes, Out::declined(), count)
}

pub fn cudaGraphNodeGetDependentNodes(
    _: Call,
    node: usize,
    nodes: Out<usize>,
    edges: Out<EdgeData>,
    count: Out<usize>,
) -> Result<()> {
    let mut graphs = graphs()?;
    let owner = graphs.owner(node)?;
    let followers: Vec<_> =
        graphs.graph(owner)?.edges().filter(|&(from, _)| from == node).map(|(_, to)| [to]).collect();
    list(&followers, [nodes], edges, count)
}

pub fn cudaGraphNodeGetDependentNodes_abi12(
    call: Call,
    node: usize,
    nodes: Out<usize>,
    count: Out<usize>,
) -> Result<()> {
    cudaGraphNodeGetDependentNodes(call, node, nodes, Out::declined(), count)
}

fn change_edges(graph: usize, from: In<usize>, to: In<usize>, count: usize, add: bool) -> Result<()> {
    let edges: Vec<_> = from.slice(count)?.iter().copied().zip(to.slice(count)?.iter().copied()).collect();
    graphs()?.change_edges(graph, &edges, add)
}

pub fn cudaGraphAddDependencies(
    _: Call,
    graph: usize,
    from: In<usize>,
    to: In<usize>,
    edges: In<EdgeData>,
    count: usize,
) -> Result<()> {
    check_edges(edges, count).and_then(|()| change_edges(graph, from, to, count, true))
}

pub fn cudaGraphAddDependencies_abi12(
    _: Call,
    graph: usize,
    from: In<usize>,
    to: In<usize>,
    count: usize,
) -> Result<()> {
    change_edges(graph, from, to, count, true)
}

pub fn cudaGraphRemoveDependencies(
    _: Call,
    graph: usize,
    from: In<usize>,
    to: In<usize>,
    edges: In<EdgeData>,
    count: usize,
) -> Result<()> {
    check_edges(edges, count).and_then(|()| change_edges(graph, from, to, count, false))
}

pub fn cudaGraphRemoveDependencies_abi12(
    _: Call,
    graph: usize,
    from: In<usize>,
    to: In<usize>,
    count: usize,
) -> Result<()> {
    change_edges(graph, from, to, count, false)
}

/// Writes the nodes and the edges. The flags ask for details that it leaves out.
pub fn cudaGraphDebugDotPrint(_: Call, graph: usize, path: In<c_char>, _flags: u32) -> Result<()> {
    let (mut dot, path) = ("digraph dot {\n".to_owned(), path.text()?);
    for (handle, node) in &graphs()?.graph(graph)?.nodes {
        let label = match &node.work {
            Work::Kernel(kernel) => &kernel.function.kernel.info().name,
            Work::Copy(..) => "MEMCPY",
            Work::Fill(..) => "MEMSET",
            Work::Host(_) => "HOST",
            Work::Child(_) => "GRAPH",
            Work::Empty => "EMPTY",
            Work::Wait(..) => "EVENT_WAIT",
            Work::Record(..) => "EVENT_RECORD",
            Work::Alloc(_) => "MEM_ALLOC",
            Work::Free(_) => "MEM_FREE",
        };
        let _ = writeln!(dot, "n{handle:x} [label={label:?}];");
        node.after.iter().for_each(|from| _ = writeln!(dot, "n{from:x} -> n{handle:x};"));
    }
    std::fs::write(&path, dot + "}\n")
        .map_err(|cause| CudaCode::OperatingSystem.error(format!("cannot write {path}: {cause}")))
}

fn references(count: u32) -> Result<u32> {
    if count as i32 > 0 { Ok(count) } else { Err(invalid(format!("{count} is not a number of references"))) }
}

pub fn cudaUserObjectCreate(
    _: Call,
    object: Out<usize>,
    data: usize,
    function: Option<extern "C" fn(*mut c_void)>,
    count: u32,
    flags: u32,
) -> Result<()> {
    const NO_DESTRUCTOR_SYNC: u32 = 1;
    if flags != NO_DESTRUCTOR_SYNC {
        return Err(invalid("a user object needs the flag cudaUserObjectNoDestructorSync"));
    }
    object
        .set_with(|| Ok(lock(&Gpus::get()?.objects).create(HostCall { function, data }.checked()?, references(count)?)))
}

pub fn cudaUserObjectRetain(_: Call, handle: usize, count: u32) -> Result<()> {
    let mut objects = lock(&Gpus::get()?.objects);
    let object = objects.get(handle)?;
    references(count).map(|count| objects.of_program.retain(handle, object, count))
}

pub fn cudaUserObjectRelease(_: Call, handle: usize, count: u32) -> Result<()> {
    lock(&Gpus::get()?.objects).of_program.release(handle, references(count)?)
}

pub fn cudaGraphRetainUserObject(call: Call, graph: usize, handle: usize, count: u32, flags: u32) -> Result<()> {
    const MOVE: u32 = 1;
    check_flags(flags, MOVE)?;
    let mut graphs = graphs()?;
    let (graph, object) = (graphs.graph(graph)?, lock(&Gpus::get()?.objects).get(handle)?);
    if flags == MOVE {
        cudaUserObjectRelease(call, handle, count)?;
    }
    references(count).map(|count| graph.objects.retain(handle, object, count))
}

pub fn cudaGraphReleaseUserObject(_: Call, graph: usize, handle: usize, count: u32) -> Result<()> {
    graphs()?.graph(graph)?.objects.release(handle, references(count)?)
}
