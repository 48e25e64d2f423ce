//! Each kind of node: adding one, and reading and changing its parameters.

use simgpu::{Launch, Result};

use super::graph::{check_edges, graphs};
use super::graph_exec::with_exec;
use super::{Call, copy, pool, volume};
use crate::abi::graph::{AllocParams, EdgeData, KernelParams, MemsetParams, Tagged};
use crate::abi::pool::{Location, PoolProperties};
use crate::abi::volume::{Memcpy3D, Operand, PitchedPointer, Size3};
use crate::abi::{Dim3, In, Out, Pointer, invalid};
use crate::exports::exports;
use crate::report::unsupported;
use crate::state::Gpus;
use crate::state::copy::{Side, Transfer};
use crate::state::graph::Work;
use crate::state::order::HostCall;

/// For each way to describe a node, defines the functions that add one, that change one, and that change one in an
/// executable graph. Exports those, and the functions listed first.
macro_rules! nodes {
    ([$($other:ident),* $(,)?] $($add:ident, $set:ident, $update:ident: $make:ident($($name:ident: $type:ty),*);)*) => {
        exports![$($other,)* $($add, $set, $update,)*];
        $(
            pub fn $add(
                call: Call, node: Out<usize>, graph: usize, after: In<usize>, count: usize, $($name: $type),*
            ) -> Result<()> {
                add(node, graph, after, count, $make(call, $($name),*)?)
            }

            pub fn $set(call: Call, node: usize, $($name: $type),*) -> Result<()> {
                set(node, $make(call, $($name),*)?)
            }

            pub fn $update(call: Call, exec: usize, node: usize, $($name: $type),*) -> Result<()> {
                update(exec, node, $make(call, $($name),*)?)
            }
        )*
    };
}

nodes! {
    [
        cudaGraphAddEmptyNode,
        cudaGraphAddChildGraphNode,
        cudaGraphExecChildGraphNodeSetParams,
        cudaGraphAddMemAllocNode,
        cudaGraphAddMemFreeNode,
        cudaGraphAddNode,
        cudaGraphAddNode_v2,
        cudaGraphAddNode_abi12,
        cudaGraphNodeSetParams,
        cudaGraphExecNodeSetParams,
        cudaGraphKernelNodeGetParams,
        cudaGraphMemcpyNodeGetParams,
        cudaGraphMemsetNodeGetParams,
        cudaGraphHostNodeGetParams,
        cudaGraphChildGraphNodeGetGraph,
        cudaGraphEventRecordNodeGetEvent,
        cudaGraphEventWaitNodeGetEvent,
        cudaGraphMemAllocNodeGetParams,
        cudaGraphMemFreeNodeGetParams,
    ]
    cudaGraphAddKernelNode, cudaGraphKernelNodeSetParams, cudaGraphExecKernelNodeSetParams:
        kernel(params: In<KernelParams>);
    cudaGraphAddMemcpyNode, cudaGraphMemcpyNodeSetParams, cudaGraphExecMemcpyNodeSetParams:
        memcpy(params: In<Memcpy3D>);
    cudaGraphAddMemcpyNode1D, cudaGraphMemcpyNodeSetParams1D, cudaGraphExecMemcpyNodeSetParams1D:
        linear(to: Pointer, from: Pointer, bytes: usize, kind: u32);
    cudaGraphAddMemcpyNodeToSymbol, cudaGraphMemcpyNodeSetParamsToSymbol, cudaGraphExecMemcpyNodeSetParamsToSymbol:
        to_symbol(symbol: usize, from: Pointer, bytes: usize, offset: usize, kind: u32);
    cudaGraphAddMemcpyNodeFromSymbol, cudaGraphMemcpyNodeSetParamsFromSymbol,
    cudaGraphExecMemcpyNodeSetParamsFromSymbol:
        from_symbol(to: Pointer, symbol: usize, bytes: usize, offset: usize, kind: u32);
    cudaGraphAddMemsetNode, cudaGraphMemsetNodeSetParams, cudaGraphExecMemsetNodeSetParams:
        memset(params: In<MemsetParams>);
    cudaGraphAddHostNode, cudaGraphHostNodeSetParams, cudaGraphExecHostNodeSetParams:
        host(params: In<HostCall>);
    cudaGraphAddEventRecordNode, cudaGraphEventRecordNodeSetEvent, cudaGraphExecEventRecordNodeSetEvent:
        record(event: usize);
    cudaGraphAddEventWaitNode, cudaGraphEventWaitNodeSetEvent, cudaGraphExecEventWaitNodeSetEvent:
        wait(event: usize);
}

pub fn add(node: Out<usize>, graph: usize, after: In<usize>, count: usize, work: Work) -> Result<()> {
    node.set_with(|| graphs()?.add(graph, after.slice(count)?, work))
}

pub fn set(node: usize, work: Work) -> Result<()> {
    graphs()?.set(node, work)
}

pub fn update(exec: usize, node: usize, work: Work) -> Result<()> {
    with_exec(exec, |exec| exec.set(&mut *graphs()?, node, work))
}

/// Gives what `describe` makes of the node, which is `None` if it is of another kind.
fn get<T>(node: usize, into: Out<T>, describe: impl FnOnce(&Work) -> Option<T>) -> Result<()> {
    into.set(describe(&graphs()?.node(node)?.work).ok_or_else(|| invalid("the node is of another type"))?)
}

fn kernel(call: Call, params: In<KernelParams>) -> Result<Work> {
    let KernelParams { function, grid, block, shared_bytes, arguments, extra } = params.get()?;
    if *extra != 0 {
        return Err(unsupported("a kernel node with `extra` in place of `kernelParams`"));
    }
    let (function, launch) = (call.function(*function)?, Launch::new(grid.0, block.0).shared_bytes(*shared_bytes));
    Gpus::get()?.kernel_node(&function, launch, arguments.pack(function.kernel.info())?)
}

fn copy_node(transfer: Transfer, given: Option<Memcpy3D>) -> Result<Work> {
    if transfer.is_empty() {
        return Err(invalid("a node copies at least one byte"));
    }
    Gpus::get()?.copy_node(transfer, given)
}

fn memcpy(_: Call, params: In<Memcpy3D>) -> Result<Work> {
    copy_node(volume::transfer(params.get()?)?, Some(*params.get()?))
}

fn linear(_: Call, to: Pointer, from: Pointer, bytes: usize, kind: u32) -> Result<Work> {
    copy_node(copy::pitched((to, bytes), (from, bytes), (bytes, 1), kind)?, None)
}

fn to_symbol(call: Call, symbol: usize, from: Pointer, bytes: usize, offset: usize, kind: u32) -> Result<Work> {
    copy_node(copy::to_symbol(call, symbol, from, bytes, offset, kind)?, None)
}

fn from_symbol(call: Call, to: Pointer, symbol: usize, bytes: usize, offset: usize, kind: u32) -> Result<Work> {
    copy_node(copy::from_symbol(call, to, symbol, bytes, offset, kind)?, None)
}

fn memset(_: Call, params: In<MemsetParams>) -> Result<Work> {
    let &MemsetParams { address, pitch, value, element_bytes, width, height } = params.get()?;
    let row_bytes = width.saturating_mul(element_bytes as usize);
    let pitch = if height > 1 { pitch } else { row_bytes };
    if !matches!(element_bytes, 1 | 2 | 4) || !(address | pitch as u64).is_multiple_of(element_bytes.into()) {
        return Err(invalid("an element has 1, 2 or 4 bytes, and the address and the pitch are multiples of that"));
    }
    if width == 0 || height == 0 {
        return Err(invalid("a node sets at least one element"));
    }
    let to = Side { address, pitch, slice_rows: height, on_device: true };
    Gpus::get()?.fill_node(to, (row_bytes, height), &value.to_le_bytes()[..element_bytes as usize])
}

fn host(_: Call, params: In<HostCall>) -> Result<Work> {
    params.get()?.checked().map(Work::Host)
}

fn record(call: Call, event: usize) -> Result<Work> {
    Ok(Work::Record(event, call.event(event)?))
}

fn wait(call: Call, event: usize) -> Result<Work> {
    Ok(Work::Wait(event, call.event(event)?))
}

/// Also tells the caller the address.
fn alloc(params: Out<AllocParams>) -> Result<Work> {
    let given = params.get()?;
    let memory =
        Gpus::get()?.reserve_for_graph(pool::device(given.pool.location, given.pool.allocation_kind)?, given.bytes)?;
    params.set(AllocParams { address: memory.buffer.address(), ..given }).map(|()| Work::Alloc(memory))
}

fn free(address: u64) -> Result<Work> {
    Gpus::get()?.pools.graph_memory(address).map(Work::Free)
}

/// The node that a `cudaGraphNodeParams` describes.
fn tagged(call: Call, node: Out<Tagged<[u64; 2]>>) -> Result<Work> {
    let Tagged { kind, params: [first, second], .. } = node.get()?;
    let params = node.0.wrapping_byte_add(std::mem::offset_of!(Tagged<u64>, params));
    match kind {
        0 => kernel(call, In(params.cast())),
        // After its flags and its context.
        1 => memcpy(call, In(params.wrapping_byte_add(16).cast())),
        2 => memset(call, In(params.cast())),
        3 => host(call, In(params.cast())),
        4 if second as u32 == 0 => Ok(Work::Child(first as usize)),
        4 => Err(unsupported("moving a graph into a node")),
        5 => Ok(Work::Empty),
        6 => wait(call, first as usize),
        7 => record(call, first as usize),
        10 => alloc(Out(params.cast())),
        11 => free(first),
        _ => Err(unsupported(&format!("a graph node of type {kind}"))),
    }
}

pub fn cudaGraphAddEmptyNode(_: Call, node: Out<usize>, graph: usize, after: In<usize>, count: usize) -> Result<()> {
    add(node, graph, after, count, Work::Empty)
}

pub fn cudaGraphAddChildGraphNode(
    _: Call,
    node: Out<usize>,
    graph: usize,
    after: In<usize>,
    count: usize,
    child: usize,
) -> Result<()> {
    add(node, graph, after, count, Work::Child(child))
}

pub fn cudaGraphExecChildGraphNodeSetParams(_: Call, exec: usize, node: usize, child: usize) -> Result<()> {
    update(exec, node, Work::Child(child))
}

pub fn cudaGraphAddMemAllocNode(
    _: Call,
    node: Out<usize>,
    graph: usize,
    after: In<usize>,
    count: usize,
    params: Out<AllocParams>,
) -> Result<()> {
    add(node, graph, after, count, alloc(params)?)
}

pub fn cudaGraphAddMemFreeNode(
    _: Call,
    node: Out<usize>,
    graph: usize,
    after: In<usize>,
    count: usize,
    address: u64,
) -> Result<()> {
    add(node, graph, after, count, free(address)?)
}

pub fn cudaGraphAddNode(
    call: Call,
    node: Out<usize>,
    graph: usize,
    after: In<usize>,
    edges: In<EdgeData>,
    count: usize,
    params: Out<Tagged<[u64; 2]>>,
) -> Result<()> {
    check_edges(edges, count).and_then(|()| cudaGraphAddNode_abi12(call, node, graph, after, count, params))
}
pub use cudaGraphAddNode as cudaGraphAddNode_v2;

pub fn cudaGraphAddNode_abi12(
    call: Call,
    node: Out<usize>,
    graph: usize,
    after: In<usize>,
    count: usize,
    params: Out<Tagged<[u64; 2]>>,
) -> Result<()> {
    add(node, graph, after, count, tagged(call, params)?)
}

pub fn cudaGraphNodeSetParams(call: Call, node: usize, params: Out<Tagged<[u64; 2]>>) -> Result<()> {
    set(node, tagged(call, params)?)
}

pub fn cudaGraphExecNodeSetParams(call: Call, exec: usize, node: usize, params: Out<Tagged<[u64; 2]>>) -> Result<()> {
    update(exec, node, tagged(call, params)?)
}

pub fn cudaGraphKernelNodeGetParams(_: Call, node: usize, params: Out<KernelParams>) -> Result<()> {
    get(node, params, |work| {
        let Work::Kernel(kernel) = work else { return None };
        let (function, arguments) = (kernel.function.symbol, In(kernel.arguments.as_ptr().cast()));
        let Launch { grid, block, shared_bytes, .. } = kernel.launch;
        Some(KernelParams { function, grid: Dim3(grid.0), block: Dim3(block.0), shared_bytes, arguments, extra: 0 })
    })
}

pub fn cudaGraphMemcpyNodeGetParams(_: Call, node: usize, params: Out<Memcpy3D>) -> Result<()> {
    let describe = |&Transfer { to, from, extent: (width, rows), slices }: &Transfer| {
        let operand = |Side { address, pitch, slice_rows, .. }| Operand {
            pointer: PitchedPointer { address, pitch, width, height: slice_rows.max(rows) },
            ..Operand::default()
        };
        let kind = match (to.on_device, from.on_device) {
            (true, true) => copy::DEVICE_TO_DEVICE,
            (true, false) => copy::HOST_TO_DEVICE,
            (false, true) => copy::DEVICE_TO_HOST,
            (false, false) => copy::DEFAULT,
        };
        Memcpy3D { from: operand(from), to: operand(to), extent: Size3([width, rows, slices]), kind }
    };
    get(node, params, |work| {
        let Work::Copy(transfer, given) = work else { return None };
        Some(given.as_deref().copied().unwrap_or_else(|| describe(transfer)))
    })
}

pub fn cudaGraphMemsetNodeGetParams(_: Call, node: usize, params: Out<MemsetParams>) -> Result<()> {
    get(node, params, |work| {
        let &Work::Fill(Side { address, pitch, .. }, (row_bytes, height), ref pattern) = work else { return None };
        let value = pattern.iter().rfold(0, |value, &byte| value << 8 | u32::from(byte));
        let (element_bytes, width) = (pattern.len() as u32, row_bytes / pattern.len());
        Some(MemsetParams { address, pitch, value, element_bytes, width, height })
    })
}

pub fn cudaGraphHostNodeGetParams(_: Call, node: usize, params: Out<HostCall>) -> Result<()> {
    get(node, params, |work| if let Work::Host(call) = work { Some(*call) } else { None })
}

pub fn cudaGraphChildGraphNodeGetGraph(_: Call, node: usize, graph: Out<usize>) -> Result<()> {
    get(node, graph, |work| if let Work::Child(child) = work { Some(*child) } else { None })
}

pub fn cudaGraphEventRecordNodeGetEvent(_: Call, node: usize, event: Out<usize>) -> Result<()> {
    get(node, event, |work| if let Work::Record(handle, _) = work { Some(*handle) } else { None })
}

pub fn cudaGraphEventWaitNodeGetEvent(_: Call, node: usize, event: Out<usize>) -> Result<()> {
    get(node, event, |work| if let Work::Wait(handle, _) = work { Some(*handle) } else { None })
}

pub fn cudaGraphMemAllocNodeGetParams(_: Call, node: usize, params: Out<AllocParams>) -> Result<()> {
    get(node, params, |work| {
        let Work::Alloc(memory) = work else { return None };
        let location = Location::of_processor(memory.ordinal);
        let pool = PoolProperties { allocation_kind: PoolProperties::PINNED, location, ..PoolProperties::default() };
        Some(AllocParams { pool, access: [0; 2], bytes: memory.buffer.len(), address: memory.buffer.address() })
    })
}

pub fn cudaGraphMemFreeNodeGetParams(_: Call, node: usize, address: Out<u64>) -> Result<()> {
    get(node, address, |work| if let Work::Free(memory) = work { Some(memory.buffer.address()) } else { None })
}
