//! One thread: its call frames, its local memory and what it waits for.

use simgpu_abi::{Dim3, FaultKind};

use super::Launch;
use crate::{Barrier, BlockId, Edge, FRAME_ALIGN, FuncId, Function, Value};

/// What a recursive or indirect call takes of the stack besides its variables, as a return address would.
const CALL_BYTES: u32 = 16;

pub struct Frame {
    pub function: FuncId,
    pub block: BlockId,
    /// The index of the next operation, or of the call in progress.
    pub next: usize,
    /// See [`super::order`].
    pub rank: u32,
    /// The local address of its variables.
    pub address: u32,
    /// The stack that it and its callers have used.
    stack_bytes: u32,
    values: Vec<u64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Ready,
    /// It has polled for long, and lets the rest of its warp run first.
    Yielded,
    /// It waits for these lanes.
    AtWarpSync(u32),
    /// It waits for the rest of its warp to come to the barrier.
    AtBarrier(Arrival),
    /// Its warp has arrived at this barrier, and waits for other warps.
    Counted(Arrival),
    Exited,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Arrival {
    pub kind: Barrier,
    pub id: u32,
    pub threads: u32,
    /// For [`Barrier::Count`]: its argument, and where the count goes.
    pub vote: Option<(bool, Value)>,
}

pub struct Thread {
    pub index: Dim3,
    pub state: State,
    pub frame: Frame,
    pub callers: Vec<Frame>,
    pub local: Vec<u8>,
}

impl Frame {
    fn new(launch: &Launch, function: FuncId, address: u32, stack_bytes: u32) -> Frame {
        let values = vec![0; launch.module[function].types.len()];
        Frame { function, block: Function::ENTRY, next: 0, rank: 0, address, stack_bytes, values }
    }
}

impl Thread {
    pub fn new(launch: &Launch, index: Dim3) -> Thread {
        let kernel = launch.kernel.function;
        let local = vec![0; launch.module[kernel].frame_bytes as usize];
        Thread { index, state: State::Ready, frame: Frame::new(launch, kernel, 0, 0), callers: Vec::new(), local }
    }

    /// Threads at equal places run together, and the least go first. A callee is before what follows its call.
    pub fn place(&self) -> impl Iterator<Item = (FuncId, u32, usize)> {
        self.callers.iter().chain([&self.frame]).map(|frame| (frame.function, frame.rank, frame.next))
    }

    pub fn get(&self, value: Value) -> u64 {
        self.frame.values[value.index()]
    }

    pub fn get_all(&self, values: &[Value]) -> Vec<u64> {
        values.iter().map(|&value| self.get(value)).collect()
    }

    pub fn set(&mut self, value: Value, bits: u64) {
        self.frame.values[value.index()] = bits;
    }

    pub fn set_all(&mut self, values: &[Value], bits: &[u64]) {
        values.iter().zip(bits).for_each(|(&value, &bits)| self.set(value, bits));
    }

    pub fn follow(&mut self, launch: &Launch, edge: &Edge) {
        let Frame { function, block: from, .. } = self.frame;
        self.set_all(&launch.module[function][edge.to].params, &self.get_all(&edge.args));
        let frame = &mut self.frame;
        (frame.block, frame.next, frame.rank) = (edge.to, 0, launch.ranks[function.index()].after(from, edge.to));
    }

    /// Only calls that a compiler could not plan for count against the launch's stack.
    pub fn call(&mut self, launch: &Launch, id: FuncId, args: &[Value], indirect: bool) -> Result<(), FaultKind> {
        let callee = &launch.module[id];
        let entry = callee.blocks.first().ok_or(FaultKind::BadCall)?;
        let recursive = self.place().any(|(function, ..)| function == id);
        let cost =
            if indirect || recursive { callee.frame_bytes.next_multiple_of(FRAME_ALIGN) + CALL_BYTES } else { 0 };
        let used = self.frame.stack_bytes.checked_add(cost).filter(|&used| used <= launch.config.stack_bytes);
        let address = (self.local.len() as u32).next_multiple_of(FRAME_ALIGN);
        let frame = Frame::new(launch, id, address, used.ok_or(FaultKind::StackOverflow)?);

        let args = self.get_all(args);
        self.callers.push(std::mem::replace(&mut self.frame, frame));
        self.local.resize(address as usize + callee.frame_bytes as usize, 0);
        self.set_all(&entry.params, &args);
        Ok(())
    }

    pub fn leave(&mut self, launch: &Launch, results: &[Value]) {
        let results = self.get_all(results);
        let Some(caller) = self.callers.pop() else {
            self.state = State::Exited;
            return;
        };
        let function = &launch.module[caller.function];
        let call = &function[caller.block].insts[caller.next];
        self.local.truncate((caller.address + function.frame_bytes) as usize);
        self.frame = Frame { next: caller.next + 1, ..caller };
        self.set_all(&call.results, &results);
    }
}
