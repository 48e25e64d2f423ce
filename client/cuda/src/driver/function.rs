//! Kernels' attributes, and the block size that fills a card best.

use std::collections::BTreeSet;
use std::ffi::{CString, c_char};
use std::sync::Mutex;

use simgpu::{CudaCode, Result};

use super::module;
use crate::abi::{Out, invalid};
use crate::exports::exports;
use crate::runtime::Call;
use crate::runtime::function::{cudaFuncGetAttributes, cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags};
use crate::state::{code, lock};

exports![
    cuFuncGetAttribute,
    cuFuncGetModule,
    cuFuncGetName,
    cuFuncIsLoaded,
    cuFuncLoad,
    cuOccupancyMaxPotentialBlockSize,
    cuOccupancyMaxPotentialBlockSizeWithFlags,
];

pub fn cuFuncGetAttribute(call: Call, value: Out<i32>, attribute: u32, function: usize) -> Result<()> {
    let all = Out::catch(|all| cudaFuncGetAttributes(call, all, function))?;
    value.set(match attribute {
        0 => all.max_threads_per_block as i32,
        1 => all.shared_bytes as i32,
        2 => all.constant_bytes as i32,
        3 => all.local_bytes as i32,
        4 => all.registers as i32,
        5 => all.ptx_version as i32,
        6 => all.binary_version as i32,
        7 => all.cache_mode_ca as i32,
        8 => all.max_dynamic_shared_bytes as i32,
        9 => all.preferred_carveout,
        // Clusters, and other features of later cards.
        10..=17 => 0,
        _ => return Err(invalid(format!("there is no function attribute {attribute}"))),
    })
}

pub fn cuFuncGetModule(_: Call, module: Out<usize>, function: usize) -> Result<()> {
    module.set(module::holding(function)?)
}

pub fn cuFuncGetName(_: Call, name: Out<*const c_char>, function: usize) -> Result<()> {
    /// The caller may keep each pointer.
    static NAMES: Mutex<BTreeSet<CString>> = Mutex::new(BTreeSet::new());
    let text = CString::new(code::symbol(function, CudaCode::InvalidResourceHandle)?.1).unwrap_or_default();
    let mut names = lock(&NAMES);
    names.insert(text.clone());
    name.set(names.get(&text).map(|kept| kept.as_ptr()).unwrap_or_default())
}

fn cuFuncLoad(call: Call, function: usize) -> Result<()> {
    call.function(function).map(drop)
}

fn cuFuncIsLoaded(call: Call, loaded: Out<u32>, function: usize) -> Result<()> {
    cuFuncLoad(call, function).and_then(|()| loaded.set(1))
}

/// Gives the dynamic shared memory that a block of some size needs.
type SharedBytes = Option<extern "C" fn(i32) -> usize>;

fn cuOccupancyMaxPotentialBlockSize(
    call: Call,
    grid: Out<u32>,
    block: Out<u32>,
    function: usize,
    shared_for: SharedBytes,
    shared: usize,
    limit: i32,
) -> Result<()> {
    cuOccupancyMaxPotentialBlockSizeWithFlags(call, grid, block, function, shared_for, shared, limit, 0)
}

/// The largest of the block sizes that keep the most threads resident, and the grid that fills the card with it.
fn cuOccupancyMaxPotentialBlockSizeWithFlags(
    call: Call,
    grid: Out<u32>,
    block: Out<u32>,
    function: usize,
    shared_for: SharedBytes,
    shared: usize,
    limit: i32,
    flags: u32,
) -> Result<()> {
    let card = call.context()?.device.properties();
    let most = call.function(function)?.kernel.info().max_threads_per_block;
    let most = match limit {
        0 => most,
        1.. => most.min(limit as u32),
        _ => return Err(invalid("the limit on the block's size is negative")),
    };
    let (mut best_blocks, mut best_threads) = (0, 0);
    for warps in (1..=most.div_ceil(card.warp_size)).rev() {
        let threads = most.min(warps * card.warp_size);
        let shared = shared_for.map_or(shared, |shared_for| shared_for(threads as i32));
        let blocks = Out::catch(|blocks| {
            cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
                call,
                blocks,
                function,
                threads as i32,
                shared,
                flags,
            )
        })?;
        if blocks * threads > best_blocks * best_threads {
            (best_blocks, best_threads) = (blocks, threads);
        }
    }
    grid.set(best_blocks * card.multiprocessors).and(block.set(best_threads))
}
