//! Gathers what a launch's blocks find, and tells of each site once.

use std::mem::{Discriminant, discriminant};
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashSet;
use simgpu_abi::{Check, CheckedAccess, Dim3, Fault, FaultKind, Location, Observer, ProbeKind, Probes, Space, Watcher};
use simgpu_proto::v1::{Finding, FindingKind, FindingSite};

use crate::block::BlockWatcher;
use crate::explain::{self, Bug, Scene};
use crate::{Actor, Checker, LANES, Threads, lock};

const MOST_FINDINGS: usize = 1000;

/// What a finding is told once for: its kind, and its lines. Without lines it is its kernel.
pub(crate) type Key = (i32, Vec<(String, u32)>);

pub struct Subject {
    /// Not mangled.
    pub kernel: String,
    pub probes: Arc<Probes>,
    pub block: Dim3,
    /// Static and dynamic together.
    pub shared_bytes: u32,
    /// Whether it has loops in which threads give way to one another.
    pub polls: bool,
}

/// A block that a fault has ended: where its threads waited, and for what address.
type CutShort = (Dim3, Vec<Actor>, Option<u64>);

/// Checks one launch.
pub struct Checking {
    pub(crate) checker: &'static Checker,
    pub(crate) subject: Subject,
    pub(crate) threads: Threads,
    /// The fewest bytes that an access to shared memory may have, and at most four.
    pub(crate) narrowest: u32,
    is_library: bool,
    /// By location.
    in_library: Vec<bool>,
    found: Mutex<Vec<Finding>>,
    cut_short: Mutex<Vec<CutShort>>,
}

impl Checking {
    pub fn new(checker: &'static Checker, subject: Subject) -> Arc<Checking> {
        let count = subject.block.iter().product::<u32>() as usize;
        let threads = std::array::from_fn(|warp| ((1u64 << count.saturating_sub(warp * LANES).min(LANES)) - 1) as u32);
        let widths = subject.probes.all.iter().filter_map(|probe| match probe.kind {
            ProbeKind::Check(Check::Access(access)) if access.space != Space::Global => Some(access.element_bytes),
            _ => None,
        });
        let in_library = |at: &Location| {
            at.source.as_ref().is_some_and(|(file, _)| file.contains("/cub/") || file.contains("/thrust/"))
        };
        Arc::new(Checking {
            checker,
            threads,
            narrowest: widths.fold(4, u32::min),
            is_library: ["cub::", "thrust::", "_ZN3cub", "_ZN6thrust"].iter().any(|it| subject.kernel.starts_with(it)),
            in_library: subject.probes.locations.iter().map(in_library).collect(),
            found: Mutex::default(),
            cut_short: Mutex::default(),
            subject,
        })
    }

    /// Whether a probe is in Thrust or CUB, which fill their last tile with whatever is there, and then ignore that.
    pub(crate) fn is_library(&self, probe: u32) -> bool {
        self.is_library || self.in_library[self.subject.probes.all[probe as usize].location as usize]
    }

    pub(crate) fn access(&self, probe: u32) -> Option<&CheckedAccess> {
        match &self.subject.probes.all[probe as usize].kind {
            ProbeKind::Check(Check::Access(access)) => Some(access),
            _ => None,
        }
    }

    pub(crate) fn cut_short(&self, block: Dim3, mut waiting: Vec<Actor>, address: Option<u64>) {
        let mut probes = FxHashSet::default();
        waiting.retain(|actor| probes.insert(actor.probe()));
        lock(&self.cut_short).push((block, waiting, address));
    }

    /// What the session has yet to be told, once no worker is in the launch. A fault comes with its error's message.
    pub fn finish(&self, fault: Option<(&Fault, &str)>) -> Vec<Finding> {
        let mut found = std::mem::take(&mut *lock(&self.found));
        // A read that comes too early finds nothing written, and the race is its cause.
        let races = found.iter().filter(|finding| finding.kind() == FindingKind::Race);
        let racing: FxHashSet<_> = races.flat_map(|race| &race.sites).map(line).collect();
        found.retain(|it| match it.kind() {
            FindingKind::UninitialisedShared => !racing.contains(&line(&it.sites[0])),
            FindingKind::Lockstep => racing.is_empty(),
            _ => true,
        });
        found.extend(fault.map(|(fault, message)| self.failure(fault, message)));

        let mut told = lock(&self.checker.told);
        found.retain(|finding| told.len() < MOST_FINDINGS && told.insert(key(finding)));
        found
    }

    fn failure(&self, fault: &Fault, message: &str) -> Finding {
        let cut_short = lock(&self.cut_short);
        let scene = Scene { subject: &self.subject, block: fault.block };
        match (&fault.kind, cut_short.iter().find(|(block, waiting, _)| *block == fault.block && !waiting.is_empty())) {
            (FaultKind::Deadlock, Some((_, waiting, _))) => scene.describe(&Bug::StuckAtBarriers, waiting),
            (FaultKind::Starved, Some((_, waiting, address))) => scene.describe(&Bug::Starved(*address), waiting),
            _ => explain::fault(&self.subject.kernel, fault, message),
        }
    }
}

fn line(site: &FindingSite) -> (String, u32) {
    (site.file.clone(), if site.file.is_empty() { site.ptx_line } else { site.line })
}

fn key(finding: &Finding) -> Key {
    // Code that counts on lockstep does so in line after line, and several branches may go round one barrier.
    let counts = |site: &&FindingSite| finding.kind() != FindingKind::Lockstep && site.action != "branch";
    let mut lines: Vec<_> = finding.sites.iter().filter(counts).map(line).collect();
    lines.sort();
    lines.dedup();
    if lines.iter().all(|(file, _)| file.is_empty()) {
        lines.push((finding.kernel.clone(), 0));
    }
    (finding.kind, lines)
}

impl Observer for Checking {
    fn watcher(self: Arc<Self>, _local_bytes: u32) -> Box<dyn Watcher> {
        Box::new(BlockWatcher::new(self))
    }
}

/// Where one watcher's checks send what they find.
pub(crate) struct Reporter {
    pub launch: Arc<Checking>,
    pub block: Dim3,
    pub noted_lockstep: bool,
    /// Each bug's first and last probes.
    seen: FxHashSet<(Discriminant<Bug>, [Option<u32>; 2])>,
}

impl Reporter {
    pub fn new(launch: Arc<Checking>) -> Reporter {
        Reporter { launch, block: [0; 3], noted_lockstep: false, seen: FxHashSet::default() }
    }

    #[cold]
    pub fn report(&mut self, bug: Bug, actors: &[Actor]) {
        let probes = [actors.first(), actors.last()].map(|actor| actor.map(|actor| actor.probe()));
        if self.seen.len() < 64 * MOST_FINDINGS && self.seen.insert((discriminant(&bug), probes)) {
            let finding = Scene { subject: &self.launch.subject, block: self.block }.describe(&bug, actors);
            let (mut found, own) = (lock(&self.launch.found), key(&finding));
            let full = found.len() >= MOST_FINDINGS;
            // Of the blocks that found it, the lowest is named.
            let place = |finding: &Finding| finding.sites[0].block.iter().rev().copied().collect::<Vec<_>>();
            match found.iter_mut().find(|known| known.kind == finding.kind && key(known) == own) {
                Some(known) if place(&finding) < place(known) => *known = finding,
                None if !full => found.push(finding),
                _ => {}
            }
        }
    }
}
