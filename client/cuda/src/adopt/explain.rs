//! Says why a copy of NVIDIA's runtime that was not adopted is about to fail, since it will give only a bare code.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::mem::MaybeUninit;
use std::path::Path;
use std::sync::OnceLock;

use crate::report::say_once;

/// NVIDIA's compilers, which work without what they ask for.
const COMPILERS: [&str; 4] = ["libnvrtc", "libnvJitLink", "libnvvm", "libnvfatbin"];

static FAILURE: OnceLock<String> = OnceLock::new();

pub fn note_failure(why: String) {
    FAILURE.get_or_init(|| why);
}

/// Called when someone asks the driver for one of NVIDIA's private tables.
pub fn explain_private_request() {
    let Some((path, is_executable)) = caller() else { return };
    let file = Path::new(&path).file_name().unwrap_or_default().to_string_lossy();
    if COMPILERS.iter().any(|start| file.starts_with(start)) {
        return;
    }
    let (why, or_else) = match FAILURE.get() {
        _ if !is_executable => ("simgpu can replace it only in an executable", ""),
        Some(why) => (why.as_str(), ""),
        None => ("it is stripped or was not started under simgpu", ", or run it unstripped under `simgpu run`"),
    };
    say_once(&simgpu::closed::explain(&file).unwrap_or_else(|| {
        format!(
            "{file} has NVIDIA's CUDA runtime linked into it, and {why}: \
             build it again with `nvcc -cudart shared` or under `simgpu run`{or_else}"
        )
    }));
}

/// The file whose code called this library, and whether that is the executable.
fn caller() -> Option<(String, bool)> {
    let mut frames = [std::ptr::null_mut(); 64];
    // SAFETY: there is room for that many.
    let count = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as i32) };
    let ours = object_at(caller as *const c_void)?.dli_fbase;
    let objects = frames[..count as usize].iter().filter_map(|&frame| object_at(frame));
    let object = objects.skip_while(|object| object.dli_fbase != ours).find(|object| object.dli_fbase != ours)?;
    // SAFETY: it only reads what the kernel gave the process.
    let executable = object_at(unsafe { libc::getauxval(libc::AT_ENTRY) } as *const c_void)?;
    // SAFETY: the loader gives a C string, which lasts while that code is loaded.
    let path = unsafe { CStr::from_ptr(object.dli_fname) }.to_string_lossy().into_owned();
    Some((path, object.dli_fbase == executable.dli_fbase))
}

fn object_at(address: *const c_void) -> Option<libc::Dl_info> {
    let mut info = MaybeUninit::uninit();
    // SAFETY: `info` is read only if the call has filled it.
    unsafe { (libc::dladdr(address, info.as_mut_ptr()) != 0).then(|| info.assume_init()) }
}
