//! Shows what the compiler makes of a module's kernels.
//!
//! `cargo run -p simgpu-jit --example inspect -- FILE X,Y,Z [WORD...]`
//!
//! It prints each kernel's form and the time of each stage. Further words ask for `plan`, `generated`, `optimised` or
//! `object` (written to `KERNEL.o`), choose `quick`, `full`, `general`, `avx2`, `32` or `64`, or `kernel=PART` of a name.
//! `counts` and `checks` add the probes of the profiler and of the checker.

use std::time::Instant;

use simgpu_abi::{Effort, Isa, KernelSpec, Tuning, Watch};
use simgpu_jit::Stage;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [file, block, words @ ..] = &args[..] else { return Err("usage: inspect FILE X,Y,Z [WORD...]".into()) };
    let has = |word: &str| words.iter().any(|given| given == word);
    let block = block.split(',').map(str::parse).collect::<Result<Vec<u32>, _>>()?[..].try_into()?;
    let tuning = Tuning {
        effort: if has("quick") {
            Effort::Quick
        } else if has("full") {
            Effort::Full
        } else {
            Effort::Auto
        },
        isa: if has("avx2") { Isa::Avx2 } else { Isa::Native },
        lanes: words.iter().find_map(|word| word.parse().ok()),
        general: has("general"),
        watch: Watch { counts: has("counts"), checks: has("checks") },
    };
    let part = words.iter().find_map(|word| word.strip_prefix("kernel=")).unwrap_or_default();

    let module = simgpu_ptx::load_for(&[&std::fs::read(file)?], tuning.watch)?;
    for name in module.kernels.iter().map(|kernel| &module[kernel.function].name).filter(|name| name.contains(part)) {
        let (mut since, mut times, mut about) = (Instant::now(), Vec::new(), String::new());
        let artifact =
            simgpu_jit::compile_observed(&module, &KernelSpec { name: name.clone(), block, tuning }, |stage| {
                times.push(since.elapsed().as_millis());
                match stage {
                    Stage::Plan(plan) => {
                        let (size, regions) = (plan.inst_count(), plan.regions.len());
                        about = format!(
                            "{:?}, {} lanes, {size} instructions in {regions} regions",
                            plan.form, plan.layout.lanes
                        );
                        plan.regions
                            .iter()
                            .chain(&plan.by_lane)
                            .filter(|_| has("plan"))
                            .for_each(|region| println!("{region}"));
                    }
                    Stage::Generated(text) if has("generated") => println!("{}", text()),
                    Stage::Optimised(text) if has("optimised") => println!("{}", text()),
                    Stage::Object(bytes) if has("object") => {
                        std::fs::write(format!("{name:.100}.o"), bytes).expect("cannot write")
                    }
                    _ => {}
                }
                since = Instant::now();
            })?;
        println!(
            "{name:.60}: {about}, {} bytes; ms to plan, generate, optimise, select: {times:?}",
            artifact.code.len()
        );
    }
    Ok(())
}
