//! The launch attributes of streams and of kernel nodes.

use simgpu::Result;

use super::Call;
use super::graph::graphs;
use crate::abi::{In, Out, invalid};
use crate::exports::exports;
use crate::report::unsupported;
use crate::state::graph::{KernelWork, Work};
use crate::state::lock;

exports![
    cudaStreamGetAttribute,
    cudaStreamSetAttribute,
    cudaStreamCopyAttributes,
    cudaGraphKernelNodeGetAttribute,
    cudaGraphKernelNodeSetAttribute,
    cudaGraphKernelNodeCopyAttributes,
];

/// `cudaLaunchAttributeValue`.
type Value = [i32; 16];

pub const COOPERATIVE: u32 = 2;
const PRIORITY: u32 = 8;

/// Accepts "ignore", and the attributes that only tune caches, scheduling or overlap.
pub fn hint(attribute: u32) -> Result<u32> {
    let known = [0, 1, 3, 6, PRIORITY, 9, 10, 14].contains(&attribute);
    if known { Ok(attribute) } else { Err(unsupported(&format!("launch attribute {attribute}"))) }
}

fn int(value: i32) -> Value {
    std::array::from_fn(|word| if word == 0 { value } else { 0 })
}

pub fn cudaStreamGetAttribute(call: Call, stream: usize, attribute: u32, value: Out<Value>) -> Result<()> {
    let queue = call.stream(stream)?;
    match hint(attribute)? {
        PRIORITY => value.set(int(queue.options.priority)),
        _ => value.set(lock(&queue.hints).get(&attribute).copied().unwrap_or_default()),
    }
}

pub fn cudaStreamSetAttribute(call: Call, stream: usize, attribute: u32, value: In<Value>) -> Result<()> {
    if hint(attribute)? == PRIORITY {
        return Err(unsupported("changing a stream's priority"));
    }
    lock(&call.stream(stream)?.hints).insert(attribute, *value.get()?);
    Ok(())
}

pub fn cudaStreamCopyAttributes(call: Call, to: usize, from: usize) -> Result<()> {
    let hints = lock(&call.stream(from)?.hints).clone();
    *lock(&call.stream(to)?.hints) = hints;
    Ok(())
}

fn with_kernel<T>(node: usize, use_it: impl FnOnce(&mut KernelWork) -> Result<T>) -> Result<T> {
    match &mut graphs()?.node(node)?.work {
        Work::Kernel(kernel) => use_it(kernel),
        _ => Err(invalid("the node is no kernel")),
    }
}

pub fn cudaGraphKernelNodeGetAttribute(_: Call, node: usize, attribute: u32, value: Out<Value>) -> Result<()> {
    with_kernel(node, |kernel| match attribute {
        COOPERATIVE => value.set(int(kernel.launch.cooperative.into())),
        _ => value.set(kernel.hints.get(&hint(attribute)?).copied().unwrap_or_default()),
    })
}

pub fn cudaGraphKernelNodeSetAttribute(_: Call, node: usize, attribute: u32, value: In<Value>) -> Result<()> {
    let value = *value.get()?;
    with_kernel(node, |kernel| match attribute {
        COOPERATIVE => {
            let launch = kernel.launch.cooperative(value[0] != 0);
            kernel.function.kernel.check(launch, &kernel.params).map(|()| kernel.launch = launch)
        }
        _ => hint(attribute).map(|attribute| _ = kernel.hints.insert(attribute, value)),
    })
}

pub fn cudaGraphKernelNodeCopyAttributes(_: Call, to: usize, from: usize) -> Result<()> {
    let attributes = with_kernel(from, |kernel| Ok((kernel.launch.cooperative, kernel.hints.clone())))?;
    with_kernel(to, |kernel| {
        (kernel.launch.cooperative, kernel.hints) = attributes;
        Ok(())
    })
}
