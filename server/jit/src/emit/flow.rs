//! Control flow: walks a region's schedule, and keeps the waiting lanes' masks and values in SSA form.

use std::collections::{BTreeMap, BTreeSet};

use simgpu_ir::opt::{Region, Shape, Step};
use simgpu_ir::{BlockId, Edge, Function, Inst, Internal, Op, Terminator, Value};
use smallvec::smallvec;

use super::Emitter;
use super::inst::Operands;
use super::value::{Parts, Shaped};
use crate::llvm::{Label, Val};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Var {
    Value(Value),
    /// The lanes that wait at a step.
    Mask(usize),
    /// What they have passed to its block's parameter of this index.
    Arg(usize, usize),
}

/// All that is known at one place in the generated code.
#[derive(Clone, Default)]
struct State {
    vars: BTreeMap<Var, Parts>,
    /// The steps at which lanes may be waiting.
    pending: BTreeSet<usize>,
    /// The steps whose masks are sure not to be empty.
    certain: BTreeSet<usize>,
}

/// A step's label, and the jumps to it so far.
type Arrivals = (Label, Vec<(Label, State)>);

/// By value.
pub type Fixed = Vec<Option<Parts>>;

struct Walk<'a> {
    region: &'a Region,
    /// The values of the entry block, which are there on every path.
    fixed: Fixed,
    defs: Vec<Option<&'a Inst>>,
    used: Vec<bool>,
    /// By step: whether an earlier step has the same lanes, and so gives it its mask.
    inherits: Vec<bool>,
    /// By step.
    arrivals: Vec<Option<Arrivals>>,
    /// By the step that repeats a loop: the top of the loop, and the phis there.
    loops: BTreeMap<usize, (Label, Vec<(Var, Parts)>)>,
    done: Label,
}

impl Emitter<'_> {
    /// Computes, once for the block, the guard of a region that has two versions. Returns its condition and its values.
    pub fn guard(&mut self, region: &Region) -> Option<(Value, Fixed)> {
        let (f, entry) = (&region.function, &region.function[Function::ENTRY]);
        let condition = entry.insts.iter().find(|inst| inst.op == Op::Internal(Internal::Interior))?.results[0];
        let mut fixed: Fixed = vec![None; f.types.len()];
        for inst in entry.insts.iter().filter(|inst| region.shapes[inst.results[0].index()] == Shape::Block) {
            let scalar =
                |arg: &Value| Shaped::scalar(fixed[arg.index()].as_ref().expect("a guard has only scalars")[0]);
            let args: Vec<Shaped> = inst.args.iter().map(scalar).collect();
            let result = self.inst(&Operands { region, inst, args: &args, wanted: true, proof: None }).remove(0);
            fixed[inst.results[0].index()] = Some(result.parts);
        }
        Some((condition, fixed))
    }

    /// Runs the active lanes through `region`, until all have left it. `given` has any values that are known already.
    pub fn region(&mut self, region: &Region, given: Option<&Fixed>) {
        let (f, steps) = (&region.function, region.schedule.steps.len());
        let mut walk = Walk {
            region,
            fixed: given.cloned().unwrap_or_else(|| vec![None; f.types.len()]),
            defs: f.definitions(),
            used: vec![false; f.types.len()],
            inherits: vec![false; steps],
            arrivals: vec![None; steps],
            loops: BTreeMap::new(),
            done: self.b.label(),
        };
        f.uses().for_each(|value| walk.used[value.index()] = true);
        region.schedule.same_lanes.iter().flatten().for_each(|&step| walk.inherits[step] = true);

        let outer_mask = self.mask;
        let vars = [(Var::Mask(0), smallvec![self.packed(self.mask)])].into();
        walk.go_on(self, State { vars, pending: [0].into(), certain: [0].into() });
        for step in 0..steps {
            if let Some(state) = walk.arrive(self, step) {
                match region.schedule.steps[step] {
                    Step::Block(id) => walk.block(self, step, id, state),
                    Step::Repeat(header) => walk.repeat(self, step, header, state),
                }
            }
        }
        self.b.enter(walk.done);
        self.mask = outer_mask;
    }
}

impl Walk<'_> {
    fn value(&self, state: &State, value: Value) -> Shaped {
        let parts = self.fixed[value.index()].as_ref().unwrap_or_else(|| &state.vars[&Var::Value(value)]);
        Shaped { shape: self.region.shapes[value.index()], parts: parts.clone() }
    }

    fn params(&self, step: usize) -> &[Value] {
        &self.region.function[self.region.schedule.steps[step].block()].params
    }

    /// Jumps to the earliest step at which lanes may be waiting.
    fn go_on(&mut self, e: &Emitter, mut state: State) {
        let Some(&next) = state.pending.first() else {
            e.b.jump(self.done);
            return;
        };
        let live_in = |&step: &usize| &self.region.live_in[self.region.schedule.steps[step].block().index()];
        state.vars.retain(|var, _| match var {
            Var::Value(value) => state.pending.iter().any(|step| live_in(step).binary_search(value).is_ok()),
            Var::Mask(step) | Var::Arg(step, _) => *step >= next,
        });
        let (label, jumps) = self.arrivals[next].get_or_insert_with(|| (e.b.label(), Vec::new()));
        jumps.push((e.b.jump(*label), state));
    }

    /// Merges the jumps to `step`, and goes on elsewhere if no lane is there. Sets the mask for those that are.
    fn arrive(&mut self, e: &mut Emitter, step: usize) -> Option<State> {
        let (label, jumps) = self.arrivals[step].take()?;
        e.b.enter(label);
        let mut state = State { certain: jumps[0].1.certain.clone(), ..State::default() };
        for (_, jumped) in &jumps {
            state.pending.extend(&jumped.pending);
            state.certain.retain(|step| jumped.certain.contains(step));
            for (var, parts) in &jumped.vars {
                state.vars.entry(*var).or_insert_with(|| parts.clone());
            }
        }
        for (var, parts) in &mut state.vars {
            for (i, part) in parts.iter_mut().enumerate() {
                // No lane needs a variable that its path did not set.
                let on = |jumped: &State| jumped.vars.get(var).map_or_else(|| part.ty().zero(), |parts| parts[i]);
                let incoming: Vec<(Val, Label)> = jumps.iter().map(|(from, jumped)| (on(jumped), *from)).collect();
                if incoming.iter().any(|(value, _)| value != part) {
                    *part = e.b.phi(&incoming);
                }
            }
        }

        state.pending.remove(&step);
        e.mask = e.unpacked(state.vars.remove(&Var::Mask(step)).expect("a pending step has a mask")[0]);
        if !state.certain.remove(&step) {
            let (some, none) = (e.b.label(), e.b.label());
            if self.region.cold[self.region.schedule.steps[step].block().index()] {
                e.b.branch_expecting(e.b.not(e.any(e.mask)), none, some);
            } else {
                e.b.branch(e.any(e.mask), some, none);
            }
            e.b.enter(none);
            self.go_on(e, state.clone());
            e.b.enter(some);
        }
        Some(state)
    }

    fn block(&mut self, e: &mut Emitter, step: usize, id: BlockId, mut state: State) {
        let region = self.region;
        let block = &region.function[id];
        if let Some(repeat) = region.schedule.repeat_of[id.index()] {
            self.open_loop(e, step, repeat, &mut state);
        }
        e.looping = self.loops.last_key_value().is_some_and(|(&repeat, _)| repeat > step);
        for (i, &param) in block.params.iter().enumerate() {
            let parts = state.vars.remove(&Var::Arg(step, i)).expect("lanes came with their arguments");
            state.vars.insert(Var::Value(param), parts);
        }
        if let Some(later) = region.schedule.same_lanes[step] {
            state.vars.insert(Var::Mask(later), smallvec![e.packed(e.mask)]);
            state.certain.insert(later);
        }

        for inst in &block.insts {
            if inst.results.first().is_some_and(|result| self.fixed[result.index()].is_some()) {
                continue;
            }
            let source = inst.args.first().and_then(|arg| self.defs[arg.index()]);
            let proved = source.filter(|def| def.op == Op::Internal(Internal::Proved));
            let proof = proved.map(|def| [1, 2].map(|i| self.value(&state, def.args[i]).parts[0]));
            let args: Vec<Shaped> = inst.args.iter().map(|&arg| self.value(&state, arg)).collect();
            let wanted = inst.results.iter().any(|result| self.used[result.index()]);
            let results = e.inst(&Operands { region, inst, args: &args, wanted, proof });
            for (&result, value) in inst.results.iter().zip(results) {
                let parts = e.convert(&value, region.shapes[result.index()]);
                if id == Function::ENTRY {
                    self.fixed[result.index()] = Some(parts);
                } else {
                    state.vars.insert(Var::Value(result), parts);
                }
            }
        }

        match &block.end {
            Terminator::Jump(edge) => self.take(e, &mut state, step, edge, None),
            Terminator::Branch(condition, edges)
                if id == Function::ENTRY && self.value(&state, *condition).is_constant() =>
            {
                let holds = self.value(&state, *condition).parts[0].is_full();
                self.take(e, &mut state, step, &edges[usize::from(!holds)], None);
            }
            Terminator::Branch(condition, edges) => {
                let condition = self.value(&state, *condition);
                if condition.shape.is_uniform() {
                    let labels = [e.b.label(), e.b.label()];
                    e.b.branch(condition.parts[0], labels[0], labels[1]);
                    for (label, edge) in labels.into_iter().zip(edges) {
                        e.b.enter(label);
                        let mut state = state.clone();
                        self.take(e, &mut state, step, edge, None);
                        self.go_on(e, state);
                    }
                    return;
                }
                let condition = e.unpacked(e.packed(e.vector(&condition)));
                self.take(e, &mut state, step, &edges[0], Some(condition));
                self.take(e, &mut state, step, &edges[1], Some(e.complement(condition)));
            }
            Terminator::Return(_) | Terminator::Exit => {}
        }
        self.go_on(e, state);
    }

    /// Makes the active lanes, or those of them where `condition` holds, wait at the edge's target.
    fn take(&self, e: &mut Emitter, state: &mut State, from: usize, edge: &Edge, condition: Option<Val>) {
        let step = self.region.schedule.target(from, edge.to);
        let lanes = condition.map_or(e.mask, |condition| e.active(condition));
        let others = !state.pending.insert(step);
        let passed = |e: &Emitter, i: usize| {
            e.convert(&self.value(state, edge.args[i]), self.region.shapes[self.params(step)[i].index()])
        };
        let mut args: Vec<Parts> = (0..edge.args.len()).filter(|_| !others).map(|i| passed(e, i)).collect();
        if others && !edge.args.is_empty() {
            let varying = |param: &Value| self.region.shapes[param.index()] == Shape::Varying;
            assert!(self.params(step).iter().all(varying), "lanes merge at a parameter that was taken to be regular");
            let old: Vec<Val> = (0..edge.args.len()).map(|i| state.vars[&Var::Arg(step, i)][0]).collect();
            // Lanes that go elsewhere now pass their own arguments if they come later, so the blend need not wait for
            // the condition.
            let end = &self.region.function[self.region.schedule.steps[from].block()].end;
            let written = if end.edges().iter().all(|other| other.to == edge.to) { lanes } else { e.mask };
            let blend =
                |e: &mut Emitter| (0..old.len()).map(|i| e.b.select(written, passed(e, i)[0], old[i])).collect();
            // On most trips round a loop, no lane leaves.
            let leaves = self.loops.range(from..step).next().is_some() && condition.is_some();
            let blended: Vec<Val> = match leaves {
                _ if e.avx512 || e.quick => blend(e),
                true => e.either(e.any(lanes), blend, |_| old.clone()),
                false => e.either(e.all(lanes), |e| (0..old.len()).map(|i| passed(e, i)[0]).collect(), blend),
            };
            args = blended.into_iter().map(|arg| smallvec![arg]).collect();
        }
        state.vars.extend(args.into_iter().enumerate().map(|(i, parts)| (Var::Arg(step, i), parts)));
        if !self.inherits[step] {
            let lanes = e.packed(lanes);
            let mask = if others { e.b.or(state.vars[&Var::Mask(step)][0], lanes) } else { lanes };
            state.vars.insert(Var::Mask(step), smallvec![mask]);
        }
        if condition.is_none() {
            state.certain.insert(step);
        }
    }

    /// Makes phis of all that a trip round the loop can change: its own lanes, and those that have left it.
    fn open_loop(&mut self, e: &mut Emitter, header: usize, repeat: usize, state: &mut State) {
        let (f, schedule) = (&self.region.function, &self.region.schedule);
        let waiting = &self.region.frontiers.waiting[header];
        let blocks = (header..repeat).filter(|&step| matches!(schedule.steps[step], Step::Block(_)));
        let targets =
            |step: usize| f[schedule.steps[step].block()].end.edges().iter().map(move |e| schedule.target(step, e.to));
        let exits: BTreeSet<usize> = blocks.flat_map(targets).filter(|step| waiting.contains(step)).collect();

        let entering = e.packed(e.mask);
        state.vars.insert(Var::Mask(header), smallvec![entering]);
        let mut changing = Vec::new();
        for &step in [header].iter().chain(waiting) {
            let changes = step == header || exits.contains(&step);
            state.vars.entry(Var::Mask(step)).or_insert_with(|| smallvec![entering.ty().zero()]);
            if step == header || changes && !self.inherits[step] {
                changing.push(Var::Mask(step));
            }
            for (i, &param) in self.params(step).iter().enumerate() {
                let zeros = || {
                    e.part_types(f.ty(param), self.region.shapes[param.index()]).iter().map(|ty| ty.zero()).collect()
                };
                state.vars.entry(Var::Arg(step, i)).or_insert_with(zeros);
                changing.extend(changes.then_some(Var::Arg(step, i)));
            }
        }
        state.pending.extend(waiting);

        let top = e.b.label();
        let before = e.b.fall_into(top);
        let phis = |var: Var| (var, state.vars[&var].iter().map(|&part| e.b.phi(&[(part, before)])).collect());
        let phis: Vec<(Var, Parts)> = changing.into_iter().map(phis).collect();
        state.vars.extend(phis.iter().cloned());
        self.loops.insert(repeat, (top, phis));
        // Where no lane leaves before the others, the mask stays as it was. Saying so keeps a full one constant.
        let together = exits.is_empty();
        let mask = state.vars.remove(&Var::Mask(header)).expect("it was just put there")[0];
        e.mask = if together { e.mask } else { e.unpacked(mask) };
    }

    fn repeat(&mut self, e: &mut Emitter, step: usize, header: BlockId, mut state: State) {
        e.loc = self.region.function[header].end_loc;
        e.yield_if_asked();
        state.vars.insert(Var::Mask(step), smallvec![e.packed(e.mask)]);
        let (top, phis) = &self.loops[&step];
        let from = e.b.jump(*top);
        for (var, parts) in phis {
            let source = match *var {
                Var::Mask(at) if at < step => Var::Mask(step),
                Var::Arg(at, i) if at < step => Var::Arg(step, i),
                other => other,
            };
            parts.iter().zip(&state.vars[&source]).for_each(|(phi, &value)| phi.receive(value, from));
        }
    }
}
