//! The special registers.

use simgpu_ir::Type::{B32, B64};
use simgpu_ir::{Op, Special};

use super::builder::{Builder, Expr};
use crate::error::{Result, unsupported};

/// `%nwarpid`: no card holds more warps on a multiprocessor.
const WARP_SLOTS: u64 = 64;

/// `None` if there is no such register.
pub fn read<'b>(builder: &'b Builder, name: &str, part: Option<&str>) -> Result<Option<Expr<'b>>> {
    if !name.starts_with('%') {
        return Ok(None);
    }
    let word = |register| builder.op(Op::Special(register), &[], B32);
    let wide = |op| builder.op(op, &[], B64);
    let constant = |value| builder.constant(B32, value);
    let own_bit = || constant(1) << word(Special::Lane);
    let numbered = |stem, count| name.strip_prefix(stem).and_then(|n| n.parse::<u32>().ok()).is_some_and(|n| n < count);

    if name.contains("cluster") || name.contains("_smem_offset") || name == "%current_graph_exec" {
        return Err(unsupported(format!("`{name}` needs a later GPU than any that is simulated")));
    }
    if let Some(part) = part {
        let register = match name {
            "%tid" => Special::Thread,
            "%ntid" => Special::BlockSize,
            "%ctaid" => Special::Block,
            "%nctaid" => Special::GridSize,
            _ => return Ok(None),
        };
        return Ok(match part {
            ".x" => Some(word(register(0))),
            ".y" => Some(word(register(1))),
            ".z" => Some(word(register(2))),
            ".w" => Some(constant(0)),
            _ => None,
        });
    }
    Ok(Some(match name {
        "%laneid" => word(Special::Lane),
        "%warpid" => word(Special::Warp),
        "%nwarpid" => constant(WARP_SLOTS),
        "%smid" => word(Special::Multiprocessor),
        "%nsmid" => word(Special::Multiprocessors),
        "%gridid" => wide(Op::Special(Special::GridId)),
        "%lanemask_eq" => own_bit(),
        "%lanemask_lt" => own_bit() - 1,
        "%lanemask_le" => (own_bit() << 1) - 1,
        "%lanemask_ge" => -own_bit(),
        "%lanemask_gt" => -(own_bit() << 1),
        "%clock" => wide(Op::Clock).to(B32),
        "%clock_hi" => wide(Op::Clock).piece(32, B32),
        "%clock64" => wide(Op::Clock),
        "%globaltimer" => wide(Op::Timer),
        "%globaltimer_lo" => wide(Op::Timer).to(B32),
        "%globaltimer_hi" => wide(Op::Timer).piece(32, B32),
        "%total_smem_size" | "%aggr_smem_size" => word(Special::SharedBytes),
        "%dynamic_smem_size" => word(Special::DynamicSharedBytes),
        "%envreg1" => wide(Op::Special(Special::GridWorkspace)).piece(32, B32),
        "%envreg2" => wide(Op::Special(Special::GridWorkspace)).to(B32),
        // The driver sets no other environment register, and no performance counter is running.
        _ if numbered("%envreg", 32) || numbered("%pm", 8) => constant(0),
        _ if name.starts_with("%pm") && name.ends_with("_64") => constant(0),
        _ => return Ok(None),
    }))
}
