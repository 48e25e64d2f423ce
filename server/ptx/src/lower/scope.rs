//! The names inside a function.

use std::collections::HashMap;

use simgpu_ir::{BlockId, Op, Type};

use super::builder::{Builder, Expr, Exprs};
use super::params::Param;
use crate::ast::{Signature, Variable};
use crate::error::{Result, invalid};
use crate::link::{Global, Globals};

#[derive(Clone)]
pub enum Symbol<'b> {
    /// One value, or those of a vector.
    Register(Exprs<'b>),
    Local(Local),
    /// An offset in the parameter space, and the size of an element.
    KernelParam(u32, u32),
    /// A parameter or a result of this function, or of a call that it makes.
    Param(Param<'b>),
    Global(Global),
    Label(BlockId),
    Prototype(&'b Signature<'b>),
    Targets(&'b [&'b str]),
}

/// A variable in the frame.
#[derive(Clone, Copy)]
pub struct Local {
    pub offset: u32,
    /// An alignment beyond the frame's own. There is room after `offset` to round up to it.
    pub realign: Option<u32>,
    pub element_bytes: u32,
}

impl Local {
    pub fn address(self, builder: &Builder) -> Expr<'_> {
        let address = builder.op(Op::FrameAddress, &[], Type::B32).offset(self.offset.into());
        self.realign.map_or(address, |align| (address + u64::from(align - 1)) & !u64::from(align - 1))
    }
}

#[derive(Default)]
struct Level<'b> {
    names: HashMap<&'b str, Symbol<'b>>,
    /// Declarations such as `%r<100>`. Each register gets its value, and its entry in `names`, when first used.
    ranges: HashMap<&'b str, &'b Variable<'b>>,
}

pub struct Scope<'b> {
    builder: &'b Builder,
    globals: &'b Globals<'b>,
    outer: Vec<Level<'b>>,
    inner: Level<'b>,
}

impl<'b> Scope<'b> {
    pub fn new(builder: &'b Builder, globals: &'b Globals<'b>) -> Self {
        Scope { builder, globals, outer: Vec::new(), inner: Level::default() }
    }

    pub fn open(&mut self) {
        self.outer.push(std::mem::take(&mut self.inner));
    }

    pub fn close(&mut self) {
        self.inner = self.outer.pop().unwrap_or_default();
    }

    pub fn declare(&mut self, name: &'b str, symbol: Symbol<'b>) -> Result<()> {
        once(self.inner.names.insert(name, symbol), name)
    }

    pub fn declare_range(&mut self, variable: &'b Variable<'b>) -> Result<()> {
        once(self.inner.ranges.insert(variable.name, variable), variable.name)
    }

    pub fn find(&mut self, name: &'b str) -> Option<Symbol<'b>> {
        for level in std::iter::once(&mut self.inner).chain(self.outer.iter_mut().rev()) {
            if let Some(symbol) = level.names.get(name) {
                return Some(symbol.clone());
            }
            if let Some(variable) = level.range_of(name) {
                let symbol = Symbol::Register(registers(self.builder, variable));
                return Some(level.names.entry(name).or_insert(symbol).clone());
            }
        }
        self.globals.get(name).copied().map(Symbol::Global)
    }

    /// A name that an initial value may use.
    pub fn global(&self, name: &str) -> Option<Global> {
        let mut levels = std::iter::once(&self.inner).chain(self.outer.iter().rev());
        match levels.find_map(|level| level.names.get(name)) {
            Some(Symbol::Global(global)) => Some(*global),
            _ => self.globals.get(name).copied(),
        }
    }
}

impl<'b> Level<'b> {
    fn range_of(&self, name: &str) -> Option<&'b Variable<'b>> {
        const INDEX_DIGITS: usize = 7;
        // A stem may itself end in digits.
        let digits = name.bytes().rev().take_while(u8::is_ascii_digit).take(INDEX_DIGITS).count();
        (name.len() - digits..name.len()).find_map(|split| {
            let (stem, index) = name.split_at(split);
            let variable = *self.ranges.get(stem)?;
            let plain = index == "0" || !index.starts_with('0');
            (plain && index.parse::<u32>().ok()? < variable.count?).then_some(variable)
        })
    }
}

fn once<T>(earlier: Option<T>, name: &str) -> Result<()> {
    earlier.map_or(Ok(()), |_| Err(invalid(format!("`{name}` is declared twice"))))
}

/// New values for a register or a vector of them.
pub fn registers<'b>(builder: &'b Builder, variable: &Variable) -> Exprs<'b> {
    (0..variable.lanes).map(|_| builder.fresh(variable.ty.width)).collect()
}
