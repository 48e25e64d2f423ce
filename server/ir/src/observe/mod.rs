//! Inserts probes into a kernel, in register form and before any optimisation, so that observers see the program as
//! it was written whatever the JIT then makes of it.

mod checks;
mod counts;
mod listing;
mod merge;
mod predicate;
mod waiting;

use rustc_hash::FxHashMap;
use simgpu_abi::{
    Location, MAX_EVENT_VALUES, MAX_UNCHECKED_EVENTS, Probe, ProbeKind, Probes, Watch, is_intrinsic_header,
};

use crate::{Drain, Function, Inst, Kernel, Loc, Module, Op, Value};

/// A copy of `module` in which all that `kernel` reaches has probes. For counts, the module must have its marks.
pub fn instrument(module: &Module, kernel: &Kernel, watch: Watch) -> (Module, Probes) {
    let mut observed = module.clone();
    let mut table = Table { probes: Probes::default(), places: FxHashMap::default(), locations: &module.locations };
    let shared = module.shared_layout(kernel);
    let reachable = module.reachable(kernel.function);
    if watch.counts {
        reachable.iter().for_each(|id| counts::insert(&mut observed.functions[id.index()], &shared, &mut table));
    }
    if watch.checks {
        flatten(&mut observed, kernel);
        let reachable = observed.reachable(kernel.function);
        let with_barriers = checks::with_barriers(&observed, &reachable);
        for id in reachable {
            let f = &mut observed.functions[id.index()];
            checks::insert(f, &with_barriers, &mut table);
            table.probes.shared.extend(checks::variables(f, module, &shared));
        }
    }
    reachable.iter().for_each(|id| spare_checks(&mut observed.functions[id.index()]));
    (observed, table.probes)
}

/// Inlines what `kernel` calls, because the checks follow values and loops only within a function. Under `-G` even
/// an atomic or a shuffle is a call, and its instructions then belong to the caller's line.
fn flatten(module: &mut Module, kernel: &Kernel) {
    let has_lines = module.locations.iter().any(|location| location.source.is_some());
    let is_toolkits = |loc: Loc| {
        module.locations[loc.index()].source.as_ref().map_or(has_lines, |(file, _)| is_intrinsic_header(file))
    };
    for id in module.reachable(kernel.function).into_iter().filter(|&id| id != kernel.function) {
        for block in &mut module.functions[id.index()].blocks {
            let places = block.insts.iter_mut().map(|inst| &mut inst.loc).chain([&mut block.end_loc]);
            places.filter(|loc| is_toolkits(**loc)).for_each(|loc| *loc = Loc::default());
        }
    }
    module.inline(kernel.function);
}

/// The probes made so far.
struct Table<'a> {
    probes: Probes,
    /// Where each of the module's `locations` that is in use stands among those of the probes.
    places: FxHashMap<Loc, u32>,
    locations: &'a [Location],
}

impl Table<'_> {
    fn location(&mut self, loc: Loc) -> u32 {
        *self.places.entry(loc).or_insert_with(|| {
            self.probes.locations.push(self.locations[loc.index()].clone());
            self.probes.locations.len() as u32 - 1
        })
    }

    /// A new probe, and the instruction that reports to it.
    fn insert(&mut self, kind: ProbeKind, args: &[Value], loc: Loc, drain: Drain) -> Inst {
        assert!(args.len() <= MAX_EVENT_VALUES);
        let location = self.location(loc);
        self.probes.all.push(Probe { kind, location, idle: false });
        Inst::new(Op::Observe(self.probes.all.len() as u32 - 1, drain), args, &[], loc)
    }
}

/// Of the probes in a straight line, only one in several need look whether the log is full.
fn spare_checks(f: &mut Function) {
    for block in &mut f.blocks {
        // How many more may leave it to a later one.
        let mut spare = 0;
        for inst in block.insts.iter_mut().rev() {
            match &mut inst.op {
                Op::Observe(_, drain @ Drain::IfFull) if spare > 0 => (*drain, spare) = (Drain::Later, spare - 1),
                Op::Observe(..) => spare = MAX_UNCHECKED_EVENTS - 1,
                Op::Load(..) | Op::Store(..) => {}
                // Other warps or other functions may run here.
                op if !op.is_pure() => spare = 0,
                _ => {}
            }
        }
    }
}
