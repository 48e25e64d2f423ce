//! Builds the instructions of one function.

use std::ffi::c_char;

use llvm_sys::core::*;
use llvm_sys::prelude::*;
pub use llvm_sys::{LLVMIntPredicate as Int, LLVMRealPredicate as Real};

use super::{Label, Llvm, Opcode, Ordering, Rmw, Ty, Val};

const UNNAMED: *const c_char = c"".as_ptr();

pub struct Builder<'a> {
    pub llvm: &'a Llvm,
    raw: LLVMBuilderRef,
    function: Val,
    /// Stack slots go here. It does nothing else.
    prologue: Label,
}

impl Drop for Builder<'_> {
    fn drop(&mut self) {
        c!(LLVMDisposeBuilder(self.raw));
    }
}

macro_rules! binary {
    ($($name:ident $opcode:ident,)*) => {$(
        pub fn $name(&self, a: Val, b: Val) -> Val {
            self.binary(Opcode::$opcode, a, b)
        }
    )*};
}

impl<'a> Builder<'a> {
    pub fn new(llvm: &'a Llvm, function: Val) -> Self {
        let prologue = Label(c!(LLVMAppendBasicBlockInContext(llvm.context, function.0, UNNAMED)));
        let builder = Builder { llvm, raw: c!(LLVMCreateBuilderInContext(llvm.context)), function, prologue };
        builder.enter(prologue);
        builder.fall_into(builder.label());
        builder
    }

    pub fn label(&self) -> Label {
        Label(c!(LLVMAppendBasicBlockInContext(self.llvm.context, self.function.0, UNNAMED)))
    }

    pub fn enter(&self, label: Label) {
        c!(LLVMPositionBuilderAtEnd(self.raw, label.0));
    }

    pub fn here(&self) -> Label {
        Label(c!(LLVMGetInsertBlock(self.raw)))
    }

    /// Returns the block that jumped.
    pub fn jump(&self, to: Label) -> Label {
        c!(LLVMBuildBr(self.raw, to.0));
        self.here()
    }

    /// Jumps to `label` and goes on there. Returns the block that jumped.
    pub fn fall_into(&self, label: Label) -> Label {
        let from = self.jump(label);
        self.enter(label);
        from
    }

    pub fn branch(&self, condition: Val, yes: Label, no: Label) {
        c!(LLVMBuildCondBr(self.raw, condition.0, yes.0, no.0));
    }

    pub fn switch(&self, on: Val, cases: impl IntoIterator<Item = (u64, Label)>, otherwise: Label) {
        let switch = c!(LLVMBuildSwitch(self.raw, on.0, otherwise.0, 0));
        cases.into_iter().for_each(|(case, to)| c!(LLVMAddCase(switch, on.ty().constant(case).0, to.0)));
    }

    pub fn finish(&self, result: Option<Val>) {
        c!(result.map_or_else(|| LLVMBuildRetVoid(self.raw), |result| LLVMBuildRet(self.raw, result.0)));
    }

    pub fn unreachable(&self) {
        c!(LLVMBuildUnreachable(self.raw));
    }

    pub fn phi(&self, incoming: &[(Val, Label)]) -> Val {
        let phi = Val(c!(LLVMBuildPhi(self.raw, incoming[0].0.ty().0, UNNAMED)));
        incoming.iter().for_each(|&(value, from)| phi.receive(value, from));
        phi
    }

    binary! { add LLVMAdd, sub LLVMSub, mul LLVMMul, and LLVMAnd, or LLVMOr, xor LLVMXor, lshr LLVMLShr, }

    pub fn binary(&self, opcode: Opcode, a: Val, b: Val) -> Val {
        Val(c!(LLVMBuildBinOp(self.raw, opcode, a.0, b.0, UNNAMED)))
    }

    pub fn not(&self, a: Val) -> Val {
        Val(c!(LLVMBuildNot(self.raw, a.0, UNNAMED)))
    }

    pub fn negate_float(&self, a: Val) -> Val {
        Val(c!(LLVMBuildFNeg(self.raw, a.0, UNNAMED)))
    }

    pub fn compare(&self, predicate: Int, a: Val, b: Val) -> Val {
        Val(c!(LLVMBuildICmp(self.raw, predicate, a.0, b.0, UNNAMED)))
    }

    pub fn compare_floats(&self, predicate: Real, a: Val, b: Val) -> Val {
        Val(c!(LLVMBuildFCmp(self.raw, predicate, a.0, b.0, UNNAMED)))
    }

    pub fn select(&self, condition: Val, yes: Val, no: Val) -> Val {
        if condition.is_full() {
            return yes;
        }
        Val(c!(LLVMBuildSelect(self.raw, condition.0, yes.0, no.0, UNNAMED)))
    }

    pub fn cast(&self, opcode: Opcode, value: Val, to: Ty) -> Val {
        Val(c!(LLVMBuildCast(self.raw, opcode, value.0, to.0, UNNAMED)))
    }

    pub fn bitcast(&self, value: Val, to: Ty) -> Val {
        self.cast(Opcode::LLVMBitCast, value, to)
    }

    /// Extends or truncates integers.
    pub fn resize(&self, value: Val, bits: u32, signed: bool) -> Val {
        Val(c!(LLVMBuildIntCast2(self.raw, value.0, value.ty().of_ints(bits).0, signed.into(), UNNAMED)))
    }

    pub fn freeze(&self, value: Val) -> Val {
        Val(c!(LLVMBuildFreeze(self.raw, value.0, UNNAMED)))
    }

    /// The same integer, of which LLVM knows nothing.
    pub fn opaque(&self, value: Val) -> Val {
        let wide = self.resize(value, value.ty().bits().max(32), false);
        let (signature, operands) = (wide.ty().taking(&[wide.ty()]), c"=r,0");
        let dialect = llvm_sys::LLVMInlineAsmDialect::LLVMInlineAsmDialectATT;
        let nothing =
            c!(LLVMGetInlineAsm(signature.0, UNNAMED, 0, operands.as_ptr(), operands.count_bytes(), 0, 0, dialect, 0));
        let call = self.call(signature, Val(nothing), &[wide]);
        for attribute in ["nounwind", "willreturn", "memory=0"].map(|text| self.llvm.attribute(text)) {
            c!(LLVMAddCallSiteAttribute(call.0, llvm_sys::LLVMAttributeFunctionIndex, attribute));
        }
        self.resize(call, value.ty().bits(), false)
    }

    pub fn extract(&self, vector: Val, lane: Val) -> Val {
        Val(c!(LLVMBuildExtractElement(self.raw, vector.0, lane.0, UNNAMED)))
    }

    /// Picks `lanes` lanes from `a` followed by `b`.
    pub fn shuffle(&self, a: Val, b: Val, lanes: u32, pick: impl Fn(u32) -> u32) -> Val {
        let picks = self.llvm.int(32).vector(lanes).constants(|lane| pick(lane).into());
        Val(c!(LLVMBuildShuffleVector(self.raw, a.0, b.0, picks.0, UNNAMED)))
    }

    pub fn splat(&self, scalar: Val, lanes: u32) -> Val {
        let empty = c!(LLVMGetPoison(scalar.ty().vector(lanes).0));
        let first = c!(LLVMBuildInsertElement(self.raw, empty, scalar.0, self.llvm.int(32).zero().0, UNNAMED));
        self.shuffle(Val(first), Val(empty), lanes, |_| 0)
    }

    /// A stack slot for the whole function.
    pub fn slot(&self, ty: Ty) -> Val {
        let here = self.here();
        c!(LLVMPositionBuilderBefore(self.raw, LLVMGetBasicBlockTerminator(self.prologue.0)));
        let slot = c!(LLVMBuildAlloca(self.raw, ty.0, UNNAMED));
        c!(LLVMSetAlignment(slot, 64));
        self.enter(here);
        Val(slot)
    }

    /// The address of element `index` of an array of `ty`. A 32-bit index is signed.
    pub fn element(&self, ty: Ty, array: Val, mut index: Val) -> Val {
        Val(c!(LLVMBuildGEP2(self.raw, ty.0, array.0, &mut index.0, 1, UNNAMED)))
    }

    pub fn offset(&self, pointer: Val, bytes: i64) -> Val {
        self.element(self.llvm.int(8), pointer, self.llvm.int(64).constant(bytes as u64))
    }

    /// Vectors are taken to be aligned only as their elements are.
    pub fn load(&self, ty: Ty, from: Val) -> Val {
        let load = c!(LLVMBuildLoad2(self.raw, ty.0, from.0, UNNAMED));
        c!(LLVMSetAlignment(load, ty.bits().div_ceil(8)));
        Val(load)
    }

    /// A load from memory that never changes and is always there.
    pub fn load_fixed(&self, ty: Ty, from: Val) -> Val {
        let load = self.load(ty, from);
        self.annotate(load, "invariant.load", &[]);
        load
    }

    fn annotate(&self, inst: Val, kind: &str, operands: &[LLVMMetadataRef]) {
        let context = self.llvm.context;
        let node = c!(LLVMMDNodeInContext2(context, operands.as_ptr().cast_mut(), operands.len()));
        let kind = c!(LLVMGetMDKindIDInContext(context, kind.as_ptr().cast(), kind.len() as u32));
        c!(LLVMSetMetadata(inst.0, kind, LLVMMetadataAsValue(context, node)));
    }

    /// A branch that nearly always goes to `usual`.
    pub fn branch_expecting(&self, condition: Val, usual: Label, rare: Label) {
        let branch = Val(c!(LLVMBuildCondBr(self.raw, condition.0, usual.0, rare.0)));
        let name = c!(LLVMMDStringInContext2(self.llvm.context, c"branch_weights".as_ptr(), "branch_weights".len()));
        let [often, seldom] = [1 << 20, 1].map(|weight| c!(LLVMValueAsMetadata(self.llvm.int(32).constant(weight).0)));
        self.annotate(branch, "prof", &[name, often, seldom]);
    }

    pub fn store(&self, value: Val, to: Val) -> Val {
        let store = c!(LLVMBuildStore(self.raw, value.0, to.0));
        c!(LLVMSetAlignment(store, value.ty().bits().div_ceil(8)));
        Val(store)
    }

    /// A store of whole cache lines.
    pub fn store_past_cache(&self, value: Val, to: Val) {
        let store = self.store(value, to);
        c!(LLVMSetAlignment(store.0, 64));
        self.annotate(store, "nontemporal", &[c!(LLVMValueAsMetadata(self.llvm.int(32).constant(1).0))]);
    }

    pub fn read_modify_write(&self, op: Rmw, at: Val, operand: Val) -> Val {
        Val(c!(LLVMBuildAtomicRMW(
            self.raw,
            op,
            at.0,
            operand.0,
            Ordering::LLVMAtomicOrderingSequentiallyConsistent,
            0
        )))
    }

    /// Returns the old value.
    pub fn compare_and_swap(&self, at: Val, expected: Val, new: Val) -> Val {
        let order = Ordering::LLVMAtomicOrderingSequentiallyConsistent;
        let pair = c!(LLVMBuildAtomicCmpXchg(self.raw, at.0, expected.0, new.0, order, order, 0));
        Val(c!(LLVMBuildExtractValue(self.raw, pair, 0, UNNAMED)))
    }

    /// Orders accesses for other cores, or only keeps the compiler from moving them.
    pub fn fence(&self, compiler_only: bool) {
        c!(LLVMBuildFence(self.raw, Ordering::LLVMAtomicOrderingSequentiallyConsistent, compiler_only.into(), UNNAMED));
    }

    pub fn call(&self, signature: Ty, callee: Val, args: &[Val]) -> Val {
        Val(c!(LLVMBuildCall2(
            self.raw,
            signature.0,
            callee.0,
            args.as_ptr().cast_mut().cast(),
            args.len() as u32,
            UNNAMED
        )))
    }

    /// Calls `llvm.NAME`, overloaded on `types`.
    pub fn intrinsic(&self, name: &str, types: &[Ty], args: &[Val]) -> Val {
        let name = format!("llvm.{name}");
        let id = c!(LLVMLookupIntrinsicID(name.as_ptr().cast(), name.len()));
        assert_ne!(id, 0, "LLVM has no {name}");
        let function =
            c!(LLVMGetIntrinsicDeclaration(self.llvm.module, id, types.as_ptr().cast_mut().cast(), types.len()));
        self.call(Ty(c!(LLVMGlobalGetValueType(function))), Val(function), args)
    }

    /// Calls an intrinsic that is overloaded on its first argument's type.
    pub fn builtin(&self, name: &str, args: &[Val]) -> Val {
        self.intrinsic(name, &[args[0].ty()], args)
    }
}
