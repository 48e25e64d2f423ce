//! Overwrites the start of functions with jumps.

#![allow(unsafe_code)]

use std::ptr::with_exposed_provenance_mut;

use rustix::mm::{MprotectFlags, mprotect};

/// `jmp *0(%rip)` on x86-64. The address to jump to follows it.
const JUMP: [u8; 6] = [0xff, 0x25, 0, 0, 0, 0];
const JUMP_BYTES: usize = JUMP.len() + size_of::<usize>();

pub struct Jump {
    /// The start of a function of the executable's.
    pub from: usize,
    /// The distance to the next one. Some functions are shorter than a jump, but their padding makes up for it.
    pub room: usize,
    pub to: usize,
}

/// Makes all the jumps or none, and says why not.
pub fn apply(jumps: &[Jump]) -> Result<(), String> {
    if !cfg!(target_arch = "x86_64") {
        return Err("simgpu can redirect those calls only on x86-64".to_owned());
    }
    if jumps.iter().any(|jump| jump.room < JUMP_BYTES) {
        return Err("one of its functions is too short to redirect".to_owned());
    }
    let starts = jumps.iter().map(|jump| jump.from);
    let (Some(first), Some(last)) = (starts.clone().min(), starts.max()) else { return Ok(()) };
    let start = first - first % rustix::param::page_size();
    let protect = |extra| {
        let flags = MprotectFlags::READ | MprotectFlags::EXEC | extra;
        // SAFETY: these pages are the executable's code, which stays readable and executable.
        unsafe { mprotect(with_exposed_provenance_mut(start), last + JUMP_BYTES - start, flags) }
            .map_err(|cause| format!("the system does not let simgpu redirect its calls: {cause}"))
    };
    protect(MprotectFlags::WRITE)?;
    for jump in jumps {
        let code = [&JUMP[..], &jump.to.to_le_bytes()].concat();
        // SAFETY: the bytes are writable and belong to one function, which nothing has called yet.
        unsafe { with_exposed_provenance_mut::<u8>(jump.from).copy_from(code.as_ptr(), code.len()) };
    }
    protect(MprotectFlags::empty())
}
