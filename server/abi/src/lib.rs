//! What the compile process, the daemon and an engine agree on.
//!
//! Nothing here parses PTX or needs LLVM, so the daemon may depend on it.

mod artifact;
mod check;
mod fault;
mod host;
mod instruction;
mod module;
mod observe;
mod runtime;
mod timing;

pub use artifact::*;
pub use check::*;
pub use fault::*;
pub use host::*;
pub use instruction::*;
pub use module::*;
pub use observe::*;
pub use runtime::*;
pub use timing::*;

/// Threads in a warp, on every card.
pub const WARP: u32 = 32;

/// The numbers of a mask's lanes.
#[inline]
pub fn lanes_of(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// A size or an index in x, y and z.
pub type Dim3 = [u32; 3];

/// Generic addresses from here, for [`WINDOW_SIZE`] bytes, name the block's shared memory.
pub const SHARED_WINDOW: u64 = 0x0100_0000_0000;
/// Likewise for local memory.
pub const LOCAL_WINDOW: u64 = SHARED_WINDOW + WINDOW_SIZE;
/// A generic address up to this far below [`LOCAL_WINDOW`] has run off the start of a local array, and is blamed so.
pub const LOCAL_MARGIN: u64 = 1 << 28;
/// Like [`SHARED_WINDOW`], for the kernel's parameters.
pub const PARAM_WINDOW: u64 = LOCAL_WINDOW + WINDOW_SIZE;
/// The span of each window: offsets into one are 32 bits wide.
pub const WINDOW_SIZE: u64 = 1 << 32;

/// The value of a pointer to a module's function number `index`.
pub const fn function_address(index: u32) -> u64 {
    PARAM_WINDOW + WINDOW_SIZE + 16 * index as u64
}
