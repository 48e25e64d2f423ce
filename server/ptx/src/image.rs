//! Finds the PTX in fat binaries, cubins and plain text.

use std::borrow::Cow;
use std::io::Read;

use object::LittleEndian;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader};

use crate::error::{Error, invalid, over_limit};
use crate::limits;

const FATBIN_MAGIC: &[u8] = &0xBA55_ED50u32.to_le_bytes();
const ELF_MAGIC: &[u8] = b"\x7fELF";
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
const KIND_PTX: u64 = 1;
const KIND_CUBIN: u64 = 2;
const FLAG_LZ4: u64 = 0x2000;
const FLAG_ZSTD: u64 = 0x8000;
/// PTX for later targets is more likely to use instructions that no simulated card has.
const PREFERRED_TARGET: u64 = 75;

/// The text of each unit in `images`.
pub fn unpack(images: &[&[u8]]) -> Result<Vec<String>, Error> {
    let mut found = Found::default();
    for image in images {
        if image.starts_with(FATBIN_MAGIC) {
            found.fat_binary(image)?;
        } else if image.starts_with(ELF_MAGIC) {
            found.cubin(image)?.then_some(()).ok_or(Error::NoPtx)?;
        } else {
            found.text(image)?;
        }
    }
    if found.units.is_empty() { Err(Error::NoPtx) } else { Ok(found.units) }
}

#[derive(Default)]
struct Found {
    units: Vec<String>,
    pieces: usize,
    text_bytes: usize,
    cubin_bytes: usize,
}

impl Found {
    fn count_piece(&mut self) -> Result<(), Error> {
        self.pieces += 1;
        if self.pieces > limits::PIECES {
            return Err(over_limit("too many units and cubins", limits::PIECES).into());
        }
        Ok(())
    }

    fn text(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.count_piece()?;
        if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") {
            return Err(invalid("the PTX is in UTF-16; save it as UTF-8").into());
        }
        self.text_bytes = self.text_bytes.saturating_add(bytes.len());
        if self.text_bytes > limits::TEXT_BYTES {
            return Err(over_limit("too many bytes of PTX", limits::TEXT_BYTES).into());
        }
        let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
        let end = bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len());
        self.units.push(String::from_utf8_lossy(&bytes[..end]).into_owned());
        Ok(())
    }

    /// Whether the cubin had any PTX. A linked one has a section for each of its units.
    fn cubin(&mut self, bytes: &[u8]) -> Result<bool, Error> {
        let damaged = |error| Error::Invalid(format!("the cubin is damaged: {error}"));
        self.count_piece()?;
        let (before, header) = (self.units.len(), FileHeader64::<LittleEndian>::parse(bytes).map_err(damaged)?);
        let endian = header.endian().map_err(damaged)?;
        let sections = header.section_headers(endian, bytes).map_err(damaged)?;
        let names = header.shstrndx(endian, bytes).ok().and_then(|index| sections.get(index as usize));
        let names = names.map_or(Ok(&[][..]), |names| names.data(endian, bytes)).map_err(damaged)?;
        for section in sections {
            // To find the end of every name could take a search of the whole file for each.
            let name = names.get(section.sh_name(endian) as usize..).unwrap_or_default();
            if name.starts_with(b".nv_debug_ptx_txt") {
                let lines = section.data(endian, bytes).map_err(damaged)?.iter();
                self.text(&lines.map(|&byte| if byte == 0 { b'\n' } else { byte }).collect::<Vec<_>>())?;
            }
        }
        Ok(self.units.len() > before)
    }

    /// Takes the best entry of each container: the linker lays those of several units end to end.
    fn fat_binary(&mut self, mut bytes: &[u8]) -> Result<(), Error> {
        while bytes.starts_with(FATBIN_MAGIC) {
            let (mut body, rest) = split(bytes, field(bytes, 6, 2)?, field(bytes, 8, 8)?)?;
            bytes = rest;
            let mut entries = Vec::new();
            while !body.is_empty() {
                entries.push(Entry::read(&mut body)?);
            }
            entries.sort_by_key(|entry| {
                (entry.kind, entry.target > PREFERRED_TARGET, entry.target.abs_diff(PREFERRED_TARGET))
            });
            self.first_with_ptx(&entries)?;
        }
        Ok(())
    }

    fn first_with_ptx(&mut self, entries: &[Entry]) -> Result<(), Error> {
        for entry in entries {
            if entry.kind == KIND_PTX {
                return self.text(&entry.contents(limits::TEXT_BYTES, self.text_bytes)?);
            }
            if entry.kind == KIND_CUBIN {
                let cubin = entry.contents(limits::CUBIN_BYTES, self.cubin_bytes)?;
                self.cubin_bytes += cubin.len();
                if self.cubin(&cubin)? {
                    return Ok(());
                }
            }
        }
        Err(Error::NoPtx)
    }
}

struct Entry<'a> {
    kind: u64,
    target: u64,
    flags: u64,
    header: &'a [u8],
    payload: &'a [u8],
}

impl<'a> Entry<'a> {
    /// Reads the entry at the start of `bytes`, and steps past it.
    fn read(bytes: &mut &'a [u8]) -> Result<Self, Error> {
        let header_size = field(bytes, 4, 4)?;
        let (payload, rest) = split(bytes, header_size, field(bytes, 8, 8)?)?;
        let header = &bytes[..header_size as usize];
        *bytes = rest;
        let (kind, target, flags) = (field(header, 0, 2)?, field(header, 28, 4)?, field(header, 40, 8)?);
        Ok(Entry { kind, target, flags, header, payload })
    }

    /// The module may have `limit` bytes of this kind, and has `earlier` ones.
    fn contents(&self, limit: usize, earlier: usize) -> Result<Cow<'a, [u8]>, Error> {
        if self.flags & (FLAG_LZ4 | FLAG_ZSTD) == 0 {
            return Ok(self.payload.into());
        }
        let packed = self.payload.get(..field(self.header, 16, 4)? as usize).ok_or_else(truncated)?;
        let size = field(self.header, 56, 8)?;
        if size > limit.saturating_sub(earlier) as u64 {
            let total = size.saturating_add(earlier as u64);
            return Err(over_limit(&format!("the fat binary decompresses to {total} bytes or more"), limit).into());
        }
        let damaged = |error: &dyn std::error::Error| invalid(format!("the fat binary does not decompress: {error}"));
        let mut bytes = Vec::new();
        if self.flags & FLAG_ZSTD != 0 {
            let decoder = ruzstd::decoding::StreamingDecoder::new(packed).map_err(|error| damaged(&error))?;
            decoder.take(size + 1).read_to_end(&mut bytes).map_err(|error| damaged(&error))?;
        } else {
            bytes = vec![0; size as usize];
            let length = lz4_flex::block::decompress_into(packed, &mut bytes).map_err(|error| damaged(&error))?;
            bytes.truncate(length);
        }
        // The decoder works up to a whole window ahead, which no limit would count.
        if bytes.len() as u64 > size {
            return Err(invalid("a fat binary entry decompresses to more than its header says").into());
        }
        Ok(bytes.into())
    }
}

fn truncated() -> Error {
    Error::Invalid("the fat binary is truncated: one of its sizes reaches past its end".into())
}

/// The little-endian number of `size` bytes at `offset`.
fn field(bytes: &[u8], offset: usize, size: usize) -> Result<u64, Error> {
    let field = bytes.get(offset..offset + size).ok_or_else(truncated)?;
    Ok(field.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}

/// The `size` bytes after a header, and those that follow them. Every header has its 16 bytes of sizes.
fn split(bytes: &[u8], header: u64, size: u64) -> Result<(&[u8], &[u8]), Error> {
    let body = bytes.get(header as usize..).filter(|_| header >= 16);
    body.and_then(|body| body.split_at_checked(size as usize)).ok_or_else(truncated)
}
