//! Follows values that a shuffle took from an absent lane. Right programs make many and then drop them, as the upper
//! lanes of a reduction do, so one is reported only when it reaches memory.
//!
//! Each register that a shuffle's result can reach gets a second, which holds an [`Undefined`].

use rustc_hash::FxHashMap;
use simgpu_abi::{Check, Undefined};

use super::Writer;
use super::uses::Uses;
use crate::Type::{B1, B32};
use crate::{Drain, Function, Inst, Loc, Op, Pure, Sign, Space, Special, Value};

pub struct Origins {
    of: FxHashMap<Value, Value>,
    /// The mask of the last `WarpSync`, and its instruction.
    members: Option<(Value, Loc)>,
}

impl Origins {
    pub fn new(f: &mut Function, uses: &Uses) -> Origins {
        let (mut search, mut feeds) = (Vec::new(), FxHashMap::<Value, Vec<Value>>::default());
        for (value, makers) in (0..).map(Value).zip(&uses.assignments) {
            search.extend(makers.iter().any(|inst| inst.op == Op::Shuffle).then_some(value));
            let operands = makers.iter().filter(|inst| inst.op.is_pure()).flat_map(|inst| &inst.args);
            operands.for_each(|&operand| feeds.entry(operand).or_default().push(value));
        }
        let mut of = FxHashMap::default();
        while let Some(value) = search.pop() {
            of.entry(value).or_insert_with(|| f.new_value(B32));
            search.extend(feeds.remove(&value).unwrap_or_default());
        }
        Origins { of, members: None }
    }

    /// Writes what goes before `inst`.
    pub fn follow(&mut self, out: &mut Writer, inst: &Inst) {
        match inst.op {
            Op::WarpSync => self.members = Some((inst.args[0], inst.loc)),
            Op::Store(space, _) | Op::Atomic(space, _) if space != Space::Local => {
                if let Some(origin) = self.any(out, &inst.args) {
                    let undefined = out.is_set(origin);
                    out.probe(Check::Undefined, &[origin, undefined], Drain::IfFull);
                }
            }
            _ => {}
        }
        for &register in inst.results.iter().filter_map(|result| self.of.get(result)) {
            let origin = match inst.op {
                Op::Shuffle => self.shuffled(out, inst),
                Op::Pure(Pure::Select) => {
                    let [a, b] = [1, 2].map(|i| self.or_none(out, &inst.args[i..=i]));
                    out.pure(Pure::Select, &[inst.args[0], a, b])
                }
                op => self.or_none(out, if op.is_pure() { &inst.args } else { &[] }),
            };
            out.insts.push(Inst::new(Op::Pure(Pure::Copy), &[origin], &[register], inst.loc));
        }
    }

    /// The origin of one of `values`, if any can have one.
    fn any(&self, out: &mut Writer, values: &[Value]) -> Option<Value> {
        let origins = values.iter().filter_map(|value| self.of.get(value)).copied();
        origins.reduce(|a, b| out.pure(Pure::Max(Sign::Unsigned), &[a, b]))
    }

    fn or_none(&self, out: &mut Writer, values: &[Value]) -> Value {
        self.any(out, values).unwrap_or_else(|| out.constant(B32, 0))
    }

    fn shuffled(&self, out: &mut Writer, inst: &Inst) -> Value {
        let (source, yes) = (inst.args[1], out.constant(B1, 1));
        let mut present = out.value(Op::Ballot, B32, &[yes]);
        if let Some((members, _)) = self.members.filter(|members| members.1 == inst.loc) {
            present = out.pure(Pure::And, &[present, members]);
        }
        let one = out.constant(B32, 1);
        let bit = out.pure(Pure::Shl, &[one, source]);
        let bit = out.pure(Pure::And, &[present, bit]);
        let is_present = out.is_set(bit);

        let place = Undefined::at(out.table.location(inst.loc));
        let [place, width] = [place, Undefined::LANE_BITS].map(|bits| out.constant(B32, bits));
        let lane = out.value(Op::Special(Special::Lane), B32, &[]);
        let reader = out.pure(Pure::Shl, &[lane, width]);
        let lanes = out.pure(Pure::Or, &[reader, source]);
        let here = out.pure(Pure::Or, &[place, lanes]);

        let earlier = self.or_none(out, &inst.args[..1]);
        let passed_on = out.value(Op::Shuffle, B32, &[earlier, source]);
        out.pure(Pure::Select, &[is_present, passed_on, here])
    }
}
