//! `CUresult`, most of whose numbers are those of `cudaError_t`.

use std::ffi::{CStr, c_char};

use simgpu::{CudaCode, Error, Result};

use super::NOT_INITIALIZED;
use crate::abi::{Out, invalid};
use crate::exports::exports;
use crate::report;
use crate::runtime::Call;
use crate::runtime::error::cudaGetErrorString;

exports![cuGetErrorName, cuGetErrorString];

/// The results that simgpu can give.
const NAMES: &[(u32, &CStr)] = &[
    (0, c"CUDA_SUCCESS"),
    (1, c"CUDA_ERROR_INVALID_VALUE"),
    (2, c"CUDA_ERROR_OUT_OF_MEMORY"),
    (3, c"CUDA_ERROR_NOT_INITIALIZED"),
    (4, c"CUDA_ERROR_DEINITIALIZED"),
    (46, c"CUDA_ERROR_DEVICE_UNAVAILABLE"),
    (100, c"CUDA_ERROR_NO_DEVICE"),
    (101, c"CUDA_ERROR_INVALID_DEVICE"),
    (200, c"CUDA_ERROR_INVALID_IMAGE"),
    (201, c"CUDA_ERROR_INVALID_CONTEXT"),
    (209, c"CUDA_ERROR_NO_BINARY_FOR_GPU"),
    (214, c"CUDA_ERROR_ECC_UNCORRECTABLE"),
    (215, c"CUDA_ERROR_UNSUPPORTED_LIMIT"),
    (217, c"CUDA_ERROR_PEER_ACCESS_UNSUPPORTED"),
    (218, c"CUDA_ERROR_INVALID_PTX"),
    (221, c"CUDA_ERROR_JIT_COMPILER_NOT_FOUND"),
    (301, c"CUDA_ERROR_FILE_NOT_FOUND"),
    (304, c"CUDA_ERROR_OPERATING_SYSTEM"),
    (400, c"CUDA_ERROR_INVALID_HANDLE"),
    (401, c"CUDA_ERROR_ILLEGAL_STATE"),
    (402, c"CUDA_ERROR_LOSSY_QUERY"),
    (500, c"CUDA_ERROR_NOT_FOUND"),
    (600, c"CUDA_ERROR_NOT_READY"),
    (700, c"CUDA_ERROR_ILLEGAL_ADDRESS"),
    (701, c"CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES"),
    (702, c"CUDA_ERROR_LAUNCH_TIMEOUT"),
    (704, c"CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED"),
    (705, c"CUDA_ERROR_PEER_ACCESS_NOT_ENABLED"),
    (708, c"CUDA_ERROR_PRIMARY_CONTEXT_ACTIVE"),
    (709, c"CUDA_ERROR_CONTEXT_IS_DESTROYED"),
    (710, c"CUDA_ERROR_ASSERT"),
    (712, c"CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED"),
    (713, c"CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED"),
    (714, c"CUDA_ERROR_HARDWARE_STACK_ERROR"),
    (715, c"CUDA_ERROR_ILLEGAL_INSTRUCTION"),
    (716, c"CUDA_ERROR_MISALIGNED_ADDRESS"),
    (717, c"CUDA_ERROR_INVALID_ADDRESS_SPACE"),
    (718, c"CUDA_ERROR_INVALID_PC"),
    (719, c"CUDA_ERROR_LAUNCH_FAILED"),
    (720, c"CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE"),
    (800, c"CUDA_ERROR_NOT_PERMITTED"),
    (801, c"CUDA_ERROR_NOT_SUPPORTED"),
    (900, c"CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED"),
    (901, c"CUDA_ERROR_STREAM_CAPTURE_INVALIDATED"),
    (902, c"CUDA_ERROR_STREAM_CAPTURE_MERGE"),
    (903, c"CUDA_ERROR_STREAM_CAPTURE_UNMATCHED"),
    (904, c"CUDA_ERROR_STREAM_CAPTURE_UNJOINED"),
    (905, c"CUDA_ERROR_STREAM_CAPTURE_ISOLATION"),
    (906, c"CUDA_ERROR_STREAM_CAPTURE_IMPLICIT"),
    (907, c"CUDA_ERROR_CAPTURED_EVENT"),
    (908, c"CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD"),
    (910, c"CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE"),
    (999, c"CUDA_ERROR_UNKNOWN"),
];

fn name(result: u32) -> Option<&'static CStr> {
    NAMES.iter().find(|(known, _)| *known == result).map(|(_, name)| *name)
}

/// Reports a function's failure, and gives its `CUresult`.
pub fn failed(function: &str, error: &Error) -> u32 {
    // Libraries make calls before `cuInit` to learn whether anyone else has made that one.
    if error.code() != CudaCode::NotReady && error.message != NOT_INITIALIZED {
        report::failure(function, error);
    }
    match error.code() {
        CudaCode::InvalidSymbol => CudaCode::SymbolNotFound as u32,
        CudaCode::InvalidDeviceFunction => CudaCode::InvalidResourceHandle as u32,
        _ if name(error.cuda_code).is_some() => error.cuda_code,
        // The codes that only the runtime has each name one kind of bad argument.
        _ => CudaCode::InvalidValue as u32,
    }
}

fn cuGetErrorName(_: Call, result: u32, text: Out<*const c_char>) -> Result<()> {
    text.set(std::ptr::null())?;
    text.set(name(result).ok_or_else(|| invalid(format!("simgpu never gives the result {result}")))?.as_ptr())
}

fn cuGetErrorString(call: Call, result: u32, text: Out<*const c_char>) -> Result<()> {
    cuGetErrorName(call, result, text.at(0))?;
    text.set(cudaGetErrorString(call, result).0)
}
