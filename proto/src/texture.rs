//! The descriptor that a texture or surface object is the device address of. A client writes it, and the code for
//! `tex`, `suld` and their kin reads it with ordinary checked loads, so a forged one can only fault.
//!
//! It is a row of records: the sampler's, the choice of level's, and then one for each mipmap level.

pub const RECORD_BYTES: usize = 32;
pub const SAMPLER_RECORD: usize = 0;
pub const CHOICE_RECORD: usize = 1;
pub const FIRST_LEVEL_RECORD: usize = 2;

/// A `.texref` or a `.surfref` is a module's variable with room for any descriptor.
pub const REFERENCE_BYTES: usize = (FIRST_LEVEL_RECORD + u32::BITS as usize) * RECORD_BYTES;

/// The name of that variable, which is one that PTX cannot give to another.
pub fn reference_variable(reference: &str) -> String {
    format!("reference {reference}")
}

/// Texels and their 32-bit words are numbered in 32 bits, so one level may have no more of either than this.
pub const MAX_INDEX: u64 = u32::MAX as u64;

/// A little-endian number in a record, aligned to its size.
#[derive(Clone, Copy)]
pub struct Field {
    pub offset: usize,
    pub bytes: usize,
}

const fn field(offset: usize, bytes: usize) -> Field {
    Field { offset, bytes }
}

/// A record that holds these values, and zeros elsewhere.
pub fn record(values: impl IntoIterator<Item = (Field, u64)>) -> [u8; RECORD_BYTES] {
    let mut record = [0; RECORD_BYTES];
    for (Field { offset, bytes }, value) in values {
        record[offset..][..bytes].copy_from_slice(&value.to_le_bytes()[..bytes]);
    }
    record
}

/// What a channel holds. The numbers are those of `cudaChannelFormatKind`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Signed = 0,
    Unsigned = 1,
    Float = 2,
}

/// What lies beyond an edge. The numbers are those of `cudaTextureAddressMode`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressMode {
    Wrap = 0,
    Clamp = 1,
    Mirror = 2,
    Border = 3,
}

/// The format of the texels, and how to sample them. A switch is 0 or 1.
pub mod sampler {
    use super::{Field, field};

    /// A [`super::Kind`].
    pub const KIND: Field = field(0, 1);
    /// 8, 16 or 32.
    pub const CHANNEL_BITS: Field = field(1, 1);
    /// 1, 2 or 4.
    pub const CHANNELS: Field = field(2, 1);
    /// Integers are read as floats in [0, 1] or [-1, 1].
    pub const NORMALISED_READS: Field = field(3, 1);
    pub const SRGB: Field = field(4, 1);
    pub const NORMALISED_COORDINATES: Field = field(5, 1);
    pub const LINEAR: Field = field(6, 1);
    pub const LEVELS: Field = field(7, 1);
    /// An [`super::AddressMode`] for each axis.
    pub const ADDRESS_MODES: [Field; 3] = [field(8, 1), field(9, 1), field(10, 1)];
    /// The bits that each channel reads as, beyond a border.
    pub const BORDER: [Field; 4] = [field(16, 4), field(20, 4), field(24, 4), field(28, 4)];
}

/// How a level of detail chooses among mipmap levels.
pub mod choice {
    use super::{Field, field};

    /// These three are floats. The bounds lie within the levels that there are.
    pub const BIAS: Field = field(0, 4);
    pub const LOWEST: Field = field(4, 4);
    pub const HIGHEST: Field = field(8, 4);
    /// Whether two levels are blended.
    pub const LINEAR: Field = field(12, 1);
}

/// Where one level's texels are.
pub mod level {
    use super::{Field, field};

    pub const ADDRESS: Field = field(0, 8);
    /// Width, height, and the number of slices, layers or faces. None is zero.
    pub const SIZES: [Field; 3] = [field(8, 4), field(12, 4), field(16, 4)];
    /// The texels from the start of one row to the next. Slices have no gaps between them.
    pub const PITCH: Field = field(20, 4);
    /// Zero unless it is layered. A cubemap's layer has six faces.
    pub const LAYERS: Field = field(24, 4);
}
