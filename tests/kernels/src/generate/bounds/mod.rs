//! Kernels whose accesses are moved up to each end of their memory, and past it.
//!
//! The interpreter first measures how far a kernel's accesses reach. The memory is then made about that large, and an
//! argument shifts them all. A back end must fault where the interpreter does, and otherwise leave the same memory.
//! The thread that it blames is run alone on the interpreter, where it must fault in the same way.

mod kernel;

use std::ops::Range;

use fastrand::Rng;
use simgpu_abi::{Fault, FaultKind, Space};
use simgpu_ir::{Internal, Op};

use self::kernel::{Memory, Template};
use super::memory::{INPUT_ELEMENTS, MAX_BYTES};
use super::{BLOCKS, GRIDS, LARGER_GRIDS};
use crate::element::Element;
use crate::{Argument, Backend, Launch, Outcome, Result, Target};

/// The places of some of the kernel's arguments.
const OUT: usize = 1;
const DATA: usize = 2;
const SHIFT: usize = 4;
const BLOB: usize = 5;

struct Trial {
    template: Template,
    launch: Launch,
    /// Of the memory that is accessed.
    size: u64,
}

/// Compares `backends` with the interpreter on the kernel for `seed`, at each of its edges.
pub fn check(seed: u64, backends: &[Backend]) -> Result<()> {
    let mut rng = Rng::with_seed(seed);
    let mut trial = Trial::new(&mut rng);
    let shifts = trial.fit(&mut rng)?;
    let ptx = trial.template.ptx(trial.size, None, None);
    let interpreter = Backend::Interpreter.load(&[&ptx], &trial.launch)?;
    let wanted = shifts.iter().map(|&shift| interpreter.run(&trial.shifted(shift))).collect::<Result<Vec<_>>>()?;

    let compare = |backend: Backend, constant: Option<i64>| {
        let ptx = trial.template.ptx(trial.size, constant, None);
        let run = || {
            let loaded = backend.load(&[&ptx], &trial.launch)?;
            let mut cases = shifts.iter().zip(&wanted).filter(|case| constant.is_none_or(|only| only == *case.0));
            cases.try_for_each(|(&shift, wanted)| {
                let compared = loaded.run(&trial.shifted(shift)).and_then(|got| trial.compare(shift, &got, wanted));
                compared.map_err(|error| format!("shifted by {shift}: {error}").into())
            })
        };
        let Launch { grid, block, .. } = trial.launch;
        let about = format!("bounds seed {seed}, grid {grid:?}, block {block:?}, {} bytes, {backend:?}", trial.size);
        run().map_err(|error: crate::Failure| format!("{ptx}\n{about}\n{error}").into())
    };
    backends.iter().try_for_each(|&backend| -> Result<()> { compare(backend, None) })?;
    // Where a compiler knows the addresses, it may leave out a check.
    backends.iter().rev().zip(&shifts[..2]).try_for_each(|(&backend, &shift)| compare(backend, Some(shift)))
}

/// Fails unless the kernels of these seeds often get each of the forms in which the JIT checks less.
pub fn check_reach(seeds: Range<u64>) -> Result<()> {
    let mut counts = [("interior", 0), ("one-lane loop", 0), ("peek", 0), ("record", 0)];
    for seed in seeds.clone() {
        let trial = Trial::new(&mut Rng::with_seed(seed));
        let module = simgpu_ptx::load(&[trial.template.ptx(256, None, None).as_bytes()])?;
        let plan = simgpu_ir::opt::plan(&module, &module.kernels[0], trial.launch.block, Default::default())?;
        let has =
            |op| plan.regions.iter().any(|region| region.function.insts().any(|inst| inst.op == Op::Internal(op)));
        let found = [has(Internal::Interior), !plan.by_lane.is_empty(), has(Internal::Peek), !plan.records.is_empty()];
        counts.iter_mut().zip(found).for_each(|(count, found)| count.1 += usize::from(found));
    }
    let often = counts.iter().all(|count| count.1 * 100 >= seeds.clone().count());
    if often { Ok(()) } else { Err(format!("too few kernels have some of these: {counts:?}").into()) }
}

impl Trial {
    fn new(rng: &mut Rng) -> Trial {
        let memory = Memory::ALL[rng.usize(..Memory::ALL.len())];
        let grids = if memory.is_global() && rng.bool() { LARGER_GRIDS } else { GRIDS };
        let (block, grid) = (BLOCKS[rng.usize(..BLOCKS.len())], grids[rng.usize(..grids.len())]);
        let threads: u32 = block.iter().chain(&grid).product();
        let mut input = vec![0; (INPUT_ELEMENTS * MAX_BYTES) as usize];
        rng.fill(&mut input);
        let arguments = vec![
            Argument::Buffer(input),
            Argument::Buffer(vec![0; 4 * threads as usize]),
            Argument::Buffer(Vec::new()),
            Argument::Scalar(rng.u32(..100).to_le_bytes().into()),
            Argument::Scalar(vec![0; 8]),
            Argument::Scalar(Vec::new()),
        ];
        let template = Template::new(rng.fork(), memory, block.iter().product(), threads);
        Trial { template, launch: Launch::new("random", grid, block, arguments), size: 0 }
    }

    fn resize(&mut self, size: u64, rng: &mut Rng) {
        let memory = self.template.memory;
        let mut bytes = |size: u64| std::iter::repeat_with(|| rng.u8(..)).take(size as usize).collect();
        self.size = memory.fitting(size);
        self.launch.arguments[DATA] = Argument::Buffer(bytes(self.size));
        self.launch.arguments[BLOB] = Argument::Scalar(bytes(self.template.blob_bytes(self.size)));
        self.launch.dynamic_shared_bytes = if memory == Memory::Dynamic { self.size as u32 } else { 0 };
    }

    /// Sizes the memory to the accesses, and gives the shifts to try. The first two are on either side of its end.
    fn fit(&mut self, rng: &mut Rng) -> Result<Vec<i64>> {
        let bytes = i64::from(self.template.bytes);
        self.resize(1, rng);
        let mut measuring = self.launch.clone();
        measuring.arguments[OUT] = Argument::Buffer([i64::MAX, i64::MIN].map(i64::to_le_bytes).concat());
        let after = Backend::Interpreter.launch(&[&self.template.measuring(self.size)], &measuring)?.finished()?;
        let [low, high] = [0, 1].map(|end| i64::from_le_bytes(after[OUT].as_chunks().0[end]));
        let (low, high) = if low <= high { (low, high + bytes) } else { (0, bytes) };

        let slack = [0, 0, 0, -1, 3, bytes, rng.i64(0..300)][rng.usize(..7)];
        self.resize((high - low + slack).max(1) as u64, rng);
        let (first, last) = (-low, self.size as i64 / bytes * bytes - high);
        let mut shifts = vec![last, last + bytes, first, first - bytes, first + rng.i64(1..=bytes.max(2) / 2)];
        shifts.extend([last + bytes * rng.i64(2..200), first - bytes * rng.i64(2..200)]);
        shifts
            .push(first + if self.template.may_wrap { [1 << 31, 1 << 32, -1 << 32][rng.usize(..3)] } else { 1 << 24 });
        Ok(shifts)
    }

    fn shifted(&self, shift: i64) -> Launch {
        let mut launch = self.launch.clone();
        launch.arguments[SHIFT] = Argument::Scalar(shift.to_le_bytes().into());
        launch
    }

    fn compare(&self, shift: i64, got: &Outcome, wanted: &Outcome) -> Result<()> {
        match (&got.fault, &wanted.fault) {
            (None, None) => [("out", OUT), ("data", DATA)].into_iter().try_for_each(|(name, index)| {
                let (got, wanted) = (&got.arguments[index], &wanted.arguments[index]);
                if got == wanted { Ok(()) } else { Element::named("u8")?.compare(name, got, wanted) }
            }),
            (Some(fault), Some(wanted)) if self.same(fault, wanted) => Ok(()),
            (Some(fault), Some(_)) => match self.alone(shift, fault)? {
                Some(wanted) if self.same(fault, &wanted) => Ok(()),
                wanted => Err(format!("it gave {fault:?},\nand that thread alone gives {wanted:?}").into()),
            },
            (got, wanted) => Err(format!("it gave {got:?},\nand not {wanted:?}").into()),
        }
    }

    /// What the thread that `fault` blames does by itself.
    fn alone(&self, shift: i64, fault: &Fault) -> Result<Option<Fault>> {
        let places = fault.thread.iter().zip(&self.launch.block).chain(fault.block.iter().zip(&self.launch.grid));
        let id = places.rfold(0, |id, (place, size)| id * size + place);
        Ok(Backend::Interpreter.launch(&[&self.template.ptx(self.size, None, Some(id))], &self.shifted(shift))?.fault)
    }

    fn same(&self, a: &Fault, b: &Fault) -> bool {
        let settled = |fault: &Fault| {
            let mut fault = fault.clone();
            let (FaultKind::OutOfBounds(bad) | FaultKind::Misaligned(bad)) = &mut fault.kind else { return None };
            // Hosts differ in the upper half of an address.
            bad.address &= u64::from(u32::MAX);
            // Just below a window is the space before it, but a compiler may know which the pointer came from.
            if self.template.generic && bad.address >= 1 << 31 {
                bad.space = Space::Generic;
            }
            Some(fault)
        };
        settled(a).is_some() && settled(a) == settled(b)
    }
}
