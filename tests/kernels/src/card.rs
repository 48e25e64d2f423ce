//! Runs one launch on a real card, through NVIDIA's driver.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr::{null_mut, with_exposed_provenance_mut};

use crate::{Argument, Launch, Outcome, Result, Target};

const JIT_ERROR_LOG_BUFFER: c_int = 5;
const JIT_ERROR_LOG_BUFFER_SIZE: c_int = 6;
const JIT_INPUT_PTX: c_int = 1;
const STACK_LIMIT: c_int = 0;

type Handle = *mut c_void;

/// Calls a function of the driver. The arguments must have the types that `cuda.h` gives.
macro_rules! call {
    ($name:ident($($argument:expr),*)) => {
        symbol(stringify!($name)).and_then(|address| {
            // SAFETY: each use passes what `cuda.h` declares, and its pointers are to live locals.
            let status = unsafe {
                let function: extern "C" fn($(call!(@type $argument)),*) -> c_int = std::mem::transmute(address);
                function($($argument),*)
            };
            if status == 0 { Ok(()) } else { Err(format!("{} gave {status}", stringify!($name)).into()) }
        })
    };
    (@type $argument:expr) => { _ };
}

fn symbol(name: &str) -> Result<Handle> {
    let name = CString::new(name)?;
    // SAFETY: both names end in NUL, and the library is never closed.
    let address = unsafe {
        let library = libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_NOW);
        if library.is_null() { library } else { libc::dlsym(library, name.as_ptr()) }
    };
    if address.is_null() { Err("this needs NVIDIA's driver, libcuda.so.1".into()) } else { Ok(address) }
}

/// The machine's first GPU.
pub struct Card {
    context: usize,
}

impl Card {
    pub fn open() -> Result<Card> {
        let mut context: Handle = null_mut();
        call!(cuInit(0u32))?;
        call!(cuDevicePrimaryCtxRetain(&raw mut context, 0))?;
        call!(cuCtxSetCurrent(context))?;
        call!(cuCtxSetLimit(STACK_LIMIT, crate::backend::STACK_BYTES as usize))?;
        Ok(Card { context: context.expose_provenance() })
    }
}

fn load(units: &[&str]) -> Result<Handle> {
    let mut log = [0u8; 2048];
    let mut options = [JIT_ERROR_LOG_BUFFER, JIT_ERROR_LOG_BUFFER_SIZE];
    let mut values = [log.as_mut_ptr().expose_provenance(), log.len() - 1];
    let [mut linker, mut image, mut module]: [Handle; 3] = [null_mut(); 3];
    let (none, mut size): (Handle, usize) = (null_mut(), 0);
    let units = units.iter().map(|&unit| CString::new(unit)).collect::<std::result::Result<Vec<_>, _>>()?;
    let loaded = if let [unit] = &units[..] {
        call!(cuModuleLoadDataEx(&raw mut module, unit.as_ptr(), 2u32, options.as_mut_ptr(), values.as_mut_ptr()))
    } else {
        call!(cuLinkCreate_v2(2u32, options.as_mut_ptr(), values.as_mut_ptr(), &raw mut linker))?;
        let add = |unit: &CString| {
            call!(cuLinkAddData_v2(
                linker,
                JIT_INPUT_PTX,
                unit.as_ptr(),
                unit.count_bytes() + 1,
                none,
                0u32,
                none,
                none
            ))
        };
        (units.iter().try_for_each(add))
            .and_then(|()| call!(cuLinkComplete(linker, &raw mut image, &raw mut size)))
            .and_then(|()| call!(cuModuleLoadData(&raw mut module, image)))
            .and(call!(cuLinkDestroy(linker)))
    };
    let log = CStr::from_bytes_until_nul(&log)?.to_string_lossy();
    loaded.map(|()| module).map_err(|error| format!("{error}: {log}").into())
}

impl Target for Card {
    fn is_real(&self) -> bool {
        true
    }

    fn launch(&self, units: &[&str], launch: &Launch) -> Result<Outcome> {
        call!(cuCtxSetCurrent(with_exposed_provenance_mut::<c_void>(self.context)))?;
        let (module, name) = (load(units)?, CString::new(&*launch.kernel)?);
        let (mut kernel, none): (Handle, Handle) = (null_mut(), null_mut());
        call!(cuModuleGetFunction(&raw mut kernel, module, name.as_ptr()))?;

        let mut addresses = vec![0u64; launch.arguments.len()];
        let mut params = Vec::new();
        for (argument, address) in launch.arguments.iter().zip(&mut addresses) {
            params.push(match argument {
                Argument::Scalar(bytes) => bytes.as_ptr(),
                Argument::Buffer(bytes) => {
                    call!(cuMemAlloc_v2(&raw mut *address, bytes.len()))?;
                    call!(cuMemcpyHtoD_v2(*address, bytes.as_ptr(), bytes.len()))?;
                    (&raw const *address).cast()
                }
            });
        }
        let ([x, y, z], [width, height, depth], shared) = (launch.grid, launch.block, launch.dynamic_shared_bytes);
        call!(cuLaunchKernel(kernel, x, y, z, width, height, depth, shared, none, params.as_ptr(), none))?;
        call!(cuCtxSynchronize())?;

        let mut arguments = Vec::new();
        for (argument, &address) in launch.arguments.iter().zip(&addresses) {
            let mut bytes = argument.bytes().to_vec();
            if address != 0 {
                call!(cuMemcpyDtoH_v2(bytes.as_mut_ptr(), address, bytes.len()))?;
                call!(cuMemFree_v2(address))?;
            }
            arguments.push(bytes);
        }
        call!(cuModuleUnload(module))?;
        Ok(Outcome { fault: None, arguments, printed: String::new() })
    }
}
