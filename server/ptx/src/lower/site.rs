//! One instruction as it is lowered: its guard, its modifiers and the registers that it writes.

use std::cell::{Cell, RefCell};

use simgpu_ir::{Op, Pure, Round, Space};
use smallvec::SmallVec;

use super::body::Body;
use super::builder::{Builder, Expr};
use crate::ast::{Instruction, Operand};
use crate::class::classify;
use crate::error::{Problem, Result, invalid, unsupported};
use crate::opcodes::Lowering;
use crate::types::{PRED, Ty};

pub struct Site<'s, 'b> {
    pub body: &'s Body<'b>,
    pub builder: &'b Builder,
    pub name: &'b str,
    pub operands: &'b [Operand<'b>],
    instruction: &'b Instruction<'b>,
    /// A bit for each modifier that has been understood.
    taken: Cell<u32>,
    /// Registers and their new values. They are assigned last, since a destination may also be a source.
    writes: RefCell<SmallVec<[(Expr<'b>, Expr<'b>); 4]>>,
}

impl<'s, 'b> Site<'s, 'b> {
    pub(super) fn lower(body: &'s Body<'b>, instruction: &'b Instruction<'b>) -> Result<()> {
        let Instruction { name, ref operands, opcode, .. } = *instruction;
        let (builder, (taken, writes)) = (body.builder, Default::default());
        let site = Site { body, builder, name, operands, instruction, taken, writes };
        let Some(opcode) = opcode else { return Err(site.refuse("is not an instruction that simgpu knows")) };
        if !opcode.operands.contains(&operands.len()) {
            return Err(invalid(format!("`{name}` cannot have {} operands", operands.len())));
        }
        let mark = || body.marks.then(|| site.effect(Op::Mark(classify(instruction, opcode.group)), &[]));
        match opcode.lowering {
            Lowering::Refused(why) => return Err(site.refuse(why)),
            Lowering::Branch(lower) => {
                mark();
                lower(&site)?;
            }
            // Under a branch, a probe can tell which lanes the guard lets through.
            Lowering::Pure(lower) if !body.marks => {
                lower(&site)?;
                site.commit(site.guard()?);
            }
            Lowering::Pure(lower) | Lowering::Effect(lower) => {
                let run = || {
                    mark();
                    lower(&site).map(|()| site.commit(None))
                };
                site.guard()?.map_or_else(run, |guard| builder.when(guard, run))?;
            }
        }
        match site.untaken().next() {
            Some((_, modifier)) => Err(site.refuse(&format!("is not supported with `{modifier}`"))),
            None => Ok(()),
        }
    }

    pub fn guard(&self) -> Result<Option<Expr<'b>>> {
        self.instruction.guard.as_deref().map(|guard| self.value(guard, PRED)).transpose()
    }

    /// The guard's predicate, and whether it is negated.
    pub fn split_guard(&self) -> Result<Option<(Expr<'b>, bool)>> {
        match self.instruction.guard.as_deref() {
            Some(Operand::Not(guard)) => Ok(Some((self.value(guard, PRED)?, true))),
            _ => Ok(self.guard()?.map(|guard| (guard, false))),
        }
    }

    /// Gives `register` a new value once the instruction has read all that it needs.
    pub fn update(&self, register: Expr<'b>, value: Expr<'b>) {
        self.writes.borrow_mut().push((register, value));
    }

    fn commit(&self, guard: Option<Expr<'b>>) {
        let mut writes = self.writes.take();
        let written: SmallVec<[_; 4]> = writes.iter().map(|(register, _)| register.value).collect();
        for (register, value) in &mut writes {
            if let Some(guard) = guard {
                *value = guard.select(*value, *register);
            } else if written.contains(&value.value) {
                *value = value.unary(Pure::Copy);
            }
        }
        writes.into_iter().for_each(|(register, value)| register.set(value));
    }

    /// The instruction cannot run, for a reason that follows its name in a sentence.
    pub fn refuse(&self, why: &str) -> Problem {
        unsupported(format!("`{}` {why}", self.instruction.mnemonic()))
    }

    fn untaken(&self) -> impl Iterator<Item = (usize, &'b str)> {
        let modifiers = self.instruction.modifiers.iter().copied().enumerate();
        modifiers.filter(|(index, _)| self.taken.get() >> index & 1 == 0)
    }

    /// Takes the first modifier that `meaning` understands.
    pub fn take<T>(&self, meaning: impl Fn(&str) -> Option<T>) -> Option<T> {
        let (index, found) = self.untaken().find_map(|(index, modifier)| Some((index, meaning(modifier)?)))?;
        self.taken.set(self.taken.get() | 1 << index);
        Some(found)
    }

    pub fn has(&self, modifier: &str) -> bool {
        self.choice(&[(modifier, ())]).is_some()
    }

    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Option<T> {
        self.take(|modifier| choices.iter().find(|choice| choice.0 == modifier).map(|choice| choice.1))
    }

    /// Takes one of the `choices`, which the instruction must have.
    pub fn one_of<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T> {
        self.choice(choices).ok_or_else(|| {
            let names: Vec<&str> = choices.iter().map(|choice| choice.0).collect();
            self.refuse(&format!("is supported only with one of {}", names.join(" ")))
        })
    }

    /// Takes every modifier that `matches`, and tells whether there was one.
    pub fn take_all(&self, matches: impl Fn(&str) -> bool) -> bool {
        std::iter::from_fn(|| self.take(|modifier| matches(modifier).then_some(()))).count() > 0
    }

    /// Takes modifiers that change nothing here.
    pub fn ignore(&self, modifiers: &[&str]) {
        self.take_all(|modifier| modifiers.contains(&modifier));
    }

    /// Takes the next type, which must be one that `fits`.
    pub fn ty(&self, fits: impl Fn(Ty) -> bool) -> Result<Ty> {
        self.take(Ty::named).filter(|&ty| fits(ty)).ok_or_else(|| self.refuse("is not supported for this type"))
    }

    /// Lowers an instruction that has an integer form and a floating-point one.
    pub fn by_type(&self, integer: fn(&Site) -> Result<()>, float: fn(&Site) -> Result<()>) -> Result<()> {
        let first = self.untaken().find_map(|(_, modifier)| Ty::named(modifier));
        if first.is_some_and(Ty::is_integer) { integer(self) } else { float(self) }
    }

    pub fn rounding(&self) -> Round {
        let modes = [(".rn", Round::Nearest), (".rz", Round::Zero), (".rm", Round::Down), (".rp", Round::Up)];
        self.choice(&modes).unwrap_or(Round::Nearest)
    }

    /// Whether subnormals of type `ty` are flushed. For singles, targets before `sm_20` always did.
    pub fn flushes(&self, ty: Ty) -> bool {
        self.has(".ftz") || (ty == crate::types::F32 && (1..20).contains(&self.body.unit.target))
    }

    /// How many elements `.v2` or `.v4` asks for.
    pub fn lanes(&self) -> usize {
        self.choice(&[(".v2", 2), (".v4", 4)]).unwrap_or(1)
    }

    /// The state space, and whether it is `.const`. A bare `.param` is as `param` says.
    pub fn space(&self, param: Space) -> (Space, bool) {
        let spaces = [
            (".global", (Space::Global, false)),
            (".const", (Space::Global, true)),
            (".shared", (Space::Shared, false)),
            (".shared::cta", (Space::Shared, false)),
            (".local", (Space::Local, false)),
            (".param", (param, false)),
            (".param::entry", (Space::Param, false)),
            (".param::func", (Space::Local, false)),
        ];
        self.choice(&spaces).unwrap_or((Space::Generic, false))
    }

    /// Emits an operation that has no result.
    pub fn effect(&self, op: Op, args: &[Expr]) {
        self.builder.emit(op, args, &[]);
    }
}
