//! The last error, and the names of errors.

use std::ffi::{CString, c_char};
use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use simgpu::{CudaCode, Error, Result};

use super::Call;
use crate::exports::{Plain, exports};
use crate::report;
use crate::state::thread::THREAD;

exports![cudaGetLastError, cudaPeekAtLastError, cudaGetErrorName, cudaGetErrorString];

/// Records and reports a function's failure, and gives its code.
pub fn failed(function: &str, error: &Error) -> u32 {
    // "Not ready" is an answer, not a failure.
    if error.code() != CudaCode::NotReady {
        THREAD.with(|thread| thread.last_error.set(error.cuda_code));
        report::failure(function, error);
    }
    error.cuda_code
}

/// The answer of a query about unfinished work.
pub fn ready(done: bool) -> Result<()> {
    if done { Ok(()) } else { Err(CudaCode::NotReady.error("the work is not done yet")) }
}

pub fn cudaGetLastError(call: Call) -> Plain<u32> {
    let error = cudaPeekAtLastError(call);
    THREAD.with(|thread| thread.last_error.set(0));
    error
}

/// A fault is the last error only once a call has failed for it.
pub fn cudaPeekAtLastError(_: Call) -> Plain<u32> {
    let error = THREAD.with(|thread| thread.last_error.get());
    crate::check::asked(error);
    Plain(error)
}

pub fn cudaGetErrorName(_: Call, code: u32) -> Plain<*const c_char> {
    Plain(text(code, 0))
}

pub fn cudaGetErrorString(_: Call, code: u32) -> Plain<*const c_char> {
    Plain(text(code, 1))
}

fn text(code: u32, which: usize) -> *const c_char {
    static TEXTS: LazyLock<FxHashMap<u32, [CString; 2]>> = LazyLock::new(|| {
        let errors = CudaCode::ALL.iter().map(|&code| (code as u32, [code.name(), code.description()]));
        let all = errors.chain([(0, ["cudaSuccess", "no error"])]);
        all.map(|(code, texts)| (code, texts.map(|text| CString::new(text).unwrap_or_default()))).collect()
    });
    TEXTS.get(&code).map_or(c"unrecognized error code".as_ptr(), |texts| texts[which].as_ptr())
}
