//! The checker's part in the program's own process: memory that is never freed, and calls that fail.
//!
//! Each finding has the caller's stack. `simgpu check` finds its line, and whether the caller looks at the result.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::sync::Mutex;

use simgpu::proto::v1::{Finding, FindingKind, FindingSite, HostFrame};
use simgpu::{CudaCode, Error};

use crate::state::memory::{Found, Kind};
use crate::state::{Gpus, lock};

/// With this library's own, which are dropped.
const MOST_FRAMES: usize = 48;
const MOST_FAILURES: usize = 256;
const RTLD_DL_LINKMAP: i32 = 2;

const LEAK: &str = "Free each allocation when it is no longer needed. The end of the program frees them all, but the \
    same code in a loop or a library would fill the card.";
const IGNORED: &str = "The call did nothing, and the program went on as if it had worked. Test what every CUDA call \
    returns, and call cudaGetLastError() after each <<<...>>> launch.";

type Stack = Vec<usize>;

/// Who made each live allocation, by its address.
static ALLOCATED: Mutex<BTreeMap<u64, (Found, Stack)>> = Mutex::new(BTreeMap::new());
/// The calls that have failed, by error code and caller, with their findings until those are withdrawn.
static FAILED: Mutex<BTreeMap<(u32, Stack), Option<Finding>>> = Mutex::new(BTreeMap::new());

/// Unlike an `atexit` handler, this runs after the program's static destructors, which may free memory.
// SAFETY: the section holds pointers to functions of this type.
#[unsafe(link_section = ".fini_array")]
#[used]
static AT_EXIT: extern "C" fn() = at_exit;

extern "C" fn at_exit() {
    leaks(|_| true);
}

fn checked() -> Option<&'static Gpus> {
    Gpus::started().filter(|gpus| gpus.session.observe().check)
}

fn stack() -> Stack {
    let mut frames = [std::ptr::null_mut(); MOST_FRAMES];
    // SAFETY: there is room for that many.
    let count = unsafe { libc::backtrace(frames.as_mut_ptr(), MOST_FRAMES as i32) };
    frames[..count as usize].iter().map(|frame| frame.addr()).collect()
}

fn frame(address: usize) -> Option<HostFrame> {
    /// How glibc's `link_map` starts.
    #[repr(C)]
    struct Object {
        bias: usize,
        path: *const c_char,
    }
    let (mut info, mut object) = (MaybeUninit::uninit(), std::ptr::null_mut::<c_void>());
    // SAFETY: the address is only looked up. The loader's record of a loaded object is live, and has a C string.
    let (bias, path) = unsafe {
        libc::dladdr1(address as *const c_void, info.as_mut_ptr(), &mut object, RTLD_DL_LINKMAP);
        let object = object.cast::<Object>().as_ref()?;
        (object.bias, CStr::from_ptr(object.path).to_string_lossy())
    };
    // The program itself has no name there.
    let path = if path.is_empty() { std::env::current_exe() } else { std::path::absolute(&*path) };
    Some(HostFrame { object: path.ok()?.to_string_lossy().into_owned(), address: (address - bias) as u64 })
}

fn finding(kind: FindingKind, action: &str, stack: &Stack, message: String, advice: &str) -> Finding {
    let mut frames: Vec<_> = stack.iter().filter_map(|&address| frame(address)).collect();
    let own = frame(at_exit as *const () as usize).unwrap_or_default().object;
    frames.retain(|frame| frame.object != own);
    let sites = vec![FindingSite { action: action.to_owned(), frames, ..FindingSite::default() }];
    Finding { kind: kind.into(), message, advice: advice.to_owned(), sites, ..Finding::default() }
}

pub fn allocated(found: &Found) {
    if matches!(found.kind, Kind::Device | Kind::Managed | Kind::Pinned(_)) && checked().is_some() {
        lock(&ALLOCATED).insert(found.addresses.start, (found.clone(), stack()));
    }
}

pub fn freed(address: u64) {
    if checked().is_some() {
        lock(&ALLOCATED).remove(&address);
    }
}

/// Reports what is still allocated on the devices that are `ending`, once for each caller.
pub fn leaks(ending: impl Fn(i32) -> bool) {
    let Some(gpus) = checked() else { return };
    let mut by_caller = BTreeMap::<Stack, Vec<Found>>::new();
    for (_, (found, stack)) in lock(&ALLOCATED).extract_if(.., |_, (found, _)| ending(found.ordinal)) {
        // After a fault nothing can be freed.
        if gpus.context(found.ordinal).is_ok_and(|context| context.device.check().is_ok()) {
            by_caller.entry(stack).or_default().push(found);
        }
    }
    let mut leaks: Vec<_> = by_caller.into_iter().collect();
    leaks.sort_by_key(|(_, all)| all[0].addresses.start);
    for (stack, all) in leaks {
        let (bytes, address): (u64, _) = (all.iter().map(Found::bytes).sum(), all[0].addresses.start);
        let memory = match all[0].kind {
            Kind::Device => "device",
            Kind::Managed => "managed",
            _ => "pinned",
        };
        let which = if all.len() == 1 { String::new() } else { format!(" in {} allocations, the first", all.len()) };
        let message = format!("{bytes} bytes of {memory} memory{which} at {address:#x} are never freed");
        let leak = finding(FindingKind::Leak, "allocation", &stack, message, LEAK);
        gpus.session.add_finding(Finding { address: Some(address), ..leak });
    }
}

/// A call has failed. That is reported at once, because a program that goes on regardless may well crash.
pub fn failed(function: &str, error: &Error) {
    // A fault is a finding already.
    let Some(gpus) = checked().filter(|_| !error.sticky) else { return };
    let (mut failed, key) = (lock(&FAILED), (error.cuda_code, stack()));
    if failed.len() < MOST_FAILURES && !failed.contains_key(&key) {
        let name = function.rsplit("::").next().unwrap_or(function).trim_start_matches('_');
        let name = name.split("_abi").next().unwrap_or(name);
        let message = format!("{name} failed with {}, which the program ignores: {}", error.cuda_name, error.message);
        let finding = finding(FindingKind::ApiError, name, &key.1, message, IGNORED);
        gpus.session.add_finding(finding.clone());
        failed.insert(key, Some(finding));
    }
}

/// The program has asked for the last error, and been given `code`.
pub fn asked(code: u32) {
    let Some(gpus) = CudaCode::from_value(code).and_then(|_| checked()) else { return };
    for finding in lock(&FAILED).iter_mut().filter(|(key, _)| key.0 == code).filter_map(|(_, it)| it.take()) {
        gpus.session.add_finding(Finding { withdrawn: true, ..finding });
    }
}
