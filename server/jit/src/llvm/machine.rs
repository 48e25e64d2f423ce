//! The target CPU: optimises a module for it, and makes an object file.

use std::arch::is_x86_feature_detected as has;
use std::ffi::{CStr, CString};
use std::ptr::null_mut;

use llvm_sys::analysis::{LLVMVerifierFailureAction, LLVMVerifyModule};
use llvm_sys::core::*;
use llvm_sys::error::{LLVMDisposeErrorMessage, LLVMGetErrorMessage};
use llvm_sys::target::*;
use llvm_sys::target_machine::*;
use llvm_sys::transforms::pass_builder::*;
use simgpu_abi::Isa;

use super::{Llvm, take_message};
use crate::Error;

const TRIPLE: &CStr = c"x86_64-unknown-linux-gnu";

pub struct Machine {
    raw: LLVMTargetMachineRef,
    /// Every function needs these, or LLVM falls back to SSE.
    pub attributes: Vec<String>,
    pub avx512: bool,
}

impl Machine {
    pub fn has_avx512(isa: Isa) -> bool {
        isa == Isa::Native && has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl")
    }

    pub fn new(isa: Isa, quick: bool) -> Result<Machine, Error> {
        static START: std::sync::Once = std::sync::Once::new();
        START.call_once(|| {
            c!(LLVMInitializeX86TargetInfo());
            c!(LLVMInitializeX86Target());
            c!(LLVMInitializeX86TargetMC());
            c!(LLVMInitializeX86AsmPrinter());
            // Keeps the calls to the helper out of the loops that they belong to.
            let mut options = vec![c"simgpu", c"-force-loop-cold-block"];
            if !Machine::has_avx512(Isa::Native) {
                // To save registers the usual scheduler runs a vector's four parts one after another, each a slow chain.
                options.extend([c"-pre-RA-sched=list-ilp", c"-enable-misched=false"]);
            }
            let options: Vec<_> = options.into_iter().map(CStr::as_ptr).collect();
            c!(llvm_sys::support::LLVMParseCommandLineOptions(options.len() as i32, options.as_ptr(), c"".as_ptr()));
        });
        if !(has!("avx2") && has!("fma") && has!("f16c") && has!("bmi2")) {
            return Err(Error::Unsupported("simgpu needs an x86-64 CPU with AVX2, FMA, F16C and BMI2".into()));
        }
        let (cpu, features) = match isa {
            Isa::Native => (take_message(c!(LLVMGetHostCPUName())), take_message(c!(LLVMGetHostCPUFeatures())) + ","),
            Isa::Avx2 => ("x86-64-v3".into(), String::new()),
        };
        // A slow gather still beats the branch per lane that LLVM would put in its place.
        let features = features + "+fast-gather";
        let attributes = vec![
            format!("target-cpu={cpu}"),
            format!("target-features={features}"),
            "prefer-vector-width=512".into(),
            "min-legal-vector-width=512".into(),
            "probe-stack=inline-asm".into(),
            // There is no C library to call.
            "no-builtins".into(),
            "nounwind".into(),
        ];

        let (mut target, mut message) = (null_mut(), null_mut());
        if c!(LLVMGetTargetFromTriple(TRIPLE.as_ptr(), &mut target, &mut message)) != 0 {
            return Err(Error::Internal(take_message(message)));
        }
        let [cpu, features] = [cpu, features].map(|text| CString::new(text).expect("it came from a C string"));
        let level = if quick {
            LLVMCodeGenOptLevel::LLVMCodeGenLevelNone
        } else {
            LLVMCodeGenOptLevel::LLVMCodeGenLevelDefault
        };
        let (pic, small) = (LLVMRelocMode::LLVMRelocPIC, LLVMCodeModel::LLVMCodeModelSmall);
        let raw =
            c!(LLVMCreateTargetMachine(target, TRIPLE.as_ptr(), cpu.as_ptr(), features.as_ptr(), level, pic, small));
        Ok(Machine { raw, attributes, avx512: Machine::has_avx512(isa) })
    }

    /// Verifies the module, and runs `passes` on it.
    pub fn optimise(&self, llvm: &Llvm, passes: &CStr) -> Result<(), Error> {
        let layout = c!(LLVMCreateTargetDataLayout(self.raw));
        c!(LLVMSetModuleDataLayout(llvm.module, layout));
        c!(LLVMDisposeTargetData(layout));
        c!(LLVMSetTarget(llvm.module, TRIPLE.as_ptr()));

        let mut message = null_mut();
        let broken = c!(LLVMVerifyModule(llvm.module, LLVMVerifierFailureAction::LLVMReturnStatusAction, &mut message));
        let message = take_message(message);
        if broken != 0 {
            return Err(Error::Internal(message));
        }

        let options = c!(LLVMCreatePassBuilderOptions());
        let error = c!(LLVMRunPasses(llvm.module, passes.as_ptr(), self.raw, options));
        c!(LLVMDisposePassBuilderOptions(options));
        if error.is_null() {
            return Ok(());
        }
        let message = c!(LLVMGetErrorMessage(error));
        let text = c!(CStr::from_ptr(message)).to_string_lossy().into_owned();
        c!(LLVMDisposeErrorMessage(message));
        Err(Error::Internal(text))
    }

    pub fn object(&self, llvm: &Llvm) -> Result<Vec<u8>, Error> {
        let (mut message, mut buffer) = (null_mut(), null_mut());
        let kind = LLVMCodeGenFileType::LLVMObjectFile;
        if c!(LLVMTargetMachineEmitToMemoryBuffer(self.raw, llvm.module, kind, &mut message, &mut buffer)) != 0 {
            return Err(Error::Internal(take_message(message)));
        }
        let bytes =
            c!(std::slice::from_raw_parts(LLVMGetBufferStart(buffer).cast(), LLVMGetBufferSize(buffer))).to_vec();
        c!(LLVMDisposeMemoryBuffer(buffer));
        Ok(bytes)
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        c!(LLVMDisposeTargetMachine(self.raw));
    }
}
