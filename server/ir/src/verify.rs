//! Checks the arity and the types of every operation and edge, in register form or in SSA.

use smallvec::SmallVec;

use crate::Type::{B1, B8, B16, B32, B64};
use crate::{AtomicOp, Barrier, Block, Collective, Function, Module, Op, Pure, Service, Space, Special};
use crate::{Terminator, Type, Value};

/// Malformed IR, which is the fault of whatever built it.
#[derive(Debug, thiserror::Error)]
#[error("malformed IR in {function}: {what}")]
pub struct VerifyError {
    pub function: String,
    pub what: String,
}

type Types = SmallVec<[Type; 8]>;

/// Checks `function`, which need not be one of `module`'s own but refers to its functions and variables.
pub fn verify(module: &Module, function: &Function) -> Result<(), VerifyError> {
    let fail = |what| Err(VerifyError { function: function.name.clone(), what });
    if function.blocks.is_empty() != function.unsupported.is_some() {
        return fail("a function has either blocks or a reason for having none".into());
    }
    for id in function.block_ids() {
        for inst in &function[id].insts {
            let signature = types(function, &inst.args).zip(types(function, &inst.results));
            if !signature.is_some_and(|(args, results)| op_fits(module, inst.op, &args, &results)) {
                let args = types(function, &inst.args).unwrap_or_default();
                return fail(format!("{id}: `{}` with arguments {args:?}", function.show(inst)));
            }
        }
        if end_fits(function, &function[id]) != Some(true) {
            return fail(format!("{id}: `{}`", function[id].end));
        }
    }
    Ok(())
}

fn types(function: &Function, values: &[Value]) -> Option<Types> {
    values.iter().map(|value| function.types.get(value.index()).copied()).collect()
}

fn end_fits(function: &Function, block: &Block) -> Option<bool> {
    types(function, &block.params)?;
    for edge in block.end.edges() {
        let params = &function.blocks.get(edge.to.index())?.params;
        if edge.to == Function::ENTRY || types(function, &edge.args)? != types(function, params)? {
            return Some(false);
        }
    }
    Some(match &block.end {
        Terminator::Branch(condition, _) => *function.types.get(condition.index())? == B1,
        Terminator::Return(values) => types(function, values)?[..] == function.returns,
        Terminator::Jump(_) | Terminator::Exit => true,
    })
}

/// The type of an address in `space`.
pub fn address_type(space: Space) -> Type {
    if matches!(space, Space::Global | Space::Generic) { B64 } else { B32 }
}

/// The types of the arguments and of the results of `service`.
pub fn service_signature(service: Service) -> (&'static [Type], &'static [Type]) {
    match service {
        Service::Printf => (&[B64, B64], &[B32]),
        Service::AssertFail => (&[B64, B64, B32, B64, B64], &[]),
        Service::Malloc => (&[B64], &[B64]),
        Service::Free => (&[B64], &[]),
    }
}

impl Function {
    /// Whether it has a body that takes and returns just these types.
    pub fn has_signature(&self, args: &[Type], results: &[Type]) -> bool {
        let params = self.blocks.first().and_then(|entry| types(self, &entry.params));
        params.is_some_and(|params| params[..] == *args) && self.returns == results
    }
}

fn op_fits(module: &Module, op: Op, args: &[Type], results: &[Type]) -> bool {
    let is = |wanted: &[Type], given: &[Type]| args == wanted && results == given;
    let windowed = |space| address_type(space) == B32;
    let vector = |data: &[Type]| matches!(data.len(), 1 | 2 | 4) && data.iter().all(|&ty| ty == data[0] && ty != B1);
    match op {
        Op::Internal(_) | Op::Observe(..) => false,
        Op::Const(value) => args.is_empty() && matches!(results, [ty] if value & !ty.mask() == 0),
        Op::Pure(op) => matches!(results, &[result] if pure_fits(op, args, result)),
        Op::Special(Special::GridId | Special::GridWorkspace) | Op::Timer | Op::Clock => is(&[], &[B64]),
        Op::Special(Special::Thread(3..) | Special::BlockSize(3..) | Special::Block(3..) | Special::GridSize(3..)) => {
            false
        }
        Op::Special(_) | Op::FrameAddress => is(&[], &[B32]),
        Op::VariableAddress(index) => is(&[], &[B64]) && (index as usize) < module.variables.len(),
        Op::SharedAddress(index) => is(&[], &[B32]) && (index as usize) < module.shared.len(),
        Op::ToGeneric(space) => windowed(space) && is(&[B32], &[B64]),
        Op::FromGeneric(space) => windowed(space) && is(&[B64], &[B32]),
        Op::Load(space, _) => args == [address_type(space)] && vector(results),
        Op::Store(space, _) => args.first() == Some(&address_type(space)) && vector(&args[1..]) && results.is_empty(),
        Op::Atomic(space, AtomicOp::CompareSwap) => {
            [B16, B32, B64].iter().any(|&ty| is(&[address_type(space), ty, ty], &[ty]))
        }
        Op::Atomic(space, _) => [B32, B64].iter().any(|&ty| is(&[address_type(space), ty], &[ty])),
        Op::Fence | Op::Sleep | Op::Trap | Op::Mark(_) => is(&[], &[]),
        Op::Barrier(Barrier::Count) => is(&[B32, B32, B1], &[B32]),
        Op::Barrier(_) => is(&[B32, B32], &[]),
        Op::WarpSync => is(&[B32], &[]),
        Op::Ballot => is(&[B1], &[B32]),
        Op::Collective(Collective::Match) if is(&[B64, B32], &[B32]) => true,
        Op::Shuffle | Op::Collective(_) => is(&[B32, B32], &[B32]),
        Op::Call(callee) => (module.functions.get(callee.index()))
            .is_some_and(|callee| callee.unsupported.is_some() || callee.has_signature(args, results)),
        Op::CallIndirect => args.first() == Some(&B64),
        Op::Service(service) => service_signature(service) == (args, results),
    }
}

fn pure_fits(op: Pure, args: &[Type], result: Type) -> bool {
    const INTEGERS: &[Type] = &[B8, B16, B32, B64];
    const FLOATS: &[Type] = &[B32, B64];
    const FORMATS: &[Type] = &[B16, B32, B64];
    let Some(&operand) = args.last() else { return false };
    let takes = |count, allowed: &[Type]| {
        args.len() == count && args.iter().all(|&ty| ty == operand) && allowed.contains(&operand)
    };
    let maps = |count, allowed| takes(count, allowed) && result == operand;
    use Pure::*;
    match op {
        Copy => args == [result],
        Select => args == [B1, result, result],
        And | Or | Xor => args == [result, result],
        Add | Sub | Mul | MulHi(_) | Div(_) | Rem(_) | Min(_) | Max(_) | Shl | Shr(_) => maps(2, INTEGERS),
        CountOnes | LeadingZeros | ReverseBits => maps(1, INTEGERS),
        Compare(_) => takes(2, INTEGERS) && result == B1,
        Truncate => args.len() == 1 && result < operand,
        Extend(_) => args.len() == 1 && result > operand,
        FAdd(_) | FSub(_) | FMul(_) | FDiv(_) | FMin | FMax => maps(2, FLOATS),
        Fma(_) => maps(3, FLOATS),
        FSqrt(_) | FNeg | FAbs | FRound(_) => maps(1, FLOATS),
        FCompare(_) => takes(2, FLOATS) && result == B1,
        FConvert(_) => takes(1, FORMATS) && FORMATS.contains(&result) && result != operand,
        FloatToInt(_) | IntToFloat(..) => takes(1, FLOATS) && FLOATS.contains(&result),
    }
}
