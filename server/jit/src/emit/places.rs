//! Bounds checks for lanes whose addresses follow no pattern.

use std::mem::offset_of;

use simgpu_abi::{Access, Bounds, Space, Task};
use simgpu_ir::Sign;
use simgpu_ir::opt::{Scaling, Shape};

use super::Emitter;
use super::bounds::Target;
use super::lanes::lane_count;
use super::value::Shaped;
use crate::llvm::{Int, Opcode, Val};

/// The lanes of an access that has been checked.
pub struct Located {
    pub access: Access,
    /// Addresses in the engine, or 32-bit indices from `base`. An inactive lane's can be read, but not written.
    pub places: Val,
    pub base: Option<(Val, Scaling)>,
    /// Whether the base is the start of a window.
    pub in_window: bool,
    pub site: u32,
}

impl Emitter<'_> {
    /// The pointer for one of the places of `located`, or for a vector of them.
    pub fn pointer_to(&self, located: &Located, place: Val) -> Val {
        let (b, byte) = (self.b, self.int(8));
        match located.base {
            // In this form a gather takes 32-bit indices, and twice the lanes at a time.
            Some((base, Scaling { scale, sign: Sign::Signed })) => b.element(byte.array(scale as u32), base, place),
            Some((base, Scaling { scale, .. })) => {
                b.element(byte.array(scale as u32), base, b.resize(place, 64, false))
            }
            None => self.pointer(place),
        }
    }

    pub fn locate_lanes(&mut self, target: Target, address: &Shaped) -> Located {
        let access = target.access;
        let Some(window) = self.window(access.space) else {
            return self.locate_global(Task::Lanes(access), address, target.probed.is_some_and(Val::is_full));
        };
        // The thread's own local address has just been checked.
        if access.space != Space::Local && !(self.proved(target, &window) && target.aligned) {
            let size = if self.proved(target, &window) { self.i32(u32::MAX) } else { window.size };
            self.check_window(access, address, size);
        }
        let offsets = self.vector(address);
        let places = self.b.select(self.mask, offsets, offsets.ty().zero());
        let base = Some((window.start, Scaling { scale: 1, sign: Sign::Signed }));
        Located { access, places, base, in_window: true, site: 0 }
    }

    /// The lanes of a [`Task::Tally`], with one place for all if the address is uniform, and whether they are private.
    pub fn locate_tally(&mut self, task: Task, address: &Shaped) -> (Located, Val) {
        let (b, mut located) = (self.b, self.locate_global(task, address, false));
        let shift = self.bounds(located.site, offset_of!(Bounds, shift), self.i64(0));
        match &mut located.base {
            Some((base, _)) => *base = b.element(self.int(8), *base, shift),
            None => located.places = self.translated(located.site, Space::Generic, located.places),
        }
        (located, b.compare(Int::LLVMIntNE, shift, self.i64(0)))
    }

    fn locate_global(&mut self, task: Task, address: &Shaped, probed: bool) -> Located {
        let (Task::Lanes(access) | Task::Tally(access)) = task else { unreachable!("only these have lanes") };
        let (b, site, generic) = (self.b, self.site(task), access.space == Space::Generic);
        let scaling = match address.shape {
            Shape::Indexed(scaling) | Shape::Widened(scaling, _) => Some(scaling),
            _ => None,
        };
        let one_base = address.parts.len() == 2 && !generic;
        let scaling = scaling.filter(|by| one_base && by.scale > 0 && by.scale % i64::from(access.align) == 0);
        let given = match (scaling, address.shape) {
            (Some(_), Shape::Widened(_, stride)) => self.spread(address.indices(), stride),
            (Some(_), _) => address.parts[1],
            (_, shape) if shape.is_uniform() && matches!(task, Task::Tally(_)) => address.parts[0],
            _ => self.vector(address),
        };
        let (hit, usual) = match scaling {
            _ if probed => (self.int(1).constant(1), given),
            Some(scaling) => self.indices_remembered(site, access.align, address.parts[0], scaling, given),
            None if given.ty().lanes().is_none() => (self.remembered(site, given, access.align), given),
            None => self.addresses_remembered(site, access.align, given),
        };
        let places = self.unless(hit, vec![self.translated(site, access.space, usual)], |e| {
            e.put_in_scratch(&[e.vector(address)]);
            e.help(site, 0, e.mask, [e.i64(0); 2]);
            let places = if generic { e.take_from_scratch(0, given.ty()) } else { given };
            let fill = |lanes| b.select(e.mask, places, b.splat(b.extract(places, e.first_lane()), lanes));
            vec![places.ty().lanes().map_or(places, fill)]
        })[0];
        let base = scaling.map(|scaling| (self.pointer(address.parts[0]), scaling));
        Located { access, places, base, in_window: false, site }
    }

    /// Combines the registers of a vector into one.
    fn folded(&self, mut vector: Val, op: impl Fn(Val, Val) -> Val) -> Val {
        while lane_count(vector) * vector.ty().bits() > 32 * self.register_lanes() {
            let half = lane_count(vector) / 2;
            vector = op(self.slice(vector, 0, half), self.slice(vector, half, half));
        }
        vector
    }

    /// Whether the site remembers an allocation that holds each active lane, and addresses that are in it for all.
    fn addresses_remembered(&self, site: u32, align: u32, addresses: Val) -> (Val, Val) {
        let b = self.b;
        let start = self.bounds(site, offset_of!(Bounds, start), addresses);
        let filled = b.select(self.mask, addresses, start);
        if self.avx512 {
            return (self.throughout(self.remembered(site, addresses, align)), filled);
        }
        // An offset is inside if neither it nor the room beyond it is negative.
        let count = self.bounds(site, offset_of!(Bounds, count), self.i64(0));
        let last = b.mul(b.sub(count, self.i64(1)), self.i64(align.into()));
        let offsets = b.sub(filled, start);
        let both = self.folded(b.or(offsets, b.sub(b.splat(last, self.lanes), offsets)), |x, y| b.or(x, y));
        let wrong = b.and(both, both.ty().constant(1 << 63 | u64::from(align - 1)));
        (self.all(b.compare(Int::LLVMIntEQ, wrong, wrong.ty().zero())), filled)
    }

    /// Likewise for indices from `base`. It works out which indices are inside, so that the vector keeps to 32 bits.
    fn indices_remembered(&self, site: u32, align: u32, base: Val, scaling: Scaling, indices: Val) -> (Val, Val) {
        let (b, scale) = (self.b, scaling.scale);
        let steps_to = |bytes: Val| {
            let more = b.add(bytes, self.i64(scale - 1));
            if scale.count_ones() == 1 {
                return b.binary(Opcode::LLVMAShr, more, self.i64(scale.ilog2().into()));
            }
            let positive = b.compare(Int::LLVMIntSGT, bytes, self.i64(0));
            b.binary(Opcode::LLVMSDiv, b.select(positive, more, bytes), self.i64(scale))
        };
        let [start, count] = self.extent(site, base);
        let before = b.sub(start, base);
        let least = if scaling.sign == Sign::Signed { i32::MIN.into() } else { 0 };
        let first = b.builtin("smax", &[steps_to(before), self.i64(least)]);
        let end = steps_to(b.add(before, b.mul(count, self.i64(align.into()))));
        let end = b.builtin("smin", &[end, self.i64(least + i64::from(u32::MAX))]);
        let some = b.and(b.compare(Int::LLVMIntSLT, first, end), self.aligned(base, align));

        let [first, count] = [first, b.sub(end, first)].map(|wide| b.resize(wide, 32, false));
        let filled = b.select(self.mask, indices, b.splat(first, self.lanes));
        let most = self.folded(b.sub(filled, b.splat(first, self.lanes)), |x, y| b.builtin("umax", &[x, y]));
        (b.and(some, self.all(b.compare(Int::LLVMIntULT, most, b.splat(count, lane_count(most))))), filled)
    }
}
