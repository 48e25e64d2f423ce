//! Prints the IR of the module that the given files make: `cargo run -p simgpu-ptx --example dump -- FILE...`

use std::process::ExitCode;

fn dump() -> Result<(), Box<dyn std::error::Error>> {
    let images = std::env::args_os().skip(1).map(std::fs::read).collect::<Result<Vec<_>, _>>()?;
    let module = simgpu_ptx::load(&images.iter().map(Vec::as_slice).collect::<Vec<_>>())?;
    for function in &module.functions {
        println!("{function}");
    }
    for kernel in simgpu_ir::describe(&module).kernels {
        println!("{kernel:?}");
    }
    Ok(())
}

fn main() -> ExitCode {
    dump().inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
