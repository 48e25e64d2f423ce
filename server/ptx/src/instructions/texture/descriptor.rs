//! Reads an object's descriptor.

use simgpu_ir::{Op, Order, Space, Type};
use simgpu_proto::texture::{CHOICE_RECORD, FIRST_LEVEL_RECORD, Field, RECORD_BYTES, SAMPLER_RECORD, level, sampler};

use crate::ast::Operand;
use crate::error::Result;
use crate::link::Global;
use crate::lower::{Expr, Site, Symbol};
use crate::types::U64;

/// The address of a descriptor.
#[derive(Clone, Copy)]
pub struct Object<'b>(Expr<'b>);

impl<'b> Object<'b> {
    /// A register holds an object, and a reference is a descriptor itself.
    pub fn named(site: &Site<'_, 'b>, name: &'b str) -> Result<Self> {
        match site.symbol(name)? {
            Symbol::Register(_) | Symbol::Global(Global::Variable(..)) => {
                site.value(&Operand::Name(name), U64).map(Object)
            }
            _ => Err(site.refuse("is supported only on a register or on one of the module's references")),
        }
    }

    pub fn sampler(self) -> Record<'b> {
        Record::load(self.0, SAMPLER_RECORD)
    }

    pub fn choice(self) -> Record<'b> {
        Record::load(self.0, CHOICE_RECORD)
    }

    pub fn level(self, number: Expr<'b>) -> Record<'b> {
        Record::load(self.0 + number.to(Type::B64) * RECORD_BYTES as u64, FIRST_LEVEL_RECORD)
    }

    pub fn first_level(self) -> Record<'b> {
        Record::load(self.0, FIRST_LEVEL_RECORD)
    }
}

/// A record is loaded whole, so that it costs one bounds check.
#[derive(Clone, Copy)]
pub struct Record<'b>([Expr<'b>; RECORD_BYTES / 8]);

impl<'b> Record<'b> {
    fn load(records: Expr<'b>, index: usize) -> Self {
        let words = std::array::from_fn(|_| records.builder.fresh(Type::B64));
        let address = records.offset((index * RECORD_BYTES) as i64);
        records.builder.emit(Op::Load(Space::Global, Order::ReadOnly), &[address], &words);
        Record(words)
    }

    /// An address has 64 bits, and any other field 32.
    pub fn get(self, Field { offset, bytes }: Field) -> Expr<'b> {
        let word = self.0[offset / 8];
        let from_start = || word.piece(8 * (offset % 8) as u32, Type::B32);
        match bytes {
            8 => word,
            4 => from_start(),
            _ => from_start() & ((1 << (8 * bytes)) - 1),
        }
    }

    pub fn is_set(self, switch: Field) -> Expr<'b> {
        self.get(switch).differs(0)
    }

    /// Of a sampler's record.
    pub fn texel_bytes(self) -> Expr<'b> {
        (self.get(sampler::CHANNEL_BITS) * self.get(sampler::CHANNELS)) >> 3
    }

    /// Of a level's record.
    pub fn sizes(self) -> [Expr<'b>; 3] {
        level::SIZES.map(|size| self.get(size))
    }
}
