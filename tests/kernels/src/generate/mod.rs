//! Random kernels that are valid, end, and have no races, so that every back end must give the same memory.
//!
//! Only what is promised shows in the results: no NaN's payload, no value from an inactive lane, and no order among
//! the two sides of a branch.
//!
//! From [`FIRST_TRIMMED`] on, the input is cut down to just what the kernel reads, or to a little less, when it has to
//! fault. Most of those kernels are of the kind in [`edges`]. Those of [`bounds`] are made to fault in every state space.

mod arithmetic;
pub mod bounds;
mod edges;
mod flow;
mod memory;
mod warp;

use std::ops::Range;

use fastrand::Rng;
use simgpu_abi::{Dim3, FaultKind};

use crate::element::Element;
use crate::{Argument, Backend, Failure, Launch, Result, Target};

/// Adds a line of PTX.
macro_rules! emit {
    ($writer:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        $writer.line(&line);
    }};
}
use emit;

/// How many there are of `%r`, the working words; of `%u`, which are the same across a block; and of the rest.
const WORDS: u32 = 6;
const UNIFORMS: u32 = 3;
const OTHERS: u32 = 2;
const MAX_DEPTH: u32 = 3;
const HEADER: &str = ".version 8.0\n.target sm_80\n.address_size 64\n";

/// Kernels of lower seeds never fault, so a card can run them.
pub const FIRST_TRIMMED: u64 = 1000;

const BLOCKS: &[Dim3] = &[
    [1, 1, 1],
    [7, 1, 1],
    [32, 1, 1],
    [33, 1, 1],
    [64, 1, 1],
    [96, 1, 1],
    [100, 1, 1],
    [128, 1, 1],
    [256, 1, 1],
    [16, 16, 1],
    [8, 8, 1],
    [32, 3, 1],
    [64, 2, 1],
    [20, 5, 1],
    [5, 7, 1],
    [1, 40, 1],
    [48, 3, 1],
    [16, 3, 1],
    [2, 32, 1],
    [4, 4, 4],
    [3, 5, 7],
    [8, 2, 5],
    [1, 1, 35],
    [32, 2, 2],
];
const GRIDS: &[Dim3] = &[[1, 1, 1], [2, 1, 1], [3, 1, 1], [2, 2, 1], [1, 2, 3], [5, 1, 1]];
const LARGER_GRIDS: &[Dim3] = &[[7, 1, 1], [4, 3, 1], [3, 3, 1]];

pub struct Sample {
    pub ptx: String,
    pub launch: Launch,
    /// Where each statement is in the text, after those inside it. The kernel is as valid without any of them.
    statements: Vec<Range<usize>>,
}

/// Where a statement is, which decides what it may do.
#[derive(Clone, Copy)]
struct Place {
    depth: u32,
    /// All of the block's live threads are here together.
    uniform: bool,
    /// Which lanes are here together does not depend on how blocks are ordered.
    structured: bool,
    in_kernel: bool,
    /// The number of the innermost loop that threads may leave one by one.
    exit: Option<u32>,
}

#[derive(Default)]
struct Writer {
    rng: Rng,
    text: String,
    statements: Vec<Range<usize>>,
    labels: u32,
    /// Statements left for this function.
    budget: u32,
    /// The functions that are written, and so may be called.
    functions: u32,
    /// Whether to use what forces the JIT's general form.
    general: bool,
    trimmed: bool,
    edges: bool,
    block_threads: u32,
    all_threads: u32,
    planes: Vec<memory::Plane>,
}

/// The kernel and the launch for `seed`.
pub fn sample(seed: u64) -> Sample {
    let mut rng = Rng::with_seed(seed);
    let (trimmed, edges) = (seed >= FIRST_TRIMMED, seed >= FIRST_TRIMMED && !seed.is_multiple_of(4));
    let grids = if edges { LARGER_GRIDS } else { GRIDS };
    let (block, grid) = (BLOCKS[rng.usize(..BLOCKS.len())], grids[rng.usize(..grids.len())]);
    let block_threads: u32 = block.iter().product();
    let all_threads = block_threads * grid.iter().product::<u32>();
    let (general, planes) = (rng.u32(..4) == 0, memory::planes(&mut rng));
    let mut writer = Writer {
        rng,
        text: HEADER.into(),
        general,
        trimmed,
        edges,
        block_threads,
        all_threads,
        planes,
        ..Writer::default()
    };
    for _ in 0..if edges { 0 } else { writer.rng.u32(..3) } {
        writer.function();
    }
    writer.kernel();

    let (input, output, counters) = writer.buffers();
    let scalar = Argument::Scalar(writer.rng.u32(..100).to_le_bytes().into());
    let mut arguments = vec![Argument::Buffer(input), Argument::Buffer(output), Argument::Buffer(counters), scalar];
    arguments.extend(trimmed.then(|| Argument::Scalar(vec![0; 8])));
    let launch = Launch::new("random", grid, block, arguments);
    let mut sample = Sample { ptx: writer.text, launch, statements: writer.statements };
    if trimmed {
        sample.trim(writer.rng.u32(..4));
    }
    sample
}

/// Compares `backends` with the interpreter on the kernel for `seed`. A failure shows its PTX, cut down.
pub fn check(seed: u64, backends: &[Backend]) -> Result<()> {
    let mut sample = sample(seed);
    let Launch { grid, block, .. } = sample.launch;
    let report = |ptx: &str, what| Err(format!("{ptx}\nseed {seed}, grid {grid:?}, block {block:?}: {what}").into());
    let wanted = match sample.run(Backend::Interpreter) {
        Ok(None) if seed < FIRST_TRIMMED => return report(&sample.ptx, "it faults".into()),
        Ok(wanted) => wanted,
        Err(error) => return report(&sample.ptx, error.to_string()),
    };
    for &backend in backends {
        if let Err(error) = sample.compare(backend, &wanted) {
            let error = sample.shrink(backend).unwrap_or(error);
            return report(&sample.ptx, format!("{backend:?}\n{error}"));
        }
    }
    Ok(())
}

impl Sample {
    /// The arguments afterwards, or `None` if an access faults.
    fn run(&self, backend: Backend) -> Result<Option<Vec<Vec<u8>>>> {
        let outcome = backend.launch(&[&self.ptx], &self.launch)?;
        match outcome.fault.as_ref().map(|fault| &fault.kind) {
            Some(FaultKind::OutOfBounds(_) | FaultKind::Misaligned(_)) => Ok(None),
            _ => outcome.finished().map(Some),
        }
    }

    fn compare(&self, backend: Backend, wanted: &Option<Vec<Vec<u8>>>) -> Result<()> {
        let (got, wanted) = match (self.run(backend)?, wanted) {
            (Some(got), Some(wanted)) => (got, wanted),
            (None, None) => return Ok(()),
            (None, _) => return Err("it faults, and should not".into()),
            (_, None) => return Err("it should fault".into()),
        };
        let mut buffers = ["in", "out", "counters"].iter().zip(got.iter().zip(wanted));
        buffers.try_for_each(|(name, (got, wanted))| Element::named("u32")?.compare(name, got, wanted))
    }

    /// Cuts from both ends of the input all that the kernel does not read. A `choice` of 0 or 1 cuts one end too far.
    fn trim(&mut self, choice: u32) {
        let Argument::Buffer(input) = self.launch.arguments[0].clone() else { unreachable!("the input comes first") };
        let mut keep = |start: usize, end: usize| {
            self.launch.arguments[0] = Argument::Buffer(input[start..end].into());
            self.launch.arguments[4] = Argument::Scalar((start as u64).to_le_bytes().into());
            matches!(self.run(Backend::Interpreter), Ok(Some(_)))
        };
        // The start keeps its alignment, and something is always left.
        let ends: Vec<usize> = (2..input.len()).collect();
        let end = 2 + ends.partition_point(|&end| !keep(0, end));
        let starts: Vec<usize> = (0..end - 1).step_by(16).collect();
        let first_bad = starts.partition_point(|&start| keep(start, end));
        let start = starts[(first_bad + usize::from(choice == 0)).clamp(1, starts.len()) - 1];
        keep(start, end - usize::from(choice == 1));
    }

    /// Removes each statement that `backend` still fails without, and gives the failure that is left.
    fn shrink(&mut self, backend: Backend) -> Option<Failure> {
        let mut failure = None;
        for statement in self.statements.clone().into_iter().rev() {
            // Blanks keep the other statements where they are.
            let (before, blanks) = (self.ptx.clone(), "\t".repeat(statement.len()));
            self.ptx.replace_range(statement, &blanks);
            let wanted = (self.ptx != before).then(|| self.run(Backend::Interpreter).ok()).flatten();
            match wanted.map(|wanted| self.compare(backend, &wanted)) {
                Some(Err(error)) => failure = Some(error),
                _ => self.ptx = before,
            }
        }
        self.ptx.retain(|character| character != '\t');
        failure
    }
}

impl Writer {
    fn line(&mut self, line: &str) {
        self.text += line;
        self.text.push('\n');
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn one_in(&mut self, chances: u32) -> bool {
        self.rng.u32(..chances) == 0
    }

    fn label(&mut self) -> u32 {
        self.labels += 1;
        self.labels
    }

    /// The registers that every function has, and their first values. `%in` is set already.
    fn prologue(&mut self) {
        emit!(self, ".reg .b32 %r<{WORDS}>, %u<{UNIFORMS}>, %t<8>, %i<{}>, %n<{0}>;", MAX_DEPTH + 1);
        emit!(self, ".reg .b32 %x, %y, %z, %thread, %block, %id;\n.reg .b16 %h<2>;\n.reg .pred %p<3>;");
        emit!(self, ".reg .b64 %l<{OTHERS}>, %a<4>, %walk<{}>;", MAX_DEPTH + 1);
        emit!(self, ".reg .f32 %f<{OTHERS}>;\n.reg .f64 %d<{OTHERS}>;");
        for (index, size, place) in [("%block", "%nctaid", "%ctaid"), ("%thread", "%ntid", "%tid")] {
            emit!(self, "mov.u32 %x, {place}.x;\nmov.u32 %y, {place}.y;\nmov.u32 %z, {place}.z;");
            emit!(self, "mov.u32 %t0, {size}.y;\nmad.lo.u32 %t1, %z, %t0, %y;");
            emit!(self, "mov.u32 %t0, {size}.x;\nmad.lo.u32 {index}, %t1, %t0, %x;");
        }
        emit!(self, "mad.lo.u32 %id, %block, {}, %thread;", self.block_threads);
        for index in 0..WORDS {
            emit!(
                self,
                "mov.b32 %r{index}, {};",
                self.pick(&["%id", "%x", "%y", "%thread", "%block", "%laneid", "77"])
            );
        }
        emit!(self, "mov.b32 %u0, 3;\nmov.b32 %u1, %block;\nmov.b32 %u2, %ctaid.x;");
        for index in 0..OTHERS {
            emit!(self, "cvt.u64.u32 %l{index}, {};", self.word());
            emit!(self, "cvt.rn.f32.s32 %f{index}, {};\ncvt.rn.f64.s32 %d{index}, {};", self.word(), self.word());
        }
        self.local_array();
    }

    /// `(in, a, b, depth) -> result`, which calls itself while `depth` lasts.
    fn function(&mut self) {
        let own = self.functions;
        emit!(
            self,
            ".func (.param .b32 result) f{own}(.param .b64 in, .param .align 8 .b8 pair[8], .param .b32 depth) {{"
        );
        emit!(self, ".reg .b64 %in;\nld.param.b64 %in, [in];");
        self.prologue();
        emit!(self, "ld.param.v2.b32 {{%r0, %r1}}, [pair];");
        self.budget = self.rng.u32(2..8);
        let place = Place { depth: 1, uniform: false, structured: false, in_kernel: false, exit: None };
        self.statements(place, self.budget);
        if self.general && self.rng.bool() {
            let end = self.label();
            emit!(self, "ld.param.b32 %t2, [depth];\nsetp.eq.u32 %p0, %t2, 0;\n@%p0 bra L{end};\nsub.u32 %t2, %t2, 1;");
            self.call_with(&format!("f{own}"), "");
            emit!(self, "L{end}:");
        }
        emit!(self, "xor.b32 %r0, %r0, {};\nst.param.b32 [result], %r0;\nret;\n}}", self.word());
        self.functions += 1;
    }

    fn kernel(&mut self) {
        let cut = if self.trimmed { ", .param .u64 cut" } else { "" };
        emit!(self, ".entry random(.param .u64 in, .param .u64 out, .param .u64 counters, .param .u32 n{cut}) {{");
        emit!(self, ".reg .b64 %in, %out, %counters;\nld.param.u64 %in, [in];\nld.param.u64 %out, [out];");
        emit!(self, "ld.param.u64 %counters, [counters];");
        if self.trimmed {
            emit!(self, ".reg .b64 %cut;\nld.param.u64 %cut, [cut];\nsub.s64 %in, %in, %cut;");
        }
        self.prologue();
        emit!(self, "ld.param.u32 %u0, [n];");
        self.shared_arrays();
        self.budget = self.rng.u32(if self.edges { 1..6 } else { 4..36 });
        let place = Place { depth: 0, uniform: true, structured: true, in_kernel: true, exit: None };
        self.statements(place, self.budget);
        emit!(self, "DONE:");
        self.store_registers();
        emit!(self, "ret;\n}}");
    }

    fn statements(&mut self, place: Place, count: u32) {
        for _ in 0..count {
            let Some(left) = self.budget.checked_sub(1) else { return };
            self.budget = left;
            let start = self.text.len();
            self.statement(place);
            self.statements.push(start..self.text.len());
        }
    }

    fn statement(&mut self, place: Place) {
        if self.edges {
            return self.edge_statement(place);
        }
        let nests = place.depth < MAX_DEPTH;
        match self.rng.u32(..35) {
            0..3 if nests => self.branch(place),
            3..6 if nests => self.repeat(place),
            6 if nests && self.rng.bool() => self.tangle(place),
            6 if nests => self.switch(place),
            7 => self.leave(place),
            8 if self.functions > 0 => self.call(),
            9..13 => self.load_input(),
            13..16 if place.in_kernel => self.access_output(),
            16 => self.access_local(),
            17 if place.in_kernel => self.load_shared(),
            18 | 19 if place.uniform => self.exchange(),
            20 if place.in_kernel => self.atomic(place),
            21 | 22 if place.structured => self.collective(),
            23 if place.uniform => self.uniform_arithmetic(),
            24 if place.uniform => self.count_at_barrier(),
            25 | 26 => self.float_arithmetic(),
            27 => self.wide_arithmetic(),
            28 | 29 if place.in_kernel => self.access_fields(),
            30 => self.sparse_row(),
            31 if self.trimmed => self.work_stack(),
            32 if self.trimmed => self.unless_huge(),
            _ => self.word_arithmetic(),
        }
    }
}
