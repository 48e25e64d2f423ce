//! Sends each instruction to the code for its kind.

use std::mem::offset_of;

use simgpu_abi::{Access, Context, Failure, Space, Task};
use simgpu_ir::opt::{Region, Shape};
use simgpu_ir::{Inst, Internal, Op, Order, Special, Type};

use super::Emitter;
use super::value::Shaped;
use crate::llvm::{Int, Val};

/// An instruction, with the values of its arguments.
pub struct Operands<'a> {
    pub region: &'a Region,
    pub inst: &'a Inst,
    pub args: &'a [Shaped],
    /// Whether anything reads a result.
    pub wanted: bool,
    /// If the first argument is an [`Internal::Proved`] address, that operation's other two arguments.
    pub proof: Option<[Val; 2]>,
}

impl Operands<'_> {
    /// The type of the first result.
    pub fn ty(&self) -> Type {
        self.region.function.ty(self.inst.results[0])
    }

    pub fn shape(&self) -> Shape {
        self.region.shapes[self.inst.results[0].index()]
    }
}

impl Emitter<'_> {
    pub fn inst(&mut self, it: &Operands) -> Vec<Shaped> {
        let b = self.b;
        self.loc = it.inst.loc;
        let one = match it.inst.op {
            Op::Const(bits) => Shaped::scalar(self.int(it.ty().bits()).constant(bits)),
            Op::Pure(op) => self.shaped(op, it.args, it.ty(), it.shape()),
            Op::Special(special) => Shaped::scalar(self.special(special)),
            Op::VariableAddress(index) => {
                let table = self.fixed_field(b.llvm.pointer(), offset_of!(Context, variables));
                Shaped::scalar(b.load_fixed(self.int(64), b.offset(table, 8 * i64::from(index))))
            }
            Op::Load(space, order) | Op::Store(space, order) => return self.access(it, space, order, 0),
            Op::Internal(Internal::Record(number)) => {
                let record = &self.plan.records[number as usize];
                self.field_locs = &record.locs;
                let results = self.access(it, record.space, Order::Plain, record.fields);
                self.field_locs = &[];
                return results;
            }
            Op::Atomic(space, op) => self.atomic(it, space, op),
            Op::Ballot => self.ballot(it),
            Op::Shuffle => self.shuffle(it),
            Op::Collective(op) => self.collective(it, op),
            Op::Timer => Shaped::scalar(self.ask(Task::Timer)),
            Op::Clock => Shaped::scalar(self.ask(Task::Clock)),
            Op::Service(service) => return self.serve(it, service),
            Op::Internal(Internal::ByLane(number)) => return self.by_lane(it, &self.plan.by_lane[number as usize]),
            Op::Internal(Internal::Position) => {
                self.by_rows(it.shape(), |e, row| b.add(e.position, e.i32(row * e.row_lanes)))
            }
            Op::Internal(Internal::Argument(offset)) => {
                Shaped::scalar(b.load_fixed(self.int(it.ty().bits()), b.offset(self.params(), offset.into())))
            }
            Op::Internal(Internal::Probe(size)) => Shaped::scalar(self.probe(size, it.args)),
            Op::Internal(Internal::Interior | Internal::Proved) => it.args[0].clone(),
            Op::Internal(Internal::Room { align, size }) => Shaped::scalar(self.room(it.args[0].parts[0], align, size)),
            Op::Internal(Internal::Peek) => Shaped::scalar(self.peek(it.args[0].parts[0], it.ty().bytes())),
            Op::Internal(Internal::Drift) => Shaped::scalar(self.drift(it.args[0].parts[0])),
            Op::Internal(Internal::LocalBytes) => Shaped::scalar(self.local_bytes()),
            Op::Internal(Internal::Restore(slot)) => self.restore(slot),
            _ => {
                self.effect(it);
                return Vec::new();
            }
        };
        vec![one]
    }

    /// The instructions that have no result.
    fn effect(&mut self, it: &Operands) {
        match it.inst.op {
            Op::Fence => self.b.fence(false),
            // Polling loops yield at their back edges anyway.
            Op::Sleep => {}
            Op::Observe(probe, drain) => self.observe(it, probe, drain),
            Op::Trap => self.fail_where(self.mask, |e| (Task::Fail(Failure::Trap), e.i64(0))),
            Op::Internal(Internal::Require(failure)) => {
                self.fail_where(self.active(self.complement(self.vector(&it.args[0]))), |e| {
                    (Task::Fail(failure), e.i64(0))
                });
            }
            Op::Internal(Internal::CheckLocal(kind, size)) => {
                self.check_window(Access::single(kind, Space::Local, size), &it.args[0], it.args[1].parts[0]);
            }
            Op::Internal(Internal::Prefetch) => self.prefetch(self.pointer(it.args[0].parts[0]), false),
            Op::Internal(Internal::Save(slot)) => self.save(slot, &it.args[0]),
            Op::Internal(Internal::Suspend) => self.suspend(&it.args[0]),
            op => unreachable!("planning leaves no {op:?}"),
        }
    }

    /// A field of the context that stays as it is while the function runs.
    pub fn fixed_field(&self, ty: crate::llvm::Ty, offset: usize) -> Val {
        self.b.load_fixed(ty, self.b.offset(self.context, offset as i64))
    }

    pub fn params(&self) -> Val {
        self.fixed_field(self.b.llvm.pointer(), offset_of!(Context, params))
    }

    pub fn local_bytes(&self) -> Val {
        if self.plan.calls {
            self.fixed_field(self.int(32), offset_of!(Context, local_bytes))
        } else {
            self.i32(self.plan.frame_bytes)
        }
    }

    pub fn special(&self, special: Special) -> Val {
        let b = self.b;
        let word = |offset: usize| self.fixed_field(self.int(32), offset);
        match special {
            Special::Block(0) => self.block_x,
            Special::Block(axis) => {
                b.load(self.int(32), b.offset(self.context, offset_of!(Context, block) as i64 + 4 * i64::from(axis)))
            }
            Special::GridSize(axis) => word(offset_of!(Context, grid) + 4 * usize::from(axis)),
            Special::Multiprocessors => word(offset_of!(Context, multiprocessors)),
            Special::DynamicSharedBytes => word(offset_of!(Context, dynamic_shared_bytes)),
            Special::SharedBytes => word(offset_of!(Context, shared_bytes)),
            Special::GridId => self.fixed_field(self.int(64), offset_of!(Context, grid_id)),
            Special::GridWorkspace => self.fixed_field(self.int(64), offset_of!(Context, grid_workspace)),
            Special::Multiprocessor => {
                let wide = |special| b.resize(self.special(special), 64, false);
                let index = [1, 0].into_iter().fold(wide(Special::Block(2)), |outer, axis| {
                    b.add(b.mul(outer, wide(Special::GridSize(axis))), wide(Special::Block(axis)))
                });
                let count = wide(Special::Multiprocessors);
                let count = b.select(b.compare(Int::LLVMIntEQ, count, self.i64(0)), self.i64(1), count);
                b.resize(b.binary(crate::llvm::Opcode::LLVMURem, index, count), 32, false)
            }
            Special::Thread(_) | Special::BlockSize(_) | Special::Lane | Special::Warp => {
                unreachable!("planning leaves no {special:?}")
            }
        }
    }
}
