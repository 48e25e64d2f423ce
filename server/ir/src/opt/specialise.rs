//! Replaces what is known of a kernel before its launch by constants.

use simgpu_abi::{Layout, WARP};

use super::edit::Builder;
use crate::{Function, Internal, Op, Order, Pure, SharedLayout, Sign, Space, Special, Terminator, Type, Value};

/// Writes thread indices in terms of the lane's position, and fixes the block's size and its shared variables.
pub fn to_block(f: &mut Function, layout: &Layout, shared: &SharedLayout) {
    f.rewrite(|b, inst| {
        let value = match inst.op {
            Op::SharedAddress(index) => b.constant(Type::B32, shared.offsets[index as usize].into()),
            Op::Special(Special::BlockSize(axis)) => b.constant(Type::B32, layout.block[axis as usize].into()),
            Op::Special(Special::Thread(axis)) => {
                let sizes = [layout.padded_width, layout.block[1], layout.block[2]];
                digit(b, sizes[..axis as usize].iter().product(), sizes[axis as usize])
            }
            Op::Special(Special::Lane) => digit(b, 1, WARP),
            Op::Special(Special::Warp) => digit(b, WARP, 1 << 16),
            _ => return b.insts.push(inst),
        };
        b.copy(value, inst.results[0]);
    });
}

/// `position / unit % base`
pub fn digit(b: &mut Builder, unit: u32, base: u32) -> Value {
    let position = b.value(Op::Internal(Internal::Position), Type::B32, &[]);
    let units = b.with(Pure::Div(Sign::Unsigned), position, unit);
    b.with(Pure::Rem(Sign::Unsigned), units, base)
}

/// A kernel's frame is the first, and it has no caller to return to.
pub fn to_kernel(f: &mut Function) {
    for block in &mut f.blocks {
        block.insts.iter_mut().filter(|inst| inst.op == Op::FrameAddress).for_each(|inst| inst.op = Op::Const(0));
        if matches!(block.end, Terminator::Return(_)) {
            block.end = Terminator::Exit;
        }
    }
}

/// Makes loads of parameters pure where they are sure to succeed. `f` is in SSA form.
pub fn to_arguments(f: &mut Function, param_bytes: u32) {
    let constants = f.constants();
    f.rewrite(|b, inst| {
        if let Op::Load(Space::Param, Order::Plain | Order::ReadOnly) = inst.op
            && let Some(offset) = constants[inst.args[0].index()]
            && let size = u64::from(b.ty(inst.results[0]).bytes())
            && let whole = size * inst.results.len() as u64
            && offset % whole == 0
            && offset + whole <= param_bytes.into()
        {
            for (i, &result) in (0..).zip(&inst.results) {
                b.emit(Op::Internal(Internal::Argument((offset + i * size) as u32)), &[], &[result]);
            }
        } else {
            b.insts.push(inst);
        }
    });
}
