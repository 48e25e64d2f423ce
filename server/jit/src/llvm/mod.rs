//! The little of LLVM's C interface that the generator uses. Scalars and vectors go through the same calls.
//!
//! Handles carry no lifetime. Each belongs to the one [`Llvm`] of a compilation, and none outlives it.

#![allow(unsafe_code)]

/// Calls LLVM.
macro_rules! c {
    ($call:expr) => {
        // SAFETY: every handle comes from the live context of this thread's compilation, and every pointer passed
        // with a length is that of a slice or string that outlives the call. The verifier checks what was built.
        unsafe { $call }
    };
}

mod builder;
mod machine;

use std::ffi::CString;

pub use builder::{Builder, Int, Real};
use llvm_sys::core::*;
use llvm_sys::prelude::*;
pub use llvm_sys::{LLVMAtomicOrdering as Ordering, LLVMAtomicRMWBinOp as Rmw, LLVMOpcode as Opcode};
use llvm_sys::{LLVMAttributeFunctionIndex, LLVMLinkage, LLVMTypeKind};
pub use machine::Machine;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Val(LLVMValueRef);

#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub struct Ty(LLVMTypeRef);

#[derive(Clone, Copy, PartialEq)]
pub struct Label(LLVMBasicBlockRef);

/// A context with its one module.
pub struct Llvm {
    context: LLVMContextRef,
    module: LLVMModuleRef,
}

impl Llvm {
    pub fn new() -> Llvm {
        let context = c!(LLVMContextCreate());
        Llvm { context, module: c!(LLVMModuleCreateWithNameInContext(c"kernel".as_ptr(), context)) }
    }

    pub fn int(&self, bits: u32) -> Ty {
        Ty(c!(LLVMIntTypeInContext(self.context, bits)))
    }

    pub fn pointer(&self) -> Ty {
        Ty(c!(LLVMPointerTypeInContext(self.context, 0)))
    }

    pub fn void(&self) -> Ty {
        Ty(c!(LLVMVoidTypeInContext(self.context)))
    }

    pub fn function(&self, name: &str, signature: Ty, exported: bool) -> Val {
        let name = CString::new(name).expect("the generator's names have no NUL");
        let function = c!(LLVMAddFunction(self.module, name.as_ptr(), signature.0));
        if !exported {
            c!(LLVMSetLinkage(function, LLVMLinkage::LLVMInternalLinkage));
        }
        Val(function)
    }

    /// A read-only table of scalar constants.
    pub fn table(&self, values: &[Val]) -> Val {
        let array = c!(LLVMConstArray2(values[0].ty().0, values.as_ptr().cast_mut().cast(), values.len() as u64));
        let global = c!(LLVMAddGlobal(self.module, LLVMTypeOf(array), c"table".as_ptr()));
        c!(LLVMSetInitializer(global, array));
        c!(LLVMSetGlobalConstant(global, 1));
        c!(LLVMSetLinkage(global, LLVMLinkage::LLVMPrivateLinkage));
        Val(global)
    }

    /// One of LLVM's own attributes, such as `nounwind`, or else a string attribute, such as `target-cpu=znver5`.
    fn attribute(&self, text: &str) -> LLVMAttributeRef {
        let (key, value) = text.split_once('=').unwrap_or((text, ""));
        let (name, setting) = (key.as_ptr().cast(), value.as_ptr().cast());
        match c!(LLVMGetEnumAttributeKindForName(name, key.len())) {
            0 => c!(LLVMCreateStringAttribute(self.context, name, key.len() as u32, setting, value.len() as u32)),
            kind => c!(LLVMCreateEnumAttribute(self.context, kind, value.parse().unwrap_or(0))),
        }
    }

    /// Marks a function, or the parameter of that index.
    pub fn mark(&self, function: Val, param: Option<u32>, attribute: &str) {
        let index = param.map_or(LLVMAttributeFunctionIndex, |param| param + 1);
        c!(LLVMAddAttributeAtIndex(function.0, index, self.attribute(attribute)));
    }

    pub fn text(&self) -> String {
        take_message(c!(LLVMPrintModuleToString(self.module)))
    }
}

impl Drop for Llvm {
    fn drop(&mut self) {
        c!(LLVMContextDispose(self.context));
    }
}

fn take_message(message: *mut std::ffi::c_char) -> String {
    if message.is_null() {
        return String::new();
    }
    let text = c!(std::ffi::CStr::from_ptr(message)).to_string_lossy().into_owned();
    c!(LLVMDisposeMessage(message));
    text
}

impl Ty {
    /// `None` for a scalar.
    pub fn lanes(self) -> Option<u32> {
        (c!(LLVMGetTypeKind(self.0)) == LLVMTypeKind::LLVMVectorTypeKind).then(|| c!(LLVMGetVectorSize(self.0)))
    }

    pub fn element(self) -> Ty {
        if self.lanes().is_some() { Ty(c!(LLVMGetElementType(self.0))) } else { self }
    }

    /// The width of one element.
    pub fn bits(self) -> u32 {
        match c!(LLVMGetTypeKind(self.element().0)) {
            LLVMTypeKind::LLVMIntegerTypeKind => c!(LLVMGetIntTypeWidth(self.element().0)),
            LLVMTypeKind::LLVMHalfTypeKind => 16,
            LLVMTypeKind::LLVMFloatTypeKind => 32,
            _ => 64,
        }
    }

    pub fn vector(self, lanes: u32) -> Ty {
        Ty(c!(LLVMVectorType(self.element().0, lanes)))
    }

    pub fn array(self, count: u32) -> Ty {
        Ty(c!(LLVMArrayType2(self.0, count.into())))
    }

    /// A scalar or a vector, like this type, of `element`.
    pub fn of(self, element: Ty) -> Ty {
        self.lanes().map_or(element, |lanes| element.vector(lanes))
    }

    pub fn of_ints(self, bits: u32) -> Ty {
        self.of(Ty(c!(LLVMIntTypeInContext(LLVMGetTypeContext(self.0), bits))))
    }

    pub fn of_floats(self, bits: u32) -> Ty {
        let context = c!(LLVMGetTypeContext(self.0));
        self.of(Ty(match bits {
            16 => c!(LLVMHalfTypeInContext(context)),
            32 => c!(LLVMFloatTypeInContext(context)),
            _ => c!(LLVMDoubleTypeInContext(context)),
        }))
    }

    /// The type of a function that returns this.
    pub fn taking(self, params: &[Ty]) -> Ty {
        Ty(c!(LLVMFunctionType(self.0, params.as_ptr().cast_mut().cast(), params.len() as u32, 0)))
    }

    pub fn zero(self) -> Val {
        Val(c!(LLVMConstNull(self.0)))
    }

    /// An integer constant, in every lane.
    pub fn constant(self, bits: u64) -> Val {
        self.constants(|_| bits)
    }

    /// An integer constant for each lane.
    pub fn constants(self, bits: impl Fn(u32) -> u64) -> Val {
        let one = |lane| c!(LLVMConstInt(self.element().0, bits(lane) & u64::MAX >> (64 - self.bits()), 0));
        Val(self.lanes().map_or_else(
            || one(0),
            |lanes| c!(LLVMConstVector((0..lanes).map(one).collect::<Vec<_>>().as_mut_ptr(), lanes)),
        ))
    }
}

impl Val {
    pub fn ty(self) -> Ty {
        Ty(c!(LLVMTypeOf(self.0)))
    }

    pub fn is_constant(self) -> bool {
        c!(LLVMIsConstant(self.0)) != 0
    }

    /// Whether it is the constant with every bit set.
    pub fn is_full(self) -> bool {
        self.0 == c!(LLVMConstAllOnes(self.ty().0))
    }

    /// The constant in every lane of this vector, if it is such a one.
    pub fn splat_of(self) -> Option<Val> {
        let lane =
            |i| self.is_constant().then(|| c!(LLVMGetAggregateElement(self.0, i))).filter(|lane| !lane.is_null());
        let (lanes, first) = (self.ty().lanes()?, lane(0)?);
        (1..lanes).all(|i| lane(i) == Some(first)).then_some(Val(first))
    }

    /// The bits of a scalar integer constant.
    pub fn number(self) -> Option<u64> {
        (!c!(LLVMIsAConstantInt(self.0)).is_null()).then(|| c!(LLVMConstIntGetZExtValue(self.0)))
    }

    pub fn param(self, index: u32) -> Val {
        Val(c!(LLVMGetParam(self.0, index)))
    }

    /// Adds an incoming value to a phi.
    pub fn receive(self, mut value: Val, mut from: Label) {
        c!(LLVMAddIncoming(self.0, &mut value.0, &mut from.0, 1));
    }

    /// Makes a load or a store volatile.
    pub fn volatile(self) -> Val {
        c!(LLVMSetVolatile(self.0, 1));
        self
    }
}
