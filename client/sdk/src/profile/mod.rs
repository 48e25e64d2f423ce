//! The profiler's results, added up.

#[cfg(feature = "json")]
mod json;
mod verdict;

use std::collections::{BTreeMap, HashMap};

use simgpu_proto::v1::{
    DeviceProperties, KernelProfile, KernelTime, LineProfile, PauseProfileRequest, Span, SpanKind, notice,
};

pub use self::verdict::{Bottleneck, Waste};
use crate::{CudaCode, Op, Session};

/// The most spans that a profile keeps. Later ones still count in its totals.
const MAX_SPANS: usize = 100_000;

/// What the card's profiler would have said of some work. Its times are the card's modelled ones.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// What the `device` of everything else indexes.
    pub devices: Vec<DeviceProperties>,
    /// In the order in which they first ended. Launches of a kernel that differ only in their grids and arguments are
    /// added together, and have no `grid` unless it was always the same.
    pub kernels: Vec<KernelProfile>,
    /// The first 100,000 launches, copies and fills.
    pub spans: Vec<Span>,
    /// How many more there were.
    pub dropped_spans: u64,
    /// Copies and fills, by device and kind.
    pub transfers: BTreeMap<(u32, SpanKind), Transfers>,
    /// Where each kernel stands, by what its launches have in common.
    places: HashMap<(u32, String, [u32; 3], u32, u32), usize>,
    /// When the last span ended, and what is added to the times of the present session.
    end: f64,
    offset: f64,
    /// The places of that session's devices among `devices`.
    renumbered: Vec<u32>,
}

/// A total of copies or fills.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct Transfers {
    pub count: u64,
    pub bytes: u64,
    pub nanoseconds: f64,
}

impl Profile {
    /// Says that the notices which follow are of a session with these devices. Its timeline follows the last one's.
    pub fn begin_session(&mut self, devices: &[DeviceProperties]) {
        self.offset = self.end;
        self.renumbered.clear();
        for device in devices {
            let known = self.devices.iter().position(|known| known.uuid == device.uuid);
            self.renumbered.push(known.unwrap_or(self.devices.len()) as u32);
            self.devices.extend(known.is_none().then(|| device.clone()));
        }
    }

    /// Adds a notice, if it is one of the profiler's.
    pub fn add(&mut self, notice: notice::Kind) {
        let renumber = |device: &mut u32| self.renumbered.get(*device as usize).map(|&place| *device = place).is_some();
        match notice {
            notice::Kind::KernelProfile(mut kernel) => renumber(&mut kernel.device).then(|| self.add_kernel(*kernel)),
            notice::Kind::Span(mut span) => renumber(&mut span.device).then(|| self.add_span(span)),
            _ => None,
        };
    }

    fn add_span(&mut self, mut span: Span) {
        if span.kind() != SpanKind::Kernel {
            let total = self.transfers.entry((span.device, span.kind())).or_default();
            total.count += 1;
            total.bytes = total.bytes.saturating_add(span.bytes);
            total.nanoseconds += span.end_nanoseconds - span.start_nanoseconds;
        }
        span.start_nanoseconds += self.offset;
        span.end_nanoseconds += self.offset;
        self.end = self.end.max(span.end_nanoseconds);
        if self.spans.len() < MAX_SPANS {
            self.spans.push(span);
        } else {
            self.dropped_spans += 1;
        }
    }

    fn add_kernel(&mut self, kernel: KernelProfile) {
        let block = simgpu_proto::dims(kernel.block);
        let key = (kernel.device, kernel.name.clone(), block, kernel.shared_bytes, kernel.l1_bytes);
        let place = *self.places.entry(key).or_insert(self.kernels.len());
        match self.kernels.get_mut(place) {
            Some(sum) => merge(sum, kernel),
            None => self.kernels.push(kernel),
        }
    }

    /// nvprof's metrics for one of its kernels.
    pub fn metrics(&self, kernel: &KernelProfile) -> Vec<simgpu_proto::metrics::Metric> {
        let card = &self.devices[kernel.device as usize];
        kernel.metrics(f64::from(card.clock_khz) * 1e3 * f64::from(card.multiprocessors)).collect()
    }

    /// Leaves a profile that goes on with the same session.
    pub(crate) fn take(&mut self) -> Profile {
        let rest = Profile { devices: self.devices.clone(), renumbered: self.renumbered.clone(), ..Profile::default() };
        std::mem::replace(self, rest)
    }
}

fn merge(sum: &mut KernelProfile, more: KernelProfile) {
    sum.launches += more.launches;
    sum.grid.take_if(|grid| Some(*grid) != more.grid);
    sum.cache_sample = sum.cache_sample.min(more.cache_sample);
    *sum.counters.get_or_insert_default() += &more.counters.unwrap_or_default();
    if let (Some(sum), Some(more)) = (&mut sum.time, more.time.clone()) {
        merge_times(sum, more);
    }

    let mut lines = BTreeMap::new();
    for kernel in [&*sum, &more] {
        for line in &kernel.lines {
            let counters: &mut simgpu_proto::v1::Counters =
                lines.entry((kernel.file(line).map(str::to_owned), line.line)).or_default();
            *counters += &line.counters.unwrap_or_default();
        }
    }
    sum.files.clear();
    sum.lines.clear();
    for ((file, line), counters) in lines {
        sum.files.extend(file.clone().filter(|file| sum.files.last() != Some(file)));
        sum.lines.push(LineProfile { file: file.map(|_| sum.files.len() as u32 - 1), line, counters: Some(counters) });
    }
}

fn merge_times(sum: &mut KernelTime, more: KernelTime) {
    sum.nanoseconds += more.nanoseconds;
    let weight = more.nanoseconds / sum.nanoseconds.max(f64::MIN_POSITIVE);
    sum.achieved_occupancy += weight * (more.achieved_occupancy - sum.achieved_occupancy);
    for bound in more.bounds {
        match sum.bounds.iter_mut().find(|known| known.resource == bound.resource) {
            Some(known) => known.nanoseconds += bound.nanoseconds,
            None => sum.bounds.push(bound),
        }
    }
}

impl Session {
    /// Leaves the work that is queued from now on out of the profile, or takes it in again, as `cudaProfilerStop` and
    /// `cudaProfilerStart` do. It does nothing unless the session is profiled.
    pub fn pause_profile(&self, paused: bool) -> impl Op<()> {
        self.op(async move {
            if self.observe().profile {
                self.call(PauseProfileRequest { paused }).await?;
            }
            Ok(())
        })
    }

    /// Waits for every device, and gives the profile of all that has run since the last call.
    /// The session must have been opened with [`Options::profile`](crate::Options::profile).
    pub fn profile(&self) -> impl Op<Profile> {
        self.op(async {
            if !self.observe().profile {
                return Err(CudaCode::InvalidValue.error("the session was not opened for profiling"));
            }
            for device in self.devices() {
                device.synchronize().await?;
            }
            Ok(self.link().with_reports(|reports| reports.profile.take()))
        })
    }
}
