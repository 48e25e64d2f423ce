#![no_main]

use simgpu_fuzz::{job, promptly};

libfuzzer_sys::fuzz_target!(|input: &[u8]| promptly(|| job::check(input)));
