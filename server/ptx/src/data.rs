//! Places global, constant and shared variables in the module, with their initial values.

use simgpu_abi::{Pointer, VariableKind, function_address};
use simgpu_ir::{Module, SharedVariable};
use simgpu_proto::texture::{RECORD_BYTES, REFERENCE_BYTES, reference_variable};

use crate::ast::{Initial, Linkage, StateSpace, Variable};
use crate::error::{Result, invalid, over_limit, undeclared, unsupported};
use crate::limits;
use crate::link::Global;
use crate::types::Ty;

/// The module, as it is built.
pub struct Data {
    pub module: Module,
    initial_bytes: u64,
}

type Resolve<'r> = &'r dyn Fn(&str) -> Option<Global>;

impl Data {
    pub fn new(module: Module) -> Self {
        Data { module, initial_bytes: 0 }
    }

    pub fn place(&mut self, variable: &Variable) -> Result<Global> {
        let (mut name, mut size, mut align) = (variable.name.to_owned(), variable.size(), variable.alignment());
        let external = variable.linkage == Linkage::Extern;
        if size > limits::VARIABLE_BYTES {
            return Err(over_limit("too many bytes in one variable", limits::VARIABLE_BYTES).at(variable.at));
        }
        let kind = match variable.space {
            StateSpace::Opaque if variable.initial.is_some() || !variable.dimensions.is_empty() => {
                return Ok(Global::Unusable(
                    "is an array of references or an initialised one, which are not supported",
                ));
            }
            StateSpace::Reg | StateSpace::Param | StateSpace::Local => {
                return Ok(Global::Unusable("belongs to each thread but to no function, which is not supported"));
            }
            StateSpace::Shared => {
                let size = (!external).then(|| size.try_into().unwrap_or(u32::MAX));
                self.module.shared.push(SharedVariable { name, size, align });
                return Ok(Global::Shared(self.module.shared.len() as u32 - 1, variable.element_bytes()));
            }
            _ if external => return Ok(Global::Unusable("is declared, but no unit of the module defines it")),
            StateSpace::Opaque => {
                (name, size, align) = (reference_variable(&name), REFERENCE_BYTES as u64, RECORD_BYTES as u32);
                VariableKind::Global
            }
            StateSpace::Const => VariableKind::Constant,
            StateSpace::Global if variable.managed => VariableKind::Managed,
            StateSpace::Global => VariableKind::Global,
        };
        let (initial, pointers) = Default::default();
        self.module.variables.push(simgpu_abi::Variable { name, kind, size, align, initial, pointers });
        Ok(Global::Variable(self.module.variables.len() as u32 - 1, variable.element_bytes()))
    }

    /// Fills in the initial value of a variable that [`Data::place`] put at `place`.
    pub fn initialise(&mut self, place: Global, variable: &Variable, resolve: Resolve) -> Result<()> {
        let (Global::Variable(index, _), Some(initial)) = (place, &variable.initial) else { return Ok(()) };
        let mut shape = variable.dimensions.clone();
        shape.extend((variable.lanes > 1).then_some(u64::from(variable.lanes)));
        let mut filler = Filler { data: self, index: index as usize, ty: variable.ty, resolve };
        filler.fill(initial, &shape, 0..variable.size()).map_err(|problem| problem.at(variable.at))
    }
}

struct Filler<'d> {
    data: &'d mut Data,
    index: usize,
    ty: Ty,
    resolve: Resolve<'d>,
}

impl Filler<'_> {
    /// Puts `initial` in the `bytes` of the variable, which hold an array of `shape`.
    fn fill(&mut self, initial: &Initial, shape: &[u64], bytes: std::ops::Range<u64>) -> Result<()> {
        match (initial, shape) {
            (Initial::List(items), [length, inner @ ..]) if items.len() as u64 <= *length => {
                let stride = (bytes.end - bytes.start) / length.max(&1);
                items.iter().zip(0..).try_for_each(|(item, index)| {
                    let start = bytes.start + index * stride;
                    self.fill(item, inner, start..start + stride)
                })
            }
            (Initial::Number(number), []) => self.write(bytes.start, number.encode(self.ty)),
            (&Initial::Address { name, offset, byte }, []) => self.address(bytes.start, name, offset, byte),
            _ => Err(invalid("the initial value does not have the variable's shape")),
        }
    }

    fn write(&mut self, offset: u64, value: u64) -> Result<()> {
        let initial = &mut self.data.module.variables[self.index].initial;
        let (start, size) = (offset as usize, self.ty.width.bytes() as usize);
        self.data.initial_bytes += (start + size - initial.len()) as u64;
        if self.data.initial_bytes > limits::INITIAL_BYTES {
            return Err(over_limit("too many bytes of initial values", limits::INITIAL_BYTES));
        }
        initial.resize(start, 0);
        initial.extend(&value.to_le_bytes()[..size]);
        Ok(())
    }

    fn address(&mut self, offset: u64, name: &str, addend: i64, byte: Option<u8>) -> Result<()> {
        let bytes = byte.map_or(0..self.ty.width.bytes() as u8, |byte| byte..byte + 1);
        let module = &mut self.data.module;
        match (self.resolve)(name) {
            Some(Global::Variable(variable, _)) => {
                module.variables[self.index].pointers.push(Pointer { offset, variable, addend, bytes });
                Ok(())
            }
            Some(Global::Function(id)) => {
                module.functions[id.index()].address_taken = true;
                let address = function_address(id.0).wrapping_add_signed(addend);
                self.write(offset, byte.map_or(address, |byte| address >> (8 * byte) & 0xff))
            }
            Some(Global::Shared(..)) => Err(invalid(format!("the address of shared `{name}` is not a constant"))),
            Some(Global::Unusable(why)) => Err(unsupported(format!("`{name}` {why}"))),
            None => Err(undeclared(name)),
        }
    }
}
