//! `simgpu-engine`: the process in which one session's kernels run. `simgpud` starts it.

use std::process::ExitCode;

#[allow(unsafe_code)]
fn main() -> ExitCode {
    // A thread that died alone would leave the session waiting for ever.
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        std::process::abort();
    }));
    // SAFETY: nothing has opened a descriptor yet.
    match unsafe { simgpu_ipc::sandbox::join_daemon() }.and_then(simgpu_engine::serve) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("simgpu-engine: {error}");
            ExitCode::FAILURE
        }
    }
}
