//! The spans of block parameters: of values that meet after a branch, and of those that a loop counts with.

use super::guard::{Needs, Span};
use super::{Analysis, Counted, Known, Source};
use crate::opt::cfg::{Cfg, Dominators};
use crate::opt::induction::Cycle;
use crate::opt::loops::EdgeId;
use crate::{BlockId, Compare, Op, Pure, Sign, Terminator, Type, Value};

impl Analysis<'_> {
    /// Whether the block may take `edge`.
    pub(super) fn may_take(&mut self, (from, index): EdgeId) -> Value {
        let reached = self.reached[from.index()];
        let Terminator::Branch(condition, _) = self.region.function[from].end else { return reached };
        let always_known = self.region.shapes[condition.index()] == crate::opt::Shape::Block;
        let Some(exact) = self.exact(condition).filter(|_| always_known) else { return reached };
        let holds = if index == 0 { exact } else { self.guard.not(exact) };
        self.guard.binary(Pure::And, reached, holds)
    }

    /// Gives the parameter of this index the span of all that `edges` may pass to it.
    pub(super) fn meet(&mut self, param: Value, index: usize, edges: &[EdgeId]) -> Option<Known> {
        let f = &self.region.function;
        let arg = |&(from, edge): &EdgeId| f[from].end.edges()[edge].args[index];
        self.sources[param.index()] = edges.iter().fold(0, |all, edge| all | self.sources[arg(edge).index()]);
        if let [only] = edges {
            return self.known[arg(only).index()].clone();
        }
        (f.ty(param) == Type::B32).then_some(())?;
        let (mut needs, mut all) = (Needs::new(), None);
        for edge in edges {
            let (ends, may) = (self.ends(arg(edge), Sign::Signed, &mut needs)?, self.may_take(*edge));
            let g = &mut self.guard;
            let nothing = [i32::MAX, i32::MIN].map(|end| g.number(end.into()));
            let [low, high] = [0, 1].map(|i| g.select(may, ends[i], nothing[i]));
            let [least, most] = all.unwrap_or([low, high]);
            all = Some([g.binary(Pure::Min(Sign::Signed), least, low), g.binary(Pure::Max(Sign::Signed), most, high)]);
        }
        let [low, high] = all?;
        // Where no edge may be taken, the ends have crossed.
        let high = self.guard.binary(Pure::Max(Sign::Signed), low, high);
        Some(Known::Within(self.guard.between(low, high, needs)))
    }

    /// Gives spans to what a loop counts with, if something bounds its trips.
    pub(super) fn enter_loop(&mut self, cycle: &Cycle, cfg: &Cfg, dominators: &Dominators) -> Option<()> {
        let (f, header, edges) = (cycle.f, cycle.of.header, cycle.edges(cfg)?);
        let every_trip = |id: &&BlockId| dominators.dominates(**id, edges[1].0);
        let mut blocks = cycle.loops.blocks(cycle.of).iter().filter(every_trip);
        let (repeats, mut needs) = blocks.find_map(|&id| self.repeats(cycle, edges, id))?;

        // A loop that is skipped, as an unrolled one is when there is too little to do, has no count to speak of.
        let (g, reached) = (&mut self.guard, self.reached[header.index()]);
        let (zero, skipped) = (g.number(0), g.not(reached));
        needs = needs.into_iter().map(|need| g.binary(Pure::Or, skipped, need)).collect();
        let repeats = g.select(reached, repeats, zero);
        self.repeats.insert(header, repeats);
        let trips = g.between(zero, repeats, needs);

        for (i, (param, &first)) in f[header].params.iter().zip(cycle.args(edges[0])).enumerate() {
            self.sources[param.index()] = self.sources[first.index()] | Source::LOOP;
            let Some(steps) = cycle.steps(edges[1], i) else { continue };
            let Some((step, first)) = self.total(&steps).zip(self.span(first)) else { continue };
            let zeros = steps.iter().map(|step| self.region.ranges[step.index()].zeros).min()?;
            let travel = self.guard.multiply(trips.clone(), step, zeros);
            self.known[param.index()] = Some(Known::Within(self.guard.add(first, travel)));
        }
        Some(())
    }

    fn total(&mut self, terms: &[Value]) -> Option<Value> {
        let terms: Vec<Value> = terms.iter().map(|&term| self.exact(term)).collect::<Option<_>>()?;
        terms.into_iter().reduce(|a, b| self.guard.binary(Pure::Add, a, b))
    }

    /// The most times that lanes can take the back edge, going by the test that ends `block`.
    fn repeats(&mut self, cycle: &Cycle, [entering, back]: [EdgeId; 2], block: BlockId) -> Option<(Value, Needs)> {
        let Terminator::Branch(condition, edges) = &cycle.f[block].end else { return None };
        let stays = cycle.contains(edges[0].to);
        let test = cycle.defs[condition.index()].filter(|_| stays != cycle.contains(edges[1].to))?;
        let Op::Pure(Pure::Compare(compare)) = test.op else { return None };
        let side = test.args.iter().position(|&arg| !cycle.is_invariant(arg))?;
        let (counter, limit) = (test.args[side], Some(test.args[1 - side]).filter(|&arg| cycle.is_invariant(arg))?);
        let (param, terms) = cycle.sum(counter)?;
        let (ty, start, step) = (cycle.f.ty(counter), cycle.args(entering)[param], cycle.steps(back, param)?);
        let step = self.total(&step)?;
        let step = self.guard.resize(step, Type::B64, Sign::Signed);
        let mut first = self.span(start)?;
        for &term in &terms {
            let term = self.span(term)?;
            first = self.guard.add(first, term);
        }

        let mut needs = Needs::new();
        let (sign, strict) = match (compare, stays) {
            (Compare::Ne, true) | (Compare::Eq, false) => return self.repeats_to(&first, step, limit, ty),
            (Compare::Lt(sign), _) => (sign, stays),
            (Compare::Le(sign), _) => (sign, !stays),
            _ => return None,
        };
        let (first, limits) = (self.guard.ends(&first, ty, sign, &mut needs), self.ends(limit, sign, &mut needs)?);
        let (g, rises) = (&mut self.guard, (side == 0) == stays);
        // The counter passes the limit without wrapping.
        let beyond = g.binary(Pure::Add, limits[usize::from(rises)], step);
        let beyond = g.point(beyond);
        g.ends(&beyond, ty, sign, &mut needs);
        let (zero, pace) = (g.number(0), g.with(Pure::Mul, step, if rises { 1 } else { -1 }));
        needs.insert(g.less(zero, pace));
        needs.insert(g.with(Pure::Compare(Compare::Lt(Sign::Signed)), pace, 1 << 31));
        let (from, to) = if rises { (first, limits) } else { (limits, first) };
        let [most, fewest] = [(to[1], from[0]), (to[0], from[1])].map(|(to, from)| {
            let distance = g.binary(Pure::Sub, to, from);
            let rounded = g.binary(Pure::Add, distance, pace);
            let rounded = g.with(Pure::Add, rounded, -i64::from(strict));
            let rounded = g.binary(Pure::Max(Sign::Signed), rounded, zero);
            g.binary(Pure::Div(Sign::Unsigned), rounded, pace)
        });

        // All the threads of most blocks make the same number of trips round a grid-stride loop.
        let strides = self.sources[start.index()] == Source::BLOCK && self.sources[limit.index()] == 0;
        if strides
            && self.sweeps(start)
            && self.exact(limit).is_some()
            && cycle.contains(cycle.homes[condition.index()])
        {
            self.needs.extend(&needs);
            self.needs.insert(self.guard.binary(Pure::Compare(Compare::Eq), most, fewest));
            self.counted.push(Counted {
                edges: [entering, back],
                header: cycle.of.header,
                block,
                stays,
                repeats: most,
            });
        }
        Some((most, needs))
    }

    /// Likewise, for a loop that ends when a counter with the same value in every lane is equal to `limit`.
    fn repeats_to(&mut self, first: &Span, step: Value, limit: Value, ty: Type) -> Option<(Value, Needs)> {
        let limit = self.exact(limit).filter(|_| self.guard.constant(first.width) == Some(0))?;
        let g = &mut self.guard;
        let step = g.constant(step).filter(|step| (1..1 << 31).contains(&step.unsigned_abs()))?;
        let (low, limit) = (g.lowest(first), g.resize(limit, Type::B64, Sign::Signed));
        let distance = if step > 0 { g.binary(Pure::Sub, limit, low) } else { g.binary(Pure::Sub, low, limit) };
        let distance = g.with(Pure::And, distance, ty.mask() as i64);
        let rest = g.with(Pure::Rem(Sign::Unsigned), distance, step.abs());
        let mut needs = first.needs.clone();
        needs.insert(g.with(Pure::Compare(Compare::Eq), rest, 0));
        needs.insert(g.with(Pure::Compare(Compare::Lt(Sign::Unsigned)), distance, 1 << 40));
        Some((g.with(Pure::Div(Sign::Unsigned), distance, step.abs()), needs))
    }
}
