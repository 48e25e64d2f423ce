//! `simgpu-engine`: the process in which one session's kernels run. `simgpud` starts it.

use std::process::ExitCode;

use simgpu_ipc::sandbox::{self, Threads};

#[allow(unsafe_code)]
fn main() -> ExitCode {
    // A thread that died alone would leave the session waiting for ever.
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        std::process::abort();
    }));
    let serve = |socket| simgpu_engine::serve(socket, std::io::stdout(), |bytes| sandbox::enter(bytes, Threads::Fixed));
    // SAFETY: nothing has opened a descriptor yet.
    match unsafe { sandbox::join_daemon() }.and_then(serve) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("simgpu-engine: {error}");
            ExitCode::FAILURE
        }
    }
}
