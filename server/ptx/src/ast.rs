//! The syntax tree of one unit. Names borrow from its text, and `at` is a byte offset into it.

use std::collections::HashMap;

use simgpu_abi::Dim3;

use crate::opcodes::Opcode;
use crate::source::Source;
use crate::types::{Number, Ty};

pub struct Unit<'a> {
    pub source: &'a Source<'a>,
    /// 75 for `sm_75`.
    pub target: u32,
    /// The names that `.file` directives gave.
    pub files: HashMap<u64, &'a str>,
    pub variables: Vec<Variable<'a>>,
    pub functions: Vec<Function<'a>>,
    pub aliases: Vec<Alias<'a>>,
}

pub struct Alias<'a> {
    pub name: &'a str,
    pub target: &'a str,
    pub at: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linkage {
    Internal,
    Extern,
    Visible,
    /// `.weak` or `.common`: it gives way to another unit's definition.
    Weak,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StateSpace {
    Reg,
    Param,
    Local,
    Shared,
    Global,
    Const,
    /// `.tex`, or a variable of type `.texref`, `.samplerref` or `.surfref`.
    Opaque,
}

#[derive(Clone, Debug)]
pub struct Variable<'a> {
    pub name: &'a str,
    pub at: u32,
    pub linkage: Linkage,
    pub space: StateSpace,
    pub managed: bool,
    pub align: Option<u32>,
    pub ty: Ty,
    /// The length of its vector type, or 1. A `.b128` is a vector of two.
    pub lanes: u32,
    /// Array dimensions. The first is zero when it was left out.
    pub dimensions: Vec<u64>,
    /// The `N` of `name<N>`.
    pub count: Option<u32>,
    pub initial: Option<Initial<'a>>,
}

impl Variable<'_> {
    pub fn element_bytes(&self) -> u32 {
        self.ty.width.bytes() * self.lanes
    }

    /// It saturates, so that whoever places the variable finds it over a limit.
    pub fn size(&self) -> u64 {
        self.dimensions.iter().fold(self.element_bytes().into(), |size, &length| size.saturating_mul(length))
    }

    pub fn alignment(&self) -> u32 {
        self.align.unwrap_or(1).max(self.element_bytes())
    }
}

#[derive(Clone, Debug)]
pub enum Initial<'a> {
    Number(Number),
    /// The address of a variable or a function, or just one byte of it.
    Address {
        name: &'a str,
        offset: i64,
        byte: Option<u8>,
    },
    List(Vec<Initial<'a>>),
}

#[derive(Debug, Default)]
pub struct Signature<'a> {
    pub results: Vec<Variable<'a>>,
    pub params: Vec<Variable<'a>>,
}

pub struct Function<'a> {
    pub name: &'a str,
    pub at: u32,
    pub linkage: Linkage,
    pub is_kernel: bool,
    pub signature: Signature<'a>,
    pub max_threads: Option<u32>,
    pub required_block: Option<Dim3>,
    pub body: Option<Vec<Statement<'a>>>,
}

pub enum Statement<'a> {
    Instruction(Instruction<'a>),
    Declare(Vec<Variable<'a>>),
    Label(&'a str, u32),
    /// A label on a `.callprototype`.
    Prototype(&'a str, Signature<'a>),
    /// A label on `.branchtargets` or `.calltargets`.
    Targets(&'a str, Vec<&'a str>),
    /// `.loc`
    Line {
        place: Place,
        inlined_at: Option<Place>,
    },
    Block(Vec<Statement<'a>>),
}

pub struct Instruction<'a> {
    pub at: u32,
    pub guard: Option<Box<Operand<'a>>>,
    pub name: &'a str,
    /// `None` if the table does not list the name.
    pub opcode: Option<&'static Opcode>,
    /// Each with its dot.
    pub modifiers: Vec<&'a str>,
    pub operands: Vec<Operand<'a>>,
}

impl Instruction<'_> {
    /// The opcode and the modifiers, as they were written.
    pub fn mnemonic(&self) -> String {
        self.name.to_owned() + &self.modifiers.concat()
    }
}

#[derive(Clone, Debug)]
pub enum Operand<'a> {
    /// A register, a variable, a function or a label; `_` discards a result.
    Name(&'a str),
    /// `%tid.x`, or a video operand such as `a.b0`.
    Part(&'a str, &'a str),
    Number(Number),
    /// `name+offset`
    Offset(&'a str, i64),
    /// `name[index]`
    Element(&'a str, i64),
    /// `[name+offset]` or `[offset]`
    Address(Option<&'a str>, i64),
    /// `[object, coordinates]`, of a texture or a surface. A sampler may come between them.
    Image(Vec<Operand<'a>>),
    /// `!p`
    Not(Box<Operand<'a>>),
    /// `-a`
    Minus(Box<Operand<'a>>),
    /// `d|p`
    Pair(Box<[Operand<'a>; 2]>),
    /// `{a, b}`
    Vector(Vec<Operand<'a>>),
    /// `(a, b)`, in a call.
    List(Vec<Operand<'a>>),
}

/// A file's number, a line and a column.
pub type Place = (u64, u64, u64);
