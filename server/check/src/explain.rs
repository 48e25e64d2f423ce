//! The words for each bug.

use std::ops::Range;

use simgpu_abi::{AccessKind, Check, Dim3, Fault, FaultKind, Location, ProbeKind, Undefined};
use simgpu_abi::{SHARED_WINDOW, WARP, WINDOW_SIZE};
use simgpu_proto::names::readable;
use simgpu_proto::v1::{Finding, FindingKind as Kind, FindingSite};

use crate::Actor;
use crate::launch::Subject;

pub enum Bug {
    Race {
        address: u32,
    },
    /// Two lanes write with one instruction.
    Collision {
        address: u32,
        lost_update: bool,
    },
    Lockstep {
        address: u32,
    },
    BlankShared {
        address: u32,
    },
    BlankGlobal {
        address: u64,
        allocation: Range<u64>,
        untouched: bool,
    },
    DifferentBarriers,
    SkippedBarrier {
        came: u32,
        missed: u32,
    },
    EarlyExit {
        came: u32,
        missed: u32,
        first: u32,
    },
    NotInMask {
        mask: u32,
    },
    DifferentMasks([u32; 2]),
    AbsentLanes {
        mask: u32,
        came: u32,
    },
    UndefinedShuffle {
        origin: u32,
    },
    StuckAtBarriers,
    /// With the generic address that it reads, if any.
    Starved(Option<u64>),
    WaitsForOwnWarp {
        address: u64,
    },
}

const RACE: &str = "Warps run in any order, so the result depends on which comes first. Put __syncthreads() between \
    the two accesses; in a loop, the end of one trip may also need one before the next. Threads that update one \
    variable need an atomic, such as atomicAdd.";
const COLLISION: &str = "Only one of the writes takes effect, and which is undefined. Use an atomic, such as atomicAdd, \
    or give each thread an element of its own, or let one thread write.";
const LOCKSTEP: &str = "The lanes of a warp run in lockstep up to Pascal, so this works if the memory is volatile. From \
    Volta on they do not: put __syncwarp() between the two accesses.";
const BLANK_SHARED: &str = "Shared memory starts with whatever an earlier block left there. Write each element before \
    it is read: zero the counters, fill the halo, and let threads past the end of the data store a neutral value.";
const BLANK_GLOBAL: &str = "cudaMalloc and malloc do not clear memory. Fill it first, with cudaMemcpy, cudaMemset or a \
    kernel, and remember that their sizes count bytes, not elements.";
const BARRIER: &str = "All the threads of a block must come to the same __syncthreads(), or a card may hang or let \
    some through early. Move it out of the branch, and give every thread the same number of trips round a loop that \
    holds one.";
const MASK: &str = "The mask must name the calling lane, and all the lanes that it names must make the same call with \
    the same mask. Make the call outside the branch, or take the mask from __ballot_sync(0xffffffff, condition) before \
    the branch.";
const UNDEFINED: &str = "A lane that has exited, is in another branch or is not in the mask gives an undefined value. \
    Keep all the lanes in the shuffle, with a neutral value in those that have no data, or ignore what comes from them.";
const STUCK: &str = "Each barrier waits for threads that are at another, or that never come. Check the barriers' \
    numbers and their counts of threads.";
const STARVED: &str = "Look for a lock that is never released, locks that are taken in different orders, a flag that \
    is not volatile, or one that is set only after a barrier that the waiting threads have yet to reach. Blocks cannot \
    wait for one another unless the card holds them all at once: use a cooperative launch, or two kernels.";
const OWN_WARP: &str = "Up to Pascal, lanes that have left a loop stand still until the rest of their warp leaves it \
    too, so a card hangs here. Let one thread of each warp take the lock, or use an atomic instead of it.";

/// Where something was found.
pub struct Scene<'a> {
    pub subject: &'a Subject,
    pub block: Dim3,
}

fn site(action: &str, block: Dim3, thread: Dim3, location: Option<&Location>) -> FindingSite {
    let Location { ptx_line, source } = location.cloned().unwrap_or_default();
    let ((file, line), action) = (source.unwrap_or_default(), action.to_owned());
    FindingSite { action, block: block.into(), thread: thread.into(), file, line, ptx_line, frames: Vec::new() }
}

fn action(kind: AccessKind) -> &'static str {
    match kind {
        AccessKind::Read => "read",
        AccessKind::Write => "write",
        AccessKind::Atomic => "atomic",
    }
}

impl Scene<'_> {
    fn index(&self, thread: u32) -> Dim3 {
        let [width, height, _] = self.subject.block;
        [thread % width, thread / width % height, thread / width / height]
    }

    fn thread(&self, thread: u32) -> String {
        let [x, y, z] = self.index(thread);
        format!("thread ({x},{y},{z})")
    }

    fn site(&self, actor: &Actor) -> FindingSite {
        let probe = &self.subject.probes.all[actor.probe() as usize];
        let action = match probe.kind {
            ProbeKind::Check(Check::Access(access)) => action(access.kind),
            ProbeKind::Check(Check::Fork) => "branch",
            ProbeKind::Check(Check::WarpSync { bare: true }) => "__syncwarp",
            ProbeKind::Check(Check::WarpSync { bare: false }) => "shuffle or vote",
            ProbeKind::Check(Check::Undefined) => "write",
            ProbeKind::Check(Check::Wait) => "loop",
            _ => "barrier",
        };
        let location = self.subject.probes.locations.get(probe.location as usize);
        site(action, self.block, self.index(actor.thread()), location)
    }

    /// Such as "byte 128 of `tile` (shared address 0x80)".
    fn shared(&self, address: u32) -> String {
        let variable = self.subject.probes.shared.iter().filter(|(start, _)| *start <= address).max();
        variable.map_or(format!("shared address {address:#x}"), |(start, name)| {
            let name = readable(name);
            let name = name.rsplit("::").next().unwrap_or_default();
            format!("byte {} of `{name}` (shared address {address:#x})", address - start)
        })
    }

    /// A generic address in words, and as a finding has it.
    fn generic(&self, address: u64) -> (String, u64) {
        match address.wrapping_sub(SHARED_WINDOW) {
            shared @ ..WINDOW_SIZE => (self.shared(shared as u32), shared),
            _ => (format!("address {address:#x}"), address),
        }
    }

    pub fn describe(&self, bug: &Bug, actors: &[Actor]) -> Finding {
        let mut sites: Vec<_> = actors.iter().map(|actor| self.site(actor)).collect();
        let [one, other] = [0, actors.len() - 1].map(|at| self.thread(actors[at].thread()));
        let [does, then] = [0, actors.len() - 1].map(|at| match &*sites[at].action {
            "read" => "reads",
            "atomic" => "atomically updates",
            _ => "writes",
        });
        let (lane, mut at) = (actors[0].lane(), None);
        let mut shared = |address: u32| {
            at = Some(address.into());
            self.shared(address)
        };
        let (kind, advice, message) = match *bug {
            Bug::Race { address } => {
                let place = shared(address);
                (Kind::Race, RACE, format!("{one} {does} {place}, and {other} {then} it, with no barrier between"))
            }
            Bug::Collision { address, lost_update } => {
                let how = if lost_update { "both read and then write" } else { "write different values to" };
                (Kind::Race, COLLISION, format!("{one} and {other} {how} {} at the same time", shared(address)))
            }
            Bug::Lockstep { address } => {
                let what = format!("{one} {does} {}, and {other} {then} it", shared(address));
                (Kind::Lockstep, LOCKSTEP, format!("{what}; only their being in one warp keeps them in that order"))
            }
            Bug::BlankShared { address } => {
                let what = format!("{one} {does} {}, which no thread of its block has written", shared(address));
                (Kind::UninitialisedShared, BLANK_SHARED, what)
            }
            Bug::BlankGlobal { address, allocation: Range { start, end }, untouched } => {
                at = Some(address);
                let place = format!("{} bytes into the {}-byte allocation at {start:#x}", address - start, end - start);
                let state = if untouched { "to that allocation" } else { "there, though other parts of it have been" };
                let what = format!("{one} {does} address {address:#x}, {place}; nothing has been written {state}");
                (Kind::UninitialisedGlobal, BLANK_GLOBAL, what)
            }
            Bug::DifferentBarriers => {
                (Kind::DivergentBarrier, BARRIER, format!("{one} waits at one barrier while {other} waits at another"))
            }
            Bug::SkippedBarrier { came, missed } => {
                let what = format!("{came} of {} threads come to a barrier", came + missed);
                (Kind::DivergentBarrier, BARRIER, format!("{what}; {one} is the first of those that branch round it"))
            }
            Bug::EarlyExit { came, missed, first } => {
                let (what, first) =
                    (format!("{came} of {} threads come to a barrier", came + missed), self.thread(first));
                (Kind::EarlyExit, BARRIER, format!("{what}; {first} is the first of those that end without it"))
            }
            Bug::NotInMask { mask } => {
                (Kind::WarpMask, MASK, format!("{one} is lane {lane}, which its own mask {mask:#010x} leaves out"))
            }
            Bug::DifferentMasks([mask, theirs]) => {
                let what =
                    format!("{one} gives the mask {mask:#010x}, but {other}, whom that names, gives {theirs:#010x}");
                (Kind::WarpMask, MASK, what)
            }
            Bug::AbsentLanes { mask, came } => {
                let what = format!("{one} gives the mask {mask:#010x}, but only the lanes {came:#010x} make that call");
                (Kind::WarpMask, MASK, what + "; others that it names are in another branch")
            }
            Bug::UndefinedShuffle { origin } => {
                let (origin, start) = (Undefined(origin), actors[0].warp() * WARP);
                let (location, [reader, source]) = (origin.location() as usize, origin.lanes());
                let location = self.subject.probes.locations.get(location);
                sites.insert(0, site("shuffle", self.block, self.index(start + reader), location));
                let what = format!("{} shuffles from lane {source}, which takes no part", self.thread(start + reader));
                (Kind::WarpMask, UNDEFINED, format!("{what}, and {one} stores a result that depends on that"))
            }
            Bug::StuckAtBarriers => {
                (Kind::Deadlock, STUCK, "every thread of the block waits at a barrier that cannot open".to_owned())
            }
            Bug::Starved(None) => {
                (Kind::Deadlock, STARVED, format!("{one} is in a loop whose condition can never change"))
            }
            Bug::Starved(Some(address)) => {
                let (place, address) = self.generic(address);
                at = Some(address);
                let what = format!("{one} waits for {place} to change, and every thread that is running waits too");
                (Kind::Deadlock, STARVED, what)
            }
            Bug::WaitsForOwnWarp { address } => {
                let (place, address) = self.generic(address);
                at = Some(address);
                (
                    Kind::Deadlock,
                    OWN_WARP,
                    format!("{one} waits in a loop for {other}, of its own warp, to write {place}"),
                )
            }
        };
        let (note, kernel) = (matches!(kind, Kind::Lockstep | Kind::EarlyExit), self.subject.kernel.clone());
        let advice = advice.to_owned();
        Finding { kind: kind.into(), note, message, advice, kernel, sites, address: at, withdrawn: false }
    }
}

/// A fault that a plain run reports too.
pub fn fault(kernel: &str, fault: &Fault, message: &str) -> Finding {
    let (access, advice) = match fault.kind {
        FaultKind::OutOfBounds(access) => (
            Some(access),
            "Check the index against the array's length: the last block usually has more threads than there are \
             elements. Check too that the size was given in bytes, and that the pointer is a live one of the device's.",
        ),
        FaultKind::Misaligned(access) => (
            Some(access),
            "An access must start at a multiple of its size. Look for a pointer that is cast to a wider type.",
        ),
        _ => (None, ""),
    };
    let action = access.map_or("fault", |access| action(access.kind));
    // The message starts with the kernel, the thread and the line, which a finding has apart.
    let place = fault.location.as_ref().map_or("): ".to_owned(), |location| format!("{location}: "));
    Finding {
        kind: Kind::Fault.into(),
        message: message.split_once(&place).map_or(message, |(_, what)| what).to_owned(),
        advice: advice.to_owned(),
        kernel: kernel.to_owned(),
        sites: vec![site(action, fault.block, fault.thread, fault.location.as_ref())],
        address: access.map(|access| access.address),
        ..Finding::default()
    }
}
