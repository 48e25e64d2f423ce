//! A session's modelled time.
//!
//! Commands are noted in the order in which they came. Each is laid on the model's timeline once all the launches up
//! to it have ended and their lengths are known, so the order in which the workers ran them makes no difference.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};

use rustc_hash::FxHashMap;
use simgpu_model::timing::{self, Activity, Estimate, Machine, Route};
use simgpu_proto::v1::{GetElapsedTimeResponse, Span, SpanKind, notice};

use crate::lock;
use crate::outbox::{Outbox, Ticket};

/// With this many commands behind a launch that has not ended, it is taken to have no length.
const MAX_NOTES: usize = 1 << 20;

/// When an event happened, in nanoseconds.
pub type Moment = Arc<OnceLock<f64>>;

/// A stream is named by its device and its handle.
pub enum Note {
    Open(usize, u64, bool),
    /// With no handle, these two are of the whole device.
    Close(usize, Option<u64>),
    Synchronize(usize, Option<u64>),
    Launch(usize, u64, String, Arc<OnceLock<Activity>>),
    Copy(usize, u64, Route, u64),
    /// Whether the client is told of the work that follows.
    SendSpans(bool),
    Record(usize, u64, Moment),
    Wait(usize, u64, Moment),
    SynchronizeEvent(usize, Moment),
    /// Answers with the time from one moment to the other.
    Elapsed(Ticket, [Moment; 2]),
}

pub struct Timeline {
    machines: Vec<Machine>,
    state: Mutex<State>,
    outbox: Arc<Outbox>,
}

struct State {
    notes: VecDeque<Note>,
    model: timing::Timeline,
    sends_spans: bool,
    /// By stream, the cycles that its kernels have taken.
    clocks: FxHashMap<(usize, u64), Arc<AtomicU64>>,
}

impl Timeline {
    pub fn new(machines: Vec<Machine>, outbox: Arc<Outbox>, sends_spans: bool) -> Arc<Timeline> {
        let (model, (notes, clocks)) = (timing::Timeline::new(&machines), Default::default());
        Arc::new(Timeline { machines, state: Mutex::new(State { notes, model, sends_spans, clocks }), outbox })
    }

    pub fn note(&self, note: Note) {
        let mut state = lock(&self.state);
        match note {
            Note::Close(device, Some(stream)) => drop(state.clocks.remove(&(device, stream))),
            Note::Close(device, None) => state.clocks.retain(|key, _| key.0 != device),
            _ => {}
        }
        state.notes.push_back(note);
        self.advance(&mut state);
    }

    pub fn book(self: &Arc<Self>, device: usize, stream: u64, kernel: &str) -> Booking {
        let activity = Arc::new(OnceLock::new());
        self.note(Note::Launch(device, stream, kernel.to_owned(), activity.clone()));
        let clock = lock(&self.state).clocks.entry((device, stream)).or_default().clone();
        Booking { machine: self.machines[device], timeline: self.clone(), activity, clock }
    }

    fn advance(&self, State { notes, model, sends_spans, .. }: &mut State) {
        loop {
            let patient = notes.len() < MAX_NOTES;
            let is_running = |note: &Note| matches!(note, Note::Launch(.., activity) if activity.get().is_none());
            let Some(note) = notes.pop_front_if(|note| !(patient && is_running(note))) else { return };
            self.lay_out(model, sends_spans, note);
        }
    }

    fn lay_out(&self, model: &mut timing::Timeline, sends_spans: &mut bool, note: Note) {
        let time = |moment: &Moment| *moment.get().expect("an event is noted before whatever refers to it");
        let mut place = |device: usize, stream: u64, activity: Activity, span: Span| {
            let timing::Placed { start, end, copy_engine } = model.place(device, stream, activity);
            if *sends_spans {
                let (device, start_nanoseconds, end_nanoseconds) = (device as u32, start, end);
                let span = Span { device, stream, start_nanoseconds, end_nanoseconds, copy_engine, ..span };
                self.outbox.notify(notice::Kind::Span(span));
            }
        };
        match note {
            Note::Launch(device, stream, name, activity) => {
                if let Some(&activity) = activity.get().filter(|activity| !is_nothing(activity)) {
                    place(device, stream, activity, Span { kind: SpanKind::Kernel.into(), name, ..Span::default() });
                }
            }
            Note::Copy(device, stream, route, bytes) => {
                let kind = match route {
                    Route::Upload { .. } => SpanKind::CopyToDevice,
                    Route::Download { .. } => SpanKind::CopyFromDevice,
                    Route::Within => SpanKind::CopyOnDevice,
                    Route::Peer => SpanKind::CopyToPeer,
                    Route::Fill => SpanKind::Fill,
                };
                place(
                    device,
                    stream,
                    Activity::Copy { route, bytes },
                    Span { kind: kind.into(), bytes, ..Span::default() },
                );
            }
            Note::SendSpans(sends) => *sends_spans = sends,
            Note::Open(device, stream, blocking) => model.open(device, stream, blocking),
            Note::Close(device, stream) => model.close(device, stream),
            Note::Synchronize(device, stream) => model.synchronize(device, stream),
            Note::Record(device, stream, moment) => _ = moment.set(model.record(device, stream)),
            Note::Wait(device, stream, moment) => _ = model.hold(device, stream, time(&moment)),
            Note::SynchronizeEvent(device, moment) => model.wait_until(device, time(&moment)),
            Note::Elapsed(ticket, moments) => self.answer(ticket, &moments),
        }
    }

    /// Answers at once if both moments are known, even while a later launch is running.
    pub fn send_elapsed(&self, ticket: Ticket, moments: [Moment; 2]) {
        match moments.iter().all(|moment| moment.get().is_some()) {
            true => self.answer(ticket, &moments),
            false => self.note(Note::Elapsed(ticket, moments)),
        }
    }

    fn answer(&self, ticket: Ticket, moments: &[Moment; 2]) {
        let [start, end] = moments.each_ref().map(|moment| moment.get().copied().unwrap_or_default());
        self.outbox.reply(ticket, Ok(GetElapsedTimeResponse { milliseconds: (end - start) / 1e6 }.into()));
    }
}

fn is_nothing(activity: &Activity) -> bool {
    matches!(activity, Activity::Kernel { share: 0.0, .. })
}

/// A launch's place on the timeline. If it is dropped unfilled, the launch never ran or failed, and takes no time.
pub struct Booking {
    pub machine: Machine,
    timeline: Arc<Timeline>,
    activity: Arc<OnceLock<Activity>>,
    clock: Arc<AtomicU64>,
}

impl Booking {
    /// What `clock()` starts from, once the launch's stream has reached it.
    pub fn epoch(&self) -> u64 {
        self.clock.load(Relaxed)
    }

    pub fn fill(&self, estimate: &Estimate) {
        let (nanoseconds, share) = (estimate.time.nanoseconds, estimate.share);
        self.clock.fetch_add(self.machine.cycles(nanoseconds), Relaxed);
        self.settle(Activity::Kernel { nanoseconds, share });
    }

    fn settle(&self, activity: Activity) {
        if self.activity.set(activity).is_ok() {
            self.timeline.advance(&mut lock(&self.timeline.state));
        }
    }
}

impl Drop for Booking {
    fn drop(&mut self) {
        self.settle(Activity::Kernel { nanoseconds: 0.0, share: 0.0 });
    }
}
