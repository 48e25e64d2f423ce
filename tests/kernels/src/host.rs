//! A device for one launch: allocations with gaps between them, and the services.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use simgpu_abi::{FaultKind, Host, Service, Thread, Variable};

const ALIGNMENT: u64 = 256;
const PAGE: u64 = 4096;
/// Between allocations. It cannot be read, so an access that passes a check wrongly ends the process.
const GAP: u64 = 32 << 20;
const RESERVED_BYTES: usize = 1 << 37;

/// Epochs are never reused, by any host.
static EPOCHS: AtomicU64 = AtomicU64::new(1);

#[derive(Default)]
struct State {
    /// Their pages are kept after `free`, as [`Host`] demands.
    made: Vec<Range<u64>>,
    live: Vec<Range<u64>>,
    printed: String,
}

/// The same allocations have the same low 32 bits of address in every host.
pub struct TestHost {
    reserved: usize,
    state: Mutex<State>,
    epoch: AtomicU64,
    start: Instant,
}

fn pages_of(allocation: &Range<u64>) -> Range<u64> {
    allocation.start / PAGE * PAGE..allocation.end.next_multiple_of(PAGE)
}

impl TestHost {
    pub fn new() -> Self {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let reserved = unsafe { libc::mmap(std::ptr::null_mut(), RESERVED_BYTES, libc::PROT_NONE, flags, -1, 0) };
        assert_ne!(reserved, libc::MAP_FAILED);
        TestHost {
            reserved: reserved.expose_provenance(),
            state: Mutex::default(),
            epoch: EPOCHS.fetch_add(1, Ordering::Relaxed).into(),
            start: Instant::now(),
        }
    }

    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.state.lock().expect("no test panics while it holds the host")
    }

    /// Allocates `size` bytes of zeros, against the start of their pages or as near the end as they can be.
    pub fn allocate(&self, size: u64) -> u64 {
        let mut state = self.state();
        let after = state.made.last().map_or((self.reserved as u64).next_multiple_of(1 << 32), |last| last.end);
        let room = if size.is_multiple_of(3) { 0 } else { size.next_multiple_of(PAGE) - size };
        let start = after.next_multiple_of(PAGE) + GAP + room / ALIGNMENT * ALIGNMENT;
        let Range { start: first, end } = pages_of(&(start..start + size));
        assert!(end <= (self.reserved + RESERVED_BYTES) as u64);
        // SAFETY: the pages are in this host's reservation, and in no other allocation.
        let status = unsafe { libc::mprotect(first as _, (end - first) as usize, libc::PROT_READ | libc::PROT_WRITE) };
        assert_eq!(status, 0);
        state.made.push(start..start + size);
        state.live.push(start..start + size);
        start
    }

    /// Whether anything was written beside an allocation, in its pages. No kernel may be running.
    pub fn has_stray_writes(&self) -> bool {
        let margins = |made: &Range<u64>| [pages_of(made).start..made.start, made.end..pages_of(made).end];
        self.state().made.iter().flat_map(margins).any(|margin| {
            // SAFETY: `allocate` made these pages readable.
            let bytes = unsafe { std::slice::from_raw_parts(margin.start as *const u8, margin.count()) };
            bytes.iter().any(|&byte| byte != 0)
        })
    }

    fn pointer(&self, address: u64, size: usize) -> *mut u8 {
        let fits = |allocation: Range<u64>| address + size as u64 <= allocation.end;
        assert!(size == 0 || self.allocation(address).is_some_and(fits), "{address:#x} is not allocated");
        std::ptr::with_exposed_provenance_mut(address as usize)
    }

    /// No kernel may be running.
    pub fn write(&self, address: u64, bytes: &[u8]) {
        // SAFETY: `pointer` has checked that the bytes are allocated.
        unsafe { self.pointer(address, bytes.len()).copy_from(bytes.as_ptr(), bytes.len()) }
    }

    /// No kernel may be running.
    pub fn read(&self, address: u64, size: usize) -> Vec<u8> {
        // SAFETY: `pointer` has checked that the bytes are allocated.
        unsafe { std::slice::from_raw_parts(self.pointer(address, size), size) }.to_vec()
    }

    /// Gives a module's variables their memory and their initial values.
    pub fn load(&self, variables: &[Variable]) -> Vec<u64> {
        let addresses: Vec<u64> = variables.iter().map(|variable| self.allocate(variable.size)).collect();
        for (variable, &address) in variables.iter().zip(&addresses) {
            self.write(address, &variable.initial);
            for pointer in &variable.pointers {
                let target = addresses[pointer.variable as usize].wrapping_add_signed(pointer.addend).to_le_bytes();
                self.write(address + pointer.offset, &target[pointer.bytes.start.into()..pointer.bytes.end.into()]);
            }
        }
        addresses
    }

    pub fn printed(&self) -> String {
        self.state().printed.clone()
    }
}

impl Drop for TestHost {
    fn drop(&mut self) {
        // SAFETY: `new` mapped just this range, and every launch holds its host.
        unsafe { libc::munmap(self.reserved as _, RESERVED_BYTES) };
    }
}

fn string(thread: &dyn Thread, address: u64) -> Result<String, FaultKind> {
    let mut text = String::new();
    loop {
        match number(thread, address + text.len() as u64, 1)? {
            0 => return Ok(text),
            byte => text.push(char::from(byte as u8 & 0x7f)),
        }
    }
}

fn number(thread: &dyn Thread, address: u64, size: usize) -> Result<u64, FaultKind> {
    let mut bytes = [0; 8];
    thread.read(address, &mut bytes[..size])?;
    Ok(u64::from_le_bytes(bytes))
}

/// Enough of `printf` to show that each kind of argument arrives, in formats whose conversions stand alone.
fn format(thread: &dyn Thread, format: u64, mut arguments: u64) -> Result<String, FaultKind> {
    let mut next = |size: u64| {
        arguments = arguments.next_multiple_of(size) + size;
        number(thread, arguments - size, size as usize)
    };
    let convert = |word: &str| {
        Ok(match word {
            "%d" => (next(4)? as i32).to_string(),
            "%lld" => (next(8)? as i64).to_string(),
            "%f" => format!("{:.6}", f64::from_bits(next(8)?)),
            "%s" => string(thread, next(8)?)?,
            _ => word.to_owned(),
        })
    };
    Ok(string(thread, format)?.split(' ').map(convert).collect::<Result<Vec<_>, _>>()?.join(" "))
}

// SAFETY: every allocation stays mapped for as long as the host lives.
unsafe impl Host for TestHost {
    fn allocation(&self, address: u64) -> Option<Range<u64>> {
        self.state().live.iter().find(|allocation| allocation.contains(&address)).cloned()
    }

    fn epoch(&self) -> u64 {
        self.epoch.load(Ordering::Acquire)
    }

    fn serve(&self, service: Service, args: &[u64], results: &mut [u64], thread: &dyn Thread) -> Result<(), FaultKind> {
        match service {
            Service::Printf => {
                let line = format(thread, args[0], args[1])? + "\n";
                self.state().printed += &line;
                results[0] = 0;
            }
            Service::AssertFail => return Err(FaultKind::Assert(string(thread, args[0])?)),
            Service::Malloc => results[0] = self.allocate(args[0]),
            Service::Free => {
                self.state().live.retain(|allocation| allocation.start != args[0]);
                self.epoch.store(EPOCHS.fetch_add(1, Ordering::Relaxed), Ordering::Release);
            }
        }
        Ok(())
    }

    fn nanoseconds(&self) -> u64 {
        self.start.elapsed().as_nanos() as u64
    }
}
