//! Liveness, in register form or SSA.

use super::cfg::Cfg;
use crate::{BlockId, Function, Value};

pub struct Liveness {
    /// By block, in ascending order: the values that it needs from before, which its parameters are not.
    /// The entry block's constants are left out. They are many, and each would be live almost everywhere.
    pub live_in: Vec<Vec<Value>>,
    /// By value: the blocks that assign it.
    pub assigned_in: Vec<Vec<BlockId>>,
}

impl Liveness {
    pub fn new(f: &Function, cfg: &Cfg) -> Liveness {
        let mut assigned_in = vec![Vec::new(); f.types.len()];
        let mut needed_in = vec![Vec::new(); f.types.len()];
        for &id in &cfg.order {
            let mut step = |uses: &mut dyn Iterator<Item = Value>, defs: &[Value]| {
                for value in uses.map(Value::index) {
                    if assigned_in[value].last() != Some(&id) && needed_in[value].last() != Some(&id) {
                        needed_in[value].push(id);
                    }
                }
                for value in defs {
                    if assigned_in[value.index()].last() != Some(&id) {
                        assigned_in[value.index()].push(id);
                    }
                }
            };
            step(&mut std::iter::empty(), &f[id].params);
            f[id].insts.iter().for_each(|inst| step(&mut inst.args.iter().copied(), &inst.results));
            step(&mut f[id].end.uses(), &[]);
        }

        for constant in
            f[Function::ENTRY].insts.iter().filter(|inst| inst.is_leaf()).map(|inst| inst.results[0].index())
        {
            if assigned_in[constant].len() == 1 && needed_in[constant].first() != Some(&Function::ENTRY) {
                needed_in[constant].clear();
            }
        }

        // Walking back from each use costs no more than the answer's size.
        let mut live_in = vec![Vec::new(); f.blocks.len()];
        let mut assigns = vec![None; f.blocks.len()];
        for (value, mut search) in (0..).map(Value).zip(needed_in) {
            assigned_in[value.index()].iter().for_each(|block| assigns[block.index()] = Some(value));
            while let Some(block) = search.pop() {
                if live_in[block.index()].last() != Some(&value) {
                    live_in[block.index()].push(value);
                    search.extend(cfg.preds[block.index()].iter().filter(|pred| assigns[pred.index()] != Some(value)));
                }
            }
        }
        Liveness { live_in, assigned_in }
    }

    pub fn is_live_in(&self, value: Value, block: BlockId) -> bool {
        self.live_in[block.index()].binary_search(&value).is_ok()
    }
}
