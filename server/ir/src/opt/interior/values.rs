//! What the guard can know of each pure value, and what becomes simpler in the interior.

use super::guard::{Needs, Span};
use super::{Analysis, Known, Source};
use crate::opt::Shape;
use crate::{Compare, Inst, Internal, Op, Pure, Sign, Special, Type, Value};

impl Analysis<'_> {
    pub(super) fn exact(&self, value: Value) -> Option<Value> {
        if let Some(Known::Exact(exact)) = self.known[value.index()] { Some(exact) } else { None }
    }

    pub(super) fn span(&mut self, value: Value) -> Option<Span> {
        match self.known[value.index()].clone()? {
            Known::Exact(exact) => (self.guard.ty(exact) != Type::B1).then(|| self.guard.point(exact)),
            Known::Within(span) => Some(span),
        }
    }

    pub(super) fn ends(&mut self, value: Value, sign: Sign, needs: &mut Needs) -> Option<[Value; 2]> {
        let span = self.span(value)?;
        Some(self.guard.ends(&span, self.region.function.ty(value), sign, needs))
    }

    /// Whether `value` differs within a block, and blocks or turns of a region cover different stretches of it.
    /// Only a few of those stretches then hold an edge.
    pub(super) fn sweeps(&self, value: Value) -> bool {
        self.exact(value).is_none() && self.sources[value.index()] & (Source::BLOCK | Source::SLOT) != 0
    }

    /// In the interior, `inst` is replaced by `op(args)`, which is right if `needs` hold.
    pub(super) fn replace(&mut self, inst: &Inst, op: Pure, args: &[Value], needs: Needs) {
        self.replacements.insert(inst.results[0], Inst::new(Op::Pure(op), args, &inst.results, inst.loc));
        self.needs.extend(needs);
    }

    pub(super) fn inst(&mut self, inst: &Inst) {
        let &[result] = &inst.results[..] else { return };
        let (ty, shape) = (self.region.function.ty(result), self.region.shapes[result.index()]);
        self.sources[result.index()] = match inst.op {
            Op::Special(Special::Block(_)) => Source::BLOCK,
            Op::Internal(Internal::Restore(_)) => Source::SLOT,
            _ => inst.args.iter().fold(0, |all, arg| all | self.sources[arg.index()]),
        };
        let exact: Option<Vec<Value>> = inst.args.iter().map(|&arg| self.exact(arg)).collect();
        self.known[result.index()] = match (inst.op, exact) {
            (Op::Internal(Internal::Position), _) => Some(Known::Within(self.up_to(self.lanes - 1, Needs::new()))),
            (Op::Internal(Internal::Restore(_)), _) if shape != Shape::Block => None,
            (op, Some(args)) if op.is_pure() || matches!(op, Op::Internal(Internal::Restore(_))) => {
                Some(Known::Exact(self.guard.make(op, ty, &args)))
            }
            (Op::Pure(Pure::Compare(compare)), _) => self.compare(inst, compare).map(Known::Exact),
            (Op::Pure(op @ (Pure::Div(sign) | Pure::Rem(sign))), _) => self.divide(inst, op, sign),
            (Op::Pure(op), _) if ty != Type::B1 => self.arithmetic(inst, op, ty).map(Known::Within),
            _ => None,
        };
    }

    fn up_to(&mut self, most: i64, needs: Needs) -> Span {
        let [low, high] = [0, most].map(|end| self.guard.number(end));
        self.guard.between(low, high, needs)
    }

    fn arithmetic(&mut self, inst: &Inst, op: Pure, ty: Type) -> Option<Span> {
        let (a, b) = (inst.args[0], inst.args[inst.args.len() - 1]);
        let constant = self.exact(b).and_then(|exact| self.guard.constant(exact));
        let amount = constant.filter(|by| (0..i64::from(ty.bits().min(31))).contains(by));
        let ranges = &self.region.ranges;
        let apart = |low: Value, high: Value| ranges[low.index()].high.unbounded_shr(ranges[high.index()].zeros) == 0;
        let mut needs = Needs::new();
        Some(match op {
            Pure::Copy | Pure::Truncate => self.span(a)?,
            Pure::Extend(sign) => {
                self.ends(a, sign, &mut needs)?;
                Span { needs, ..self.span(a)? }
            }
            Pure::Add | Pure::Sub | Pure::Or if op != Pure::Or || self.all_ranged && (apart(a, b) || apart(b, a)) => {
                let (a, b) = (self.span(a)?, self.span(b)?);
                let b = if op == Pure::Sub { self.guard.scale(b, -1) } else { b };
                self.guard.add(a, b)
            }
            Pure::Xor if constant == Some(-1) => {
                let span = self.span(a)?;
                self.guard.scale(Span { offset: span.offset.wrapping_add(1), ..span }, -1)
            }
            Pure::Mul => {
                let (wide, by) = if self.exact(b).is_some() { (a, b) } else { (b, a) };
                let (span, factor) = (self.span(wide)?, self.exact(by)?);
                self.guard.multiply(span, factor, ranges[by.index()].zeros)
            }
            Pure::Shl => self.span(a).zip(amount).map(|(span, by)| self.guard.scale(span, 1 << by))?,
            Pure::Shr(sign) => {
                let by = amount?;
                let ends = self.ends(a, sign, &mut needs)?;
                let [low, high] = ends.map(|end| self.guard.with(Pure::Shr(Sign::Signed), end, by));
                self.guard.between(low, high, needs)
            }
            Pure::And => {
                // What is left sweeps nothing.
                self.sources[inst.results[0].index()] = 0;
                let mask =
                    constant.filter(|mask| (0..1 << 31).contains(mask)).filter(|_| self.known[a.index()].is_some())?;
                Span { zeros: mask.trailing_zeros(), ..self.up_to(mask, needs) }
            }
            // A clamp, which does nothing in the interior.
            Pure::Min(sign) | Pure::Max(sign) => {
                let (wide, limit) = if self.exact(b).is_some() { (a, b) } else { (b, a) };
                self.exact(limit).filter(|_| self.sweeps(wide))?;
                let ([low, high], [limit, _]) =
                    (self.ends(wide, sign, &mut needs)?, self.ends(limit, sign, &mut needs)?);
                let (less, more) = if matches!(op, Pure::Min(_)) { (high, limit) } else { (limit, low) };
                needs.insert(self.guard.binary(Pure::Compare(Compare::Le(Sign::Signed)), less, more));
                self.replace(inst, Pure::Copy, &[wide], needs);
                self.span(wide)?
            }
            Pure::Select => self.select(inst)?,
            _ => return None,
        })
    }

    fn select(&mut self, inst: &Inst) -> Option<Span> {
        let (condition, arms) = (self.exact(inst.args[0])?, [inst.args[1], inst.args[2]]);
        let (yes, no) = (self.span(arms[0])?, self.span(arms[1])?);
        // Another way to write a clamp.
        if let Some(limit) = arms.iter().position(|&arm| self.exact(arm).is_some())
            && self.replacements.contains_key(&inst.args[0])
            && self.sweeps(arms[1 - limit])
        {
            let holds = if limit == 0 { self.guard.not(condition) } else { condition };
            self.replace(inst, Pure::Copy, &[arms[1 - limit]], [holds].into());
            return self.span(arms[1 - limit]);
        }
        let lows = [&yes, &no].map(|span| self.guard.lowest(span));
        Some(Span {
            low: self.guard.select(condition, lows[0], lows[1]),
            offset: 0,
            width: self.guard.select(condition, yes.width, no.width),
            width_bits: yes.width_bits.max(no.width_bits),
            zeros: yes.zeros.min(no.zeros),
            needs: &yes.needs | &no.needs,
        })
    }

    /// In the interior, a test for an edge comes out the same for the whole block.
    fn compare(&mut self, inst: &Inst, compare: Compare) -> Option<Value> {
        let (a, b, result) = (inst.args[0], inst.args[1], inst.results[0].index());
        let counts = self.sources[result] & Source::LOOP != 0;
        let equality = matches!(compare, Compare::Eq | Compare::Ne);
        if !(self.sweeps(a) || self.sweeps(b) || self.sources[result] & Source::BLOCK != 0)
            || counts && (equality || self.region.shapes[result].is_uniform() || self.exits.contains(&inst.results[0]))
        {
            return None;
        }
        let sign = if let Compare::Lt(sign) | Compare::Le(sign) = compare { sign } else { Sign::Signed };
        let mut needs = Needs::new();
        let (a, b) = (self.ends(a, sign, &mut needs)?, self.ends(b, sign, &mut needs)?);
        let g = &mut self.guard;
        let (below, above) = (g.less(a[1], b[0]), g.less(b[1], a[0]));
        let (decided, outcome) = match compare {
            Compare::Eq | Compare::Ne => (g.binary(Pure::Or, below, above), g.truth(compare == Compare::Ne)),
            Compare::Lt(_) => {
                let may = g.less(a[0], b[1]);
                (g.same(may, below), below)
            }
            Compare::Le(_) => {
                let may_not = g.less(b[0], a[1]);
                (g.same(may_not, above), g.not(above))
            }
        };
        needs.insert(decided);
        self.replace(inst, Pure::Copy, &[outcome], needs);
        Some(outcome)
    }

    /// In the interior, no multiple of a large divisor falls within the block.
    fn divide(&mut self, inst: &Inst, op: Pure, sign: Sign) -> Option<Known> {
        let (dividend, ty) = (inst.args[0], self.region.function.ty(inst.args[0]));
        let (span, divisor) = (self.span(dividend)?, self.exact(inst.args[1])?);
        let mut needs = Needs::new();
        let ends = self.ends(dividend, Sign::Unsigned, &mut needs)?;
        self.ends(dividend, sign, &mut needs);
        let g = &mut self.guard;
        let (zero, by) = (g.number(0), g.resize(divisor, Type::B64, Sign::Signed));
        needs.insert(g.less(zero, by));
        let quotients = ends.map(|end| g.binary(Pure::Div(Sign::Unsigned), end, by));

        let small = g.constant(by).filter(|&by| g.constant(span.width).is_none_or(|width| by / 4 <= width));
        if small.is_some() || !self.sweeps(dividend) || self.sources[dividend.index()] & Source::LOOP != 0 {
            if matches!(op, Pure::Div(_)) {
                return Some(Known::Within(self.guard.between(quotients[0], quotients[1], needs)));
            }
            self.sources[inst.results[0].index()] = 0;
            let most = small.filter(|by| (1..1 << 31).contains(by))? - 1;
            return Some(Known::Within(self.up_to(most, needs)));
        }
        let g = &mut self.guard;
        let whole = g.binary(Pure::Mul, quotients[0], by);
        let rest = g.binary(Pure::Sub, ends[1], whole);
        needs.insert(g.less(rest, by));
        if matches!(op, Pure::Div(_)) {
            let quotient = g.resize(quotients[0], ty, sign);
            self.replace(inst, Pure::Copy, &[quotient], needs);
            return Some(Known::Exact(quotient));
        }
        let (low, narrow) = (g.binary(Pure::Sub, span.low, whole), g.resize(whole, ty, sign));
        self.replace(inst, Pure::Sub, &[dividend, narrow], needs);
        Some(Known::Within(Span { low, ..span }))
    }
}
