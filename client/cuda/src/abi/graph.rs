//! The parameters of graphs' nodes.

use super::pool::PoolProperties;
use super::{Arguments, Dim3};

/// `cudaKernelNodeParams`.
#[repr(C)]
pub struct KernelParams {
    pub function: usize,
    pub grid: Dim3,
    pub block: Dim3,
    pub shared_bytes: u32,
    pub arguments: Arguments,
    pub extra: usize,
}

/// `cudaMemsetParams`.
#[repr(C)]
pub struct MemsetParams {
    pub address: u64,
    pub pitch: usize,
    pub value: u32,
    pub element_bytes: u32,
    pub width: usize,
    pub height: usize,
}

/// `cudaMemAllocNodeParams`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct AllocParams {
    pub pool: PoolProperties,
    /// Which other devices may use it, and how many those are. Every device can.
    pub access: [usize; 2],
    pub bytes: usize,
    pub address: u64,
}

/// The start of `cudaGraphNodeParams`, whose union holds the parameters for its kind.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Tagged<T> {
    pub kind: u32,
    reserved: [u32; 3],
    pub params: T,
}

/// `cudaGraphInstantiateParams`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct InstantiateParams {
    pub flags: u64,
    pub upload_stream: usize,
    pub failed_node: usize,
    pub result: u32,
}

/// `cudaGraphExecUpdateResultInfo`.
#[derive(Default)]
#[repr(C)]
pub struct UpdateResult {
    pub result: u32,
    pub node: usize,
    pub dependency: usize,
}

/// `cudaGraphEdgeData`, which is zero for an ordinary edge.
pub type EdgeData = [u8; 8];
