//! Capturing a stream's work as a graph.

use simgpu::Result;

use super::Call;
use super::graph::check_edges;
use crate::abi::graph::EdgeData;
use crate::abi::{In, Out, check_flags};
use crate::exports::exports;
use crate::state::Gpus;
use crate::state::graph::{CaptureInfo, CaptureMode};

exports![
    cudaStreamBeginCapture,
    cudaStreamBeginCaptureToGraph,
    cudaStreamEndCapture,
    cudaStreamIsCapturing,
    cudaStreamGetCaptureInfo,
    cudaStreamGetCaptureInfo_abi12,
    cudaStreamGetCaptureInfo_v2,
    cudaStreamGetCaptureInfo_v3,
    cudaStreamUpdateCaptureDependencies,
    cudaStreamUpdateCaptureDependencies_abi12,
    cudaStreamUpdateCaptureDependencies_v2,
    cudaThreadExchangeStreamCaptureMode,
];

pub fn cudaStreamBeginCapture(call: Call, stream: usize, mode: u32) -> Result<()> {
    let queue = call.stream(stream)?;
    Gpus::get()?.begin_capture(&queue, CaptureMode::new(mode)?, None)
}

pub fn cudaStreamBeginCaptureToGraph(
    call: Call,
    stream: usize,
    graph: usize,
    after: In<usize>,
    edges: In<EdgeData>,
    count: usize,
    mode: u32,
) -> Result<()> {
    check_edges(edges, count)?;
    let queue = call.stream(stream)?;
    Gpus::get()?.begin_capture(&queue, CaptureMode::new(mode)?, Some((graph, after.slice(count)?)))
}

pub fn cudaStreamEndCapture(call: Call, stream: usize, graph: Out<usize>) -> Result<()> {
    graph.offer(0);
    let queue = call.stream(stream)?;
    Gpus::get()?.end_capture(&queue.stream).map(|captured| graph.offer(captured))
}

pub fn cudaStreamIsCapturing(call: Call, stream: usize, status: Out<u32>) -> Result<()> {
    cudaStreamGetCaptureInfo_abi12(call, stream, status, Out::declined())
}

pub fn cudaStreamGetCaptureInfo(
    call: Call,
    stream: usize,
    status: Out<u32>,
    id: Out<u64>,
    graph: Out<usize>,
    tips: Out<usize>,
    edges: Out<usize>,
    count: Out<usize>,
) -> Result<()> {
    let queue = call.stream(stream)?;
    let info = Gpus::get()?.captures.info(&queue.stream)?;
    status.set(info.as_ref().map_or(0, |info| 1 + u32::from(info.invalidated)))?;
    if let Some(info @ CaptureInfo { invalidated: false, .. }) = info {
        id.offer(info.id);
        graph.offer(info.graph);
        tips.offer(info.tips);
        edges.offer(info.edges);
        count.offer(info.count);
    }
    Ok(())
}
pub use cudaStreamGetCaptureInfo as cudaStreamGetCaptureInfo_v3;

pub fn cudaStreamGetCaptureInfo_v2(
    call: Call,
    stream: usize,
    status: Out<u32>,
    id: Out<u64>,
    graph: Out<usize>,
    tips: Out<usize>,
    count: Out<usize>,
) -> Result<()> {
    cudaStreamGetCaptureInfo(call, stream, status, id, graph, tips, Out::declined(), count)
}

pub fn cudaStreamGetCaptureInfo_abi12(call: Call, stream: usize, status: Out<u32>, id: Out<u64>) -> Result<()> {
    cudaStreamGetCaptureInfo_v2(call, stream, status, id, Out::declined(), Out::declined(), Out::declined())
}

pub fn cudaStreamUpdateCaptureDependencies(
    call: Call,
    stream: usize,
    nodes: In<usize>,
    edges: In<EdgeData>,
    count: usize,
    flags: u32,
) -> Result<()> {
    check_edges(edges, count)?;
    cudaStreamUpdateCaptureDependencies_abi12(call, stream, nodes, count, flags)
}
pub use cudaStreamUpdateCaptureDependencies as cudaStreamUpdateCaptureDependencies_v2;

pub fn cudaStreamUpdateCaptureDependencies_abi12(
    call: Call,
    stream: usize,
    nodes: In<usize>,
    count: usize,
    flags: u32,
) -> Result<()> {
    const REPLACE: u32 = 1;
    check_flags(flags, REPLACE)?;
    let queue = call.stream(stream)?;
    Gpus::get()?.update_capture(&queue.stream, nodes.slice(count)?.to_vec(), flags == REPLACE)
}

pub fn cudaThreadExchangeStreamCaptureMode(_: Call, mode: Out<u32>) -> Result<()> {
    mode.set(CaptureMode::new(mode.get()?)?.exchange() as u32)
}
