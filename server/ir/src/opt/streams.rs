//! Finds how a kernel streams through memory, which decides how it should use the caches.

use rustc_hash::FxHashSet;

use super::{Record, Region, Step};
use crate::{Inst, Internal, Op, Pure, Type, Value};

/// With more instructions than this for each access, the CPU no longer looks far enough ahead by itself.
const WORK_PER_ACCESS: usize = 16;

/// The offset of the kernel's argument that `address` seems to be computed from.
fn argument(region: &Region, defs: &[Option<&Inst>], address: Value, depth: u32) -> Option<u32> {
    let def = defs[address.index()].filter(|_| depth < 8 && region.function.ty(address) == Type::B64)?;
    let of = |&arg: &Value| argument(region, defs, arg, depth + 1);
    match def.op {
        Op::Internal(Internal::Argument(offset)) => Some(offset),
        Op::Internal(Internal::Proved) => of(&def.args[0]),
        Op::Pure(Pure::Add) => def.args.iter().find_map(of),
        _ => None,
    }
}

/// Fills in each region's [`Region::outputs`].
pub fn find_outputs(regions: &mut [Region], records: &[Record]) {
    // Whether each access is a store, its address, and its argument.
    let accesses = |region: &Region| -> Vec<(bool, Value, Option<u32>)> {
        let (f, defs) = (&region.function, region.function.definitions());
        let global = f.insts().filter(|inst| inst.global_access(&f.types, records).is_some());
        global.map(|inst| (inst.results.is_empty(), inst.args[0], argument(region, &defs, inst.args[0], 0))).collect()
    };
    let all: Vec<_> = regions.iter().map(accesses).collect();
    let read: FxHashSet<Option<u32>> = all.iter().flatten().filter(|access| !access.0).map(|access| access.2).collect();
    for (region, accesses) in regions.iter_mut().zip(all) {
        let unread = accesses.into_iter().filter(|(_, _, argument)| argument.is_some() && !read.contains(argument));
        region.outputs = unread.map(|access| access.1).collect();
    }
}

/// Whether the kernel does little but run along a few arrays, given that its blocks have one row.
pub fn is_linear(regions: &[Region], records: &[Record]) -> bool {
    let [region] = regions else { return false };
    let f = &region.function;
    let accesses = f.insts().filter(|inst| inst.global_access(&f.types, records).is_some()).count();
    let planar = f.insts().any(|inst| inst.op == Op::Special(crate::Special::Block(1)));
    let loops = region.schedule.steps.iter().any(|step| matches!(step, Step::Repeat(_)));
    !planar && !loops && region.scattered() == 0 && f.inst_count() <= accesses * WORK_PER_ACCESS
}
