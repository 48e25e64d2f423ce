//! What generated code calls for all that it does not do itself.

use std::mem::offset_of;

use simgpu_abi::{
    Context, Dim3, Failure, Fault, FaultKind, Location, MAX_LANES, MAX_SERVICE_VALUES, Operation, Service, Task,
    Thread, WARP, lanes_of,
};
use simgpu_ir::{Rare, eval, eval_collective};

use super::log::Log;
use super::runner::Runner;
use super::workspace::Head;

/// One call of the helper.
pub struct Call<'a> {
    pub head: *mut Head,
    pub runner: &'a Runner,
    pub site: u32,
    /// Of lane 0.
    pub position: u32,
    pub lanes: u64,
}

/// See [`simgpu_abi::HelperFn`].
///
/// # Safety
///
/// Only generated code may call it, with the context of the workspace that it runs in.
pub unsafe extern "C" fn helper(context: *mut Context, site: u64, position: u64, lanes: u64, a: u64, b: u64) -> u64 {
    let head = context.wrapping_byte_sub(offset_of!(Head, context)).cast::<Head>();
    // SAFETY: generated code passes on the context that `Workspace::enter` gave it, having named the runner there.
    let runner = unsafe { &*(*head).runner };
    let (call, launch) = (Call { head, runner, site: site as u32, position: position as u32, lanes }, &runner.launch);
    let first = lanes.trailing_zeros() as usize;
    match launch.kernel.interface.sites[site as usize].task {
        Task::Yield => {
            runner.pay_tallies(head);
            runner.check_in(call.block(), call.thread(first), call.location());
            call.refresh();
        }
        Task::Fail(Failure::Trap) => call.fail(first, FaultKind::Trap),
        Task::Fail(Failure::StackOverflow) => call.fail(first, FaultKind::StackOverflow),
        Task::Fail(Failure::BadCall) => call.fail(first, FaultKind::BadCall),
        Task::Reject(access) => call.reject(access, a),
        Task::Row(access, row) => return call.locate_row(access, row, a, b as u32),
        Task::Lanes(access) => call.locate_lanes(access),
        Task::Tally(access) => call.locate_tally(access),
        Task::Probe(size) => call.probe(a, size),
        Task::Evaluate(operation) => call.evaluate(&operation),
        Task::Serve { service, args, results } => call.serve(service, args.into(), results.into()),
        Task::Timer => {
            let cycles = Head::with_log(head, |log| log.clock(call.position / WARP)).flatten();
            let modelled = |cycles| (u128::from(cycles) * 1_000_000 / u128::from(launch.config.clock_khz)) as u64;
            return cycles.map_or_else(|| launch.host.nanoseconds(), modelled);
        }
        Task::Clock => {
            let wall =
                || (u128::from(launch.host.nanoseconds()) * u128::from(launch.config.clock_khz) / 1_000_000) as u64;
            return Head::with_log(head, |log| log.clock(call.position / WARP)).flatten().unwrap_or_else(wall);
        }
        Task::Drain if Head::with_log(head, Log::is_stuck) == Some(true) => call.fail(first, FaultKind::Starved),
        Task::Drain => {}
    }
    0
}

impl Call<'_> {
    pub fn head(&self) -> &Head {
        // SAFETY: the generated code that uses this workspace waits for the call to return.
        unsafe { &*self.head }
    }

    pub fn scratch(&self) -> *mut [[u64; MAX_LANES]; MAX_SERVICE_VALUES] {
        // SAFETY: the pointer is to a live head, and nothing is read.
        unsafe { &raw mut (*self.head).context.scratch.0 }
    }

    pub fn get(&self, row: usize, lane: usize) -> u64 {
        self.head().context.scratch.0[row][lane]
    }

    pub fn set(&self, row: usize, lane: usize, value: u64) {
        // SAFETY: as in `head`, and no reference from there is held.
        unsafe { (*self.scratch())[row][lane] = value };
    }

    fn refresh(&self) {
        // SAFETY: this runner entered the workspace.
        if unsafe { Head::refresh(self.head, self.runner.interrupt()) } {
            // The code may go on using what a probe found, and no site tells of it any more.
            self.runner.may_tally.set(false);
        }
    }

    fn block(&self) -> Dim3 {
        self.head().context.block
    }

    fn thread(&self, lane: usize) -> Dim3 {
        self.runner.launch.kernel.interface.layout.thread(self.position + lane as u32)
    }

    fn location(&self) -> Option<&Location> {
        let interface = &self.runner.launch.kernel.interface;
        Some(&interface.locations[interface.sites[self.site as usize].location as usize]).filter(|at| at.ptx_line != 0)
    }

    pub fn fail(&self, lane: usize, kind: FaultKind) -> ! {
        self.runner.fail(Fault {
            kind,
            block: self.block(),
            thread: self.thread(lane),
            location: self.location().cloned(),
        })
    }

    fn evaluate(&self, operation: &Operation) {
        const LANES: usize = WARP as usize;
        match Rare::decode(operation) {
            Rare::Pure { op, operand, result, args } => {
                for lane in lanes_of(self.lanes) {
                    let args = std::array::from_fn(|i| if i < args.into() { self.get(i, lane) } else { 0 });
                    self.set(0, lane, eval(op, operand, result, args));
                }
            }
            Rare::Collective(op) => {
                let values = self.head().context.scratch.0[0];
                for lane in lanes_of(self.lanes) {
                    let warp = lane / LANES;
                    let members = (self.get(1, lane) & self.lanes >> (warp * LANES)) as u32;
                    self.set(
                        0,
                        lane,
                        eval_collective(op, &values.as_chunks().0[warp], members, (lane % LANES) as u32).into(),
                    );
                }
            }
        }
    }

    fn serve(&self, service: Service, args: usize, results: usize) {
        for lane in lanes_of(self.lanes) {
            let given: [u64; MAX_SERVICE_VALUES] = std::array::from_fn(|row| self.get(row, lane));
            let mut answers = [0; MAX_SERVICE_VALUES];
            let asker = Asker { call: self, lane };
            match self.runner.launch.host.serve(service, &given[..args], &mut answers[..results], &asker) {
                Ok(()) => (0..results).for_each(|row| self.set(row, lane, answers[row])),
                Err(kind) => self.fail(lane, kind),
            }
        }
        // It may have freed memory.
        self.refresh();
    }
}

struct Asker<'a> {
    call: &'a Call<'a>,
    lane: usize,
}

impl Thread for Asker<'_> {
    fn block(&self) -> Dim3 {
        self.call.block()
    }

    fn thread(&self) -> Dim3 {
        self.call.thread(self.lane)
    }

    fn read(&self, address: u64, into: &mut [u8]) -> Result<(), FaultKind> {
        self.call.read(self.lane, address, into)
    }
}
