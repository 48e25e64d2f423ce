//! y = a * x + y through the Rust SDK.
//!
//! ```sh
//! simgpu run -- cargo run -p simgpu --example saxpy
//! ```

use simgpu::{Launch, Op, Session};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let n: u32 = 1 << 20;
    let x: Vec<f32> = (0..n).map(|i| i as f32).collect();
    let y = vec![1.0_f32; x.len()];

    let device = Session::from_env().wait()?.device(0)?;
    let saxpy = device.load_module(include_str!("saxpy.ptx")).wait()?.kernel("saxpy")?;

    // 1 and 2. Allocate memory on the device and copy the input to it. The buffers free themselves.
    let device_x = device.upload(&x).wait()?;
    let device_y = device.upload(&y).wait()?;

    // 3. Launch one thread for each element.
    let launch = Launch::new(n.div_ceil(256), 256);
    device.default_stream().launch(&saxpy, launch, &[&n, &2.0_f32, &device_x, &device_y]).wait()?;

    // 4. Copy the result back. The copy waits for the kernel.
    let result = device_y.to_vec().wait()?;

    let right = x.iter().zip(&result).filter(|&(x, y)| *y == 2.0 * x + 1.0).count();
    println!("SAXPY on {}: {right} of {n} results are right", device.properties().name);
    if right == x.len() { Ok(()) } else { Err("wrong results".into()) }
}
