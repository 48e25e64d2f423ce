//! Gives every value of a kernel's regions its shape.

use simgpu_abi::Control;

use super::dead::incoming;
use super::schedule::{Frontiers, Schedule, Step, suspension};
use super::shape::{Facts, Rules, Shape};
use crate::{Function, Inst, Internal, Op, Order, Space, Special, Type, Value, Values};

/// The analysis of one function in loop-closed SSA form. It starts from the hope that every parameter is uniform,
/// and gives that up value by value.
pub(super) struct Divergence<'a> {
    f: &'a Function,
    schedule: &'a Schedule,
    rules: Rules,
    incoming: Vec<Values>,
    facts: Vec<Option<Facts>>,
}

impl<'a> Divergence<'a> {
    pub fn new(f: &'a Function, schedule: &'a Schedule, rules: Rules) -> Self {
        let mut facts = vec![None; f.types.len()];
        f[Function::ENTRY].params.iter().for_each(|param| facts[param.index()] = Some(Facts::of(Shape::Varying)));
        Divergence { f, schedule, rules, incoming: incoming(f), facts }
    }

    pub fn shape(&self, value: Value) -> Shape {
        self.facts[value.index()].map_or(Shape::Block, |facts| facts.shape)
    }

    pub fn shapes(&self) -> Vec<Shape> {
        (0..self.facts.len() as u32).map(|value| self.shape(Value(value))).collect()
    }

    /// Where lanes of one vector may wait.
    pub fn vector_frontiers(&self) -> Frontiers {
        self.schedule.frontiers(self.f, |condition| !self.shape(condition).is_uniform())
    }

    /// Where threads would wait if the whole block were one vector.
    fn block_frontiers(&self) -> Frontiers {
        self.schedule.frontiers(self.f, |condition| self.shape(condition) != Shape::Block)
    }

    /// Whether some threads may exit while others suspend. `None` if threads may suspend in different places.
    pub fn thins(&self) -> Option<bool> {
        let waiting = self.block_frontiers().waiting;
        let suspensions = self.f.block_ids().filter(|&id| suspension(self.f, id).is_some());
        let others = suspensions.filter_map(|id| waiting[self.schedule.step_of[id.index()]].first()).min();
        others.map_or(Some(false), |&step| (step >= self.schedule.suspending_steps).then_some(true))
    }

    /// Runs the analyses of all regions to their common fixed point. `slots` carries facts from one to the next.
    pub fn solve(regions: &mut [Divergence], slots: &mut [Option<Facts>], slot_types: &[Type]) {
        let settle = |regions: &mut [Divergence], slots: &mut [Option<Facts>]| {
            while regions.iter_mut().fold(false, |changed, region| region.sweep(slots) | changed) {}
        };
        let given: Vec<Option<Facts>> = slots.to_vec();
        settle(regions, slots);

        // An address takes its shape from its index, and while that was settling it may have had two that do not
        // join. Now that the indices are final, the addresses start again.
        for region in regions.iter_mut() {
            let arguments = &region.f[Function::ENTRY].params;
            for value in (0..region.facts.len() as u32).map(Value).filter(|value| !arguments.contains(value)) {
                region.facts[value.index()].take_if(|_| region.f.ty(value) == Type::B64);
            }
        }
        for ((slot, given), _) in slots.iter_mut().zip(given).zip(slot_types).filter(|slot| *slot.1 == Type::B64) {
            *slot = given;
        }
        settle(regions, slots);
    }

    /// One pass in order. Returns whether anything changed.
    fn sweep(&mut self, slots: &mut [Option<Facts>]) -> bool {
        let (in_vector, in_block) = (self.vector_frontiers(), self.block_frontiers());
        let mut changed = false;
        let mut set = |place: &mut Option<Facts>, new: Option<Facts>| changed |= std::mem::replace(place, new) != new;
        for step in &self.schedule.steps {
            let &Step::Block(id) = step else { continue };
            for param in &self.f[id].params {
                let args = self.incoming[param.index()].iter().chain([param]).filter_map(|arg| self.facts[arg.index()]);
                let joined = args.fold(None, |all: Option<Facts>, arg| Some(all.unwrap_or(arg).join(arg)));
                let facts = joined.map(|facts| match facts.shape {
                    _ if in_vector.merges[id.index()] => Facts::of(Shape::Varying),
                    Shape::Block if in_block.merges[id.index()] => Facts { shape: Shape::Uniform, ..facts },
                    _ => facts,
                });
                set(&mut self.facts[param.index()], facts);
            }
            for inst in &self.f[id].insts {
                match inst.op {
                    // It holds a count, and not what was saved.
                    Op::Internal(Internal::Save(slot)) if slot == Control::Vote as u32 => {
                        let slot = &mut slots[slot as usize];
                        set(slot, slot.or(Some(Facts::of(Shape::Block))));
                    }
                    Op::Internal(Internal::Save(slot)) => {
                        if let Some(saved) = self.facts[inst.args[0].index()] {
                            let slot = &mut slots[slot as usize];
                            set(slot, Some(slot.unwrap_or(saved).join(saved)));
                        }
                    }
                    Op::Internal(Internal::Restore(slot)) => {
                        set(&mut self.facts[inst.results[0].index()], slots[slot as usize]);
                    }
                    _ if inst.results.is_empty() => {}
                    _ => {
                        let facts = self.result(inst);
                        inst.results.iter().for_each(|result| set(&mut self.facts[result.index()], facts));
                    }
                }
            }
        }
        changed
    }

    fn result(&self, inst: &Inst) -> Option<Facts> {
        let args: smallvec::SmallVec<[Facts; 3]> =
            inst.args.iter().map(|arg| self.facts[arg.index()]).collect::<Option<_>>()?;
        let ty = self.f.ty(inst.results[0]);
        let alike = self.rules.alike(args.iter().map(|arg| arg.shape));
        let per_warp = if self.rules.rows * self.rules.row_lanes > 32 { Shape::Affine(0) } else { Shape::Uniform };
        let shape = match inst.op {
            Op::Const(bits) => {
                return Some(Facts { shape: Shape::Block, zeros: !bits & ty.mask(), constant: Some(bits) });
            }
            Op::Pure(op) => return Some(self.rules.apply(op, self.f.ty(*inst.args.last()?), ty, &args)),
            Op::Internal(Internal::Proved) => return Some(args[0]),
            Op::Internal(Internal::Position) => {
                let zeros = u64::from(self.rules.row_lanes) - 1;
                return Some(Facts { shape: Shape::Affine(1), zeros, constant: None });
            }
            Op::Special(Special::Thread(_) | Special::Lane | Special::Warp) | Op::FrameAddress => Shape::Varying,
            op if op.is_pure() => alike,
            // Threads that read different values from one address are in a race, so any one value will do for all.
            Op::Load(space, order) if space != Space::Local => {
                if order == Order::Volatile {
                    alike.join(Shape::Uniform)
                } else {
                    alike
                }
            }
            Op::Internal(Internal::Record(_) | Internal::Room { .. }) => alike,
            Op::Timer | Op::Clock => Shape::Uniform,
            Op::Ballot => per_warp,
            Op::Shuffle if args[1].shape.is_uniform() => per_warp,
            _ => Shape::Varying,
        };
        Some(Facts::of(shape))
    }
}
