//! The examples, run as their comments say.

use std::fs;

use crate::support::Compiler::{Clang, Nvcc12, Nvcc13};
use crate::support::{Daemon, built, cached_build, finish, run, source};

const SAXPY: &str = "SAXPY on Tesla K20X: 1048576 of 1048576 results are right\n";

fn example(name: &str, options: &[&str], arguments: &[&str]) -> Option<String> {
    let program = cached_build(&Nvcc13.path()?, &source(&format!("examples/{name}.cu")), &[]);
    Some(finish(run(options, program).args(arguments)).expect_quiet())
}

#[test]
fn saxpy_runs_from_source() {
    for nvcc in [Nvcc12, Nvcc13].iter().filter_map(|compiler| compiler.path()) {
        assert_eq!(finish(run(&[], source("examples/saxpy.cu")).env("NVCC", nvcc)).expect_quiet(), SAXPY);
    }
}

#[test]
fn saxpy_runs_from_source_through_clang() {
    let (Some(clang), Some(nvcc)) = (Clang.path(), Nvcc13.path()) else { return };
    let mut command = run(&[], source("examples/saxpy.cu"));
    command.env("NVCC", clang).env("CUDA_HOME", nvcc.ancestors().nth(2).unwrap());
    assert_eq!(finish(&mut command).expect_quiet(), SAXPY);
}

#[test]
fn saxpy_runs_on_the_card_asked_of_a_server() {
    let daemon = Daemon::start(&["--device", "gtx480", "--device", "k20x"]);
    let Some(output) = example("saxpy", &["--server", &daemon.address, "--device", "k20x"], &[]) else { return };
    assert_eq!(output, SAXPY);
}

#[test]
fn saxpy_runs_through_the_sdk() {
    assert_eq!(finish(&mut run(&[], built("examples/saxpy"))).expect_quiet(), SAXPY);
}

#[test]
fn the_matrix_product_is_right() {
    let Some(output) = example("matmul", &[], &[]) else { return };
    assert!(output.ends_with(": right\n"), "{output}");
}

#[test]
fn the_mandelbrot_set_is_black_inside() {
    let picture = tempfile::NamedTempFile::new().unwrap();
    let Some(output) = example("mandelbrot", &[], &[picture.path().to_str().unwrap()]) else { return };
    // The real axis is in the set from -2 to 0.25.
    assert_eq!(output.lines().nth(14).unwrap().matches('@').count(), 57, "{output}");
    let file = fs::read(picture.path()).unwrap();
    let pixels = file.strip_prefix(b"P6 1200 900 255\n").unwrap().as_chunks::<3>().0;
    assert_eq!((pixels.len(), pixels[450 * 1200 + 825]), (1200 * 900, [0; 3]));
    assert_ne!(pixels[0], [0; 3]);
}

#[test]
fn the_device_query_describes_each_card() {
    let Some(output) = example("device_query", &["--device", "gtx480", "--device", "k20x:2"], &[]) else { return };
    for expected in ["Device 0: GeForce GTX 480", "177.4 GB/s", "Device 2: Tesla K20X", "14 at 732 MHz"] {
        assert!(output.contains(expected), "{output}");
    }
}
