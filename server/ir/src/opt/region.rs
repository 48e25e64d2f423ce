//! Regions with their analyses, ready for a code generator.

use rustc_hash::FxHashSet;
use simgpu_abi::Wait;

use super::cfg::Cfg;
use super::divergence::Divergence;
use super::live::Liveness;
use super::range::{Range, ranges};
use super::schedule::{Frontiers, Schedule, Step};
use super::shape::{Facts, Rules, Shape};
use crate::{Function, Inst, Internal, Op, Type, Value};

/// A function with no calls, barriers or returns, in loop-closed SSA form.
pub struct Region {
    pub function: Function,
    pub wait: Wait,
    pub schedule: Schedule,
    pub frontiers: Frontiers,
    /// By value.
    pub shapes: Vec<Shape>,
    pub ranges: Vec<Range>,
    /// By block, in ascending order.
    pub live_in: Vec<Vec<Value>>,
    /// By block: whether it hardly ever runs.
    pub cold: Vec<bool>,
    /// By value: whether its lanes are likely to be in no order at all.
    pub scrambled: Vec<bool>,
    /// The addresses of stores to arrays that the kernel does not seem to read.
    pub outputs: FxHashSet<Value>,
}

impl Region {
    fn new(function: Function, wait: Wait, schedule: Schedule, shapes: Vec<Shape>, positions: u32) -> Region {
        let cfg = Cfg::new(&function);
        Region {
            scrambled: super::scrambled::values(&function, &cfg, &shapes),
            cold: super::cold::blocks(&function, &cfg),
            frontiers: schedule.frontiers(&function, |condition| !shapes[condition.index()].is_uniform()),
            ranges: ranges(&function, positions),
            live_in: Liveness::new(&function, &cfg).live_in,
            outputs: FxHashSet::default(),
            function,
            wait,
            schedule,
            shapes,
        }
    }

    /// How many of its accesses have lanes that follow no known pattern.
    pub fn scattered(&self) -> usize {
        self.scattered_addresses().count()
    }

    fn scattered_addresses(&self) -> impl Iterator<Item = Value> {
        let accesses =
            |op| matches!(op, Op::Load(..) | Op::Store(..) | Op::Atomic(..) | Op::Internal(Internal::Record(_)));
        let addresses = self.function.insts().filter(move |inst| accesses(inst.op)).map(|inst| inst.args[0]);
        addresses.filter(|address| self.shapes[address.index()].step().is_none())
    }

    /// Its instructions, less those that hardly ever run.
    pub(super) fn warm_insts(&self) -> impl Iterator<Item = &Inst> {
        self.function.blocks.iter().zip(&self.cold).filter(|(_, cold)| !**cold).flat_map(|(block, _)| &block.insts)
    }

    /// Whether it spends its time on lanes that run alone.
    pub(super) fn is_serial(&self) -> bool {
        self.warm_insts().any(|inst| matches!(inst.op, Op::Internal(Internal::ByLane(_))))
    }

    /// The work of compiling it, in plain instructions. An access that is tested for a pattern has several ways.
    pub(super) fn weight(&self) -> usize {
        let ways = |address: Value| if self.scrambled[address.index()] { 8 } else { 30 };
        self.function.inst_count() + self.scattered_addresses().map(ways).sum::<usize>()
    }

    /// For a vector of one lane, in which everything is uniform.
    pub(super) fn scalar(function: Function, positions: u32) -> Region {
        let (schedule, shapes) = (Schedule::new(&function), vec![Shape::Uniform; function.types.len()]);
        Region::new(function, Wait::Nothing, schedule, shapes, positions)
    }
}

/// All of a kernel's regions.
pub(super) struct Analysed {
    pub regions: Vec<Region>,
    pub slots: Vec<(Type, Shape)>,
    /// See [`Divergence::thins`].
    pub thins: Option<bool>,
}

/// In the `general` form any lanes may start a region together, so its slots have no shape.
pub(super) fn analyse(
    functions: Vec<(Function, Wait)>,
    slots: &[Type],
    general: bool,
    rules: Rules,
    positions: u32,
) -> Analysed {
    let schedules: Vec<Schedule> = functions.iter().map(|(f, _)| Schedule::new(f)).collect();
    let mut analyses: Vec<_> =
        functions.iter().zip(&schedules).map(|((f, _), s)| Divergence::new(f, s, rules)).collect();
    let mut facts = vec![general.then_some(Facts::of(Shape::Varying)); slots.len()];
    Divergence::solve(&mut analyses, &mut facts, slots);

    let thins = analyses.iter().map(Divergence::thins).try_fold(false, |any, thins| Some(any | thins?));
    let shapes: Vec<_> = analyses.iter().map(Divergence::shapes).collect();
    let region = |(((f, wait), schedule), shapes)| Region::new(f, wait, schedule, shapes, positions);
    Analysed {
        regions: functions.into_iter().zip(schedules).zip(shapes).map(region).collect(),
        slots: slots.iter().zip(facts).map(|(&ty, facts)| (ty, facts.map_or(Shape::Block, |f| f.shape))).collect(),
        thins,
    }
}

impl std::fmt::Display for Region {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        writeln!(out, "region that waits for {:?}", self.wait)?;
        for (step, waiting) in self.schedule.steps.iter().zip(&self.frontiers.waiting) {
            let Step::Block(id) = *step else { continue };
            let block = &self.function[id];
            let shapes = |values: &[Value]| values.iter().map(|v| (v.0, self.shapes[v.index()])).collect::<Vec<_>>();
            let waiting: Vec<u32> = waiting.iter().map(|&step| self.schedule.steps[step].block().0).collect();
            writeln!(out, "  block {} {:?}, others wait at {waiting:?}", id.0, shapes(&block.params))?;
            for inst in &block.insts {
                writeln!(out, "    {:60} {:?}", self.function.show(inst), shapes(&inst.results))?;
            }
            writeln!(out, "    {:?}", block.end)?;
        }
        Ok(())
    }
}
