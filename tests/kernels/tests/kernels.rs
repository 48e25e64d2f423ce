//! One test for each file and back end, and one for each seed.
//!
//! `SIMGPU_SEEDS=1000..2000` tries other random kernels, each in every tuning.
//! `SIMGPU_PTX_DIR=DIR` also writes out the PTX of the tables and the seeds, for `ptxas` to check.

use std::ops::Range;
use std::path::{Path, PathBuf};

use libtest_mimic::{Arguments, Trial};
use simgpu_kernel_tests::{Backend, Result, accuracy, generate, program, table};

const QUICK_SEEDS: Range<u64> = 0..40;

fn trial(name: String, test: impl FnOnce() -> Result<()> + Send + 'static) -> Trial {
    Trial::test(name, || Ok(test()?))
}

fn files(folder: &str) -> Result<Vec<(String, String)>> {
    let mut files = Vec::new();
    for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).read_dir()? {
        let path = entry?.path();
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        files.push((name, std::fs::read_to_string(path)?));
    }
    files.sort();
    Ok(files)
}

fn chosen_seeds() -> Result<Option<Range<u64>>> {
    let Ok(range) = std::env::var("SIMGPU_SEEDS") else { return Ok(None) };
    let (start, end) = range.split_once("..").ok_or("SIMGPU_SEEDS should be a range, such as 100..200")?;
    Ok(Some(start.parse()?..end.parse()?))
}

fn write_ptx(folder: PathBuf, seeds: Range<u64>) -> Result<()> {
    for (name, text) in files("instructions")? {
        std::fs::write(folder.join(name + ".ptx"), table::ptx(&text)?)?;
    }
    seeds
        .into_iter()
        .try_for_each(|seed| Ok(std::fs::write(folder.join(format!("{seed}.ptx")), generate::sample(seed).ptx)?))
}

fn main() -> Result<()> {
    let mut trials = vec![trial("accuracy".into(), accuracy::check)];
    let checks = [("programs", program::check as fn(&str, Backend) -> Result<()>), ("instructions", table::check)];
    for (label, backend) in [("interpreter", Backend::Interpreter)].into_iter().chain(Backend::JITS) {
        for (folder, check) in checks {
            for (name, text) in files(folder)? {
                trials.push(trial(format!("{folder}::{name}::{label}"), move || check(&text, backend)));
            }
        }
    }

    let chosen = chosen_seeds()?;
    let seeds = chosen.clone().unwrap_or(QUICK_SEEDS);
    let jits = Backend::JITS.map(|(_, backend)| backend);
    for seed in seeds.clone() {
        // The quick run tries each kernel in the usual tuning, and in one of the others.
        let other = jits[1 + seed as usize % (jits.len() - 1)];
        let backends = if chosen.is_some() { jits.to_vec() } else { vec![jits[0], other] };
        trials.push(trial(format!("random::{seed}"), move || generate::check(seed, &backends)));
    }
    if let Some(folder) = std::env::var_os("SIMGPU_PTX_DIR") {
        write_ptx(folder.into(), seeds)?;
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit()
}
