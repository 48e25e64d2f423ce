#![no_main]

use simgpu_fuzz::{promptly, ptx};

libfuzzer_sys::fuzz_target!(|input: &[u8]| promptly(|| ptx::check(input)));

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    let mut rng = fastrand::Rng::with_seed(seed.into());
    let text = ptx::mutate(&data[..size], &mut rng);
    if text.len() > most || rng.u32(..5) == 0 {
        return libfuzzer_sys::fuzzer_mutate(data, size, most);
    }
    data[..text.len()].copy_from_slice(&text);
    text.len()
});
