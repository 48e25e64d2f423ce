//! Generates LLVM IR from a plan. A vector of threads is an LLVM vector, and a mask says which of them are active.

mod arithmetic;
mod atomic;
mod bounds;
mod entry;
mod flow;
mod helper;
mod inst;
mod lanes;
mod masks;
mod memory;
mod observe;
mod places;
mod prefetch;
mod rounding;
mod rows;
mod scattered;
mod serial;
mod slots;
mod transpose;
mod value;
mod warp;

use std::cell::RefCell;

pub use entry::{function_name, kernel};
use rustc_hash::FxHashMap;
use simgpu_abi::Site;
use simgpu_ir::Loc;
use simgpu_ir::opt::Plan;

use crate::llvm::{Builder, Val};

/// The state of generating one function. Its methods are spread over this module's files, by subject.
struct Emitter<'a> {
    b: &'a Builder<'a>,
    plan: &'a Plan,
    avx512: bool,
    /// Leave out the paths that exist only for speed.
    quick: bool,
    sites: &'a mut Vec<Site>,
    /// The function through which the helper is called, and the place for its arguments.
    trampoline: Val,
    request: Val,
    context: Val,
    shared: Val,
    local: Val,
    slots: slots::Slots,
    block_x: Val,
    /// The vector's index in its block, and the position of its first lane.
    vector: Val,
    position: Val,
    /// The lane of the vector that is running alone, or zero.
    lane: Val,
    lanes: u32,
    row_lanes: u32,
    /// Never empty.
    mask: Val,
    /// The integers that masks were made from.
    mask_sources: &'a RefCell<FxHashMap<Val, Val>>,
    /// Whether the code is in a loop of its region.
    looping: bool,
    loc: Loc,
    /// Where the fields of the current instruction came from, if it is a record.
    field_locs: &'a [Loc],
}
