//! Explains a program that the loader refused for want of a library which would not work if it were installed.

use std::fs;
use std::path::Path;
use std::process::ExitStatus;

use object::NativeEndian;
use object::elf::{DT_NEEDED, FileHeader64};
use object::read::elf::{Dyn, FileHeader};

use crate::compiler::on_path;

/// What the loader exits with.
const NOT_LOADED: i32 = 127;

pub fn explain(program: &Path, status: ExitStatus) {
    if status.code() == Some(NOT_LOADED)
        && let Some(why) = closed_library(program)
    {
        eprintln!("simgpu: {why}");
    }
}

fn closed_library(program: &Path) -> Option<String> {
    let is_bare = program.parent() == Some(Path::new(""));
    let file = fs::read(if is_bare { on_path(program.to_str()?)? } else { program.to_owned() }).ok()?;
    let header = FileHeader64::<NativeEndian>::parse(&*file).ok()?;
    let endian = header.endian().ok()?;
    let sections = header.sections(endian, &*file).ok()?;
    let (entries, names) = sections.dynamic(endian, &file).ok()??;
    let names = sections.strings(endian, &file, names).ok()?;
    let mut needed = entries.iter().filter(|entry| entry.tag32(endian) == Some(DT_NEEDED));
    needed.find_map(|entry| simgpu::closed::explain(str::from_utf8(entry.string(endian, names).ok()?).ok()?))
}
