//! Prints the least microseconds that launches and copies take. client/python/times.py sets Python's beside them.

use std::time::Instant;

use simgpu::{Launch, Op, Result, Session};

const ROUNDS: usize = 7;

fn time(name: &str, times: u32, mut step: impl FnMut() -> Result<()>, end: impl Fn() -> Result<()>) -> Result<()> {
    let mut least = f64::MAX;
    for _ in 0..ROUNDS {
        let start = Instant::now();
        (0..times).try_for_each(|_| step()).and_then(|()| end())?;
        least = least.min(start.elapsed().as_secs_f64() * 1e6 / f64::from(times));
    }
    println!("{name}: {least}");
    Ok(())
}

fn main() -> Result<()> {
    let device = Session::from_env().wait()?.device(0)?;
    let saxpy = device.load_module(include_str!("../../../examples/saxpy.ptx")).wait()?.kernel("saxpy")?;
    let (stream, x) = (device.default_stream(), device.alloc::<f32>(32).wait()?);
    let launch = || stream.launch(&saxpy, Launch::new(1, 32), &[&32, &2.0_f32, &x, &x]).wait();
    let wait = || stream.synchronize().wait();
    time("Launch in a chain", 1000, launch, wait)?;
    time("Launch and wait", 200, || launch().and_then(|()| wait()), wait)?;
    for (size, bytes, times) in [("4 KiB", 4 << 10, 200), ("64 MiB", 64 << 20, 1)] {
        let (mut host, buffer) = (vec![1_u8; bytes], device.alloc(bytes).wait()?);
        time(&format!("Write {size}"), times, || buffer.write(&host).wait(), wait)?;
        time(&format!("Read {size}"), times, || stream.read(&buffer, 0, &mut host).wait(), wait)?;
    }
    Ok(())
}
