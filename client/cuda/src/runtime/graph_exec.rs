//! Executable graphs.

use simgpu::{CudaCode, Result};

use super::Call;
use super::graph::graphs;
use crate::abi::graph::{InstantiateParams, UpdateResult};
use crate::abi::{Out, check_flags, invalid};
use crate::exports::exports;
use crate::report::unsupported;
use crate::state::graph::{Exec, Mismatch};
use crate::state::{Gpus, lock};

exports![
    cudaGraphInstantiate,
    cudaGraphInstantiateWithFlags,
    cudaGraphInstantiateWithParams,
    cudaGraphExecDestroy,
    cudaGraphExecGetFlags,
    cudaGraphExecUpdate,
    cudaGraphUpload,
    cudaGraphLaunch,
    cudaGraphNodeGetEnabled,
    cudaGraphNodeSetEnabled,
];

const UPLOAD: u64 = 2;
const DEVICE_LAUNCH: u64 = 4;

pub fn with_exec<T>(handle: usize, use_it: impl FnOnce(&mut Exec) -> Result<T>) -> Result<T> {
    let exec = Gpus::get()?.execs.get(handle).map_err(|error| invalid(error.message))?;
    use_it(&mut lock(&exec))
}

pub fn cudaGraphInstantiate(_: Call, exec: Out<usize>, graph: usize, flags: u64) -> Result<()> {
    check_flags(flags.try_into().unwrap_or(u32::MAX), 0xf)?;
    if flags & DEVICE_LAUNCH != 0 {
        return Err(unsupported("launching a graph from a kernel"));
    }
    exec.set_with(|| {
        let made = Exec::new(&mut *graphs()?, graph, flags & !UPLOAD)?;
        Ok(Gpus::get()?.execs.insert(made.into()))
    })
}
pub use cudaGraphInstantiate as cudaGraphInstantiateWithFlags;

pub fn cudaGraphInstantiateWithParams(
    call: Call,
    exec: Out<usize>,
    graph: usize,
    params: Out<InstantiateParams>,
) -> Result<()> {
    let given = params.get()?;
    let outcome = cudaGraphInstantiate(call, exec, graph, given.flags);
    params.set(InstantiateParams { failed_node: 0, result: outcome.is_err().into(), ..given }).and(outcome)
}

pub fn cudaGraphExecDestroy(_: Call, exec: usize) -> Result<()> {
    Gpus::get()?.execs.remove(exec).map_err(|error| invalid(error.message))
}

pub fn cudaGraphExecGetFlags(_: Call, exec: usize, flags: Out<u64>) -> Result<()> {
    with_exec(exec, |exec| flags.set(exec.flags))
}

pub fn cudaGraphExecUpdate(_: Call, exec: usize, graph: usize, info: Out<UpdateResult>) -> Result<()> {
    const ERROR: u32 = 1;
    info.set(UpdateResult { result: ERROR, ..UpdateResult::default() })?;
    let Some(Mismatch { result, node }) = with_exec(exec, |exec| exec.update(&mut *graphs()?, graph))? else {
        return info.set(UpdateResult::default());
    };
    info.set(UpdateResult { result, node, dependency: 0 })?;
    Err(CudaCode::GraphExecUpdateFailure.error("the graph has another shape than the one that was instantiated"))
}

/// A graph's modules and memory are on their devices from the moment that its nodes are added.
pub fn cudaGraphUpload(call: Call, exec: usize, stream: usize) -> Result<()> {
    with_exec(exec, |_| call.stream(stream)?.stream.device().check())
}

pub fn cudaGraphLaunch(call: Call, exec: usize, stream: usize) -> Result<()> {
    let queue = call.stream(stream)?;
    with_exec(exec, |exec| Gpus::get()?.launch_graph(&queue.stream, exec))
}

pub fn cudaGraphNodeGetEnabled(_: Call, exec: usize, node: usize, enabled: Out<u32>) -> Result<()> {
    with_exec(exec, |exec| enabled.set((*exec.enabled(node)?).into()))
}

pub fn cudaGraphNodeSetEnabled(_: Call, exec: usize, node: usize, enabled: u32) -> Result<()> {
    with_exec(exec, |exec| exec.enabled(node).map(|flag| *flag = enabled != 0))
}
