//! Bounds checks: from the addresses of an access to pointers that are safe to use.
//!
//! Each global site remembers the allocation that it touched last. A miss goes to the helper, which looks up every
//! active lane, so the test here only has to be right when it passes.

use std::mem::offset_of;

use simgpu_abi::{Access, AccessKind, Bounds, Context, Row, Space, Task};
use simgpu_ir::Sign;
use simgpu_ir::opt::Shape;

use super::Emitter;
use super::value::Shaped;
use crate::llvm::{Int, Opcode, Val};

/// An access, with the most that its address can be.
#[derive(Clone, Copy)]
pub struct Target {
    pub access: Access,
    pub highest: u64,
}

/// The lanes of an access that has been checked.
pub struct Located {
    pub access: Access,
    pub addresses: Val,
    /// Each is safe where its lane is active.
    pub pointers: Val,
    /// The start of the window that the addresses are offsets into, if they are.
    pub window: Option<Val>,
    site: u32,
}

/// A window's start and size.
struct Window {
    start: Val,
    size: Val,
    /// What it holds at least.
    least: u32,
}

impl Emitter<'_> {
    fn window(&self, space: Space) -> Option<Window> {
        let plan = self.plan;
        let fixed = |start, least| Window { start, size: self.i32(least), least };
        Some(match space {
            Space::Global | Space::Generic => return None,
            Space::Param => fixed(self.params(), plan.param_bytes),
            Space::Shared if plan.dynamic_shared => Window {
                size: self.fixed_field(self.int(32), offset_of!(Context, shared_bytes)),
                ..fixed(self.shared, plan.static_shared_bytes)
            },
            Space::Shared => fixed(self.shared, plan.static_shared_bytes),
            Space::Local => {
                let threads = plan.layout.vectors() * plan.layout.lanes;
                Window {
                    size: self.b.mul(self.local_bytes(), self.i32(threads)),
                    ..fixed(self.local, plan.frame_bytes * threads)
                }
            }
        })
    }

    fn aligned(&self, address: Val, align: u32) -> Val {
        self.b.compare(
            Int::LLVMIntEQ,
            self.b.and(address, address.ty().constant(u64::from(align) - 1)),
            address.ty().zero(),
        )
    }

    /// Whether `span` bytes from `offset`, a scalar or a vector, lie in a window of `size` bytes.
    fn within(&self, offset: Val, span: u64, size: Val) -> Val {
        let starts = self.b.builtin("usub.sat", &[size, self.i32(span as u32 - 1)]);
        self.b.compare(Int::LLVMIntULT, offset, offset.ty().lanes().map_or(starts, |lanes| self.b.splat(starts, lanes)))
    }

    /// Faults unless every active lane's access lies in a window of `size` bytes.
    pub fn check_window(&mut self, access: Access, address: &Shaped, size: Val) {
        let offsets = if address.shape.is_uniform() { address.parts[0] } else { self.vector(address) };
        let valid = self.b.and(self.within(offsets, access.size.into(), size), self.aligned(offsets, access.align));
        let valid = if address.shape.is_uniform() { self.spread(&[valid], 0) } else { valid };
        self.fail_where(self.active(self.b.not(valid)), |e| {
            e.put_in_scratch(&[e.vector(address)]);
            (Task::Reject(access), size)
        });
    }

    fn bounds(&self, site: u32, field: usize, like: Val) -> Val {
        let offset = size_of::<Context>() + site as usize * size_of::<Bounds>() + field;
        let value = self.b.load(self.int(64), self.b.offset(self.context, offset as i64));
        like.ty().lanes().map_or(value, |lanes| self.b.splat(value, lanes))
    }

    /// Whether the site remembers an allocation that has room at `address`, a scalar or a vector.
    fn remembered(&self, site: u32, address: Val, align: u32) -> Val {
        let offset = self.b.sub(address, self.bounds(site, offset_of!(Bounds, start), address));
        let index = self.b.builtin("fshr", &[offset, offset, offset.ty().constant(align.ilog2().into())]);
        self.b.compare(Int::LLVMIntULT, index, self.bounds(site, offset_of!(Bounds, count), address))
    }

    fn translated(&self, site: u32, space: Space, address: Val) -> Val {
        let generic = space == Space::Generic;
        if generic { self.b.add(address, self.bounds(site, offset_of!(Bounds, shift), address)) } else { address }
    }

    fn pointer(&self, address: Val) -> Val {
        self.b.cast(Opcode::LLVMIntToPtr, address, address.ty().of(self.b.llvm.pointer()))
    }

    /// For each row of an address with a stride, or for the one of a uniform address: the pointer to its lowest lane.
    /// A whole row can be read from there, and its active lanes written. A store gives its rows of `data`.
    pub fn locate_rows(&mut self, target: Target, address: &Shaped, data: &[Val]) -> Vec<Val> {
        let (b, access) = (self.b, target.access);
        let stride = address.shape.step().expect("the address has rows");
        let index_stride = if let Shape::Widened(_, index_stride) = address.shape { index_stride } else { 0 };
        let rows = if address.shape.is_uniform() { 1 } else { self.rows() };
        let row = Row { lanes: self.lanes / rows, stride: stride as i32, index_stride: index_stride as i32 };
        let lowest = |first: Val| b.sub(first, first.ty().constant(row.below()));
        let all = |conditions: Vec<Val>| conditions.into_iter().reduce(|x, y| b.and(x, y)).expect("there is a row");

        if let Some(window) = self.window(access.space) {
            if address.shape.is_uniform() {
                self.check_window(access, address, window.size);
                return vec![b.element(self.int(8), window.start, address.parts[0])];
            }
            let starts: Vec<Val> = address.parts.iter().map(|&first| lowest(first)).collect();
            let proved = self.proved(target, &window);
            let fits = |&start: &Val| {
                let inside = if proved {
                    self.int(1).constant(1)
                } else {
                    self.within(start, row.reach() + u64::from(access.size), window.size)
                };
                b.and(inside, self.aligned(start, access.align))
            };
            // Often only inactive lanes are outside. The window has margins for a row that is partly in it.
            let starts = self.unless(all(starts.iter().map(fits).collect()), starts.clone(), |e| {
                e.check_window(access, address, window.size);
                (0..).zip(starts).map(|(i, start)| b.select(e.any(e.row(e.mask, i)), start, e.i32(0))).collect()
            });
            return starts.into_iter().map(|start| b.element(self.int(8), window.start, start)).collect();
        }

        let site = self.site(Task::Row(access, row));
        let first_lane = |i: u32| match address.shape {
            Shape::Widened(scaling, _) => {
                let index = address.indices()[i as usize];
                let unsigned = if scaling.sign == Sign::Signed { b.xor(index, self.i32(1 << 31)) } else { index };
                (self.scaled(address.base(i), index, scaling), unsigned)
            }
            _ => (address.base(i), self.i32(0)),
        };
        let firsts: Vec<(Val, Val)> = (0..rows).map(first_lane).collect();
        let hits = |&(first, index): &(Val, Val)| {
            let travel = index_stride.unsigned_abs() as u32 * (row.lanes - 1);
            let unwrapped = match index_stride {
                0.. => b.compare(Int::LLVMIntULE, index, self.i32(u32::MAX - travel)),
                _ => b.compare(Int::LLVMIntUGE, index, self.i32(travel)),
            };
            b.and(self.remembered(site, lowest(first), access.align), unwrapped)
        };
        let usual = firsts.iter().map(|&(first, _)| self.translated(site, access.space, lowest(first))).collect();
        let starts = self.unless(all(firsts.iter().map(hits).collect()), usual, |e| {
            let locate = |(i, (first, index)): (u32, (Val, Val))| {
                if access.kind == AccessKind::Write && index_stride != 0 {
                    b.store(data[i as usize], e.scratch(0));
                }
                let lanes = e.slice(e.mask, i * row.lanes, row.lanes);
                e.help(site, i * row.lanes, lanes, [first, b.resize(index, 64, false)])
            };
            (0..).zip(firsts).map(locate).collect()
        });
        starts.into_iter().map(|start| self.pointer(start)).collect()
    }

    /// Whether every lane, active or not, is known to be inside the window.
    fn proved(&self, target: Target, window: &Window) -> bool {
        let layout = &self.plan.layout;
        layout.positions().is_multiple_of(layout.lanes)
            && target.highest + u64::from(target.access.size) <= window.least.into()
    }

    /// Whether `span` bytes at the scalar `address` lie in the allocation that `near` last touched, and their pointer.
    pub fn readable(&self, near: &Located, address: Val, span: u32) -> (Val, Val) {
        let (b, Access { size, align, space, .. }) = (self.b, near.access);
        let [first, last] =
            [0, span - size].map(|by| self.remembered(near.site, b.add(address, self.i64(by.into())), align));
        (b.and(first, last), self.pointer(self.translated(near.site, space, address)))
    }

    /// The lanes of a [`Task::Tally`], with one pointer for all if the address is uniform, and whether they are private.
    pub fn locate_tally(&mut self, access: Access, address: &Shaped) -> (Located, Val) {
        let (b, site) = (self.b, self.site(Task::Tally(access)));
        let addresses = if address.shape.is_uniform() { address.parts[0] } else { self.vector(address) };
        let hit = self.remembered(site, addresses, access.align);
        self.unless(if address.shape.is_uniform() { hit } else { self.throughout(hit) }, Vec::new(), |e| {
            e.put_in_scratch(&[e.vector(address)]);
            e.help(site, 0, e.mask, [e.i64(0); 2]);
            Vec::new()
        });
        let pointers = self.pointer(self.translated(site, Space::Generic, addresses));
        let private = b.compare(Int::LLVMIntNE, self.bounds(site, offset_of!(Bounds, shift), self.i64(0)), self.i64(0));
        (Located { access, addresses, pointers, window: None, site }, private)
    }

    pub fn locate_lanes(&mut self, target: Target, address: &Shaped) -> Located {
        let (b, access, byte) = (self.b, target.access, self.int(8));
        let addresses = self.vector(address);
        if let Some(window) = self.window(access.space) {
            let size = if self.proved(target, &window) { self.i32(u32::MAX) } else { window.size };
            self.check_window(access, address, size);
            let pointers = b.element(byte, window.start, addresses);
            return Located { access, addresses, pointers, window: Some(window.start), site: 0 };
        }

        let site = self.site(Task::Lanes(access));
        let hit = self.throughout(self.remembered(site, addresses, access.align));
        let generic = access.space == Space::Generic;
        let usual = generic.then(|| self.translated(site, access.space, addresses));
        let moved = self.unless(hit, usual.into_iter().collect(), |e| {
            e.put_in_scratch(&[addresses]);
            e.help(site, 0, e.mask, [e.i64(0); 2]);
            generic.then(|| e.take_from_scratch(0, addresses.ty())).into_iter().collect()
        });
        let pointers = match (moved.first(), address.shape) {
            (Some(&moved), _) => self.pointer(moved),
            // In this form a gather takes 32-bit indices, and twice the lanes at a time.
            (_, Shape::Indexed(scaling)) if scaling.sign == Sign::Signed && scaling.scale > 0 => {
                b.element(byte.array(scaling.scale as u32), self.pointer(address.parts[0]), address.parts[1])
            }
            _ => self.pointer(addresses),
        };
        Located { access, addresses, pointers, window: None, site }
    }
}
