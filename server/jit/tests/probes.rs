//! A plain run pays nothing for the profiler or the checker.

use simgpu_abi::{KernelSpec, Task, Tuning, Watch};
use simgpu_ir::Op;
use simgpu_jit::Stage;

#[test]
fn only_a_watched_kernel_has_probes() {
    let ptx: &[u8] = include_bytes!("../../../examples/saxpy.ptx");
    // Whether it has marks or probes in its plan, a table of probes, and calls that drain a log.
    let traces = |watch: Watch| {
        let module = simgpu_ptx::load_for(&[ptx], watch).unwrap();
        let name = module[module.kernels[0].function].name.clone();
        let (spec, mut planned) =
            (KernelSpec { name, block: [64, 1, 1], tuning: Tuning { watch, ..Tuning::default() } }, false);
        let artifact = simgpu_jit::compile_observed(&module, &spec, |stage| {
            if let Stage::Plan(plan) = stage {
                let mut insts = plan.regions.iter().flat_map(|region| region.function.insts());
                planned = insts.any(|inst| matches!(inst.op, Op::Observe(..) | Op::Mark(_)));
            }
        });
        let interface = artifact.unwrap().interface;
        [planned, !interface.probes.all.is_empty(), interface.sites.iter().any(|site| matches!(site.task, Task::Drain))]
    };
    assert_eq!(traces(Watch::NONE), [false; 3]);
    assert_eq!(traces(Watch { counts: true, checks: false }), [true; 3]);
    assert_eq!(traces(Watch { counts: false, checks: true }), [true; 3]);
}
