//! The forms in which a program hands over code. The daemon reads what is inside each image.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::fs;

use object::elf::{ELFMAG, EM_CUDA, FileHeader64};
use object::read::elf::{ElfFile64, FileHeader, SectionHeader};
use object::{LittleEndian as LE, Object, ObjectSection};
use simgpu::proto::Bytes;
use simgpu::{CudaCode, Error, Result};

use crate::abi::In;
use crate::abi::fatbin::{self, Embedded};

/// Starts what `cuLinkComplete` gives in place of a cubin. The total size follows, then each image after its size.
const LINKED: &[u8; 8] = b"\x7fsimgpu1";
const ARCHIVE: &[u8] = b"!<arch>\n";

fn damaged(what: &str) -> Error {
    CudaCode::InvalidKernelImage.error(format!("{what} is damaged"))
}

pub fn linked(images: &[Bytes]) -> Vec<u8> {
    let total = 16 + images.iter().map(|image| 8 + image.len()).sum::<usize>();
    let mut linked = [*LINKED, (total as u64).to_le_bytes()].concat();
    for image in images {
        linked.extend((image.len() as u64).to_le_bytes());
        linked.extend(image);
    }
    linked
}

/// The images in code whose size the caller does not give.
pub fn at(code: In<u8>) -> Result<Vec<Bytes>> {
    // This reads no further than the first byte that differs, since text may be shorter than the magic.
    let starts = |magic: &[u8]| (1..=magic.len()).all(|length| code.slice(length) == Ok(&magic[..length]));
    if starts(&fatbin::WRAPPER_MAGIC.to_le_bytes()) {
        Embedded::new(In(code.0.cast())).images()
    } else if starts(&fatbin::MAGIC.to_le_bytes()) {
        Ok(vec![fatbin::image(code.0.cast())?])
    } else if starts(LINKED) {
        within(code.slice(size(&code.slice(16)?[8..])?.0)?)
    } else if starts(&ELFMAG) {
        within(code.slice(elf_bytes(code).ok_or_else(|| damaged("the cubin"))?)?)
    } else {
        code.get()?;
        // SAFETY: what has no magic is PTX, which the caller ends with a NUL.
        let text = unsafe { CStr::from_ptr(code.0.cast()) };
        if !text.to_string_lossy().contains(".version") {
            let why = "the module is no cubin or fat binary, and PTX would have a .version";
            return Err(CudaCode::InvalidKernelImage.error(why));
        }
        Ok(vec![Bytes::copy_from_slice(text.to_bytes())])
    }
}

pub fn in_file(path: In<c_char>) -> Result<Vec<Bytes>> {
    let path = path.text()?;
    within(&fs::read(&path).map_err(|cause| CudaCode::FileNotFound.error(format!("cannot read {path}: {cause}")))?)
}

/// The images in PTX, a fat binary, a cubin, what [`linked`] gave, an object file for the host, or an archive of those.
pub fn within(bytes: &[u8]) -> Result<Vec<Bytes>> {
    if let Some(rest) = bytes.strip_prefix(LINKED) {
        let (mut rest, mut images) = (size(rest)?.1, Vec::new());
        while !rest.is_empty() {
            let (length, after) = size(rest)?;
            let image;
            (image, rest) = after.split_at_checked(length).ok_or_else(|| damaged("the linked code"))?;
            images.push(Bytes::copy_from_slice(image));
        }
        return Ok(images);
    }
    if let Some(members) = bytes.strip_prefix(ARCHIVE) {
        return in_archive(members);
    }
    match ElfFile64::<LE>::parse(bytes) {
        Ok(object) if object.elf_header().e_machine(LE) != EM_CUDA => {
            let section = ["__nv_relfatbin", ".nv_fatbin"].into_iter().find_map(|name| object.section_by_name(name));
            let data = section.map(|section| section.data().map_err(|_| damaged("the object file"))).transpose()?;
            Ok(data.map(Bytes::copy_from_slice).into_iter().collect())
        }
        _ => Ok(vec![Bytes::copy_from_slice(bytes)]),
    }
}

fn size(bytes: &[u8]) -> Result<(usize, &[u8])> {
    let (size, rest) = bytes.split_first_chunk().ok_or_else(|| damaged("the linked code"))?;
    Ok((u64::from_le_bytes(*size) as usize, rest))
}

/// An ELF file ends with the last of its tables and sections.
fn elf_bytes(code: In<u8>) -> Option<usize> {
    let header = FileHeader64::<LE>::parse(code.slice(size_of::<FileHeader64<LE>>()).ok()?).ok()?;
    let table = |start: u64, count: u16, bytes: u16| start.checked_add(u64::from(count) * u64::from(bytes));
    let sections = table(header.e_shoff(LE), header.e_shnum(LE), header.e_shentsize(LE))?;
    let tables = sections.max(table(header.e_phoff(LE), header.e_phnum(LE), header.e_phentsize(LE))?);
    // The daemon takes no image of this size.
    let bounded = |end: u64| u32::try_from(end).ok().map(|end| end as usize);
    let sections = header.section_headers(LE, code.slice(bounded(tables)?).ok()?).ok()?;
    // NVIDIA has kinds of section of its own that take no room in the file.
    let stored = sections.iter().filter(|section| section.sh_type(LE) < object::elf::SHT_LOOS);
    let ends = stored.filter_map(|section| section.file_range(LE)).map(|(start, bytes)| start.saturating_add(bytes));
    bounded(ends.fold(tables, u64::max))
}

fn in_archive(mut rest: &[u8]) -> Result<Vec<Bytes>> {
    const HEADER_BYTES: usize = 60;
    /// The member of libcudadevrt.a. The daemon supplies what simgpu supports of it.
    const DEVICE_RUNTIME: &[u8] = b"cuda_device_runtime";
    let mut images = Vec::new();
    while let Some((header, after)) = rest.split_at_checked(HEADER_BYTES) {
        let length = str::from_utf8(&header[48..58]).ok().and_then(|length| length.trim_end().parse::<usize>().ok());
        let member = length.and_then(|length| after.get(..length)).ok_or_else(|| damaged("the archive"))?;
        if header.starts_with(b"// ") && member.starts_with(DEVICE_RUNTIME) {
            return Ok(Vec::new());
        }
        if member.starts_with(&ELFMAG) {
            images.extend(within(member)?);
        }
        rest = after.get(member.len().next_multiple_of(2)..).unwrap_or_default();
    }
    Ok(images)
}
