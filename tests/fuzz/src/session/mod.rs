//! Sequences of commands, on a real engine in this process.
//!
//! Every command must be answered once, whatever is queued. New memory must be zero and apart from all other memory,
//! what is copied in must come back, and a reset must return all that was granted.

mod commands;
mod daemon;

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex};

use simgpu_proto::v1::command::Request;
use simgpu_proto::v1::reply::Response;
use simgpu_proto::{ALLOCATION_ALIGNMENT, Call, lock, v1};

use self::commands::{Choices, Known};
use self::daemon::{DEVICES, Daemon};

/// Device addresses are fixed, so a process has one engine.
static DAEMON: LazyLock<Mutex<Daemon>> = LazyLock::new(|| Daemon::start().into());

struct Client<'d> {
    daemon: &'d mut Daemon,
    known: Known,
    /// The ends of the live allocations, by their starts.
    live: BTreeMap<u64, u64>,
    /// Nothing has been queued that could hold up a copy, or write behind it.
    calm: bool,
}

/// Returns how many of the commands succeeded.
pub fn check(input: &[u8]) -> usize {
    let daemon = &mut *lock(&DAEMON);
    let mut client = Client { daemon, known: Known::default(), live: BTreeMap::new(), calm: true };
    let mut choices = Choices(input);
    let (waits, mut succeeded) = (choices.flag(), 0);
    client.send(v1::LoadModuleRequest { module: 1, ..Default::default() }.into(), false);
    client.send(v1::MallocRequest { bytes: 4096, ..Default::default() }.into(), false);
    while !choices.0.is_empty() {
        let (request, quiet) = commands::next(&mut choices, &client.known);
        succeeded += usize::from(request.is_some_and(|request| client.send(request, quiet)));
    }

    if waits {
        for device in 0..DEVICES {
            client.daemon.send(v1::SynchronizeDeviceRequest { device }.into(), false);
        }
        client.daemon.finish();
    }
    for device in 0..DEVICES {
        client.call(v1::ResetDeviceRequest { device }).expect("a reset always works");
    }
    client.daemon.finish();
    client.daemon.await_grants();
    succeeded
}

impl Client<'_> {
    fn call<C: Call>(&mut self, request: C) -> Result<C::Response, v1::Error> {
        C::response(self.daemon.send(request.into(), false))
    }

    /// Returns whether the command was answered at once, and not refused.
    fn send(&mut self, request: Request, quiet: bool) -> bool {
        // The checks need these answers.
        let quiet = quiet && !matches!(request, Request::Malloc(_) | Request::MemcpyToDevice(_));
        let response = self.daemon.send(request.clone(), quiet);
        match (request, &response) {
            (_, Some(Response::Error(error))) => {
                assert!(!error.message.is_empty() && error.code() != simgpu_proto::CudaCode::Unknown, "{error:?}");
                return false;
            }
            (Request::Malloc(request), Some(Response::Malloc(given))) => self.allocated(request, given.address),
            (Request::Free(request), _) => drop(self.live.remove(&request.address)),
            (Request::MemcpyToDevice(request), _) if self.calm => self.read_back(request),
            (Request::LoadModule(_), Some(Response::LoadModule(module))) => {
                self.known.ranges.extend(module.variables.iter().map(|variable| (variable.address, variable.bytes)));
                self.known.params = module.kernels.iter().map(|kernel| kernel.params.len()).collect();
            }
            (Request::Launch(_) | Request::Memset(_) | Request::MemcpyOnDevice(_), _) => self.calm = false,
            (Request::LaunchHostFunction(_), _) => self.calm = false,
            (Request::ResetDevice(_), _) => self.live.clear(),
            _ => {}
        }
        response.is_some()
    }

    fn allocated(&mut self, v1::MallocRequest { bytes, kind, .. }: v1::MallocRequest, address: u64) {
        if bytes == 0 {
            return;
        }
        assert!(address.is_multiple_of(ALLOCATION_ALIGNMENT));
        let before = self.live.range(..address + bytes).next_back();
        assert!(before.is_none_or(|(_, &end)| end < address), "{address:#x} touches {before:x?}");
        self.live.insert(address, address + bytes);
        self.known.ranges.push((address, bytes));
        if self.calm && kind != v1::MemoryKind::PinnedUnmapped as i32 {
            let read = v1::MemcpyFromDeviceRequest { address, bytes: bytes.min(8192), ..Default::default() };
            assert!(self.call(read).expect("new memory can be read").data.iter().all(|&byte| byte == 0));
        }
    }

    fn read_back(&mut self, written: v1::MemcpyToDeviceRequest) {
        let v1::MemcpyToDeviceRequest { device, stream, address, row_bytes, pitch_bytes, data, .. } = written;
        let bytes = data.len() as u64;
        let read = v1::MemcpyFromDeviceRequest { device, stream, address, bytes, row_bytes, pitch_bytes, whole: None };
        assert!(self.call(read).expect("what was written can be read").data == data);
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut rng = fastrand::Rng::with_seed(0);
    (1..=64).map(|size| std::iter::repeat_with(|| rng.u8(..)).take(8 * size).collect()).collect()
}
