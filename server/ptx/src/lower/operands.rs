//! Reads and writes the operands of an instruction.

use simgpu_abi::function_address;
use simgpu_ir::{Op, Space, Type, address_type};
use smallvec::SmallVec;

use super::builder::Expr;
use super::params::{Home, Param};
use super::scope::Symbol;
use super::site::Site;
use super::special;
use crate::ast::Operand;
use crate::error::{Result, invalid, undeclared, unsupported};
use crate::link::Global;
use crate::types::{PRED, Ty};

const COMPONENTS: [&str; 4] = [".x", ".y", ".z", ".w"];
const COLOURS: [&str; 4] = [".r", ".g", ".b", ".a"];

/// What a memory operand refers to.
pub enum Address<'b> {
    Memory(Space, Expr<'b>),
    /// An offset in a parameter that lives in values.
    Param(Param<'b>, i64),
}

impl<'b> Site<'_, 'b> {
    pub fn operand(&self, index: usize) -> Result<&'b Operand<'b>> {
        self.operands.get(index).ok_or_else(|| invalid(format!("this form of `{}` has more operands", self.name)))
    }

    pub fn symbol(&self, name: &'b str) -> Result<Symbol<'b>> {
        match self.body.scope.borrow_mut().find(name) {
            Some(Symbol::Global(Global::Unusable(why))) => Err(unsupported(format!("`{name}` {why}"))),
            found => found.ok_or_else(|| undeclared(name)),
        }
    }

    /// The operand at `index`, as a `ty`.
    pub fn read(&self, index: usize, ty: Ty) -> Result<Expr<'b>> {
        self.value(self.operand(index)?, ty)
    }

    /// The `N` operands after the destination.
    pub fn sources<const N: usize>(&self, ty: Ty) -> Result<[Expr<'b>; N]> {
        let mut sources = [self.read(1, ty)?; N];
        for (source, index) in sources.iter_mut().zip(1..).skip(1) {
            *source = self.read(index, ty)?;
        }
        Ok(sources)
    }

    pub fn value(&self, operand: &Operand<'b>, ty: Ty) -> Result<Expr<'b>> {
        match *operand {
            Operand::Number(number) => Ok(self.builder.constant(ty.width, number.encode(ty))),
            Operand::Not(ref inner) if ty == PRED => Ok(!self.value(inner, ty)?),
            Operand::Name(name) => self.named(name, None, ty),
            Operand::Part(name, part) => self.named(name, Some(part), ty),
            Operand::Offset(name, offset) if ty != PRED => Ok(self.named(name, None, ty)?.offset(offset)),
            Operand::Element(name, index) if ty != PRED => {
                let (.., element_bytes) = self.variable(name, &self.symbol(name)?)?;
                Ok(self.named(name, None, ty)?.offset(index.wrapping_mul(element_bytes.into())))
            }
            _ => Err(invalid(format!("an operand of `{}` should be a register or a constant", self.name))),
        }
    }

    fn named(&self, name: &'b str, part: Option<&str>, ty: Ty) -> Result<Expr<'b>> {
        let symbol = match self.symbol(name) {
            Ok(symbol) => symbol,
            Err(problem) => return Ok(special::read(self.builder, name, part)?.ok_or(problem)?.to(ty.width)),
        };
        if let Symbol::Register(_) = symbol {
            return Ok(fitting(name, part, &symbol, ty.width)?.to(ty.width));
        }
        let (_, address, _) = self.variable(name, &symbol)?;
        if ty.width < address.ty {
            return Err(unsupported(format!("the address of `{name}` does not fit in {} bits", ty.width.bits())));
        }
        Ok(address.to(ty.width))
    }

    /// The space that a variable or a function is in, its address there, and the size of its elements.
    fn variable(&self, name: &str, symbol: &Symbol<'b>) -> Result<(Space, Expr<'b>, u32)> {
        let builder = self.builder;
        Ok(match *symbol {
            Symbol::Local(local) | Symbol::Param(Param { home: Home::Frame(local), .. }) => {
                (Space::Local, local.address(builder), local.element_bytes)
            }
            Symbol::KernelParam(offset, bytes) => (Space::Param, builder.constant(Type::B32, offset.into()), bytes),
            Symbol::Global(Global::Variable(index, bytes)) => {
                (Space::Global, builder.op(Op::VariableAddress(index), &[], Type::B64), bytes)
            }
            Symbol::Global(Global::Shared(index, bytes)) => {
                (Space::Shared, builder.op(Op::SharedAddress(index), &[], Type::B32), bytes)
            }
            Symbol::Global(Global::Function(id)) => {
                self.body.data.borrow_mut().module.functions[id.index()].address_taken = true;
                (Space::Global, builder.constant(Type::B64, function_address(id.0)), 1)
            }
            _ => return Err(invalid(format!("`{name}` has no address"))),
        })
    }

    /// The memory operand at `index`. A variable that is named is in its own space, whatever `space` says.
    pub fn address(&self, index: usize, space: Space) -> Result<Address<'b>> {
        let (name, offset, scaled) = match *self.operand(index)? {
            Operand::Address(Some(name), offset) => (name, offset, false),
            Operand::Element(name, index) => (name, index, true),
            Operand::Address(None, address) => {
                return Ok(Address::Memory(space, self.builder.constant(address_type(space), address as u64)));
            }
            _ => return Err(invalid(format!("`{}` needs an address in square brackets", self.name))),
        };
        let (space, base, element_bytes) = match self.symbol(name)? {
            symbol @ Symbol::Register(_) if !scaled => {
                (space, fitting(name, None, &symbol, Type::B8)?.to(address_type(space)), 1)
            }
            Symbol::Param(param @ Param { home: Home::Values(_), .. }) if !scaled => {
                return Ok(Address::Param(param, offset));
            }
            symbol => self.variable(name, &symbol)?,
        };
        Ok(Address::Memory(space, base.offset(if scaled { offset.wrapping_mul(element_bytes.into()) } else { offset })))
    }

    /// The `count` elements of a vector operand. A scalar may stand in braces too.
    pub fn elements(&self, operand: &Operand<'b>, count: usize) -> Result<SmallVec<[Operand<'b>; 4]>> {
        match operand {
            Operand::Vector(elements) if elements.len() == count => Ok(elements.iter().cloned().collect()),
            scalar if count == 1 => Ok(smallvec::smallvec![scalar.clone()]),
            Operand::Name(name) => Ok(COMPONENTS.iter().take(count).map(|part| Operand::Part(name, part)).collect()),
            _ => Err(invalid(format!("`{}` needs a vector of {count} here", self.name))),
        }
    }

    /// Writes `value` to the destination, which is the first operand.
    pub fn write(&self, ty: Ty, value: Expr<'b>) -> Result<()> {
        self.assign(self.operand(0)?, ty, value)
    }

    /// Writes to a destination `first|second`. There need be no second, which is a predicate.
    pub fn write_pair(&self, ty: Ty, first: Expr<'b>, second: impl FnOnce() -> Expr<'b>) -> Result<()> {
        let Operand::Pair(pair) = self.operand(0)? else { return self.write(ty, first) };
        self.assign(&pair[0], ty, first)?;
        self.assign(&pair[1], PRED, second())
    }

    /// A register that is wider than `value` gets it extended as `ty` says.
    pub fn assign(&self, operand: &Operand<'b>, ty: Ty, value: Expr<'b>) -> Result<()> {
        let (name, part) = match *operand {
            Operand::Name("_") => return Ok(()),
            Operand::Name(name) => (name, None),
            Operand::Part(name, part) => (name, Some(part)),
            _ => return Err(invalid(format!("the destination of `{}` should be a register", self.name))),
        };
        let register = fitting(name, part, &self.symbol(name)?, value.ty)?;
        self.update(register, value.resize(register.ty, ty.sign()));
        Ok(())
    }
}

/// A register, or one `part` of a vector, that can hold a `ty`.
fn fitting<'b>(name: &str, part: Option<&str>, symbol: &Symbol<'b>, ty: Type) -> Result<Expr<'b>> {
    let Symbol::Register(values) = symbol else { return Err(invalid(format!("`{name}` is not a register"))) };
    let register = match (part, &values[..]) {
        (None, &[register]) => register,
        (None, _) => return Err(invalid(format!("`{name}` is a vector, and a scalar is needed"))),
        (Some(part), _) => {
            let index = (0..values.len()).find(|&index| part == COMPONENTS[index] || part == COLOURS[index]);
            values[index.ok_or_else(|| invalid(format!("`{name}` has no `{part}`")))?]
        }
    };
    if register.ty < ty || (ty == Type::B1 && register.ty != ty) {
        let describe = |ty: Type| if ty == Type::B1 { "a predicate".into() } else { format!("{} bits", ty.bits()) };
        return Err(invalid(format!("`{name}` holds {}, and {} must go here", describe(register.ty), describe(ty))));
    }
    Ok(register)
}
