//! Walks a function: its signature, its declarations, its labels and its instructions.

use std::cell::RefCell;
use std::collections::HashSet;

use simgpu_abi::{Feature, Location, ParamKind};
use simgpu_ir::{FRAME_ALIGN, Function, Loc, Terminator, Type};

use super::builder::{Builder, Expr, values};
use super::lines::Lines;
use super::params::{Home, Param, Shape};
use super::scope::{Local, Scope, Symbol, registers};
use super::site::Site;
use crate::ast::{Instruction, Operand, Signature, StateSpace, Statement, Unit, Variable};
use crate::data::Data;
use crate::error::{Result, invalid, over_limit, unsupported};
use crate::features::first_capability;
use crate::limits;
use crate::link::{Callee, Program};
use crate::types::Class;

/// What the instructions of one function share.
pub struct Body<'b> {
    pub builder: &'b Builder,
    pub program: &'b Program<'b>,
    pub unit: &'b Unit<'b>,
    pub is_kernel: bool,
    /// Whether each instruction starts with an [`simgpu_ir::Op::Mark`].
    pub marks: bool,
    pub scope: RefCell<Scope<'b>>,
    pub data: RefCell<&'b mut Data>,
    /// The flag that `add.cc` sets and `addc` reads.
    pub carry: Expr<'b>,
    results: Vec<Param<'b>>,
    uses: Uses<'b>,
    /// The latest `.loc`.
    source: Option<(&'b str, u32)>,
    lines: Lines<'b>,
    /// The size of the functions before this one.
    earlier_size: usize,
}

pub fn lower<'b>(
    program: &'b Program<'b>,
    callee: &'b Callee<'b>,
    statements: &'b [Statement<'b>],
    builder: &'b Builder,
    data: &'b mut Data,
    earlier_size: usize,
    marks: bool,
) -> Result<()> {
    let mut body = Body {
        builder,
        program,
        unit: &program.units[callee.unit],
        is_kernel: callee.syntax.is_kernel,
        marks,
        scope: Scope::new(builder, &program.globals[callee.unit]).into(),
        data: data.into(),
        carry: builder.fresh(Type::B1),
        results: Vec::new(),
        uses: Uses::default(),
        source: None,
        lines: Lines::default(),
        earlier_size,
    };
    body.uses.scan(statements);
    body.signature(&callee.syntax.signature).map_err(|problem| problem.at(callee.syntax.at))?;
    body.block(statements)?;
    if builder.is_open() {
        body.leave();
    }
    body.check_size().map_err(|problem| problem.at(callee.syntax.at))
}

/// Where a kernel's parameters lie.
pub fn kernel_params(signature: &Signature) -> Vec<simgpu_abi::Param> {
    let place = |end: &mut u32, param: &Variable| {
        let offset = end.next_multiple_of(param.alignment());
        let size = param.size() as u32;
        *end = offset + size;
        let kind = match param.ty.class {
            _ if !param.dimensions.is_empty() || param.lanes > 1 => ParamKind::Aggregate,
            Class::Signed | Class::Unsigned => ParamKind::Integer,
            Class::Float => ParamKind::Float,
            _ => ParamKind::Bits,
        };
        Some(simgpu_abi::Param { offset, size, kind })
    };
    signature.params.iter().scan(0, place).collect()
}

/// How the function uses its names, whatever their scope.
#[derive(Default)]
struct Uses<'b> {
    /// Other labels, of which `-G` makes many, start no block.
    targets: HashSet<&'b str>,
    /// A parameter among these needs a place in the frame.
    addressed: HashSet<&'b str>,
}

impl<'b> Uses<'b> {
    fn scan(&mut self, statements: &'b [Statement<'b>]) {
        for statement in statements {
            match statement {
                Statement::Block(inner) => self.scan(inner),
                Statement::Targets(_, labels) => self.targets.extend(labels),
                Statement::Instruction(instruction) => self.note(instruction),
                _ => {}
            }
        }
    }

    fn note(&mut self, instruction: &'b Instruction<'b>) {
        match (instruction.name, &instruction.operands[..]) {
            ("bra", [Operand::Name(label)]) => _ = self.targets.insert(label),
            ("mov" | "cvta", [_, Operand::Name(name) | Operand::Offset(name, _) | Operand::Element(name, _)]) => {
                self.addressed.insert(name);
            }
            _ => {}
        }
    }
}

impl<'b> Body<'b> {
    fn signature(&mut self, signature: &'b Signature<'b>) -> Result<()> {
        if self.is_kernel {
            for (param, place) in signature.params.iter().zip(kernel_params(signature)) {
                self.scope.get_mut().declare(param.name, Symbol::KernelParam(place.offset, param.element_bytes()))?;
            }
            return Ok(());
        }
        for variable in &signature.params {
            let param = self.formal(variable)?;
            let arguments = param.shape.fresh(self.builder);
            self.builder.function()[Function::ENTRY].params.extend(values(&arguments));
            param.write_all(&arguments);
        }
        for variable in &signature.results {
            let result = self.formal(variable)?;
            self.builder.function().returns.extend(result.shape.offsets().map(|_| result.shape.ty));
            self.results.push(result);
        }
        Ok(())
    }

    /// Declares one of the function's own parameters or results.
    fn formal(&mut self, variable: &'b Variable<'b>) -> Result<Param<'b>> {
        let (param, symbol) = if variable.space == StateSpace::Reg {
            let registers = registers(self.builder, variable);
            (
                Param { shape: Shape::of(variable), home: Home::Values(registers[..].into()) },
                Symbol::Register(registers),
            )
        } else {
            let param = self.param(variable)?;
            (param.clone(), Symbol::Param(param))
        };
        self.scope.get_mut().declare(variable.name, symbol)?;
        Ok(param)
    }

    fn param(&mut self, variable: &Variable) -> Result<Param<'b>> {
        if variable.size() > limits::PARAM_BYTES {
            return Err(over_limit("too many bytes in one parameter", limits::PARAM_BYTES));
        }
        if variable.size() == 0 {
            return Err(unsupported(format!(
                "`{}` is a parameter of no fixed size, which is not supported",
                variable.name
            )));
        }
        let shape = Shape::of(variable);
        let home = if self.uses.addressed.contains(variable.name) {
            Home::Frame(self.local(variable, shape.bytes().into(), shape.ty.bytes())?)
        } else {
            // Starting from zero, a word that is filled bytewise does not depend on a loop's last trip.
            Home::Values(shape.offsets().map(|_| self.builder.constant(shape.ty, 0)).collect())
        };
        Ok(Param { shape, home })
    }

    fn local(&mut self, variable: &Variable, size: u64, least_alignment: u32) -> Result<Local> {
        let align = variable.alignment().max(least_alignment);
        let frame_bytes = &mut self.builder.function().frame_bytes;
        let offset = frame_bytes.next_multiple_of(align.min(FRAME_ALIGN));
        let end = size.saturating_add((offset + align.saturating_sub(FRAME_ALIGN)).into());
        if end > limits::FRAME_BYTES {
            return Err(over_limit("too many bytes of local variables", limits::FRAME_BYTES));
        }
        *frame_bytes = end as u32;
        Ok(Local { offset, realign: (align > FRAME_ALIGN).then_some(align), element_bytes: variable.element_bytes() })
    }

    fn declare(&mut self, variable: &'b Variable<'b>) -> Result<()> {
        let symbol = match (variable.space, variable.count) {
            (StateSpace::Reg, _) if !variable.dimensions.is_empty() => {
                return Err(invalid("a register cannot be an array"));
            }
            (StateSpace::Reg, Some(_)) => return self.scope.get_mut().declare_range(variable),
            (_, Some(_)) => return Err(unsupported("only registers can be declared as `name<count>`")),
            (StateSpace::Reg, None) => Symbol::Register(registers(self.builder, variable)),
            (StateSpace::Param, None) => Symbol::Param(self.param(variable)?),
            (StateSpace::Local, None) => Symbol::Local(self.local(variable, variable.size(), 1)?),
            (_, None) => {
                let (data, scope) = (self.data.get_mut(), self.scope.get_mut());
                let place = data.place(variable)?;
                scope.declare(variable.name, Symbol::Global(place))?;
                return data.initialise(place, variable, &|name| scope.global(name));
            }
        };
        self.scope.get_mut().declare(variable.name, symbol)?;
        self.check_size()
    }

    fn block(&mut self, statements: &'b [Statement<'b>]) -> Result<()> {
        let scope = self.scope.get_mut();
        scope.open();
        for statement in statements {
            match *statement {
                Statement::Label(name, at) if self.uses.targets.contains(name) => {
                    scope.declare(name, Symbol::Label(self.builder.new_block())).map_err(|problem| problem.at(at))?;
                }
                Statement::Prototype(name, ref signature) => scope.declare(name, Symbol::Prototype(signature))?,
                Statement::Targets(name, ref labels) => scope.declare(name, Symbol::Targets(labels))?,
                _ => {}
            }
        }
        statements.iter().try_for_each(|statement| self.statement(statement))?;
        self.scope.get_mut().close();
        Ok(())
    }

    fn statement(&mut self, statement: &'b Statement<'b>) -> Result<()> {
        match *statement {
            Statement::Block(ref inner) => self.block(inner)?,
            Statement::Declare(ref variables) => {
                for variable in variables {
                    self.declare(variable).map_err(|problem| problem.at(variable.at))?;
                }
            }
            Statement::Label(name, _) => {
                if let Some(Symbol::Label(block)) = self.scope.get_mut().find(name) {
                    self.builder.enter(block);
                }
            }
            // Line zero marks code that the compiler made up, which is best counted with the line before.
            Statement::Line { place: (_, 0, _), .. } | Statement::Prototype(..) | Statement::Targets(..) => {}
            Statement::Line { place, inlined_at } => {
                self.source = self.lines.resolve(place, inlined_at, |file| self.unit.files.get(&file).copied());
            }
            Statement::Instruction(ref instruction) => {
                self.instruction(instruction).map_err(|problem| problem.at(instruction.at))?;
            }
        }
        Ok(())
    }

    fn instruction(&mut self, instruction: &'b Instruction<'b>) -> Result<()> {
        self.locate(instruction.at)?;
        Site::lower(self, instruction)?;
        self.note_feature(instruction);
        self.check_size()
    }

    fn note_feature(&mut self, instruction: &Instruction) {
        let Some(capability) = first_capability(instruction) else { return };
        let latest = &mut self.builder.function().feature;
        if latest.as_ref().is_none_or(|latest| latest.capability < capability) {
            let location = &self.data.get_mut().module.locations[self.builder.loc.get().index()];
            *latest = Some(Feature { capability, what: format!("`{}` at {location}", instruction.mnemonic()) });
        }
    }

    fn locate(&mut self, at: u32) -> Result<()> {
        let source = self.source.map(|(path, line)| (path.to_owned(), line));
        let location = Location { ptx_line: self.unit.source.line(at), source };
        let locations = &mut self.data.get_mut().module.locations;
        if locations.last() != Some(&location) {
            locations.push(location);
        }
        if locations.len() > limits::LINES {
            return Err(over_limit("too many lines of instructions", limits::LINES));
        }
        self.builder.loc.set(Loc(locations.len() as u32 - 1));
        Ok(())
    }

    fn check_size(&self) -> Result<()> {
        if self.earlier_size + self.builder.size() > limits::IR_SIZE {
            return Err(over_limit("the module has too many operations and values", limits::IR_SIZE));
        }
        Ok(())
    }

    /// Returns from the function.
    pub fn leave(&self) {
        let results = self.results.iter().flat_map(|result| result.read_all(self.builder, result.shape));
        let results = results.map(|result| result.value).collect();
        self.builder.end(if self.is_kernel { Terminator::Exit } else { Terminator::Return(results) });
    }
}
