//! Turns bytes into commands, most of which name streams, events, modules and memory that exist.

use prost::Message;
use simgpu_proto::v1::command::Request;
use simgpu_proto::{Bytes, FIRST_SERVER_HANDLE, v1};

/// The blocks for which kernels are compiled.
pub const BLOCKS: [[u32; 3]; 3] = [[1, 1, 1], [33, 1, 1], [8, 8, 1]];

/// What earlier answers have told.
#[derive(Default)]
pub struct Known {
    /// The address and the size of each allocation and variable, freed or not.
    pub ranges: Vec<(u64, u64)>,
    /// How many parameters each kernel has.
    pub params: Vec<usize>,
}

/// The rest of an input. Past its end it gives zeroes.
pub struct Choices<'a>(pub &'a [u8]);

impl Choices<'_> {
    fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    pub fn flag(&mut self) -> bool {
        self.byte() & 1 == 1
    }

    fn rarely(&mut self) -> bool {
        self.byte() >= 240
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[usize::from(self.byte()) % choices.len()]
    }

    fn bytes(&mut self) -> Bytes {
        let count = usize::from(self.byte() % 64).min(self.0.len());
        Bytes::copy_from_slice(self.0.split_off(..count).unwrap_or_default())
    }

    /// Mostly small, and otherwise near a power of two.
    fn size(&mut self) -> u64 {
        match self.byte() {
            small @ ..160 => (small % 20).into(),
            160..230 => 1 << (self.byte() % 23),
            _ => 1u64.unbounded_shl((self.byte() % 65).into()).wrapping_add_signed(self.pick(&[0, 1, -1, -4])),
        }
    }

    /// Mostly zero.
    fn seldom(&mut self) -> u64 {
        if self.byte() < 200 { 0 } else { self.size() }
    }

    fn count(&mut self) -> Option<u64> {
        (self.byte() >= 180).then(|| self.size())
    }

    fn pitch(&mut self) -> Option<v1::Pitch> {
        Some(v1::Pitch { row_bytes: self.seldom(), slice_bytes: self.seldom() })
    }

    fn device(&mut self) -> u32 {
        if self.rarely() { self.size() as u32 } else { self.pick(&[0, 0, 0, 1]) }
    }

    fn handle(&mut self) -> u64 {
        if self.rarely() { FIRST_SERVER_HANDLE - 1 + u64::from(self.byte()) } else { self.pick(&[1, 1, 1, 2, 3, 0]) }
    }

    fn stream(&mut self) -> u64 {
        if self.flag() { self.handle() } else { 0 }
    }

    fn address(&mut self, known: &Known) -> u64 {
        let (start, bytes) = if known.ranges.is_empty() { (0, 0) } else { self.pick(&known.ranges) };
        match self.byte() {
            ..180 => start,
            180..210 => start.wrapping_add(self.size()),
            210..245 => (start + bytes).wrapping_sub(self.size()),
            _ => self.size(),
        }
    }

    fn launch(&mut self, known: &Known) -> v1::LaunchRequest {
        let kernel_index = usize::from(self.byte()) % (known.params.len() + 1);
        let params = known.params.get(kernel_index).copied().unwrap_or(0) + usize::from(self.rarely());
        let argument =
            |index| if (index == 0) != self.rarely() || self.flag() { self.address(known) } else { self.size() };
        let params: Vec<u8> = (0..params).map(argument).flat_map(u64::to_le_bytes).collect();
        let mut shape = |usual: &[[u32; 3]]| match self.rarely() {
            true => Some([(); 3].map(|()| self.size() as u32).into()),
            false => Some(self.pick(usual).into()),
        };
        v1::LaunchRequest {
            grid: shape(&[[1, 1, 1], [2, 1, 1], [3, 2, 1]]),
            block: shape(&BLOCKS),
            module: self.handle(),
            stream: self.stream(),
            kernel_index: kernel_index as u32,
            dynamic_shared_bytes: self.seldom() as u32,
            params: params.into(),
            cooperative: self.rarely(),
            ..Default::default()
        }
    }
}

/// The next command, and whether it wants no answer unless it fails.
pub fn next(c: &mut Choices, known: &Known) -> (Option<Request>, bool) {
    let (kind, device, stream) = (c.byte(), c.device(), c.stream());
    let request = match kind % 40 {
        0..3 => v1::MallocRequest { device, bytes: c.size(), kind: c.pick(&[0, 0, 0, 1, 1, 2, 3, 4]) }.into(),
        3 => v1::FreeRequest { address: c.address(known) }.into(),
        4 | 5 => {
            let (address, bytes, rows, slices, pitch) = (c.address(known), c.size(), c.count(), c.count(), c.pitch());
            let (value, value_bytes) = (c.size() as u32, c.pick(&[0, 1, 2, 4, 3]));
            v1::MemsetRequest { device, stream, address, bytes, value, value_bytes, rows, slices, pitch }.into()
        }
        6..9 => {
            let data = c.bytes().repeat(c.pick(&[1, 1, 1, 1, 64, 256, 40_000])).into();
            let (address, row_bytes, pitch_bytes) = (c.address(known), c.seldom(), c.seldom());
            v1::MemcpyToDeviceRequest { device, stream, address, data, row_bytes, pitch_bytes, whole: None }.into()
        }
        9 | 10 => {
            let (address, bytes, row_bytes, pitch_bytes) = (c.address(known), c.size(), c.seldom(), c.seldom());
            v1::MemcpyFromDeviceRequest { device, stream, address, bytes, row_bytes, pitch_bytes, whole: None }.into()
        }
        11 | 12 => Request::MemcpyOnDevice(v1::MemcpyOnDeviceRequest {
            device,
            stream,
            destination: c.address(known),
            source: c.address(known),
            bytes: c.size(),
            rows: c.count(),
            slices: c.count(),
            destination_pitch: c.pitch(),
            source_pitch: c.pitch(),
            whole: None,
        }),
        13 => v1::LoadModuleRequest { device, module: c.handle(), managed_from: stream, ..Default::default() }.into(),
        14 => v1::UnloadModuleRequest { module: c.handle() }.into(),
        15..20 => c.launch(known).into(),
        20 | 21 => {
            let (stream, non_blocking, priority) = (c.handle(), c.flag(), c.pick(&[0, -1]));
            v1::CreateStreamRequest { device, stream, non_blocking, priority }.into()
        }
        22 => v1::DestroyStreamRequest { stream }.into(),
        23 if c.flag() => v1::QueryStreamRequest { device, stream }.into(),
        23 => v1::SynchronizeStreamRequest { device, stream }.into(),
        24 => v1::WaitEventRequest { device, stream, event: c.handle() }.into(),
        25 => v1::CreateEventRequest { device, event: c.handle(), disable_timing: c.rarely() }.into(),
        26 => v1::DestroyEventRequest { event: c.handle() }.into(),
        27 | 28 => v1::RecordEventRequest { device, stream, event: c.handle() }.into(),
        29 if c.flag() => v1::QueryEventRequest { event: c.handle() }.into(),
        29 => v1::SynchronizeEventRequest { event: c.handle() }.into(),
        30 => v1::GetElapsedTimeRequest { start_event: c.handle(), end_event: c.handle() }.into(),
        31 => v1::LaunchHostFunctionRequest { device, stream, call: c.handle() }.into(),
        32 => v1::CompleteHostFunctionRequest { call: c.handle() }.into(),
        33 => v1::SynchronizeDeviceRequest { device }.into(),
        34 if c.flag() => v1::ResetDeviceRequest { device }.into(),
        34 => v1::GetLimitRequest { device, limit: c.pick(&[0, 1, 2, 3, 4]) }.into(),
        35 => v1::SetLimitRequest { device, limit: c.pick(&[0, 1, 2, 3, 4]), value: c.size() }.into(),
        36 | 37 => {
            let mirror = c.flag().then(|| c.address(known)).into_iter().collect();
            let patch = c.flag().then(|| v1::Patch { address: c.address(known), data: c.bytes(), mask: c.bytes() });
            v1::WriteChangesRequest { mirror, patches: patch.into_iter().collect() }.into()
        }
        38 => v1::ReadChangesRequest { from_address: if c.flag() { 0 } else { c.address(known) } }.into(),
        // Any command at all, as it comes off the wire.
        _ => return (v1::Command::decode(c.bytes()).ok().and_then(|command| command.request), false),
    };
    (Some(request), kind >= 200)
}
