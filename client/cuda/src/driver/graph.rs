//! The functions for graphs whose arguments are not the runtime's.

use simgpu::Result;

use super::launch::with_arguments;
use super::volume::Volumes;
use crate::abi::graph::{KernelParams, UpdateResult};
use crate::abi::{In, Out};
use crate::current;
use crate::exports::exports;
use crate::runtime::{Call, graph_exec, graph_node, volume};
use crate::state::Gpus;
use crate::state::graph::Work;

exports![
    cuGraphAddKernelNode,
    cuGraphAddKernelNode_v2,
    cuGraphKernelNodeSetParams,
    cuGraphKernelNodeSetParams_v2,
    cuGraphExecKernelNodeSetParams,
    cuGraphExecKernelNodeSetParams_v2,
    cuGraphKernelNodeGetParams_v2,
    cuGraphAddMemcpyNode,
    cuGraphMemcpyNodeSetParams,
    cuGraphExecMemcpyNodeSetParams,
    cuGraphInstantiate,
    cuGraphInstantiate_v2,
    cuGraphExecUpdate,
];

/// `CUDA_KERNEL_NODE_PARAMS_v2`, which may name a library's kernel and a context in place of a function.
#[repr(C)]
pub struct KernelParams2 {
    pub first: KernelParams,
    pub kernel: usize,
    pub context: usize,
}

/// Gives `body` the parameters as the runtime takes them, with the arguments one by one.
fn unpacked(
    call: Call,
    params: &KernelParams,
    function: usize,
    body: impl FnOnce(In<KernelParams>) -> Result<()>,
) -> Result<()> {
    with_arguments(call, function, params.arguments, In(std::ptr::with_exposed_provenance(params.extra)), |arguments| {
        In::lend(&[KernelParams { function, arguments, extra: 0, ..*params }], body)
    })
}

/// Defines both versions of each function that takes a kernel node's parameters.
macro_rules! kernel_nodes {
    ($($first:ident, $second:ident => $runtime:ident($($name:ident: $type:ty),*);)*) => {$(
        fn $first(call: Call, $($name: $type,)* params: In<KernelParams>) -> Result<()> {
            let params = params.get()?;
            unpacked(call, params, params.function, |params| graph_node::$runtime(call, $($name,)* params))
        }

        fn $second(call: Call, $($name: $type,)* params: In<KernelParams2>) -> Result<()> {
            let KernelParams2 { first, kernel, context } = params.get()?;
            let (function, context) = if first.function == 0 { (*kernel, *context) } else { (first.function, 0) };
            current::within(current::or_current(context), || {
                unpacked(call, first, function, |params| graph_node::$runtime(call, $($name,)* params))
            })
        }
    )*};
}

kernel_nodes! {
    cuGraphAddKernelNode, cuGraphAddKernelNode_v2 =>
        cudaGraphAddKernelNode(node: Out<usize>, graph: usize, after: In<usize>, count: usize);
    cuGraphKernelNodeSetParams, cuGraphKernelNodeSetParams_v2 => cudaGraphKernelNodeSetParams(node: usize);
    cuGraphExecKernelNodeSetParams, cuGraphExecKernelNodeSetParams_v2 =>
        cudaGraphExecKernelNodeSetParams(exec: usize, node: usize);
}

fn cuGraphKernelNodeGetParams_v2(call: Call, node: usize, params: Out<KernelParams2>) -> Result<()> {
    graph_node::cudaGraphKernelNodeGetParams(call, node, Out(params.0.cast()))?;
    let first = In(params.0.cast_const().cast::<KernelParams>());
    let first = KernelParams { ..*first.get()? };
    params.set(KernelParams2 { kernel: first.function, context: current::handle(), first })
}

fn copy(copy: In<Volumes>) -> Result<Work> {
    Gpus::get()?.copy_node(volume::transfer(&copy.get()?.to_runtime()?)?, None)
}

/// The context that follows the parameters says nothing that their addresses do not.
fn cuGraphAddMemcpyNode(
    _: Call,
    node: Out<usize>,
    graph: usize,
    after: In<usize>,
    count: usize,
    params: In<Volumes>,
) -> Result<()> {
    graph_node::add(node, graph, after, count, copy(params)?)
}

fn cuGraphMemcpyNodeSetParams(_: Call, node: usize, params: In<Volumes>) -> Result<()> {
    graph_node::set(node, copy(params)?)
}

fn cuGraphExecMemcpyNodeSetParams(_: Call, exec: usize, node: usize, params: In<Volumes>) -> Result<()> {
    graph_node::update(exec, node, copy(params)?)
}

fn cuGraphInstantiate(
    call: Call,
    exec: Out<usize>,
    graph: usize,
    failed_node: Out<usize>,
    log: Out<u8>,
    room: usize,
) -> Result<()> {
    let outcome = graph_exec::cudaGraphInstantiate(call, exec, graph, 0);
    failed_node.offer(0);
    // The caller may decline the log.
    let _ = log.set_text(outcome.as_ref().err().map_or("", |error| &error.message), room);
    outcome
}
use cuGraphInstantiate as cuGraphInstantiate_v2;

fn cuGraphExecUpdate(call: Call, exec: usize, graph: usize, failed_node: Out<usize>, result: Out<u32>) -> Result<()> {
    let mut info = UpdateResult::default();
    let outcome = graph_exec::cudaGraphExecUpdate(call, exec, graph, Out(&raw mut info));
    failed_node.offer(info.node);
    result.set(info.result).and(outcome)
}
