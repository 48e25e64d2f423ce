//! `simgpu-compile`: the process that parses one module and compiles its kernels. `simgpud` starts it, bounds its
//! time, and survives whatever happens to it.

use std::fs::File;
use std::io::{self, Write};
use std::process::ExitCode;

use prost::bytes::BytesMut;
use simgpu_abi::{KernelSpec, Watch};
use simgpu_ipc::compile::{Outcome, Request};
use simgpu_ipc::frame;
use simgpu_ipc::sandbox::{self, Threads};
use simgpu_ir::Module;
use simgpu_proto::{Bytes, CudaCode, Error};

const MEMORY_BYTES: u64 = 6 << 30;
/// It leaves room in a frame for what goes with it.
const MAX_OUTPUT_BYTES: usize = frame::MAX_BYTES - (1 << 20);
/// LLVM recurses over long chains of values.
const STACK_BYTES: usize = 512 << 20;

#[allow(unsafe_code)]
fn main() -> ExitCode {
    // SAFETY: nothing has opened a descriptor yet.
    let served = unsafe { sandbox::join_daemon() }.and_then(|socket| {
        sandbox::enter(MEMORY_BYTES, Threads::Any)?;
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || serve(&socket))?;
        // The panic's own message has been printed, and is the one to keep.
        thread.join().unwrap_or_else(|_| std::process::abort())
    });
    match served {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("simgpu-compile: {error}");
            ExitCode::FAILURE
        }
    }
}

fn serve(mut socket: &File) -> io::Result<()> {
    let mut requests = frame::Reader::new(socket);
    let mut source = None;
    while let Some(Request { images, spec }) = requests.receive()? {
        let result = answer(source.get_or_insert(Source { images, modules: [None, None] }), spec);
        let result = result.and_then(sendable);
        let mut encoded = BytesMut::new();
        frame::encode(&Outcome::from(result), &mut encoded);
        socket.write_all(&encoded)?;
    }
    Ok(())
}

fn sendable(output: Bytes) -> Result<Bytes, Error> {
    if output.len() <= MAX_OUTPUT_BYTES {
        return Ok(output);
    }
    let why = format!(
        "the module's description or the kernel's code has {} bytes: the limit is {MAX_OUTPUT_BYTES}",
        output.len()
    );
    Err(CudaCode::LaunchOutOfResources.error(why))
}

struct Source {
    images: Vec<Bytes>,
    /// Without and with the marks that counting needs.
    modules: [Option<Result<Module, Error>>; 2],
}

impl Source {
    fn module(&mut self, watch: Watch) -> Result<&Module, Error> {
        let module = self.modules[usize::from(watch.counts)].get_or_insert_with(|| load(&self.images, watch));
        module.as_ref().map_err(Error::clone)
    }
}

fn load(images: &[Bytes], watch: Watch) -> Result<Module, Error> {
    use simgpu_ptx::Error::*;
    let images: Vec<&[u8]> = images.iter().map(|image| &image[..]).collect();
    simgpu_ptx::load_for(&images, watch).map_err(|error| {
        let code = match error {
            Invalid(_) | OverLimit(_) => CudaCode::InvalidPtx,
            Unsupported(_) => CudaCode::NotSupported,
            NoPtx => CudaCode::NoKernelImageForDevice,
            Internal(_) => CudaCode::Unknown,
        };
        code.error(error.to_string())
    })
}

fn answer(source: &mut Source, spec: Option<Bytes>) -> Result<Bytes, Error> {
    use simgpu_jit::Error::*;
    let garbled = |error: postcard::Error| CudaCode::Unknown.error(format!("internal error: {error}"));
    let Some(spec) = spec else {
        return Ok(postcard::to_stdvec(&simgpu_ir::describe(source.module(Watch::NONE)?)).map_err(garbled)?.into());
    };
    let spec: KernelSpec = postcard::from_bytes(&spec).map_err(garbled)?;
    let artifact = simgpu_jit::compile(source.module(spec.tuning.watch)?, &spec).map_err(|error| {
        let code = match error {
            NoSuchKernel(_) => CudaCode::InvalidDeviceFunction,
            Unsupported(_) => CudaCode::NotSupported,
            OverLimit(_) => CudaCode::LaunchOutOfResources,
            Internal(_) => CudaCode::Unknown,
        };
        code.error(error.to_string())
    })?;
    Ok(postcard::to_stdvec(&artifact).map_err(garbled)?.into())
}
