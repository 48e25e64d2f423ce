//! What the library writes to the program's stdout and stderr.

#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::sync::{LazyLock, Mutex};

use simgpu::proto::v1::notice;
use simgpu::{CudaCode, Error};

use crate::state::lock;

/// After this many different messages the library falls silent.
const MAX_MESSAGES: usize = 256;

unsafe extern "C" {
    static mut stdout: *mut libc::FILE;
}

pub fn unsupported(what: &str) -> Error {
    CudaCode::NotSupported.error(format!("{what} is not supported"))
}

/// Tells the user what a bare code cannot. Mistakes that a program can make on a real card too, and may well make on
/// purpose, are explained only under `SIMGPU_EXPLAIN=1`.
pub fn failure(function: &str, error: &Error) {
    use CudaCode::*;
    static EXPLAIN: LazyLock<bool> = LazyLock::new(|| crate::state::switch("SIMGPU_EXPLAIN"));
    crate::check::failed(function, error);
    let ours = matches!(
        error.code(),
        NotSupported
            | InitializationError
            | DevicesUnavailable
            | InvalidPtx
            | InvalidKernelImage
            | NoKernelImageForDevice
            | JitCompilerNotFound
            | OperatingSystem
            | Unknown
    );
    if ours || error.sticky {
        say_once(&error.message);
    } else if *EXPLAIN {
        say_once(&format!("{}: {error}", function.rsplit("::").next().unwrap_or(function)));
    }
}

pub fn say_once(message: &str) {
    static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let mut said = lock(&SAID);
    if said.len() < MAX_MESSAGES && said.insert(message.to_owned()) {
        // One write, so that threads do not mix their lines. A closed stderr is not the call's failure.
        let _ = io::stderr().write_all(format!("simgpu: {message}\n").as_bytes());
    }
}

pub fn notice(notice: notice::Kind) {
    match notice {
        notice::Kind::Output(output) => {
            if output.dropped_bytes > 0 {
                say_once(
                    "some device printf output was lost: raise cudaLimitPrintfFifoSize, or synchronize more often",
                );
            }
            // SAFETY: the text is a live slice. It goes through C's own stream to stay in order with `printf`.
            unsafe {
                libc::fwrite(output.text.as_ptr().cast(), 1, output.text.len(), stdout);
                libc::fflush(stdout);
            }
        }
        notice::Kind::Fault(fault) => fault.error.iter().for_each(|error| say_once(&error.message)),
        _ => {}
    }
}
