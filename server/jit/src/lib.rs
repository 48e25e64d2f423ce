//! Kernel IR to vector code, through LLVM.

mod emit;
mod link;
mod llvm;

use std::ffi::CStr;

use simgpu_abi::{Artifact, Effort, Entries, Interface, KernelSpec, Tuning, WARP};
use simgpu_ir::Module;
use simgpu_ir::opt::{self, Form};

use crate::llvm::{Llvm, Machine};

/// The input is already vectorised and inlined, so the parts of LLVM's own pipeline that do that are left out.
const FULL_PASSES: &CStr = c"function(sroa,early-cse<memssa>,simplifycfg,instcombine<no-verify-fixpoint>,\
    jump-threading,correlated-propagation,simplifycfg,reassociate,loop-mssa(loop-rotate,licm),\
    loop(indvars,loop-deletion,loop-unroll-full),sroa,gvn,sccp,instcombine<no-verify-fixpoint>,jump-threading,\
    correlated-propagation,dse,loop-mssa(licm),adce,simplifycfg,instcombine<no-verify-fixpoint>,sink)";
const QUICK_PASSES: &CStr = c"function(sroa,early-cse,instsimplify,simplifycfg,adce)";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the module has no kernel named {0}")]
    NoSuchKernel(String),
    /// The kernel uses something that simgpu does not run.
    #[error("{0}")]
    Unsupported(String),
    /// The kernel is past one of the compiler's limits.
    #[error("{0}")]
    OverLimit(String),
    /// A fault of the compiler's own.
    #[error("internal compiler error: {0}")]
    Internal(String),
}

impl From<opt::Error> for Error {
    fn from(error: opt::Error) -> Self {
        match error {
            opt::Error::Broken(_) => Error::Internal(error.to_string()),
            _ => Error::OverLimit(error.to_string()),
        }
    }
}

/// A kernel on its way through the compiler.
pub enum Stage<'a> {
    Plan(&'a opt::Plan),
    /// LLVM's assembly language, on demand, before and after optimisation.
    Generated(&'a dyn Fn() -> String),
    Optimised(&'a dyn Fn() -> String),
    Object(&'a [u8]),
}

/// Compiles one kernel of `module` for this machine.
pub fn compile(module: &Module, spec: &KernelSpec) -> Result<Artifact, Error> {
    compile_observed(module, spec, |_| {})
}

/// Likewise, showing each stage to `observe`.
pub fn compile_observed(module: &Module, spec: &KernelSpec, mut observe: impl FnMut(Stage)) -> Result<Artifact, Error> {
    let kernel = module.kernel(&spec.name).ok_or_else(|| Error::NoSuchKernel(spec.name.clone()))?;
    if let Some(reason) = module.unsupported(kernel) {
        return Err(Error::Unsupported(reason.into()));
    }
    let watched = spec.tuning.watch.any().then(|| simgpu_ir::observe::instrument(module, kernel, spec.tuning.watch));
    let (module, probes) = watched.as_ref().map_or((module, None), |(module, probes)| (module, Some(probes)));
    // With AVX2's registers, one warp is already more than enough.
    let lanes = spec.tuning.lanes.or((!Machine::has_avx512(spec.tuning.isa)).then_some(WARP));
    // A probe reports one warp.
    let lanes = probes.map_or(lanes, |_| Some(WARP));
    let plan = opt::plan(module, kernel, spec.block, Tuning { lanes, ..spec.tuning })?;
    observe(Stage::Plan(&plan));
    let provisional = spec.tuning.effort == Effort::Auto && plan.large;
    let quick = provisional || spec.tuning.effort == Effort::Quick;

    let (llvm, machine) = (Llvm::new(), Machine::new(spec.tuning.isa, quick)?);
    let mut emitted = emit::kernel(&llvm, &machine, &plan, quick);
    observe(Stage::Generated(&|| llvm.text()));
    machine.optimise(&llvm, if quick { QUICK_PASSES } else { FULL_PASSES })?;
    observe(Stage::Optimised(&|| llvm.text()));
    let object = machine.object(&llvm)?;
    observe(Stage::Object(&object));
    let image = link::link(&object)?;

    let entry = |index: usize| image.functions[&emit::function_name(index)];
    let entries = match plan.form {
        Form::Fast { .. } => Entries::Fast(entry(0)),
        Form::General => Entries::General {
            regions: plan.regions.iter().enumerate().map(|(i, region)| (entry(i), region.wait)).collect(),
            state_bytes: emitted.state_bytes,
        },
    };
    // Only the locations that sites name go with the code.
    let mut named: Vec<u32> = emitted.sites.iter().map(|site| site.location).collect();
    named.sort();
    named.dedup();
    emitted.sites.iter_mut().for_each(|site| site.location = named.partition_point(|&at| at < site.location) as u32);
    let interface = Interface {
        layout: plan.layout,
        entries,
        sites: emitted.sites,
        locations: named.iter().map(|&at| module.locations[at as usize].clone()).collect(),
        param_bytes: plan.param_bytes,
        static_shared_bytes: plan.static_shared_bytes,
        variables: module.variables.len() as u32,
        frame_bytes: plan.frame_bytes,
        calls: plan.calls,
        polls: plan.polls,
        probes: probes.cloned().unwrap_or_default(),
    };
    Ok(Artifact { provisional, code: image.code, interface })
}
