//! Which compute capability a program is told.

use std::env;
use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use simgpu::{CAPABILITY_VARIABLE, Capability, CudaCode, DeviceProperties, Result};

/// A program with no code of its own compiles for what it is told, and no current compiler targets less than this.
const FOR_COMPILERS: Capability = Capability::Fixed(7, 5);

static HAS_EMBEDDED_CODE: AtomicBool = AtomicBool::new(false);

pub fn note_embedded_code() {
    HAS_EMBEDDED_CODE.store(true, Relaxed);
}

/// The major and the minor number. The first answer stands, whatever libraries the program loads later.
pub fn reported(card: &DeviceProperties) -> Result<(u32, u32)> {
    static CHOSEN: LazyLock<Result<Capability>> =
        LazyLock::new(|| match env::var(CAPABILITY_VARIABLE).ok().filter(|text| !text.is_empty()) {
            Some(text) => text.parse().map_err(|error: simgpu::Error| {
                CudaCode::InitializationError.error(format!("{CAPABILITY_VARIABLE}: {}", error.message))
            }),
            None if HAS_EMBEDDED_CODE.load(Relaxed) => Ok(Capability::Native),
            None => Ok(FOR_COMPILERS),
        });
    Ok(match CHOSEN.clone()? {
        Capability::Native => (card.compute_major, card.compute_minor),
        Capability::Fixed(major, minor) => (major, minor),
    })
}
