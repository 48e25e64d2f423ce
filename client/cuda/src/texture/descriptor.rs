//! Checks the description of an object, and turns it into the descriptor that kernels read.

use simgpu::proto::ALLOCATION_ALIGNMENT;
use simgpu::proto::texture::{self, AddressMode, Kind, RECORD_BYTES, choice, level, record, sampler};
use simgpu::{CudaCode, Result};

use super::array::Array;
use super::format::Format;
use super::structs::{ARRAY, LINEAR, MIPMAP, PITCHED, Resource, Sampling, View};
use super::{check_sizes, limits};
use crate::abi::invalid;
use crate::report::unsupported;
use crate::state::{Context, Gpus};

/// The texels that an object shows.
pub struct Image {
    format: Format,
    levels: Vec<Level>,
    /// Linear memory is fetched by index, and reads as zero beyond its ends.
    is_linear: bool,
    is_cubemap: bool,
}

struct Level {
    address: u64,
    sizes: [usize; 3],
    /// In texels.
    pitch: usize,
    layers: usize,
}

impl Image {
    pub fn of(context: &Context, resource: &Resource, view: Option<&View>) -> Result<Self> {
        let arrays = match resource.kind {
            ARRAY => vec![Array::get(resource.handle as usize)?],
            MIPMAP => Array::levels_of(resource.handle as usize)?,
            LINEAR | PITCHED if view.is_some() => return Err(invalid("only an array can have a resource view")),
            LINEAR | PITCHED => return Self::of_memory(context, resource),
            kind => return Err(invalid(format!("there is no resource type {kind}"))),
        };
        let levels = arrays.iter().map(|array| {
            let sizes = array.shape.sizes();
            Level { address: array.address, sizes, pitch: sizes[0], layers: array.shape.layers() }
        });
        let shape = arrays[0].shape;
        let image =
            Self { format: shape.format, levels: levels.collect(), is_linear: false, is_cubemap: shape.is_cubemap() };
        match view {
            Some(view) if view.extent.0 != shape.extent => {
                Err(invalid(format!("a view of {:?} does not match its array of {:?}", view.extent.0, shape.extent)))
            }
            Some(view) => image.through(view),
            None => Ok(image),
        }
    }

    fn of_memory(context: &Context, resource: &Resource) -> Result<Self> {
        let (format, address, card) = (Format::from_runtime(&resource.format)?, resource.handle, limits(context));
        if Gpus::get()?.memory.find(address).is_none() {
            return Err(invalid(format!("{address:#x} is not in any live device allocation")));
        }
        let alignment = u64::from(card.alignment_bytes).min(ALLOCATION_ALIGNMENT);
        if !address.is_multiple_of(alignment) {
            return Err(invalid(format!("a texture's memory must start at a multiple of {alignment} bytes")));
        }
        let is_linear = resource.kind == LINEAR;
        let (sizes, pitch) = if is_linear {
            let width = resource.sizes[0] / format.bytes();
            check_sizes("a texture of linear memory", &[width.max(1)], &[card.max_1d_linear])?;
            ([width, 1, 1], width)
        } else {
            let most = card.max_2d_linear.map(<[u32; 3]>::from).unwrap_or_default();
            check_sizes("a texture's width, height and pitch", &resource.sizes, &most)?;
            let ([width, height, pitch], step) =
                (resource.sizes, format.bytes().max(card.pitch_alignment_bytes as usize));
            if !pitch.is_multiple_of(step) {
                return Err(invalid(format!("a pitch of {pitch} bytes must be a multiple of {step}")));
            }
            ([width, height, 1], pitch / format.bytes())
        };
        Ok(Self { format, levels: vec![Level { address, sizes, pitch, layers: 0 }], is_linear, is_cubemap: false })
    }

    fn through(mut self, view: &View) -> Result<Self> {
        let format = if view.format == 0 { self.format } else { Format::from_view(view.format)? };
        if format.bytes() != self.format.bytes() {
            return Err(invalid(format!("a view's texels must have the array's {} bytes", self.format.bytes())));
        }
        let part = |what: &str, [first, last]: [u32; 2], count: usize| {
            let range = first as usize..last as usize + 1;
            let missing = || invalid(format!("a view cannot have {what} {first} to {last} of {count}"));
            (first <= last && range.end <= count).then_some(range).ok_or_else(missing)
        };
        let levels = part("levels", view.levels, self.levels.len())?;
        let layers = part("layers", view.layers, self.levels[0].layers.max(1))?;
        self.levels = self.levels.drain(levels).collect();
        for level in self.levels.iter_mut().filter(|level| level.layers > 0) {
            let slices = level.sizes[2] / level.layers;
            level.address += (layers.start * slices * level.sizes[1] * level.pitch * format.bytes()) as u64;
            (level.sizes[2], level.layers) = (layers.len() * slices, layers.len());
        }
        Ok(Self { format, ..self })
    }

    pub fn descriptor(&self, sampling: &Sampling) -> Result<Vec<u8>> {
        let Level { sizes: [_, height, depth], pitch, .. } = self.levels[0];
        if (pitch * height * depth * self.format.bytes().div_ceil(4)) as u64 > texture::MAX_INDEX {
            return Err(unsupported("a texture or surface of 2^32 texels or words"));
        }
        let mut records = vec![[0; RECORD_BYTES]; texture::FIRST_LEVEL_RECORD];
        records[texture::SAMPLER_RECORD] = self.sampler(sampling)?;
        let bound = |level: f32| level.max(0.0).min(self.levels.len() as f32 - 1.0).to_bits().into();
        records[texture::CHOICE_RECORD] = record([
            (choice::BIAS, sampling.mipmapping.bias.to_bits().into()),
            (choice::LOWEST, bound(sampling.mipmapping.lowest)),
            (choice::HIGHEST, bound(sampling.mipmapping.highest)),
            (choice::LINEAR, (self.levels.len() > 1 && self.blends(sampling, sampling.mipmapping.filter)?).into()),
        ]);
        records.extend(self.levels.iter().map(|Level { address, sizes, pitch, layers }| {
            let rest = [(level::ADDRESS, *address), (level::PITCH, *pitch as u64), (level::LAYERS, *layers as u64)];
            record(level::SIZES.into_iter().zip(sizes.map(|size| size as u64)).chain(rest))
        }));
        Ok(records.concat())
    }

    /// Whether integers are read as fractions. Those of 32 bits never are.
    fn normalises(&self, sampling: &Sampling) -> bool {
        let Format { kind, bits, normalised, .. } = self.format;
        kind != Kind::Float && bits < 32 && (normalised || sampling.normalised_reads != 0)
    }

    pub fn check_read_mode(&self, sampling: &Sampling) -> Result<()> {
        if sampling.normalised_reads != 0 && self.format.kind != Kind::Float && !self.normalises(sampling) {
            return Err(CudaCode::InvalidNormSetting.error("integers of 32 bits cannot be read as fractions"));
        }
        Ok(())
    }

    /// Whether a `cudaTextureFilterMode` is linear.
    fn blends(&self, sampling: &Sampling, filter: u32) -> Result<bool> {
        match filter {
            0 => Ok(false),
            1 if self.is_linear => Ok(false),
            1 if self.format.kind == Kind::Float || self.normalises(sampling) => Ok(true),
            1 => Err(CudaCode::InvalidFilterSetting.error("a linear filter needs texels that are read as floats")),
            _ => Err(invalid(format!("there is no filter mode {filter}"))),
        }
    }

    fn sampler(&self, sampling: &Sampling) -> Result<[u8; RECORD_BYTES]> {
        let Format { kind, bits, channels, .. } = self.format;
        let linear = self.blends(sampling, sampling.filter)?;
        if linear && self.is_cubemap && sampling.seamless != 0 {
            return Err(unsupported("filtering across the faces of a cubemap"));
        }
        let normalised = sampling.normalised_coordinates != 0 && !self.is_linear;
        let mut fields = vec![
            (sampler::KIND, kind as u64),
            (sampler::CHANNEL_BITS, bits.into()),
            (sampler::CHANNELS, channels.into()),
            (sampler::NORMALISED_READS, self.normalises(sampling).into()),
            (sampler::SRGB, (sampling.srgb != 0 && kind == Kind::Unsigned && bits == 8).into()),
            (sampler::NORMALISED_COORDINATES, normalised.into()),
            (sampler::LINEAR, linear.into()),
            (sampler::LEVELS, self.levels.len() as u64),
        ];
        for (field, mode) in sampler::ADDRESS_MODES.into_iter().zip(sampling.address_modes) {
            let modes = [AddressMode::Wrap, AddressMode::Clamp, AddressMode::Mirror, AddressMode::Border];
            let mode = match modes.into_iter().find(|&known| known as u32 == mode) {
                _ if self.is_linear => AddressMode::Border,
                Some(AddressMode::Wrap | AddressMode::Mirror) if !normalised => AddressMode::Clamp,
                known => known.ok_or_else(|| invalid(format!("there is no address mode {mode}")))?,
            };
            fields.push((field, mode as u64));
        }
        if !self.is_linear {
            fields.extend(sampler::BORDER.into_iter().zip(sampling.border.map(u64::from)));
        }
        Ok(record(fields))
    }
}
