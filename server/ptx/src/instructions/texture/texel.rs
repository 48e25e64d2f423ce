//! Loads one texel, and converts its channels to what a fetch gives.

use simgpu_ir::{Op, Order, Pure, Round, Sign, Space, Type};
use simgpu_proto::texture::{Kind, sampler};

use super::descriptor::Record;
use super::{to_float, zeroed};
use crate::instructions::approx::polynomial;
use crate::lower::Expr;

/// Red, green, blue and alpha, in 32 bits each.
pub type Texel<'b> = [Expr<'b>; 4];

/// x^0.8 on [0.3, 1].
const POWER: [f32; 7] = [0.031_629_794, 1.382_820_5, -1.012_857_1, 1.250_666_3, -1.059_262_5, 0.514_134, -0.107_130_91];

/// The texel of this number among those at `base`. Channels that the format lacks are zero, even alpha.
pub fn fetch<'b>(format: Record<'b>, base: Expr<'b>, number: Expr<'b>) -> Texel<'b> {
    let words = load(base, number, format.texel_bytes());
    let bits = format.get(sampler::CHANNEL_BITS);
    let is_float = format.get(sampler::KIND).equals(Kind::Float as u64);
    let normalised = format.is_set(sampler::NORMALISED_READS);

    let texel = words.map(|word| word.unary(Pure::Copy));
    base.builder.when(bits.below(32), || {
        let spare = bits.with(32) - bits;
        let is_signed = format.get(sampler::KIND).equals(Kind::Signed as u64);
        for (channel, index) in texel.iter().zip(0..) {
            let start = bits * index;
            let top = (start.below(32).select(words[0], words[1]) >> (start & 31)) << spare;
            channel.set(is_signed.select(top.binary(Pure::Shr(Sign::Signed), spare), top >> spare));
        }
        base.builder.when(is_float, || {
            texel.iter().for_each(|channel| channel.set(channel.to(Type::B16).reformat(Type::B32, Round::Nearest)));
        });
        base.builder.when(normalised, || {
            let most = to_float(bits.with(u64::MAX) >> (spare + is_signed.to(Type::B32)));
            for channel in texel {
                channel.set(to_float(channel).binary(Pure::FDiv(Round::Nearest), most).binary(Pure::FMax, -1.0));
            }
            base.builder.when(format.is_set(sampler::SRGB), || {
                texel[..3].iter().for_each(|&colour| colour.set(from_srgb(colour)));
            });
        });
    });
    texel
}

/// A texel's bytes, and zeros after them. It reads no byte beyond them, which may lie outside the allocation.
fn load<'b>(base: Expr<'b>, number: Expr<'b>, bytes: Expr<'b>) -> [Expr<'b>; 4] {
    let builder = base.builder;
    let element = |index: Expr<'b>, ty: Type| {
        let address = base + index.to(Type::B64) * u64::from(ty.bytes());
        builder.op(Op::Load(Space::Global, Order::ReadOnly), &[address], ty).to(Type::B32)
    };
    let words = [(); 4].map(|()| zeroed(base));
    for ty in [Type::B8, Type::B16] {
        builder.when(bytes.equals(u64::from(ty.bytes())), || words[0].set(element(number, ty)));
    }
    let count = bytes >> 2;
    builder.when(count.differs(0), || {
        builder.repeat(count, |turn| {
            let loaded = element(number * count + turn, Type::B32);
            words.iter().zip(0..).for_each(|(word, index)| word.set(word.unless(turn.equals(index), loaded)));
        });
    });
    words
}

fn from_srgb(colour: Expr) -> Expr {
    let shifted = colour.fma(1.0 / 1.055, 0.055 / 1.055);
    let curve = shifted.fmul(shifted).fmul(polynomial(shifted.unary(Pure::FSqrt(Round::Nearest)), POWER));
    colour.fgreater(0.04045).select(curve.unless(colour.equals(1.0), 1.0), colour.fmul(1.0 / 12.92))
}
