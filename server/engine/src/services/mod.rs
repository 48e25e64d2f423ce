//! What a device offers its kernels: memory, a clock, printf, assert and the heap.

mod heap;
mod printf;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use simgpu_abi::{FaultKind, Host, Service, Thread};
use simgpu_proto::v1::{DeviceOutput, notice};

pub use self::heap::Heap;
use crate::lock;
use crate::memory::Memory;
use crate::outbox::Outbox;

/// The default size of the printf buffer, and of the heap.
const DEFAULT_BYTES: u64 = 8 << 20;
/// The most output in one notice.
const NOTICE_BYTES: usize = 256 << 10;
/// The most of each string that an assertion's message keeps.
const ASSERT_TEXT_BYTES: usize = 1024;

/// Output that has not yet been sent. When it is full the oldest goes, as in CUDA.
pub struct Output {
    pub limit: u64,
    text: VecDeque<u8>,
    dropped_bytes: u64,
}

/// One device's services, from one reset to the next.
pub struct Services {
    pub memory: Arc<Memory>,
    pub output: Mutex<Output>,
    pub heap: Mutex<Heap>,
    device: u32,
    origin: Instant,
}

impl Services {
    pub fn new(device: u32, memory: Arc<Memory>) -> Self {
        let output = Mutex::new(Output { limit: DEFAULT_BYTES, text: VecDeque::new(), dropped_bytes: 0 });
        Self { memory, output, heap: Mutex::new(Heap::new(DEFAULT_BYTES)), device, origin: Instant::now() }
    }

    /// Empties the printf buffer into notices.
    pub fn send_output(&self, outbox: &Outbox) {
        let output = &mut *lock(&self.output);
        while !output.text.is_empty() || output.dropped_bytes > 0 {
            let text: Vec<_> = output.text.drain(..output.text.len().min(NOTICE_BYTES)).collect();
            let dropped_bytes = std::mem::take(&mut output.dropped_bytes);
            outbox.notify(notice::Kind::Output(DeviceOutput { device: self.device, text: text.into(), dropped_bytes }));
        }
    }

    /// Returns what CUDA's printf does: the number of arguments, or -1 for a null format.
    fn printf(&self, format: u64, arguments: u64, thread: &dyn Thread) -> Result<i64, FaultKind> {
        if format == 0 {
            return Ok(-1);
        }
        let (text, count) = printf::format(format, arguments, thread)?;
        let output = &mut *lock(&self.output);
        output.text.extend(text);
        let excess = output.text.len().saturating_sub(output.limit as usize);
        output.text.drain(..excess);
        output.dropped_bytes += excess as u64;
        Ok(count)
    }
}

fn failed_assertion(args: &[u64], thread: &dyn Thread) -> Result<FaultKind, FaultKind> {
    let text = |address| {
        printf::read_string(address, ASSERT_TEXT_BYTES, thread).map(|text| String::from_utf8_lossy(&text).into_owned())
    };
    let (condition, file, line, function) = (text(args[0])?, text(args[1])?, args[2] as u32, text(args[3])?);
    Ok(FaultKind::Assert(format!("{file}:{line}: {function}: Assertion `{condition}` failed.")))
}

// SAFETY: device memory is mapped at its own addresses, and is never unmapped once it has been handed out.
#[allow(unsafe_code)]
unsafe impl Host for Services {
    fn allocation(&self, address: u64) -> Option<Range<u64>> {
        self.memory.find(address)
    }

    fn epoch(&self) -> u64 {
        self.memory.epoch()
    }

    fn serve(&self, service: Service, args: &[u64], results: &mut [u64], thread: &dyn Thread) -> Result<(), FaultKind> {
        let result = match (service, args) {
            (Service::Printf, &[format, arguments, ..]) => self.printf(format, arguments, thread)? as u64,
            (Service::AssertFail, [_, _, _, _, ..]) => return Err(failed_assertion(args, thread)?),
            (Service::Malloc, &[bytes, ..]) => lock(&self.heap).malloc(&self.memory, bytes).unwrap_or(0),
            (Service::Free, &[address, ..]) => lock(&self.heap).free(&self.memory, address).map(|()| 0)?,
            _ => return Err(FaultKind::BadArgument(format!("{service:?} cannot take {} arguments", args.len()))),
        };
        if let Some(first) = results.first_mut() {
            *first = result;
        }
        Ok(())
    }

    fn nanoseconds(&self) -> u64 {
        self.origin.elapsed().as_nanos() as u64
    }
}
