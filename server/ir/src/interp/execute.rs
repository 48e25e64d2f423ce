//! What each operation does to the lanes that run it.

use simgpu_abi::{Fault, FaultKind, function_address};

use super::block::Context;
use super::memory::{Memory, window};
use super::thread::{Arrival, State, Thread};
use super::warp::{Warp, lanes};
use crate::{FuncId, Function, Inst, Module, Op, Special, Type, Value, eval, eval_collective};

impl Warp {
    pub fn execute(&mut self, context: &Context, function: &Function, inst: &Inst, active: u32) -> Result<(), Fault> {
        // What is the same for the whole warp is taken before any lane changes it.
        let mut first_args = [0; 32];
        if matches!(inst.op, Op::Ballot | Op::Shuffle | Op::Collective(_)) {
            lanes(active).for_each(|lane| first_args[lane] = self.threads[lane].get(inst.args[0]));
        }
        let now = if matches!(inst.op, Op::Timer | Op::Clock) { context.launch.host.nanoseconds() } else { 0 };
        let step = Step { context, function, inst, warp: self.index, active, first_args, now };
        for lane in lanes(active) {
            let thread = &mut self.threads[lane];
            step.run(thread, lane as u32).map_err(|kind| context.fault(thread, kind))?;
        }
        Ok(())
    }
}

/// One operation, as a warp runs it.
struct Step<'s> {
    context: &'s Context<'s>,
    function: &'s Function,
    inst: &'s Inst,
    warp: u32,
    active: u32,
    first_args: [u64; 32],
    now: u64,
}

impl Step<'_> {
    fn run(&self, thread: &mut Thread, lane: u32) -> Result<(), FaultKind> {
        let (launch, Inst { op, args, results, .. }) = (self.context.launch, self.inst);
        let [a, b, c] = [0, 1, 2].map(|index| args.get(index).map_or(0, |&arg| thread.get(arg)));
        let last_type = |values: &[Value]| values.last().map_or(Type::B1, |&value| self.function.ty(value));
        let result = match *op {
            Op::Const(value) => value,
            Op::Pure(op) => eval(op, last_type(args), last_type(results), [a, b, c]),
            Op::Special(register) => self.special(register, thread, lane),
            Op::VariableAddress(index) => launch.config.variables[index as usize],
            Op::SharedAddress(index) => launch.shared.offsets[index as usize].into(),
            Op::FrameAddress => thread.frame.address.into(),
            Op::ToGeneric(space) => window(space).wrapping_add_signed((a as i32).into()),
            Op::FromGeneric(space) => a.wrapping_sub(window(space)) & Type::B32.mask(),
            Op::Ballot => lanes(self.active).map(|other| self.first_args[other] << other).sum(),
            Op::Shuffle => self.first_args[b as usize % 32],
            Op::Collective(op) => eval_collective(op, &self.first_args, b as u32 & self.active, lane).into(),
            Op::Timer => self.now,
            Op::Clock => (u128::from(self.now) * u128::from(launch.config.clock_khz) / 1_000_000) as u64,
            Op::Atomic(space, op) => {
                let args = thread.get_all(args);
                self.memory(thread).atomic(space, op, last_type(results), &args)?
            }
            _ => return self.act(thread, [a, b, c], last_type(args), last_type(results)),
        };
        thread.set(results[0], result);
        Ok(())
    }

    /// The operations that need not have just one result.
    fn act(&self, thread: &mut Thread, [a, b, c]: [u64; 3], operand: Type, result: Type) -> Result<(), FaultKind> {
        let (launch, Inst { op, args, results, .. }) = (self.context.launch, self.inst);
        match *op {
            Op::Load(space, _) => {
                let values = self.memory(thread).load(space, a, result, results.len())?;
                thread.set_all(results, &values);
            }
            Op::Store(space, _) => {
                let values = thread.get_all(&args[1..]);
                self.memory(thread).store(space, a, operand, &values)?;
            }
            Op::Service(service) => {
                let (args, mut values) = (thread.get_all(args), vec![0; results.len()]);
                launch.host.serve(service, &args, &mut values, &self.memory(thread))?;
                values.iter_mut().for_each(|value| *value &= result.mask());
                thread.set_all(results, &values);
            }
            Op::Barrier(kind) => {
                let vote = results.first().map(|&count| (c != 0, count));
                thread.state = State::AtBarrier(Arrival { kind, id: a as u32, threads: b as u32, vote });
            }
            Op::WarpSync => thread.state = State::AtWarpSync(a as u32),
            Op::Trap => return Err(FaultKind::Trap),
            Op::Call(callee) => thread.call(launch, callee, args, false)?,
            Op::CallIndirect => {
                let callee = self.callee(launch.module, a).ok_or(FaultKind::BadCall)?;
                thread.call(launch, callee, &args[1..], true)?;
            }
            // Fences and sleeps: one host thread runs everything, in order.
            _ => {}
        }
        Ok(())
    }

    /// The function at `pointer`, if this indirect call may reach it.
    fn callee(&self, module: &Module, pointer: u64) -> Option<FuncId> {
        let types = |values: &[Value]| values.iter().map(|&value| self.function.ty(value)).collect::<Vec<_>>();
        let id = (0..module.functions.len() as u32).find(|&index| function_address(index) == pointer).map(FuncId)?;
        let fits = module[id].has_signature(&types(&self.inst.args[1..]), &types(&self.inst.results));
        (module[id].address_taken && fits).then_some(id)
    }

    fn memory<'m>(&'m self, thread: &'m mut Thread) -> Memory<'m> {
        let Context { launch, index: block, ref shared, .. } = *self.context;
        Memory { launch, block, thread: thread.index, shared, local: (&mut thread.local[..]).into() }
    }

    fn special(&self, register: Special, thread: &Thread, lane: u32) -> u64 {
        let (context, config) = (self.context, self.context.launch.config);
        u64::from(match register {
            Special::Thread(axis) => thread.index[usize::from(axis)],
            Special::BlockSize(axis) => config.block[usize::from(axis)],
            Special::Block(axis) => context.index[usize::from(axis)],
            Special::GridSize(axis) => config.grid[usize::from(axis)],
            Special::Lane => lane,
            Special::Warp => self.warp,
            Special::Multiprocessor => (context.linear_index % u64::from(config.multiprocessors.max(1))) as u32,
            Special::Multiprocessors => config.multiprocessors,
            Special::DynamicSharedBytes => config.dynamic_shared_bytes,
            Special::SharedBytes => context.shared.borrow().len() as u32,
            Special::GridId => return config.grid_id,
            Special::GridWorkspace => return config.grid_workspace,
        })
    }
}
