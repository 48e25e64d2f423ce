//! From a module to a [`Plan`]: one kernel, specialised on its block, as regions of checked SSA whose values have shapes.

mod alone;
mod by_lane;
mod calls;
pub(crate) mod cfg;
mod choices;
mod cold;
mod cuts;
mod dead;
mod divergence;
mod edit;
mod geometry;
mod induction;
mod inline;
mod interior;
pub mod limits;
mod live;
mod local;
pub(crate) mod loops;
mod outliner;
mod range;
mod records;
mod region;
mod schedule;
mod scrambled;
mod selects;
mod shape;
mod simplify;
mod spaces;
mod specialise;
mod split;
mod ssa;
mod straight;
mod streams;
mod waits;

pub use range::Range;
pub use records::Record;
pub use region::Region;
pub use schedule::{Frontiers, Schedule, Step, suspension};
pub use shape::{Scaling, Shape};
use simgpu_abi::{Dim3, Effort, Layout, MAX_LOCAL_BYTES, Tuning, WARP};

use self::limits::{MAX_INSTRUCTIONS, MAX_LOOP_DEPTH};
use self::local::LocalLayout;
use self::shape::Rules;
use self::waits::Waits;
use crate::{Barrier, FRAME_ALIGN, FuncId, Function, Kernel, Module, Op, Space, Type};

/// The fast form keeps its slots on the worker's stack, so it is used only while they fit in this.
const MAX_FAST_SLOT_BYTES: u64 = 2 << 20;
/// Kernels of more [`Region::weight`] than this take about half a second of full effort.
const LARGE_KERNEL: usize = 7500;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the kernel has more than {MAX_INSTRUCTIONS} instructions after inlining; split it into smaller kernels")]
    TooLarge,
    #[error(
        "the kernel's loops nest more than {MAX_LOOP_DEPTH} deep after inlining; move the inner ones to another kernel"
    )]
    LoopsTooDeep,
    #[error(
        "too many of the kernel's branches are open at once; nest them less deeply, or split it into smaller kernels"
    )]
    BranchesTooDeep,
    #[error("a function has {0} bytes of local variables, and the limit is {MAX_LOCAL_BYTES}")]
    FrameTooLarge(u32),
    #[error("a pass broke SSA form: {0}")]
    Broken(String),
}

pub struct Plan {
    pub layout: Layout,
    pub row_lanes: u32,
    pub form: Form,
    pub regions: Vec<Region>,
    /// What [`crate::Internal::ByLane`] runs.
    pub by_lane: Vec<Region>,
    pub records: Vec<Record>,
    pub slots: Vec<(Type, Shape)>,
    pub param_bytes: u32,
    pub static_shared_bytes: u32,
    /// Whether it may use shared memory beyond its static variables.
    pub dynamic_shared: bool,
    /// Whether generic addresses may point into the shared, local or parameter window.
    pub generic_windows: bool,
    /// Local memory per thread, to which a kernel with `calls` adds a stack.
    pub frame_bytes: u32,
    pub calls: bool,
    pub polls: bool,
    /// It is in the fast form, and has no way to tell when one block's writes reach another.
    pub unordered: bool,
    /// It does little but run along a few arrays, which the CPU prefetches best by itself.
    pub linear: bool,
    /// It is worth starting with quick code.
    pub large: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// All threads that go on from a region go to the same next one, so a block is a loop over its vectors per region.
    /// It `thins` if others may have exited meanwhile.
    Fast { thins: bool },
    /// A scheduler picks the lanes of a warp that wait at one region, and runs them.
    General,
}

impl Plan {
    pub fn inst_count(&self) -> usize {
        self.regions.iter().chain(&self.by_lane).map(|region| region.function.inst_count()).sum()
    }
}

/// A kernel and what it calls, in SSA form, before its form is chosen.
struct Prepared {
    functions: Vec<(FuncId, Function)>,
    waits: Vec<Waits>,
    layout: Layout,
    row_lanes: u32,
    generic_windows: bool,
}

pub fn plan(module: &Module, kernel: &Kernel, block: Dim3, tuning: Tuning) -> Result<Plan, Error> {
    let shared = module.shared_layout(kernel);
    let prepared = prepare(module, kernel, block, &shared)?;
    let fast = if prepared.may_be_fast() && !tuning.general { prepared.regions(Some(tuning))? } else { None };
    let Shaped { layout, row_lanes, form, analysed, by_lane, records, linear, large } = match fast {
        Some(shaped) => shaped,
        None => prepared.regions(None)?.ok_or(Error::TooLarge)?,
    };
    let unsized_array = |op| matches!(op, Op::SharedAddress(index) if module.shared[index as usize].size.is_none());
    let reachable = module.reachable(kernel.function);
    Ok(Plan {
        layout,
        row_lanes,
        form,
        regions: analysed.regions,
        by_lane,
        records,
        slots: analysed.slots,
        param_bytes: kernel.param_bytes,
        static_shared_bytes: shared.static_bytes,
        dynamic_shared: shared.static_bytes == 0
            || reachable.iter().any(|&id| module[id].insts().any(|i| unsized_array(i.op))),
        generic_windows: prepared.generic_windows,
        frame_bytes: prepared.frame_bytes(),
        linear,
        large,
        calls: prepared.calls(),
        polls: prepared.polls(),
        unordered: form != Form::General && !waits::orders_blocks(&prepared.functions[0].1),
    })
}

fn prepare(module: &Module, kernel: &Kernel, block: Dim3, shared: &crate::SharedLayout) -> Result<Prepared, Error> {
    let mut functions = inline::inline(module, kernel.function);
    if let Some((_, f)) = functions.iter().find(|(_, f)| f.frame_bytes > MAX_LOCAL_BYTES) {
        return Err(Error::FrameTooLarge(f.frame_bytes));
    }
    let (layout, row_lanes) = geometry::choose(block, functions.iter().map(|(_, f)| f));
    specialise::to_kernel(&mut functions[0].1);
    for (_, f) in &mut functions {
        limits::check(f)?;
        specialise::to_block(f, &layout, shared);
        ssa::construct(f);
        simplify::simplify(f, layout.positions());
        spaces::narrow_addresses(f);
        simplify::simplify(f, layout.positions());
        specialise::to_arguments(f, kernel.param_bytes);
        simplify::simplify(f, layout.positions());
        if choices::select(f, module, layout.positions()) | induction::share_counts(f) {
            simplify::simplify(f, layout.positions());
        }
    }
    let any = |test: fn(Op) -> bool| functions.iter().any(|(_, f)| f.insts().any(|inst| test(inst.op)));
    let (generic_windows, calls_poll) = (any(|op| matches!(op, Op::ToGeneric(_))), any(Op::may_poll));
    if !generic_windows {
        functions.iter_mut().for_each(|(_, f)| spaces::assume_global(f));
    }
    let rules = Rules { row_lanes, rows: WARP / row_lanes };
    let waits = functions.iter().map(|(_, f)| Waits::of(f, calls_poll, rules)).collect();
    Ok(Prepared { functions, waits, layout, row_lanes, generic_windows })
}

struct Shaped {
    layout: Layout,
    row_lanes: u32,
    form: Form,
    analysed: region::Analysed,
    by_lane: Vec<Region>,
    records: Vec<Record>,
    linear: bool,
    large: bool,
}

impl Prepared {
    fn ops(&self) -> impl Iterator<Item = Op> {
        self.functions.iter().flat_map(|(_, f)| f.insts()).map(|inst| inst.op)
    }

    fn frame_bytes(&self) -> u32 {
        self.functions[0].1.frame_bytes.next_multiple_of(FRAME_ALIGN)
    }

    fn calls(&self) -> bool {
        self.ops().any(cuts::is_call)
    }

    fn polls(&self) -> bool {
        self.waits.iter().any(|waits| !waits.polling.is_empty())
    }

    fn may_be_fast(&self) -> bool {
        let kernel = &self.functions[0].1;
        let constants = kernel.constants();
        let plain = |inst: &crate::Inst| match inst.op {
            Op::Barrier(kind) => {
                let [id, threads] = [0, 1].map(|i| constants[inst.args[i].index()]);
                kind != Barrier::Arrive && id == Some(0) && threads == Some(0)
            }
            _ => true,
        };
        !self.calls() && !self.polls() && !self.waits[0].rendezvous && kernel.insts().all(plain)
    }

    /// The fast form, given a tuning, or else the general one. `None` if the kernel does not fit that form.
    fn regions(&self, fast: Option<Tuning>) -> Result<Option<Shaped>, Error> {
        let Some(mut split) = split::split(&self.functions, &self.waits, fast.is_none(), MAX_INSTRUCTIONS) else {
            return Ok(None);
        };
        let local = LocalLayout {
            bytes: (!self.calls()).then(|| self.frame_bytes()),
            interleaved: !self.ops().any(|op| matches!(op, Op::ToGeneric(Space::Local) | Op::Atomic(Space::Local, _))),
            warps: if fast.is_some() && split.all.len() == 1 { 2 } else { 1 << 16 },
        };
        let positions = self.layout.positions();
        for (f, _) in &mut split.all {
            local.apply(f);
            ssa::construct(f);
            simplify::simplify(f, positions);
            ssa::destruct(f);
            loops::normalise(f);
            ssa::construct(f);
            simplify::simplify(f, positions);
            ssa::close_loops(f);
            ssa::check(f).map_err(Error::Broken)?;
        }

        let analyse = |functions, lanes, row_lanes| {
            region::analyse(
                functions,
                &split.slots,
                fast.is_none(),
                Rules { row_lanes, rows: lanes / row_lanes },
                positions,
            )
        };
        let (mut analysed, mut row_lanes) = (analyse(split.all, WARP, self.row_lanes), self.row_lanes);
        // Programs cut blocks into rows of their own, as with `threadIdx.x % 16`.
        for shorter in geometry::shorter_rows(self.row_lanes) {
            let scattered = |analysed: &region::Analysed| analysed.regions.iter().map(Region::scattered).sum::<usize>();
            if scattered(&analysed) > 0 {
                let functions = analysed.regions.iter().map(|region| (region.function.clone(), region.wait));
                let other = analyse(functions.collect(), WARP, shorter);
                if 2 * scattered(&other) <= scattered(&analysed) {
                    (analysed, row_lanes) = (other, shorter);
                }
            }
        }
        let slot_bytes: u64 = split.slots.iter().map(|ty| u64::from(ty.bytes() * positions)).sum();
        let form = match analysed.thins {
            _ if fast.is_none() => Form::General,
            Some(thins) if slot_bytes <= MAX_FAST_SLOT_BYTES => Form::Fast { thins },
            _ => return Ok(None),
        };

        // These two go by the shapes, and what they make needs shapes in turn.
        let (mut bodies, mut records) = (Vec::new(), Vec::new());
        let rewritten = analysed.regions.iter().map(|region| {
            let mut f = region.function.clone();
            // In the general form a loop may only seem uneven, for want of shapes.
            if fast.is_some() {
                by_lane::outline(region, &mut f, &mut bodies, &mut records);
                cfg::compact(&mut f);
            }
            records::join(&mut f, &region.shapes, &mut records);
            ssa::check(&f).map(|()| (f, region.wait)).map_err(Error::Broken)
        });
        let rewritten = rewritten.collect::<Result<_, _>>()?;
        if !bodies.is_empty() || !records.is_empty() {
            analysed = analyse(rewritten, WARP, row_lanes);
        }
        let mut layout = self.layout;
        let preferred = || geometry::prefers_two_warps(&analysed.regions, &layout, row_lanes);
        if fast.is_some_and(|tuning| tuning.lanes.map_or_else(preferred, |lanes| lanes == 2 * WARP)) {
            layout.lanes = 2 * WARP;
            analysed = analyse(
                analysed.regions.into_iter().map(|region| (region.function, region.wait)).collect(),
                layout.lanes,
                row_lanes,
            );
        }
        let by_lane: Vec<Region> = bodies.into_iter().map(|body| Region::scalar(body, positions)).collect();

        let linear = fast.is_some() && layout.block[1..] == [1, 1] && streams::is_linear(&analysed.regions, &records);
        let large = analysed.regions.iter().chain(&by_lane).map(Region::weight).sum::<usize>() > LARGE_KERNEL;
        if fast.is_some_and(|tuning| !large || tuning.effort == Effort::Full) {
            let versions: Vec<_> = analysed.regions.iter().map(|r| interior::version(r, &layout, &records)).collect();
            if versions.iter().any(Option::is_some) {
                let choose = |(region, both): (Region, Option<_>)| (both.unwrap_or(region.function), region.wait);
                analysed =
                    analyse(analysed.regions.into_iter().zip(versions).map(choose).collect(), layout.lanes, row_lanes);
            }
        }
        streams::find_outputs(&mut analysed.regions, &records);
        Ok(Some(Shaped { layout, row_lanes, form, analysed, by_lane, records, linear, large }))
    }
}
