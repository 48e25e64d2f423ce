//! Joins accesses to neighbouring fields into one, which has one bounds check and can be moved in wide pieces.

use std::collections::BTreeMap;

use simgpu_abi::MAX_ROW_STRIDE;

use super::Shape;
use super::edit::Builder;
use crate::{Function, Inst, Internal, Loc, Op, Order, Pure, Space, Type, Value, Values};

/// What an [`Internal::Record`] accesses.
pub struct Record {
    pub space: Space,
    /// A bit for each element, from the address on, that is a field.
    pub fields: u64,
    pub locs: Vec<Loc>,
}

/// A plain access to one element at a constant distance from some value.
#[derive(Clone, Copy)]
struct Field {
    /// Its place among the block's instructions.
    at: usize,
    offset: i64,
}

/// What the fields of a record have in common: whether they are stores, their space and type, and their base.
type Key = (bool, Space, Type, Value);

/// Rewrites `f`, which is in SSA form, and adds to `records`. `shapes` may lack some values.
pub fn join(f: &mut Function, shapes: &[Shape], records: &mut Vec<Record>) {
    let constants = f.constants();
    let split = |(value, def): (Value, Option<&Inst>)| match def {
        Some(Inst { op: Op::Pure(Pure::Add), args, .. }) if constants[args[1].index()].is_some() => {
            (args[0], f.ty(value).signed(constants[args[1].index()].unwrap_or(0)))
        }
        _ => (value, 0),
    };
    let bases: Vec<(Value, i64)> = (0..).map(Value).zip(f.definitions()).map(split).collect();
    let mut counted = vec![false; f.types.len()];
    for inst in
        f.insts().filter(|inst| matches!(inst.op, Op::Pure(Pure::Add | Pure::Sub | Pure::Mul | Pure::Compare(_))))
    {
        inst.args.iter().for_each(|arg| counted[arg.index()] = true);
    }

    for id in f.block_ids() {
        let insts = std::mem::take(&mut f[id].insts);
        let mut replaced: Vec<Option<Vec<Inst>>> = vec![None; insts.len()];
        for (key @ (stores, _, ty, base), fields) in neighbours(f, &insts, &bases, shapes, &counted) {
            let mut reach = i64::from(MAX_ROW_STRIDE);
            if stores {
                // The order of the stores would show if two lanes' records overlapped.
                reach =
                    reach.min(shapes.get(base.index()).and_then(|shape| shape.step()).map_or(0, i64::saturating_abs));
            }
            for group in
                within(fields, ty, reach).into_iter().filter(|group| group[0].offset != group[group.len() - 1].offset)
            {
                // Loads move up, and stores down.
                let places = group.iter().map(|field| field.at);
                let home = if stores { places.max() } else { places.min() }.unwrap_or_default();
                group.iter().for_each(|field| replaced[field.at] = Some(Vec::new()));
                let b = &mut Builder {
                    types: &mut f.types,
                    insts: replaced[home].insert(Vec::new()),
                    loc: insts[home].loc,
                };
                records.push(record(b, key, &group, &insts, records.len() as u32));
            }
        }
        f[id].insts =
            insts.into_iter().zip(replaced).flat_map(|(inst, new)| new.unwrap_or_else(|| vec![inst])).collect();
    }
}

/// The sets of accesses that have a key in common, with nothing between them that they may not be moved across.
fn neighbours(
    f: &Function,
    insts: &[Inst],
    bases: &[(Value, i64)],
    shapes: &[Shape],
    counted: &[bool],
) -> Vec<(Key, Vec<Field>)> {
    let mut found: Vec<(Key, Vec<Field>)> = Vec::new();
    let mut open = rustc_hash::FxHashMap::<Key, usize>::default();
    let mut last_store = None;
    for (at, inst) in insts.iter().enumerate().filter(|(_, inst)| !inst.op.is_pure()) {
        let (stores, space, data) = match inst.op {
            Op::Load(space, Order::Plain | Order::ReadOnly) => (false, space, &inst.results[..]),
            Op::Store(space, Order::Plain) => (true, space, &inst.args[1..]),
            _ => {
                open.clear();
                continue;
            }
        };
        let (base, offset) = bases[inst.args[0].index()];
        let key = (stores, space, f.ty(data[0]), base);
        let store = stores.then_some((key, data.len()));
        if std::mem::replace(&mut last_store, store) != store {
            open.clear();
        }
        // The guard of the interior can read an index that the whole block loads from constant memory, if it is alone.
        let constant = inst.op == Op::Load(Space::Global, Order::ReadOnly)
            && shapes.get(base.index()) == Some(&Shape::Block)
            && counted[data[0].index()];
        if data.len() == 1 && !constant && space != Space::Local && offset.unsigned_abs() < 1 << 30 {
            let index = *open.entry(key).or_insert_with(|| {
                found.push((key, Vec::new()));
                found.len() - 1
            });
            found[index].1.push(Field { at, offset });
        }
    }
    // Stores that partly overlap keep their order.
    found.retain(|((_, _, ty, _), fields)| {
        fields.iter().all(|field| (field.offset - fields[0].offset) % i64::from(ty.bytes()) == 0)
    });
    found
}

/// Cuts `fields` into groups of at most `reach` bytes, each in the order of its offsets.
fn within(mut fields: Vec<Field>, ty: Type, reach: i64) -> Vec<Vec<Field>> {
    fields.sort_by_key(|field| field.offset);
    let mut groups: Vec<Vec<Field>> = Vec::new();
    for field in fields {
        match groups.last_mut() {
            Some(group) if field.offset - group[0].offset + i64::from(ty.bytes()) <= reach => group.push(field),
            _ => groups.push(vec![field]),
        }
    }
    groups
}

fn record(b: &mut Builder, (stores, space, ty, base): Key, group: &[Field], insts: &[Inst], number: u32) -> Record {
    // Of two accesses to one field, the later one stands.
    let element = |field: &Field| (field.offset - group[0].offset) / i64::from(ty.bytes());
    let accesses: BTreeMap<i64, &Inst> = group.iter().map(|field| (element(field), &insts[field.at])).collect();
    let mut args = Values::from_slice(&[b.with(Pure::Add, base, group[0].offset as u64)]);
    args.extend(accesses.values().filter_map(|inst| inst.args.get(1).copied()));
    let results: Values = accesses.values().flat_map(|inst| inst.results.clone()).collect();
    b.emit(Op::Internal(Internal::Record(number)), &args, &results);
    for field in group.iter().filter(|_| !stores) {
        let (loaded, own) = (accesses[&element(field)].results[0], insts[field.at].results[0]);
        if loaded != own {
            b.copy(loaded, own);
        }
    }
    Record {
        space,
        fields: accesses.keys().map(|element| 1 << element).sum(),
        locs: accesses.values().map(|inst| inst.loc).collect(),
    }
}
