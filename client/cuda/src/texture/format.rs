//! The format of a texel, and the three ways in which CUDA spells one.

use simgpu::proto::texture::Kind::{self, Float, Signed, Unsigned};
use simgpu::{CudaCode, Result};

use crate::abi::{ChannelFormat, invalid};

#[derive(Clone, Copy, PartialEq)]
pub struct Format {
    pub kind: Kind,
    pub bits: u32,
    pub channels: u32,
    /// Its integers stand for fractions, whatever a texture's read mode.
    pub normalised: bool,
}

/// Each type of channel and its `CUarray_format`, in the order of `cudaResourceViewFormat`.
const PLAIN: [(Kind, u32, u32); 8] = [
    (Unsigned, 8, 0x01),
    (Signed, 8, 0x08),
    (Unsigned, 16, 0x02),
    (Signed, 16, 0x09),
    (Unsigned, 32, 0x03),
    (Signed, 32, 0x0a),
    (Float, 16, 0x10),
    (Float, 32, 0x20),
];
/// Both APIs number the normalised formats in this order, from these values.
const NORMALISED: [(Kind, u32); 4] = [(Unsigned, 8), (Unsigned, 16), (Signed, 8), (Signed, 16)];
const FIRST_NORMALISED_KIND: u32 = 5;
const FIRST_NORMALISED_FORMAT: u32 = 0xc0;

/// A format, and how each API writes it.
struct Spelling {
    format: Format,
    runtime_kind: u32,
    driver: u32,
    view: Option<u32>,
}

fn spellings() -> impl Iterator<Item = Spelling> {
    let counts = |first: u32| [1, 2, 4].into_iter().zip(first..);
    let plain = PLAIN.into_iter().zip(0..).flat_map(move |((kind, bits, driver), row)| {
        counts(1 + 3 * row).map(move |(channels, view)| Spelling {
            format: Format { kind, bits, channels, normalised: false },
            runtime_kind: kind as u32,
            driver,
            view: Some(view),
        })
    });
    plain.chain(NORMALISED.into_iter().zip(0..).flat_map(move |((kind, bits), row)| {
        counts(3 * row).map(move |(channels, index)| Spelling {
            format: Format { kind, bits, channels, normalised: true },
            runtime_kind: FIRST_NORMALISED_KIND + index,
            driver: FIRST_NORMALISED_FORMAT + index,
            view: None,
        })
    }))
}

impl Spelling {
    fn runtime(&self) -> ChannelFormat {
        let bits = |channel| if channel < self.format.channels { self.format.bits as i32 } else { 0 };
        ChannelFormat([bits(0), bits(1), bits(2), bits(3), self.runtime_kind as i32])
    }
}

const SUPPORTED: &str = "1, 2 or 4 equal channels of 8, 16 or 32 bits; compressed and planar formats are not supported";

impl Format {
    pub fn from_runtime(format: &ChannelFormat) -> Result<Self> {
        spellings().find(|spelling| spelling.runtime().0 == format.0).map(|found| found.format).ok_or_else(|| {
            let [bits @ .., kind] = format.0;
            CudaCode::InvalidChannelDescriptor.error(format!("{bits:?} bits of kind {kind} are not {SUPPORTED}"))
        })
    }

    pub fn from_driver([format, channels]: [u32; 2]) -> Result<Self> {
        let found = spellings().find(|spelling| spelling.driver == format && spelling.format.channels == channels);
        let why = || invalid(format!("{channels} channels of format {format:#x} are not {SUPPORTED}"));
        found.map(|found| found.format).ok_or_else(why)
    }

    pub fn from_view(format: u32) -> Result<Self> {
        let found = spellings().find(|spelling| spelling.view == Some(format));
        found.map(|found| found.format).ok_or_else(|| invalid(format!("view format {format:#x} is not {SUPPORTED}")))
    }

    pub fn to_runtime(self) -> ChannelFormat {
        self.spelling().runtime()
    }

    /// The `CUarray_format` and the number of channels.
    pub fn to_driver(self) -> [u32; 2] {
        [self.spelling().driver, self.channels]
    }

    pub fn bytes(self) -> usize {
        (self.bits / 8 * self.channels) as usize
    }

    fn spelling(self) -> Spelling {
        spellings().find(|spelling| spelling.format == self).expect("every format comes from a spelling")
    }
}
