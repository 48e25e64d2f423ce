//! A compact text form of functions, for people to read.

use std::fmt::{Display, Formatter, Result};

use crate::{BlockId, Edge, Function, Inst, Op, Terminator, Value};

impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "v{}", self.0)
    }
}

impl Display for BlockId {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "b{}", self.0)
    }
}

impl Display for Op {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Op::Const(value @ ..1024) => write!(f, "{value}"),
            Op::Const(value) => write!(f, "{value:#x}"),
            Op::Pure(op) => write!(f, "{op:?}"),
            Op::Special(register) => write!(f, "%{register:?}"),
            Op::Call(callee) => write!(f, "Call(f{})", callee.0),
            other => write!(f, "{other:?}"),
        }
    }
}

fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl Display for Edge {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        if self.args.is_empty() { write!(f, "{}", self.to) } else { write!(f, "{}({})", self.to, list(&self.args)) }
    }
}

impl Display for Terminator {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Terminator::Jump(edge) => write!(f, "jump {edge}"),
            Terminator::Branch(condition, [then, otherwise]) => write!(f, "branch {condition} ? {then} : {otherwise}"),
            Terminator::Return(values) if values.is_empty() => write!(f, "return"),
            Terminator::Return(values) => write!(f, "return {}", list(values)),
            Terminator::Exit => write!(f, "exit"),
        }
    }
}

impl Function {
    /// Values with their widths. It tolerates undeclared ones, since broken functions are what gets printed.
    fn typed(&self, values: &[Value]) -> String {
        let width = |value: &Value| self.types.get(value.index()).map_or(0, |ty| ty.bits());
        list(values.iter().map(|value| format!("{value}:{}", width(value))))
    }

    /// One instruction of this function, as text.
    pub fn show(&self, inst: &Inst) -> String {
        let assigned = if inst.results.is_empty() { String::new() } else { self.typed(&inst.results) + " = " };
        format!("{assigned}{} {}", inst.op, list(&inst.args)).trim_end().to_owned()
    }
}

impl Display for Function {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let returns = list(self.returns.iter().map(|ty| ty.bits()));
        writeln!(f, "function {} -> ({returns}), frame {}", self.name, self.frame_bytes)?;
        if let Some(why) = &self.unsupported {
            writeln!(f, "  unsupported: {why}")?;
        }
        for id in self.block_ids() {
            writeln!(f, "{id}({}):", self.typed(&self[id].params))?;
            for inst in &self[id].insts {
                writeln!(f, "  {}", self.show(inst))?;
            }
            writeln!(f, "  {}", self[id].end)?;
        }
        Ok(())
    }
}
