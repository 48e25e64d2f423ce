//! Arrays, and texture and surface objects.
//!
//! An array is a plain device allocation, with no gaps between its rows. An object is the device address of a
//! [`simgpu::proto::texture`] descriptor, which kernels read. So the server knows nothing of either.

#![allow(non_snake_case, clippy::too_many_arguments, reason = "the names and arguments are CUDA's")]

pub mod array;
mod copy;
mod descriptor;
mod driver;
mod format;
pub mod object;
mod reference;
pub mod structs;

use simgpu::Result;
use simgpu::proto::v1::TextureLimits;

pub use self::array::Array;
use crate::abi::invalid;
use crate::exports::Export;
use crate::state::Context;

pub fn exports() -> impl Iterator<Item = &'static Export> {
    [array::EXPORTS, copy::EXPORTS, driver::EXPORTS, object::EXPORTS, reference::EXPORTS].into_iter().flatten()
}

/// Forgets what a reset has destroyed.
pub fn forget_device(ordinal: i32) {
    array::forget_device(ordinal);
    object::forget_device(ordinal);
}

fn limits(context: &Context) -> TextureLimits {
    context.device.properties().textures.unwrap_or_default()
}

/// Refuses sizes beyond the card's for this `kind` of thing. A card that lacks the kind has zeros.
fn check_sizes(kind: &str, sizes: &[usize], most: &[u32]) -> Result<()> {
    if sizes.iter().zip(most).all(|(&size, &most)| (1..=most as usize).contains(&size)) {
        return Ok(());
    }
    Err(invalid(format!("{kind} cannot measure {sizes:?}: this card's go from 1 to {:?}", &most[..sizes.len()])))
}
