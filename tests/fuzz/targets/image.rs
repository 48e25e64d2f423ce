#![no_main]

use simgpu_fuzz::{image, promptly};

libfuzzer_sys::fuzz_target!(|input: &[u8]| promptly(|| image::check(input)));
