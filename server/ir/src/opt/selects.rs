//! Turns short branches into selections. Parting a vector and joining it again costs more than a few operations do.

use super::cfg::Cfg;
use crate::{BlockId, Edge, Function, Op, Pure, Round, Terminator};

/// The most instructions that are run for lanes that would have skipped them.
const MOST_WASTED: usize = 8;

fn is_cheap(op: Op) -> bool {
    use Pure::*;
    match op {
        Op::Pure(Div(_) | Rem(_) | FDiv(_) | FSqrt(_) | FConvert(_)) => false,
        Op::Pure(FAdd(round) | FSub(round) | FMul(round) | Fma(round) | IntToFloat(_, round)) => {
            round == Round::Nearest
        }
        op => matches!(op, Op::Pure(_)),
    }
}

/// `f` is in SSA form.
pub fn flatten(f: &mut Function) {
    let cfg = Cfg::new(f);
    for &id in cfg.order.iter().rev() {
        let Terminator::Branch(condition, edges) = f[id].end.clone() else { continue };
        // The block that one side runs on the way, if it is such a one, and the edge that it then takes.
        let side = |edge: &Edge| match &f[edge.to].end {
            Terminator::Jump(onward)
                if cfg.preds[edge.to.index()].len() == 1
                    && edge.args.is_empty()
                    && f[edge.to].insts.iter().all(|inst| is_cheap(inst.op)) =>
            {
                (Some(edge.to), onward.clone())
            }
            _ => (None, edge.clone()),
        };
        let [(first, yes), (second, no)] = [side(&edges[0]), side(&edges[1])];
        let arms: Vec<BlockId> = first.into_iter().chain(second).collect();
        if yes.to != no.to || arms.iter().map(|&arm| f[arm].insts.len()).sum::<usize>() > MOST_WASTED {
            continue;
        }
        for arm in arms {
            let insts = std::mem::take(&mut f[arm]).insts;
            f[id].insts.extend(insts);
        }
        let mut b = f.append(id);
        let choose = |(&yes, &no)| b.value(Op::Pure(Pure::Select), b.ty(yes), &[condition, yes, no]);
        let args = yes.args.iter().zip(&no.args).map(choose).collect();
        f[id].end = Terminator::Jump(Edge { to: yes.to, args });
    }
}
