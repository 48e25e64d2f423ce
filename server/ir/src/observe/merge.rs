//! A card's compiler loads neighbouring words of shared memory with one instruction, where it can prove their alignment.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::listing::Listing;
use crate::survey::assignments;
use crate::{Function, Inst, Op, Order, Pure, SharedLayout, Space, Value};

/// What a line loads in place of its own word.
pub struct Merged {
    /// From its own address.
    pub offset: i64,
    pub size: u32,
}

/// The lowest bits of a value, as far as they are known.
#[derive(Clone, Copy, PartialEq)]
struct Low {
    known: u32,
    bits: u64,
}

impl Low {
    /// Enough for the widest load.
    const BITS: u32 = 4;

    fn new(known: u32, bits: u64) -> Low {
        let known = known.min(Low::BITS);
        Low { known, bits: bits & ((1 << known) - 1) }
    }

    fn zeros(self) -> u32 {
        self.known.min(self.bits.trailing_zeros())
    }

    fn join(self, other: Low) -> Low {
        Low::new(self.known.min(other.known).min((self.bits ^ other.bits).trailing_zeros()), self.bits)
    }
}

/// By value, over all its assignments.
fn low_bits(f: &Function, shared: &SharedLayout, constants: &[Option<u64>]) -> Vec<Option<Low>> {
    let unknown = Some(Low::new(0, 0));
    let mut low: Vec<Option<Low>> = vec![None; f.types.len()];
    f[Function::ENTRY].params.iter().for_each(|param| low[param.index()] = unknown);
    let of = |inst: &Inst, low: &[Option<Low>]| {
        let arg = |i: usize| low[inst.args[i].index()];
        let both =
            |op: fn(u64, u64) -> u64| Some(Low::new(arg(0)?.known.min(arg(1)?.known), op(arg(0)?.bits, arg(1)?.bits)));
        match inst.op {
            Op::Const(bits) => Some(Low::new(Low::BITS, bits)),
            Op::SharedAddress(index) => Some(Low::new(Low::BITS, shared.offsets[index as usize].into())),
            Op::Pure(Pure::Copy | Pure::Truncate | Pure::Extend(_)) => arg(0),
            Op::Pure(Pure::Add) => both(u64::wrapping_add),
            Op::Pure(Pure::Sub) => both(u64::wrapping_sub),
            Op::Pure(Pure::Or) => both(|a, b| a | b),
            Op::Pure(Pure::And) => Some(Low::new(arg(0)?.zeros().max(arg(1)?.zeros()), 0)),
            Op::Pure(Pure::Mul) => Some(Low::new(arg(0)?.zeros() + arg(1)?.zeros(), 0)),
            Op::Pure(Pure::Shl) => {
                let amount = constants[inst.args[1].index()].unwrap_or(0).min(Low::BITS.into());
                Some(Low::new(arg(0)?.zeros() + amount as u32, 0))
            }
            _ => unknown,
        }
    };
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for inst in f.insts() {
            let Some(new) = of(inst, &low) else { continue };
            for result in &inst.results {
                let old = &mut low[result.index()];
                let joined = Some(old.map_or(new, |old| old.join(new)));
                changed |= std::mem::replace(old, joined) != joined;
            }
        }
    }
    low
}

/// The values that are only ever one constant.
pub fn constants(f: &Function) -> Vec<Option<u64>> {
    let assignments = assignments(f);
    let mut constants = vec![None; f.types.len()];
    for inst in f.insts().filter(|inst| inst.results.first().is_some_and(|result| assignments[result.index()] == 1)) {
        constants[inst.results[0].index()] = match inst.op {
            Op::Const(bits) => Some(bits),
            Op::Pure(Pure::Extend(crate::Sign::Unsigned) | Pure::Copy) => constants[inst.args[0].index()],
            _ => None,
        };
    }
    constants
}

/// Makes the earliest line of each group load all of it, and frees the others. Returns what those lines load.
pub fn merge(f: &Function, shared: &SharedLayout, listing: &mut Listing) -> FxHashMap<usize, Merged> {
    let constants = constants(f);
    let low = low_bits(f, shared, &constants);
    let mut merged = FxHashMap::default();
    for id in listing.order.clone() {
        // Loads can be merged if they have one size and one base, and nothing between them changes it or the memory.
        let mut groups = BTreeMap::<(usize, Base, u32), BTreeMap<i64, usize>>::new();
        let mut sums = FxHashMap::<Value, (Base, i64)>::default();
        let mut since = 0;
        for (at, (inst, owner)) in f[id].insts.iter().zip(&listing.owners[id.index()]).enumerate() {
            let sum = |value: Value| sums.get(&value).copied().unwrap_or((Base::Register(value, 0), 0));
            let result = match (inst.op, &inst.args[..]) {
                (Op::SharedAddress(index), _) => Some((Base::Window, shared.offsets[index as usize].into())),
                (Op::Pure(Pure::Copy | Pure::Truncate), &[a]) => Some(sum(a)),
                (Op::Pure(Pure::Add), &[a, b]) => {
                    constants[b.index()].map(|bits| (sum(a).0, sum(a).1 + i64::from(bits as i32)))
                }
                (Op::Load(Space::Shared, Order::Plain), &[address]) => {
                    let size = f.ty(inst.results[0]).bytes() * inst.results.len() as u32;
                    if let (Some(line), (base, offset), 4 | 8) = (*owner, sum(address), size) {
                        groups.entry((since, base, size)).or_default().entry(offset).or_insert(line);
                    }
                    None
                }
                (Op::Store(Space::Global | Space::Local, _) | Op::Load(..) | Op::Mark(_), _) => None,
                (op, _) => {
                    since += usize::from(!op.is_pure());
                    None
                }
            };
            for &value in &inst.results {
                sums.insert(value, result.unwrap_or((Base::Register(value, at + 1), 0)));
            }
        }

        for ((_, base, size), mut loads) in groups {
            let low = match base {
                Base::Window => Low::new(Low::BITS, 0),
                Base::Register(value, _) => low[value.index()].unwrap_or(Low::new(0, 0)),
            };
            for whole in [16u32, 8].into_iter().filter(|&whole| whole > size && whole.ilog2() <= low.known) {
                let aligned = |start: &i64| (low.bits as i64 + start) % i64::from(whole) == 0;
                for start in loads.keys().copied().filter(aligned).collect::<Vec<_>>() {
                    let offsets = || (start..start + i64::from(whole)).step_by(size as usize);
                    let parts: Option<Vec<_>> = offsets().map(|offset| Some((*loads.get(&offset)?, offset))).collect();
                    let Some((parts, (leader, own))) = parts.and_then(|p| p.iter().min().copied().map(|min| (p, min)))
                    else {
                        continue;
                    };
                    for (line, offset) in parts {
                        loads.remove(&offset);
                        (listing.lines[line].leader, listing.lines[line].free) = (leader, line != leader);
                    }
                    merged.insert(leader, Merged { offset: start - own, size: whole });
                }
            }
        }
    }
    merged
}

/// What an address is a constant distance from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Base {
    /// The start of shared memory.
    Window,
    /// A value, as it was after this many of the block's instructions.
    Register(Value, usize),
}
