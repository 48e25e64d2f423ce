//! Where lanes choose between a few entries of a constant table, loads each entry once and selects.
//!
//! The double-precision sine and cosine pick their coefficients in this way.

use super::range::{Range, ranges};
use crate::{Compare, Function, Inst, Module, Op, Order, Pure, Space, Value, Values};

/// With more, a gather is quicker.
const MOST_ENTRIES: u64 = 4;

/// An address, as a module's variable, a constant, and an offset that is one of a few.
struct Choice {
    table: Value,
    constant: u64,
    offset: Value,
    offsets: Vec<u64>,
}

/// `f` is in SSA form. Returns whether it changed.
pub fn select(f: &mut Function, module: &Module, positions: u32) -> bool {
    if !f.insts().any(|inst| matches!(inst.op, Op::VariableAddress(_))) {
        return false;
    }
    let old = f.clone();
    let (defs, ranges) = (old.definitions(), ranges(&old, positions));
    f.rewrite(|b, inst| {
        let read_only = inst.op == Op::Load(Space::Global, Order::ReadOnly);
        let bytes = || u64::from(old.ty(inst.results[0]).bytes()) * inst.results.len() as u64;
        let Some(choice) = read_only.then(|| choice(module, &defs, &ranges, inst.args[0], bytes())).flatten() else {
            return b.insts.push(inst);
        };
        let mut chosen: Option<Values> = None;
        for &offset in &choice.offsets {
            let entry: Values = inst.results.iter().map(|&result| b.fresh(old.ty(result))).collect();
            let address = b.with(Pure::Add, choice.table, choice.constant.wrapping_add(offset));
            b.emit(inst.op, &[address], &entry);
            let here = b.with(Pure::Compare(Compare::Eq), choice.offset, offset);
            let pick = |(&this, &other)| b.value(Op::Pure(Pure::Select), b.ty(this), &[here, this, other]);
            chosen = Some(entry.iter().zip(chosen.as_ref().unwrap_or(&entry)).map(pick).collect());
        }
        chosen.into_iter().flatten().zip(inst.results).for_each(|(value, result)| b.copy(value, result));
    });
    f.types.len() > old.types.len()
}

/// Only if an access of `bytes` is good at each, since all are loaded.
fn choice(module: &Module, defs: &[Option<&Inst>], ranges: &[Range], address: Value, bytes: u64) -> Option<Choice> {
    let terms = |value: Value| match defs[value.index()] {
        Some(Inst { op: Op::Pure(Pure::Add), args, .. }) => Some([args[0], args[1]]),
        _ => None,
    };
    let with_constant = terms(address).and_then(|[rest, last]| Some((rest, ranges[last.index()].constant()?)));
    let (sum, constant) = with_constant.unwrap_or((address, 0));
    let [a, b] = terms(sum)?;
    let (variable, table, offset) = [(a, b), (b, a)].into_iter().find_map(|(table, offset)| {
        let Op::VariableAddress(index) = defs[table.index()]?.op else { return None };
        Some((&module.variables[index as usize], table, offset))
    })?;

    let Range { low, high, zeros } = ranges[offset.index()];
    let step = 1_u64.checked_shl(zeros).filter(|step| (1..MOST_ENTRIES).contains(&((high - low) / step)))?;
    let offsets: Vec<u64> = (low.checked_next_multiple_of(step)?..=high).step_by(step as usize).collect();
    let good = |offset: &u64| {
        let start = constant.wrapping_add(*offset);
        start.is_multiple_of(bytes) && start.checked_add(bytes).is_some_and(|end| end <= variable.size)
    };
    offsets.iter().all(good).then_some(Choice { table, constant, offset, offsets })
}
