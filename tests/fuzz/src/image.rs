//! Fat binaries and cubins.

use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use simgpu_abi::Watch;

use crate::ptx;

pub const PTX: u16 = 1;
pub const CUBIN: u16 = 2;
pub const LZ4: u64 = 0x2000;
pub const ZSTD: u64 = 0x8000;

pub fn put(bytes: &mut [u8], offset: usize, value: &[u8]) {
    bytes[offset..offset + value.len()].copy_from_slice(value);
}

pub fn entry(kind: u16, target: u32, flags: u64, contents: &[u8]) -> Vec<u8> {
    let payload = match flags {
        ZSTD => compress_to_vec(contents, CompressionLevel::Fastest),
        LZ4 => {
            let mut packed = vec![0; 2 * contents.len() + 32];
            let length = lz4_flex::block::compress_into(contents, &mut packed).expect("there is room");
            packed[..length].to_vec()
        }
        _ => contents.to_vec(),
    };
    let padded = payload.len().next_multiple_of(8);
    let mut bytes = vec![0; 72 + padded];
    put(&mut bytes, 0, &kind.to_le_bytes());
    put(&mut bytes, 4, &72u32.to_le_bytes());
    put(&mut bytes, 8, &padded.to_le_bytes());
    put(&mut bytes, 16, &(payload.len() as u32).to_le_bytes());
    put(&mut bytes, 28, &target.to_le_bytes());
    put(&mut bytes, 40, &flags.to_le_bytes());
    put(&mut bytes, 56, &contents.len().to_le_bytes());
    put(&mut bytes, 72, &payload);
    bytes
}

pub fn fat_binary(entries: &[Vec<u8>]) -> Vec<u8> {
    let body = entries.concat();
    [&0xBA55_ED50u32.to_le_bytes()[..], &[1, 0, 16, 0], &body.len().to_le_bytes(), &body].concat()
}

/// An ELF file with one section besides its table of names.
pub fn cubin(section: &str, contents: &[u8]) -> Vec<u8> {
    let names = format!("\0{section}\0");
    let mut bytes = vec![0; 4 * 64];
    put(&mut bytes, 0, b"\x7fELF\x02\x01\x01");
    put(&mut bytes, 40, &[64]);
    put(&mut bytes, 58, &[64, 0, 3, 0, 1]);
    for (header, name, kind, data) in [(128, 0, 3, names.as_bytes()), (192, 1, 1, contents)] {
        let offset = bytes.len();
        put(&mut bytes, header, &[name, 0, 0, 0, kind]);
        put(&mut bytes, header + 24, &offset.to_le_bytes());
        put(&mut bytes, header + 32, &data.len().to_le_bytes());
        bytes.extend(data);
    }
    bytes
}

/// Returns whether it loaded. Plain text is left to [`ptx::check`].
pub fn check(image: &[u8]) -> bool {
    matches!(image.first(), Some(0x50 | 0x7f)) && ptx::load(image, Watch::NONE).is_some()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let text = ptx::kernel("ret;").into_bytes();
    let (with, without) = (cubin(".nv_debug_ptx_txt", &text), cubin(".text", b"code"));
    let mut seeds = vec![with.clone()];
    for flags in [0, LZ4, ZSTD] {
        seeds.push(fat_binary(&[entry(CUBIN, 52, flags, &without), entry(PTX, 52, flags, &text)]));
        seeds.push([&with, &without].map(|cubin| fat_binary(&[entry(CUBIN, 75, flags, cubin)])).concat());
    }
    seeds
}
