#![no_main]

use simgpu_fuzz::{promptly, session};

libfuzzer_sys::fuzz_target!(|input: &[u8]| promptly(|| session::check(input)));
