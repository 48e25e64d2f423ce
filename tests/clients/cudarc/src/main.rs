//! Runs the SAXPY example's PTX through cudarc.

use cudarc::driver::{CudaContext, DriverError, LaunchConfig, PushKernelArg};

const N: u32 = 100_000;

fn main() -> Result<(), DriverError> {
    let context = CudaContext::new(0)?;
    let stream = context.new_stream()?;
    let saxpy = context.load_module(include_str!("../../../../examples/saxpy.ptx").into())?.load_function("saxpy")?;
    let x = stream.clone_htod(&(0..N).map(|i| i as f32).collect::<Vec<_>>())?;
    let mut y = stream.clone_htod(&vec![1.0_f32; N as usize])?;
    let mut launch = stream.launch_builder(&saxpy);
    launch.arg(&N).arg(&2.0_f32).arg(&x).arg(&mut y);
    // SAFETY: these are the kernel's parameters, and both buffers have N elements.
    unsafe { launch.launch(LaunchConfig::for_num_elems(N)) }?;
    let y = stream.clone_dtoh(&y)?;
    stream.synchronize()?;
    assert!(y.into_iter().eq((0..N).map(|i| 2.0 * i as f32 + 1.0)));
    println!("{}", context.name()?);
    Ok(())
}
