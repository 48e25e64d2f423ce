//! Runs the tables and the kernel files on a real card, and rewrites `recorded/` from the sweeps and the random kernels.
//!
//! `scripts/record` runs it. With `--kept HEADING` it needs no card, and works from the answers in `target/card`.

use std::{env, fs, thread};

use simgpu_kernel_tests::answers::Kept;
use simgpu_kernel_tests::card::Card;
use simgpu_kernel_tests::{Result, files, folder, program, seeds, sweep, table};

/// The driver takes far longer to compile a kernel than to run it.
fn in_parallel<T: Sync>(items: &[T], line: impl Fn(&T) -> Result<String> + Sync) -> Result<Vec<String>> {
    let share = items.len().div_ceil(thread::available_parallelism()?.get());
    thread::scope(|scope| {
        let workers: Vec<_> =
            items.chunks(share).map(|part| scope.spawn(|| part.iter().map(&line).collect::<Vec<_>>())).collect();
        workers.into_iter().flat_map(|worker| worker.join().expect("no worker panics")).collect()
    })
}

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let (card, heading) = match &arguments[..] {
        [flag, heading] if flag == "--kept" => (None, heading),
        [heading] => (Some(Card::open()?), heading),
        _ => return Err("usage: record [--kept] HEADING".into()),
    };
    let card = Kept::new(card.as_ref());
    let mut failures = 0;
    let mut report = |name: &str, result: Result<()>| match result {
        Ok(()) => println!("{name}: ok"),
        Err(error) => {
            println!("{name}: {error}");
            failures += 1;
        }
    };
    let write = |name: &str, lines: Vec<String>| {
        Ok(fs::write(
            folder("recorded").join(name).with_extension("txt"),
            format!("// {heading}\n{}\n", lines.join("\n")),
        )?)
    };

    for (name, text) in files("sweeps")? {
        let lines = in_parallel(&sweep::expand(&text), |form| sweep::record(form, &card));
        report(&format!("sweeps::{name}"), lines.and_then(|lines| write(&name, lines)));
    }
    for (name, text) in files("instructions")? {
        // A table ends with the cases that a card is known to contradict.
        let portable = text.split("// simulated").next().unwrap_or_default();
        report(&format!("instructions::{name}"), table::check(portable, &card));
    }
    let lines = in_parallel(&seeds::RECORDED.collect::<Vec<_>>(), |&seed| seeds::record(seed, &card));
    report("random", lines.and_then(|lines| write("random", lines)));
    for (name, text) in files("programs")? {
        report(&format!("programs::{name}"), program::check(&text, &card));
    }
    if failures == 0 { Ok(()) } else { Err(format!("the card contradicts {failures} files").into()) }
}
