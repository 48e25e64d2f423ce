//! A device for one launch: allocations with gaps between them, and the services.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use simgpu_abi::{FaultKind, Host, Service, Thread, Variable};

const ALIGNMENT: u64 = 256;
/// On either side of an allocation, so that a stray access faults wherever the others lie. Untouched pages cost nothing.
const GAP: u64 = 32 << 20;

/// Epochs are never reused, by any host.
static EPOCHS: AtomicU64 = AtomicU64::new(1);

#[derive(Default)]
struct State {
    /// It is kept after `free`, as [`Host`] demands. Atomics let kernels write behind a shared reference.
    storage: Vec<Box<[AtomicU64]>>,
    live: Vec<Range<u64>>,
    printed: String,
}

pub struct TestHost {
    state: Mutex<State>,
    epoch: AtomicU64,
    start: Instant,
}

impl TestHost {
    pub fn new() -> Self {
        TestHost {
            state: Mutex::default(),
            epoch: EPOCHS.fetch_add(1, Ordering::Relaxed).into(),
            start: Instant::now(),
        }
    }

    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.state.lock().expect("no test panics while it holds the host")
    }

    /// Allocates `size` bytes of zeros.
    pub fn allocate(&self, size: u64) -> u64 {
        // SAFETY: zero is a valid `AtomicU64`.
        let storage = unsafe { Box::<[AtomicU64]>::new_zeroed_slice(((size + 2 * GAP) / 8) as usize).assume_init() };
        let start = (storage.as_ptr().expose_provenance() as u64 + GAP).next_multiple_of(ALIGNMENT);
        let mut state = self.state();
        state.storage.push(storage);
        state.live.push(start..start + size);
        start
    }

    fn pointer(&self, address: u64, size: usize) -> *mut u8 {
        let fits = |allocation: Range<u64>| address + size as u64 <= allocation.end;
        assert!(size == 0 || self.allocation(address).is_some_and(fits), "{address:#x} is not allocated");
        std::ptr::with_exposed_provenance_mut(address as usize)
    }

    /// No kernel may be running.
    pub fn write(&self, address: u64, bytes: &[u8]) {
        // SAFETY: `pointer` has checked that the bytes are in `storage`.
        unsafe { self.pointer(address, bytes.len()).copy_from(bytes.as_ptr(), bytes.len()) }
    }

    /// No kernel may be running.
    pub fn read(&self, address: u64, size: usize) -> Vec<u8> {
        // SAFETY: `pointer` has checked that the bytes are in `storage`.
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

// SAFETY: every allocation lies in `storage`, which lives as long as the host.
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
