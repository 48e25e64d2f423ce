//! Functions, their blocks and their values.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::Op;

/// A value is only bits. Floating-point operations read 16, 32 and 64 bits as IEEE half, single and double.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Type {
    B1,
    B8,
    B16,
    B32,
    B64,
}

impl Type {
    pub const fn bits(self) -> u32 {
        match self {
            Type::B1 => 1,
            Type::B8 => 8,
            Type::B16 => 16,
            Type::B32 => 32,
            Type::B64 => 64,
        }
    }

    pub const fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    /// All of the type's bits set.
    pub const fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// Reads the type's bits of `value` as a signed number.
    pub const fn signed(self, value: u64) -> i64 {
        (value << (64 - self.bits())) as i64 >> (64 - self.bits())
    }
}

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub u32);

        impl $name {
            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    /// An index into [`Function::types`].
    Value,
    /// An index into [`Function::blocks`].
    BlockId,
    /// An index into [`crate::Module::functions`].
    FuncId,
    /// An index into [`crate::Module::locations`].
    Loc,
}

pub type Values = SmallVec<[Value; 4]>;

#[derive(Clone, Debug, PartialEq)]
pub struct Inst {
    pub op: Op,
    pub args: Values,
    pub results: Values,
    pub loc: Loc,
}

/// A transfer of control, which assigns `args` to the target's parameters, all at once.
#[derive(Clone, Debug, PartialEq)]
pub struct Edge {
    pub to: BlockId,
    pub args: Values,
}

impl From<BlockId> for Edge {
    fn from(to: BlockId) -> Self {
        Edge { to, args: Values::new() }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Terminator {
    Jump(Edge),
    /// Takes the first edge where the `B1` condition is set, else the second.
    Branch(Value, [Edge; 2]),
    /// Returns to the caller. In a kernel it is the same as `Exit`.
    Return(Values),
    /// Ends the thread.
    #[default]
    Exit,
}

impl Terminator {
    pub fn edges(&self) -> &[Edge] {
        match self {
            Terminator::Jump(edge) => std::slice::from_ref(edge),
            Terminator::Branch(_, edges) => edges,
            _ => &[],
        }
    }

    pub fn edges_mut(&mut self) -> &mut [Edge] {
        match self {
            Terminator::Jump(edge) => std::slice::from_mut(edge),
            Terminator::Branch(_, edges) => edges,
            _ => &mut [],
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Block {
    /// A front end leaves these empty, but for the entry block's, which are the function's arguments.
    pub params: Values,
    pub insts: Vec<Inst>,
    pub end: Terminator,
    /// Where the terminator came from.
    pub end_loc: Loc,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Function {
    pub name: String,
    /// The first is the entry, and nothing jumps to it.
    pub blocks: Vec<Block>,
    /// The type of each value.
    pub types: Vec<Type>,
    pub returns: Vec<Type>,
    /// The size of its local variables. Frames are aligned to [`FRAME_ALIGN`].
    pub frame_bytes: u32,
    /// Why it cannot run: an unknown instruction, or a missing definition. It then has no blocks.
    pub unsupported: Option<String>,
    /// The latest of the features that it uses and that the first card lacked.
    pub feature: Option<simgpu_abi::Feature>,
    /// An indirect call may reach it.
    pub address_taken: bool,
}

/// The alignment of every frame of local variables.
pub const FRAME_ALIGN: u32 = 16;

impl Function {
    pub const ENTRY: BlockId = BlockId(0);

    pub fn new_value(&mut self, ty: Type) -> Value {
        self.types.push(ty);
        Value(self.types.len() as u32 - 1)
    }

    pub fn new_block(&mut self) -> BlockId {
        self.blocks.push(Block::default());
        BlockId(self.blocks.len() as u32 - 1)
    }

    pub fn ty(&self, value: Value) -> Type {
        self.types[value.index()]
    }

    pub fn block_ids(&self) -> impl DoubleEndedIterator<Item = BlockId> + use<> {
        (0..self.blocks.len() as u32).map(BlockId)
    }

    pub fn insts(&self) -> impl Iterator<Item = &Inst> {
        self.blocks.iter().flat_map(|block| &block.insts)
    }
}

impl std::ops::Index<BlockId> for Function {
    type Output = Block;

    fn index(&self, id: BlockId) -> &Block {
        &self.blocks[id.index()]
    }
}

impl std::ops::IndexMut<BlockId> for Function {
    fn index_mut(&mut self, id: BlockId) -> &mut Block {
        &mut self.blocks[id.index()]
    }
}
