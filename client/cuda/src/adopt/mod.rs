//! Programs that link NVIDIA's runtime statically, as nvcc does by default.
//!
//! That runtime needs private parts of NVIDIA's driver, so it cannot run on ours. But an executable that has not been
//! stripped still names the runtime's public functions. Before its own code starts, each becomes a jump to simgpu's
//! function of that name, as if it had been linked again.

#![allow(unsafe_code)]

mod explain;
mod patch;

use std::env;
use std::ffi::{CStr, CString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;

use object::read::ReadCache;
use object::read::elf::ElfFile64;
use object::{NativeEndian, Object, ObjectSection, ObjectSymbol, SymbolKind};

pub use self::explain::explain_private_request;
use self::patch::Jump;

/// A preloaded library's constructors run before the executable's, which register its kernels.
// SAFETY: the section holds pointers to functions of this type.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = at_load;

extern "C" fn at_load() {
    // Loaded in any other way, this may be too late.
    if env::var_os("LD_PRELOAD").is_some_and(|list| contains(list.as_bytes(), b"libcudart.so")) {
        // The program may not use CUDA at all. If it does, it hears why it was not adopted when it first tries.
        if let Ok(Some(jumps)) = std::panic::catch_unwind(jumps) {
            patch::apply(&jumps).unwrap_or_else(explain::note_failure);
        }
    }
}

/// This runs in every process under `simgpu run`, so it reads no symbol unless the runtime's names are there.
fn jumps() -> Option<Vec<Jump>> {
    let file = ReadCache::new(File::open("/proc/self/exe").ok()?);
    if !contains(symbol_names(&file)?, b"\0__cudaRegisterFatBinary\0") {
        return None;
    }
    let executable = ElfFile64::<NativeEndian, _>::parse(&file).ok()?;
    let mut functions: Vec<_> =
        executable.symbols().filter(|symbol| symbol.is_definition() && symbol.kind() == SymbolKind::Text).collect();
    functions.sort_by_key(|function| function.address());
    let defines = |name| functions.iter().any(|function| function.name() == Ok(name));
    if !defines("__cudaRegisterFatBinary") {
        return None;
    }
    // CUDA 13 dropped the first name, and CUDA 11, which is served as 12, had neither.
    let is_13 = !defines("cudaGetDeviceProperties_v2") && defines("__cudaGetKernel");
    let face = face(if is_13 { c"libcudart.so.13" } else { c"libcudart.so.12" })?;
    // SAFETY: it only reads what the kernel gave the process.
    let bias = unsafe { libc::getauxval(libc::AT_ENTRY) }.wrapping_sub(executable.entry());

    let public = functions.iter().filter_map(|function| {
        let name = function.name().ok().filter(|name| name.trim_start_matches('_').starts_with("cuda"))?;
        let next = functions.get(functions.partition_point(|other| other.address() <= function.address()));
        let section = executable.section_by_index(function.section_index()?).ok()?;
        let end = next.map_or(u64::MAX, |next| next.address()).min(section.address() + section.size());
        Some(Jump {
            from: function.address().wrapping_add(bias) as usize,
            room: (end - function.address()) as usize,
            to: face(name)?,
        })
    });
    Some(public.collect())
}

/// The text of an executable's symbol table, unless it has been stripped.
fn symbol_names(file: &ReadCache<File>) -> Option<&[u8]> {
    use object::read::elf::{FileHeader, SectionHeader};
    let header = object::elf::FileHeader64::<NativeEndian>::parse(file).ok()?;
    let endian = header.endian().ok()?;
    header.sections(endian, file).ok()?.section_by_name(endian, b".strtab")?.1.data(endian, file).ok()
}

/// Finds functions in one of our preloaded runtimes.
fn face(soname: &CStr) -> Option<impl Fn(&str) -> Option<usize> + use<>> {
    // SAFETY: the name is a C string, and nothing new is loaded.
    let library = unsafe { libc::dlopen(soname.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    (!library.is_null()).then_some(move |name: &str| {
        let name = CString::new(name).ok()?;
        // SAFETY: the library is open, and the name is a C string.
        let address = unsafe { libc::dlsym(library, name.as_ptr()) };
        (!address.is_null()).then_some(address.addr())
    })
}

fn contains(text: &[u8], part: &[u8]) -> bool {
    // SAFETY: both are live slices.
    !unsafe { libc::memmem(text.as_ptr().cast(), text.len(), part.as_ptr().cast(), part.len()) }.is_null()
}
