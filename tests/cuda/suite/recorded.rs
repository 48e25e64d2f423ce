//! Runs the programs in `recorded/`, and holds simgpu to what a real card printed.
//!
//! `NAME.txt` is the card's output. `NAME.differences` has, under their reasons, the lines that simgpu prints instead.
//! For a series of numbers it may say `QUESTION -> within 1e-6`, which bounds the relative error of those shown.

use std::collections::BTreeSet;
use std::fs;

use crate::support::Compiler::Nvcc13;
use crate::support::{cached_build, finish, run, source};

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter(|line| !line.is_empty() && !line.starts_with("//"))
}

/// Whether `difference` accounts for our line not being the card's.
fn allows(difference: &str, ours: &str, cards: &str) -> bool {
    let Some((question, bound)) = difference.split_once(" -> within ") else { return difference == ours };
    let numbers = |line: &str| -> Option<Vec<f64>> {
        // The first word is the digest.
        line.strip_prefix(question)?.strip_prefix(" -> ")?.split(' ').skip(1).map(|word| word.parse().ok()).collect()
    };
    let (Some(ours), Some(cards), Ok(bound)) = (numbers(ours), numbers(cards), bound.parse::<f64>()) else {
        return false;
    };
    let close = |(a, b): (&f64, &f64)| a.total_cmp(b).is_eq() || (b.is_finite() && (a - b).abs() <= bound * b.abs());
    !cards.is_empty() && ours.len() == cards.len() && ours.iter().zip(&cards).all(close)
}

fn check(name: &str) {
    let Some(nvcc) = Nvcc13.path() else { return };
    let file = |extension| source(&format!("tests/cuda/recorded/{name}.{extension}"));
    let program = cached_build(&nvcc, &file("cu"), &["-std=c++17", "--extended-lambda", "-w", "-lcuda"]);
    let ours = finish(&mut run(&[], program)).expect_success().stdout;
    assert_eq!(ours.lines().find(|line| line.ends_with("-> crashes")), None);
    let cards = fs::read_to_string(file("txt")).unwrap();
    let differences = fs::read_to_string(file("differences")).unwrap_or_default();

    let mut unused: BTreeSet<&str> = lines(&differences).collect();
    let mut failures = Vec::new();
    for (ours, cards) in lines(&ours).zip(lines(&cards)).filter(|(ours, cards)| ours != cards) {
        match lines(&differences).find(|difference| allows(difference, ours, cards)) {
            Some(difference) => _ = unused.remove(difference),
            None => failures.push(format!("simgpu: {ours}\n  card: {cards}")),
        }
    }
    failures.extend(unused.iter().map(|difference| format!("no longer a difference: {difference}")));
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert_eq!(lines(&ours).count(), lines(&cards).count());
}

macro_rules! programs {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            check(stringify!($name));
        }
    )*};
}

programs!(runtime, driver, printf, math, sampling);
