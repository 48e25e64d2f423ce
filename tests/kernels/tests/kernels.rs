//! One test for each file and back end, and one for each seed.
//!
//! `SIMGPU_SEEDS=1000..2000` tries other random kernels, each in the tunings that `compare-kernels` gives it.
//! `SIMGPU_PTX_DIR=DIR` also writes out the PTX of the tables and the seeds, for `ptxas` to check.

use std::ops::Range;
use std::path::PathBuf;

use libtest_mimic::{Arguments, Trial};
use simgpu_kernel_tests::{
    Backend, Result, Target, accuracy, answers, files, folder, generate, program, seeds, sweep, table,
};

const QUICK_SEEDS: [Range<u64>; 2] = [0..30, generate::FIRST_TRIMMED..generate::FIRST_TRIMMED + 20];

fn trial(name: String, test: impl FnOnce() -> Result<()> + Send + 'static) -> Trial {
    Trial::test(name, || Ok(test()?))
}

fn chosen_seeds() -> Result<Option<Range<u64>>> {
    let Ok(range) = std::env::var("SIMGPU_SEEDS") else { return Ok(None) };
    let (start, end) = range.split_once("..").ok_or("SIMGPU_SEEDS should be a range, such as 100..200")?;
    Ok(Some(start.parse()?..end.parse()?))
}

fn write_ptx(folder: PathBuf, mut seeds: impl Iterator<Item = u64>) -> Result<()> {
    for (name, text) in files("instructions")? {
        std::fs::write(folder.join(name + ".ptx"), table::ptx(&text)?)?;
    }
    seeds.try_for_each(|seed| Ok(std::fs::write(folder.join(format!("{seed}.ptx")), generate::sample(seed).ptx)?))
}

/// Holds the interpreter to all that a card answered. Compiling takes longer, so the JIT gets one tuning and a part of
/// the random kernels.
fn recorded() -> Result<Vec<Trial>> {
    let record = |name: &str| std::fs::read_to_string(folder("recorded").join(name).with_extension("txt"));
    let (tuning, quick) = Backend::JITS[1];
    let mut trials = Vec::new();
    for (label, backend, step) in [("interpreter", Backend::Interpreter, 1), (tuning, quick, 10)] {
        for (name, text) in files("sweeps")? {
            let record = record(&name)?;
            let known = folder("recorded").join(&name).with_extension("differences");
            let known = std::fs::read_to_string(known).unwrap_or_default();
            let check = move || sweep::check(&text, &record, &known, &backend);
            trials.push(trial(format!("card::{name}::{label}"), check));
        }
        for line in answers::lines(&record("random")?).step_by(step).map(str::to_owned) {
            let (seed, is_current) = seeds::read(&line)?;
            let check = trial(format!("card::seed::{seed}::{label}"), move || seeds::check(seed, &line, &backend));
            trials.push(check.with_ignored_flag(!is_current));
        }
    }
    Ok(trials)
}

fn main() -> Result<()> {
    let mut trials = vec![trial("accuracy".into(), accuracy::check)];
    let checks = [("programs", program::check as fn(&str, &dyn Target) -> Result<()>), ("instructions", table::check)];
    for (label, backend) in [("interpreter", Backend::Interpreter)].into_iter().chain(Backend::JITS) {
        for (folder, check) in checks {
            for (name, text) in files(folder)? {
                trials.push(trial(format!("{folder}::{name}::{label}"), move || check(&text, &backend)));
            }
        }
    }

    trials.extend(recorded()?);

    let chosen = chosen_seeds()?;
    let seeds = chosen.clone().map_or(QUICK_SEEDS.into(), |range| vec![range]).into_iter().flatten();
    for seed in seeds.clone() {
        let [plain, faulting] = [(); 2].map(|()| Backend::some_jits(seed, if chosen.is_some() { 4 } else { 2 }));
        trials.push(trial(format!("random::{seed}"), move || generate::check(seed, &plain)));
        trials.push(trial(format!("bounds::{seed}"), move || generate::bounds::check(seed, &faulting)));
    }
    trials.push(trial("bounds::reach".into(), || generate::bounds::check_reach(0..400)));
    if let Some(folder) = std::env::var_os("SIMGPU_PTX_DIR") {
        write_ptx(folder.into(), seeds)?;
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit()
}
