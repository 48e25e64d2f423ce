//! `simgpu-compile`: the process that parses one module and compiles its kernels. `simgpud` starts it, bounds its
//! time, and survives whatever happens to it.

use std::fs::File;
use std::io::{self, Write};
use std::process::ExitCode;

use prost::bytes::BytesMut;
use simgpu_ipc::compile::{Outcome, Request};
use simgpu_ipc::frame;
use simgpu_ipc::sandbox::{self, Threads};
use simgpu_ir::Module;
use simgpu_proto::{Bytes, CudaCode, Error};

const MEMORY_BYTES: u64 = 6 << 30;
/// LLVM recurses over long chains of values.
const STACK_BYTES: usize = 512 << 20;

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
    let mut module = None;
    while let Some(request) = requests.next::<Request>(|| ())? {
        let module = module.get_or_insert_with(|| load(&request.images));
        let result = module.as_ref().map_err(Error::clone).and_then(|module| answer(module, request.spec));
        let mut encoded = BytesMut::new();
        frame::encode(&Outcome::from(result), &mut encoded);
        socket.write_all(&encoded)?;
    }
    Ok(())
}

fn load(images: &[Bytes]) -> Result<Module, Error> {
    use simgpu_ptx::Error::*;
    let images: Vec<&[u8]> = images.iter().map(|image| &image[..]).collect();
    simgpu_ptx::load(&images).map_err(|error| {
        let code = match error {
            Invalid(_) | OverLimit(_) => CudaCode::InvalidPtx,
            Unsupported(_) => CudaCode::NotSupported,
            NoPtx => CudaCode::NoKernelImageForDevice,
            Internal(_) => CudaCode::Unknown,
        };
        code.error(error.to_string())
    })
}

fn answer(module: &Module, spec: Option<Bytes>) -> Result<Bytes, Error> {
    use simgpu_jit::Error::*;
    let garbled = |error: postcard::Error| CudaCode::Unknown.error(format!("internal error: {error}"));
    let Some(spec) = spec else {
        return Ok(postcard::to_stdvec(&simgpu_ir::describe(module)).map_err(garbled)?.into());
    };
    let artifact = simgpu_jit::compile(module, &postcard::from_bytes(&spec).map_err(garbled)?).map_err(|error| {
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
