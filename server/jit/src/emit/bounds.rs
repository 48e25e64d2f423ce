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

/// An access, with the least and the most that its address can be.
#[derive(Clone, Copy)]
pub struct Target {
    pub access: Access,
    pub lowest: u64,
    pub highest: u64,
    /// Whether the address is sure to be aligned.
    pub aligned: bool,
    /// Whether a probe has shown every lane's global address to be good, active or not.
    pub probed: Option<Val>,
    /// How far ahead to prefetch, if that is known.
    pub ahead: Option<Val>,
}

/// A window's start and size.
pub struct Window {
    pub start: Val,
    pub size: Val,
    /// What it holds at least.
    least: u32,
}

impl Emitter<'_> {
    pub fn window(&self, space: Space) -> Option<Window> {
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

    pub fn aligned(&self, address: Val, align: u32) -> Val {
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
        self.fail_where(self.active(self.complement(valid)), |e| {
            e.put_in_scratch(&[e.vector(address)]);
            (Task::Reject(access), size)
        });
    }

    pub fn bounds(&self, site: u32, field: usize, like: Val) -> Val {
        let offset = size_of::<Context>() + site as usize * size_of::<Bounds>() + field;
        let value = self.b.load(self.int(64), self.b.offset(self.context, offset as i64));
        like.ty().lanes().map_or(value, |lanes| self.b.splat(value, lanes))
    }

    /// The `start` and the `count` of the [`Bounds`] that a site remembers.
    pub fn extent(&self, site: u32, like: Val) -> [Val; 2] {
        [offset_of!(Bounds, start), offset_of!(Bounds, count)].map(|field| self.bounds(site, field, like))
    }

    /// A number of bytes as one of elements, or a huge number if it is not a whole one.
    fn in_elements(&self, bytes: Val, size: u32) -> Val {
        self.b.builtin("fshr", &[bytes, bytes, bytes.ty().constant(size.ilog2().into())])
    }

    /// Whether the site remembers an allocation that has room at `address`, a scalar or a vector.
    pub fn remembered(&self, site: u32, address: Val, align: u32) -> Val {
        let offset = self.b.sub(address, self.bounds(site, offset_of!(Bounds, start), address));
        let index = self.in_elements(offset, align);
        self.b.compare(Int::LLVMIntULT, index, self.bounds(site, offset_of!(Bounds, count), address))
    }

    pub fn translated(&self, site: u32, space: Space, address: Val) -> Val {
        let generic = space == Space::Generic;
        if generic { self.b.add(address, self.bounds(site, offset_of!(Bounds, shift), address)) } else { address }
    }

    pub fn pointer(&self, address: Val) -> Val {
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
                if access.space != Space::Local {
                    self.check_window(access, address, window.size);
                }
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

        let first_lane = |i: u32| match address.shape {
            Shape::Widened(scaling, _) => {
                let index = address.indices()[i as usize];
                let unsigned = if scaling.sign == Sign::Signed { b.xor(index, self.i32(1 << 31)) } else { index };
                (self.scaled(address.base(i), index, scaling), unsigned)
            }
            _ => (address.base(i), self.i32(0)),
        };
        let firsts: Vec<(Val, Val)> = (0..rows).map(first_lane).collect();
        // One global address is used as it is, or not at all. LLVM can then fold it into the access.
        let stays = address.shape.is_uniform() && access.space == Space::Global;
        let usable = |e: &Self, found: Vec<Val>| if stays { vec![e.pointer(address.parts[0])] } else { found };
        if let Some(sure) = target.probed.filter(|_| stride.unsigned_abs() <= access.size.into()) {
            let starts = firsts.into_iter().map(|(first, _)| self.pointer(lowest(first))).collect();
            let starts = self.unless(sure, starts, |e| e.locate_rows(Target { probed: None, ..target }, address, data));
            return usable(self, starts);
        }
        let site = self.site(Task::Row(access, row));
        let hits = |&(first, index): &(Val, Val)| {
            let travel = index_stride.unsigned_abs() as u32 * (row.lanes - 1);
            let unwrapped = match index_stride {
                0.. => b.compare(Int::LLVMIntULE, index, self.i32(u32::MAX - travel)),
                _ => b.compare(Int::LLVMIntUGE, index, self.i32(travel)),
            };
            b.and(self.remembered(site, lowest(first), access.align), unwrapped)
        };
        let usual: Vec<Val> =
            firsts.iter().map(|&(first, _)| self.translated(site, access.space, lowest(first))).collect();
        let hits: Vec<Val> = firsts.iter().map(hits).collect();
        let starts = self.unless(all(hits.clone()), usual.clone(), |e| {
            let locate = |(i, (first, index)): (u32, (Val, Val))| {
                let lanes = e.slice(e.mask, i * row.lanes, row.lanes);
                let ask = |e: &mut Self| {
                    if access.kind == AccessKind::Write && index_stride != 0 {
                        b.store(data[i as usize], e.scratch(0));
                    }
                    vec![e.help(site, i * row.lanes, lanes, [first, b.resize(index, 64, false)])]
                };
                if rows == 1 || e.quick || e.mask.is_full() {
                    return ask(e)[0];
                }
                // Mostly it is an idle row, below the last one of a matrix, that has missed.
                let spare = b.cast(Opcode::LLVMPtrToInt, e.scratch(0), e.int(64));
                let (hit, usual) = (hits[i as usize], usual[i as usize]);
                e.unless(b.or(hit, b.not(e.any(lanes))), vec![b.select(hit, usual, spare)], ask)[0]
            };
            (0..).zip(firsts).map(locate).collect()
        });
        usable(self, starts.into_iter().map(|start| self.pointer(start)).collect())
    }

    /// Makes a site of [`Task::Probe`] remember the allocation at `address`, if there is one.
    fn look_up(&mut self, site: u32, address: Val, size: u32) {
        self.unless(self.remembered(site, address, size), Vec::new(), |e| {
            e.help(site, 0, e.mask, [address, e.i64(0)]);
            Vec::new()
        });
    }

    /// See [`simgpu_ir::Internal::Peek`].
    pub fn peek(&mut self, address: Val, size: u32) -> Val {
        let (site, ty) = (self.site(Task::Probe(size)), self.int(8 * size));
        self.look_up(site, address, size);
        self.either(
            self.remembered(site, address, size),
            |e| vec![e.b.load(ty, e.pointer(address))],
            |_| vec![ty.zero()],
        )[0]
    }

    /// See [`simgpu_ir::Internal::Room`].
    pub fn room(&mut self, address: Val, align: u32, size: u32) -> Val {
        let (b, site) = (self.b, self.site(Task::Probe(align)));
        self.look_up(site, address, align);
        let [start, count] = self.extent(site, address);
        let taken = [self.in_elements(b.sub(address, start), align), self.i64((size / align - 1).into())];
        b.mul(taken.into_iter().fold(count, |left, less| b.builtin("usub.sat", &[left, less])), self.i64(align.into()))
    }

    /// See [`simgpu_ir::Internal::Probe`].
    pub fn probe(&mut self, size: u32, args: &[Shaped]) -> Val {
        let (b, site, [first, bytes, wanted]) =
            (self.b, self.site(Task::Probe(size)), [0, 1, 2].map(|i| args[i].parts[0]));
        let holds = |e: &Self| {
            let [start, count] = e.extent(site, first);
            let [first, more] = [b.sub(first, start), bytes].map(|bytes| e.in_elements(bytes, size));
            b.compare(Int::LLVMIntULT, first, b.builtin("usub.sat", &[count, more]))
        };
        self.unless(holds(self), vec![self.int(1).constant(1)], |e| {
            e.when(wanted, |e| e.look_up(site, first, size));
            vec![b.or(holds(e), b.not(wanted))]
        })[0]
    }

    /// Whether every lane, active or not, is known to be inside the window.
    pub fn proved(&self, target: Target, window: &Window) -> bool {
        let layout = &self.plan.layout;
        layout.positions().is_multiple_of(layout.lanes)
            && target.highest + u64::from(target.access.size) <= window.least.into()
    }

    /// Whether `span` bytes at the scalar `address` lie in the allocation that `site` last touched, and their pointer.
    pub fn readable(&self, site: u32, access: Access, address: Val, span: u32) -> (Val, Val) {
        let (b, Access { size, align, space, .. }) = (self.b, access);
        let [first, last] =
            [0, span - size].map(|by| self.remembered(site, b.add(address, self.i64(by.into())), align));
        (b.and(first, last), self.pointer(self.translated(site, space, address)))
    }
}
