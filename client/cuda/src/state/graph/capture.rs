//! Stream capture: work that is given to a stream becomes a node of a graph, and events become its edges.

use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard};

use rustc_hash::FxHashMap;
use simgpu::{CudaCode, Device, Error, Result, Stream};

use super::Work;
use crate::abi::graph::EdgeData;
use crate::abi::invalid;
use crate::state::{Gpus, Queue, handles, lock, thread};

/// `cudaStreamCaptureMode`: whose captures forbid a thread the calls that no graph could repeat.
#[derive(Clone, Copy, PartialEq)]
pub enum CaptureMode {
    Global = 0,
    ThreadLocal = 1,
    Relaxed = 2,
}

thread_local! {
    static MODE: Cell<CaptureMode> = const { Cell::new(CaptureMode::Global) };
}

impl CaptureMode {
    pub fn new(value: u32) -> Result<Self> {
        let mode = [Self::Global, Self::ThreadLocal, Self::Relaxed].get(value as usize).copied();
        mode.ok_or_else(|| invalid(format!("{value} is no capture mode")))
    }

    /// Makes this the calling thread's mode, and gives the one that it had.
    pub fn exchange(self) -> Self {
        MODE.replace(self)
    }
}

#[derive(Default)]
pub struct Captures {
    /// Taken before the graphs.
    all: Mutex<Vec<Capture>>,
    /// Lets a program that is not capturing launch without the lock.
    any: AtomicBool,
}

struct Capture {
    id: u64,
    graph: usize,
    /// The capture made the graph, so it goes if the capture fails.
    owns_graph: bool,
    origin: u64,
    thread: thread::Id,
    mode: CaptureMode,
    invalidated: bool,
    /// By the streams' handles in the protocol.
    members: FxHashMap<u64, Member>,
    /// The nodes that each event stands for.
    events: FxHashMap<usize, Vec<usize>>,
}

struct Member {
    /// What the stream's next node depends on.
    tips: Vec<usize>,
    /// A zero for each of those, to show a program that asks for the data of their edges.
    edges: Vec<EdgeData>,
    device: Device,
    blocking: bool,
}

pub struct CaptureInfo {
    pub id: u64,
    pub graph: usize,
    pub invalidated: bool,
    /// Where the stream's dependencies and the data of their edges lie, until the stream is next used.
    pub tips: usize,
    pub edges: usize,
    pub count: usize,
}

impl Member {
    fn new(queue: &Queue, tips: Vec<usize>) -> Self {
        Self { tips, edges: Vec::new(), device: queue.stream.device().clone(), blocking: !queue.options.non_blocking }
    }
}

impl Capture {
    fn tips(&mut self, stream: &Stream) -> &mut Vec<usize> {
        &mut self.members.get_mut(&stream.handle()).expect("the capture was found by this stream").tips
    }

    fn add_tips(&mut self, stream: &Stream, nodes: &[usize]) {
        let tips = self.tips(stream);
        nodes.iter().for_each(|node| tips.extend((!tips.contains(node)).then_some(node)));
    }

    fn check(&self) -> Result<()> {
        match self.invalidated {
            true => Err(CudaCode::StreamCaptureInvalidated.error("an earlier call has spoiled the capture")),
            false => Ok(()),
        }
    }

    fn spoil(&mut self, code: CudaCode, why: impl Into<String>) -> Error {
        self.invalidated = true;
        code.error(why)
    }

    /// Whether work on the legacy stream would have to wait for it.
    fn holds_up(&self, stream: &Stream) -> bool {
        stream.handle() == 0 && self.members.values().any(|member| member.blocking && member.device == *stream.device())
    }
}

const IMPLICIT: &str = "the legacy stream cannot be used while a blocking stream is being captured";

/// The index of the stream's capture, if it is in one.
fn find(all: &mut [Capture], stream: &Stream) -> Result<Option<usize>> {
    match all.iter_mut().find(|capture| capture.holds_up(stream)) {
        Some(capture) => Err(capture.spoil(CudaCode::StreamCaptureImplicit, IMPLICIT)),
        None => Ok(all.iter().position(|capture| capture.members.contains_key(&stream.handle()))),
    }
}

fn not_capturing() -> Error {
    CudaCode::IllegalState.error("the stream is not being captured")
}

impl Captures {
    fn active(&self) -> Option<MutexGuard<'_, Vec<Capture>>> {
        self.any.load(Relaxed).then(|| lock(&self.all))
    }

    /// Runs `change` on the stream's capture, and says whether it has one.
    fn change(&self, stream: &Stream, change: impl FnOnce(&mut Capture) -> Result<()>) -> Result<bool> {
        let Some(mut all) = self.active() else { return Ok(false) };
        let Some(index) = find(&mut all, stream)? else { return Ok(false) };
        all[index].check().and_then(|()| change(&mut all[index])).map(|()| true)
    }

    /// Fails, and spoils them, if any captures pass `test`.
    fn spoil(&self, test: impl Fn(&Capture) -> bool, code: CudaCode, why: impl Fn() -> String) -> Result<()> {
        let Some(mut all) = self.active() else { return Ok(()) };
        let mut outcome = Ok(());
        for capture in all.iter_mut().filter(|capture| test(capture)) {
            outcome = Err(capture.spoil(code, why()));
        }
        outcome
    }

    /// For what cannot be captured. `verb` completes "cannot … a stream".
    pub fn refuse(&self, stream: &Stream, verb: &str) -> Result<()> {
        let why = || format!("cannot {verb} a stream that is being captured");
        self.change(stream, |capture| Err(capture.spoil(CudaCode::StreamCaptureUnsupported, why()))).map(drop)
    }

    pub fn refuse_device(&self, device: &Device) -> Result<()> {
        let on_device = |capture: &Capture| capture.members.values().any(|member| member.device == *device);
        let why = || "cannot wait for a device while one of its streams is being captured".to_owned();
        self.spoil(on_device, CudaCode::StreamCaptureUnsupported, why)
    }

    pub fn refuse_event(&self, event: usize) -> Result<()> {
        let why = || "the event was last recorded in a capture".to_owned();
        self.spoil(|capture| capture.events.contains_key(&event), CudaCode::CapturedEvent, why)
    }

    /// For a call that acts at once, and that the program may have meant to be captured.
    pub fn forbid(&self, action: &str) -> Result<()> {
        let forbids = |capture: &Capture| match (MODE.get(), capture.mode) {
            (CaptureMode::Relaxed, _) | (_, CaptureMode::Relaxed) => false,
            (CaptureMode::Global, CaptureMode::Global) => true,
            _ => capture.thread == thread::id(),
        };
        let why = || format!("cannot {action} during a capture, unless its mode is relaxed");
        self.spoil(forbids, CudaCode::StreamCaptureUnsupported, why)
    }

    /// Waiting for a stream is such a call too, but the stream's own capture has the first word.
    pub fn forbid_wait(&self, stream: &Stream) -> Result<()> {
        self.refuse(stream, "wait for").and_then(|()| self.forbid("wait for a stream"))
    }

    /// Spoils the stream's capture, if it is in one, for a call that has failed.
    pub fn spoil_for(&self, stream: &Stream, error: Error) -> Error {
        let _ = self.refuse(stream, "use");
        error
    }

    /// Says whether the record was captured.
    pub(in crate::state) fn record(&self, stream: &Stream, event: usize) -> Result<bool> {
        self.active().iter_mut().flat_map(|all| all.iter_mut()).for_each(|capture| _ = capture.events.remove(&event));
        self.change(stream, |capture| {
            let tips = capture.tips(stream).clone();
            capture.events.insert(event, tips);
            Ok(())
        })
    }

    /// Says whether the wait was captured. Waiting for a captured event brings a stream into that capture.
    pub(in crate::state) fn wait(&self, queue: &Queue, event: usize) -> Result<bool> {
        let (Some(mut all), stream) = (self.active(), &queue.stream) else { return Ok(false) };
        let (own, events) =
            (find(&mut all, stream)?, all.iter().position(|capture| capture.events.contains_key(&event)));
        let Some(capture) = own.or(events).map(|index| &mut all[index]) else { return Ok(false) };
        capture.check()?;
        match (own, events) {
            (_, None) => {
                Err(capture.spoil(CudaCode::StreamCaptureIsolation, "the event was recorded outside the capture"))
            }
            (Some(_), _) if own != events => {
                Err(capture.spoil(CudaCode::StreamCaptureMerge, "the event is of another capture"))
            }
            _ if stream.handle() == 0 => Err(capture.spoil(CudaCode::StreamCaptureImplicit, IMPLICIT)),
            _ => {
                capture.members.entry(stream.handle()).or_insert_with(|| Member::new(queue, Vec::new()));
                capture.add_tips(stream, &capture.events[&event].clone());
                Ok(true)
            }
        }
    }

    pub fn info(&self, stream: &Stream) -> Result<Option<CaptureInfo>> {
        let Some(mut all) = self.active() else { return Ok(None) };
        if all.iter().any(|capture| capture.holds_up(stream)) {
            return Err(CudaCode::StreamCaptureImplicit.error(IMPLICIT));
        }
        Ok(all.iter_mut().find_map(|&mut Capture { id, graph, invalidated, ref mut members, .. }| {
            let Member { tips, edges, .. } = members.get_mut(&stream.handle())?;
            edges.resize(tips.len(), EdgeData::default());
            let (count, tips, edges) =
                (tips.len(), tips.as_ptr().expose_provenance(), edges.as_ptr().expose_provenance());
            Some(CaptureInfo { id, graph, invalidated, tips, edges, count })
        }))
    }

    /// Ends the captures that began on streams that are going, and lets other captures go on without those.
    pub fn forget_streams(&self, going: impl Fn(u64, &Device) -> bool) {
        let Some(mut all) = self.active() else { return };
        all.retain_mut(|capture| {
            capture.members.retain(|&stream, member| !going(stream, &member.device));
            capture.members.contains_key(&capture.origin)
        });
        self.any.store(!all.is_empty(), Relaxed);
    }
}

impl Gpus {
    /// If the stream is being captured, adds the node that `work` makes, and says so.
    pub(in crate::state) fn capture(&self, stream: &Stream, work: impl FnOnce() -> Result<Work>) -> Result<bool> {
        if !self.captures.change(stream, |_| Ok(()))? {
            return Ok(false);
        }
        // Making the node may wait for the daemon, so it is done without the lock.
        let work = work()?;
        self.captures.change(stream, |capture| {
            let node = lock(&self.graphs).add(capture.graph, capture.tips(stream), work)?;
            *capture.tips(stream) = vec![node];
            Ok(())
        })
    }

    /// `into` is a graph of the program's, and the nodes that the first one captured depends on.
    pub fn begin_capture(&self, queue: &Queue, mode: CaptureMode, into: Option<(usize, &[usize])>) -> Result<()> {
        let (mut all, origin) = (lock(&self.captures.all), queue.stream.handle());
        if origin == 0 {
            return Err(CudaCode::StreamCaptureUnsupported.error("the legacy stream cannot be captured"));
        } else if find(&mut all, &queue.stream)?.is_some() {
            return Err(CudaCode::IllegalState.error("the stream is being captured already"));
        }
        let mut graphs = lock(&self.graphs);
        let (graph, tips) = into.unwrap_or_else(|| (graphs.create(), &[]));
        graphs.graph(graph)?.check_members(tips)?;
        all.push(Capture {
            id: handles::fresh() as u64,
            graph,
            owns_graph: into.is_none(),
            origin,
            thread: thread::id(),
            mode,
            invalidated: false,
            members: [(origin, Member::new(queue, tips.to_vec()))].into_iter().collect(),
            events: FxHashMap::default(),
        });
        self.captures.any.store(true, Relaxed);
        Ok(())
    }

    /// Gives the graph.
    pub fn end_capture(&self, stream: &Stream) -> Result<usize> {
        let mut all = lock(&self.captures.all);
        let index = find(&mut all, stream)?.ok_or_else(not_capturing)?;
        let capture = &mut all[index];
        if capture.origin != stream.handle() {
            return Err(capture.spoil(CudaCode::StreamCaptureUnmatched, "the capture began on another stream"));
        } else if capture.mode != CaptureMode::Relaxed && capture.thread != thread::id() {
            return Err(CudaCode::StreamCaptureWrongThread.error("the capture began on another thread"));
        }
        let mut capture = all.swap_remove(index);
        self.captures.any.store(!all.is_empty(), Relaxed);

        let mut graphs = lock(&self.graphs);
        let joined = graphs.graph(capture.graph)?.ancestors(capture.tips(stream).clone());
        let unjoined = capture.members.values().flat_map(|member| &member.tips).any(|tip| !joined.contains(tip));
        let failure = capture.check().err().or_else(|| {
            unjoined
                .then(|| CudaCode::StreamCaptureUnjoined.error("the first stream has not waited for all the others"))
        });
        if failure.is_some() && capture.owns_graph {
            graphs.remove(capture.graph);
        }
        failure.map_or(Ok(capture.graph), Err)
    }

    /// Adds to what the stream's next node depends on, or replaces that.
    pub fn update_capture(&self, stream: &Stream, nodes: Vec<usize>, replace: bool) -> Result<()> {
        let captured = self.captures.change(stream, |capture| {
            lock(&self.graphs).graph(capture.graph)?.check_members(&nodes)?;
            capture.tips(stream).retain(|_| !replace);
            capture.add_tips(stream, &nodes);
            Ok(())
        })?;
        if captured { Ok(()) } else { Err(not_capturing()) }
    }
}
