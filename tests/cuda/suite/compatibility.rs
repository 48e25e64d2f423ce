//! Keeps the tables in `docs/compatibility.md` true. `make tables` rewrites them.

#![allow(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CString, c_char, c_void};
use std::os::unix::ffi::OsStringExt;
use std::{env, fs};

use simgpu_ptx::OPCODES;

use crate::support::{built, source};

const MARK: &str = "<!-- `make tables` writes the rest of this page. -->\n";

/// A function belongs to the first subject that has a part of its name.
const SUBJECTS: [(&str, &[&str]); 10] = [
    ("Graphics", &["Graphics", "GL", "VDPAU"]),
    ("Graphs", &["Graph", "Captur", "UserObject"]),
    ("Arrays and textures", &["Array", "Tex", "Surf", "Channel", "Ato", "toA"]),
    ("Copies", &["Memcpy", "Memset"]),
    ("Kernels", &["Launch", "Func", "Kernel", "Occupancy", "Param", "Configure", "Argument"]),
    ("Code", &["Module", "Library", "Link", "Symbol"]),
    ("Streams and events", &["Stream", "Event"]),
    ("Memory", &["Malloc", "Free", "Host", "Pointer", "aMem", "uMem", "MemPool"]),
    ("Devices and contexts", &["Device", "Ctx", "Thread"]),
    ("Other", &[""]),
];

/// Asks the library itself, as a face does.
fn is_implemented(face: u32, name: &str) -> bool {
    type Find = unsafe extern "C" fn(u32, *const c_char) -> *const c_void;
    let library = CString::new(built("libsimgpu_cuda.so").into_os_string().into_vec()).unwrap();
    let name = CString::new(name).unwrap();
    // SAFETY: all three are C strings, and `exports.rs` gives the function this type.
    unsafe {
        let find = libc::dlsym(libc::dlopen(library.as_ptr(), libc::RTLD_LAZY), c"simgpu_cuda_find".as_ptr());
        !std::mem::transmute::<*mut c_void, Option<Find>>(find).unwrap()(face, name.as_ptr()).is_null()
    }
}

fn listed<'a>(names: impl IntoIterator<Item = &'a &'a str>) -> String {
    names.into_iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(" ")
}

fn calls(title: &str, list: &str, faces: &[u32]) -> String {
    let list = fs::read_to_string(source(list)).unwrap();
    let mut functions = BTreeMap::<&str, bool>::new();
    for name in list.lines().filter(|line| line.starts_with("cu")).filter_map(|line| line.split(' ').next()) {
        let unversioned = name.split("_v").next().unwrap();
        *functions.entry(unversioned).or_default() |= faces.iter().any(|&face| is_implemented(face, name));
    }
    let count = functions.values().filter(|&&implemented| implemented).count();
    let mut table = format!("\n## {title}\n\n{count} of {} functions are supported.\n\n", functions.len());
    table += "| Subject | Supported | Refused |\n|---|---|---|\n";
    let subject = |name: &str| SUBJECTS.iter().position(|(_, parts)| parts.iter().any(|part| name.contains(part)));
    for (index, (title, _)) in SUBJECTS.iter().enumerate() {
        let (supported, refused): (Vec<_>, Vec<_>) =
            functions.keys().filter(|name| subject(name) == Some(index)).partition(|name| functions[**name]);
        table += &format!("| {title} | {} | {} |\n", listed(supported), refused.len());
    }
    table
}

fn instructions() -> String {
    let mut groups = BTreeMap::<String, [BTreeSet<&str>; 2]>::new();
    for opcode in OPCODES {
        let group = groups.entry(format!("{:?}", opcode.group)).or_default();
        group[usize::from(opcode.refusal().is_some())].insert(opcode.name);
    }
    let rows =
        groups.iter().map(|(group, [run, refused])| format!("| {group} | {} | {} |\n", listed(run), listed(refused)));
    "\n## PTX instructions\n\n| Group | Supported | Refused |\n|---|---|---|\n".to_owned() + &rows.collect::<String>()
}

#[test]
fn the_tables_are_current() {
    let path = source("docs/compatibility.md");
    let page = fs::read_to_string(&path).unwrap();
    let current = [
        page.split_inclusive(MARK).next().unwrap(),
        &calls("Runtime API", "client/cuda/faces/runtime.txt", &[12, 13]),
        &calls("Driver API", "client/cuda/faces/driver.txt", &[1]),
        &instructions(),
    ]
    .concat();
    if env::var_os("SIMGPU_WRITE_TABLES").is_some() {
        fs::write(path, current).unwrap();
    } else {
        assert!(page == current, "docs/compatibility.md is stale: run `make tables`");
    }
}
