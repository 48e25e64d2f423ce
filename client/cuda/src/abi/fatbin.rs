//! Finds the extent of the fat binaries that a compiler embedded. The daemon reads what is inside.

#![allow(unsafe_code)]

use simgpu::proto::Bytes;
use simgpu::{CudaCode, Result};

use super::In;

pub const WRAPPER_MAGIC: u32 = 0x4662_43b1;
pub const MAGIC: u32 = 0xba55_ed50;
/// A wrapper of this version is a program linked with `-rdc=true`, whose PTX is in its units.
const LINKED: u32 = 2;

/// What `__cudaRegisterFatBinary` is given.
#[repr(C)]
pub struct Wrapper {
    magic: u32,
    version: u32,
    binary: *const Header,
    /// Null ends the list.
    units: *const *const Header,
}

#[repr(C, packed)]
pub struct Header {
    magic: u32,
    version: u16,
    header_bytes: u16,
    bytes: u64,
}

/// A registered wrapper. It and what it points to are constant, and stay mapped until it is unregistered.
pub struct Embedded(In<Wrapper>);

// SAFETY: it points only to constants.
unsafe impl Send for Embedded {}

impl Embedded {
    pub fn new(wrapper: In<Wrapper>) -> Self {
        Self(wrapper)
    }

    /// Copies the fat binaries that make up the module.
    pub fn images(&self) -> Result<Vec<Bytes>> {
        let wrapper = self.0.get()?;
        check_magic(wrapper.magic, WRAPPER_MAGIC)?;
        if wrapper.version != LINKED || wrapper.units.is_null() {
            return Ok(vec![image(wrapper.binary)?]);
        }
        // SAFETY: reading stops at the null that ends the list.
        (0..).map(|index| unsafe { *wrapper.units.add(index) }).take_while(|unit| !unit.is_null()).map(image).collect()
    }
}

pub fn image(start: *const Header) -> Result<Bytes> {
    let &Header { magic, header_bytes, bytes, .. } = In(start).get()?;
    check_magic(magic, MAGIC)?;
    Ok(Bytes::copy_from_slice(In(start.cast::<u8>()).slice(usize::from(header_bytes) + bytes as usize)?))
}

fn check_magic(found: u32, expected: u32) -> Result<()> {
    if found == expected {
        return Ok(());
    }
    Err(CudaCode::InvalidKernelImage
        .error("the program's device code is not a fat binary: build it with nvcc or clang"))
}
