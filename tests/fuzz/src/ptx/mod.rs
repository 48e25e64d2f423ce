//! PTX text, from the parser through to a plan.

mod mutate;

pub use mutate::{instruction, mutate};
use simgpu_abi::{Dim3, Effort, KernelSpec, Tuning, Watch};
use simgpu_ir::{Module, opt};
use simgpu_ptx::Error;

use crate::texts;

pub const HEADER: &str = ".version 8.0\n.target sm_75\n.address_size 64\n";
const BLOCKS: [Dim3; 7] = [[1, 1, 1], [32, 1, 1], [100, 1, 1], [1024, 1, 1], [16, 16, 1], [20, 5, 1], [3, 5, 7]];

/// A module whose kernel `k` has `body` from line 6.
pub fn kernel(body: &str) -> String {
    let registers = ".reg .b32 %r<4>; .reg .b64 %l<4>; .reg .b16 %h<4>; .reg .pred %p<4>;";
    format!("{HEADER}.entry k(.param .u64 a) {{\n{registers}\n{body}\n}}\n")
}

/// Loads and describes a module. Whatever is refused must be refused as the user's mistake, in few words.
pub(crate) fn load(image: &[u8], watch: Watch) -> Option<Module> {
    let module = simgpu_ptx::load_for(&[image], watch).inspect_err(|error| {
        assert!(!matches!(error, Error::Internal(_)) && error.to_string().len() < 16 << 10, "{error}");
    });
    for kernel in simgpu_ir::describe(module.as_ref().ok()?).kernels {
        simgpu_proto::names::signature(&kernel.name);
    }
    module.ok()
}

/// Returns whether a kernel was planned. The text's length chooses the block, the probes and the form.
pub fn check(text: &[u8]) -> bool {
    let mut rng = fastrand::Rng::with_seed(text.len() as u64);
    let watch = Watch { counts: rng.u32(..8) == 0, checks: rng.u32(..8) == 0 };
    let lanes = [None, None, Some(32), Some(64)][rng.usize(..4)].filter(|_| !watch.any());
    let tuning = Tuning { watch, lanes, general: rng.u32(..8) == 0, effort: Effort::Quick, ..Tuning::default() };
    let (block, generates) = (BLOCKS[rng.usize(..BLOCKS.len())], rng.u32(..16) == 0);
    let Some(module) = load(text, watch) else { return false };

    let runnable = module.kernels.iter().filter(|kernel| module.unsupported(kernel).is_none());
    let plans = runnable.take(2).filter(|kernel| {
        // LLVM takes most of the time, so it gets only a few.
        let result = if generates {
            simgpu_jit::compile(&module, &KernelSpec { name: module[kernel.function].name.clone(), block, tuning })
                .map(drop)
        } else if watch.any() {
            let (observed, _) = simgpu_ir::observe::instrument(&module, kernel, watch);
            opt::plan(&observed, kernel, block, Tuning { lanes: Some(32), ..tuning }).map(drop).map_err(Into::into)
        } else {
            opt::plan(&module, kernel, block, tuning).map(drop).map_err(Into::into)
        };
        assert!(matches!(result, Ok(()) | Err(simgpu_jit::Error::OverLimit(_))), "{result:?}");
        result.is_ok()
    });
    plans.count() > 0
}

/// Each kernel of the tests' files, with all of its file but the other kernels and the comments.
pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for text in [texts("tests/kernels/programs", "ptx"), texts("tests/server/src", "ptx")].concat() {
        let (mut common, mut kernel) = (String::new(), None::<String>);
        for line in text.lines().map(|line| line.split("//").next().unwrap_or_default()).filter(|line| !line.is_empty())
        {
            kernel = kernel.or(line.contains(".entry").then(String::new));
            *kernel.as_mut().unwrap_or(&mut common) += &format!("{}\n", line.trim());
            let ends = line.starts_with('}') || line.contains(".entry") && line.ends_with('}');
            seeds.extend(kernel.take_if(|_| ends).map(|kernel| (common.clone() + &kernel).into_bytes()));
        }
    }
    seeds
}
