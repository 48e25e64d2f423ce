//! The front end: fat binaries, cubins and PTX text to the kernel IR, in register form.
#![forbid(unsafe_code)]

mod ast;
mod class;
mod data;
mod error;
mod features;
mod image;
mod instructions;
mod lex;
pub mod limits;
mod link;
mod lower;
mod opcodes;
mod parse;
mod source;
mod types;

pub use error::Error;
pub use opcodes::{Group, OPCODES, Opcode};
use simgpu_abi::Watch;
use simgpu_ir::{Function, Module};
use source::Source;

/// Loads one module from `images`, which are linked as the units of an `-rdc=true` build are.
///
/// Each is a fat binary, a cubin that holds its PTX, or PTX text. A function that uses something unsupported does
/// not fail the load: it is marked, and only the kernels that reach it cannot run.
pub fn load(images: &[&[u8]]) -> Result<Module, Error> {
    load_for(images, Watch::NONE)
}

/// Likewise, with what those probes need: counting needs a mark before each instruction.
pub fn load_for(images: &[&[u8]], watch: Watch) -> Result<Module, Error> {
    let mut texts = image::unpack(images)?;
    if texts.iter().any(|text| text.contains("cudaCG")) {
        texts.push(include_str!("runtime.ptx").into());
    }
    let sources: Vec<Source> = texts.iter().map(|text| Source::new(text)).collect();
    let units = parse::units(&sources)?;
    let module = lower::program(link::link(&units)?, watch.counts)?;
    for function in &module.functions {
        simgpu_ir::verify(&module, function)?;
    }
    check_reach(&module)?;
    Ok(module)
}

/// To describe a kernel takes a pass over all that it reaches, and every kernel could reach most of the module.
fn check_reach(module: &Module) -> Result<(), Error> {
    let sizes: Vec<usize> = module.functions.iter().map(Function::inst_count).collect();
    let mut total = 0;
    for kernel in &module.kernels {
        total += module.reachable(kernel.function).iter().map(|id| sizes[id.index()]).sum::<usize>();
        if total > limits::REACHED {
            return Err(error::over_limit("the kernels reach too many operations between them", limits::REACHED).into());
        }
    }
    Ok(())
}
