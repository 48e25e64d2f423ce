//! A few seconds of each fuzz target, always on the same inputs.

use fastrand::Rng;
use simgpu_fuzz::{image, job, ptx, session};

/// Checks `rounds` inputs, and gives the part of them that were accepted. A panic shows its input.
fn accepted(
    rounds: u32,
    check: impl Fn(&[u8]) -> bool + std::panic::RefUnwindSafe,
    mut input: impl FnMut(&mut Rng) -> Vec<u8>,
) -> f64 {
    let mut rng = Rng::with_seed(1);
    let passes = |input: &Vec<u8>| {
        std::panic::catch_unwind(|| check(input)).unwrap_or_else(|_| panic!("on {}", input.escape_ascii()))
    };
    (0..rounds).map(|_| input(&mut rng)).filter(passes).count() as f64 / f64::from(rounds)
}

/// One of `seeds`, with a piece copied over another and perhaps a byte changed.
fn damaged(seeds: &[Vec<u8>], rng: &mut Rng) -> Vec<u8> {
    let mut pieces: Vec<&[u8]> =
        seeds[rng.usize(..seeds.len())].split_inclusive(|byte| b" ,\n\0".contains(byte)).collect();
    let (to, from) = (rng.usize(..pieces.len()), rng.usize(..pieces.len()));
    pieces[to] = pieces[from];
    let mut input = pieces.concat();
    let at = rng.usize(..2 * input.len());
    if let Some(byte) = input.get_mut(at) {
        *byte = rng.u8(..);
    }
    input
}

#[test]
fn random_instructions() {
    let share = accepted(10_000, ptx::check, |rng| ptx::kernel(&ptx::instruction(rng)).into_bytes());
    assert!(share > 0.01, "{share}");
}

#[test]
fn mutated_kernels() {
    let seeds = ptx::seeds();
    let mutated =
        |rng: &mut Rng| (0..3).fold(seeds[rng.usize(..seeds.len())].clone(), |text, _| ptx::mutate(&text, rng));
    let share = accepted(2000, ptx::check, mutated);
    assert!(share > 0.2, "{share}");
    accepted(1000, ptx::check, |rng| damaged(&seeds, rng));
}

#[test]
fn damaged_images() {
    let seeds = image::seeds();
    let share = accepted(3000, image::check, |rng| damaged(&seeds, rng));
    assert!(share > 0.1, "{share}");
}

#[test]
fn damaged_job_files() {
    let seeds = job::seeds();
    assert!(seeds.iter().all(|seed| job::check(seed)));
    let share = accepted(2000, job::check, |rng| damaged(&seeds, rng));
    assert!(share > 0.05, "{share}");
}

#[test]
fn random_commands() {
    let share = accepted(300, |input| session::check(input) >= 5, |rng| (0..400).map(|_| rng.u8(..)).collect());
    assert!(share > 0.5, "{share}");
}
