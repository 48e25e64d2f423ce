//! Addressing and filtering within one level, as the programming guide's appendix on texture fetching gives them.

use simgpu_ir::{Pure, Round, Sign, Type};
use simgpu_proto::texture::{AddressMode, level, sampler};

use super::descriptor::Record;
use super::texel::{self, Texel};
use super::{to_float, within, zeroed};
use crate::lower::{Expr, Exprs};

/// Filters weigh texels in steps of this many to the unit.
const STEPS: f32 = 256.0;

/// Where to sample, whatever the level.
pub struct Point<'b> {
    pub sampler: Record<'b>,
    pub coordinates: Exprs<'b>,
    /// Whole texels to add to each coordinate, or none.
    pub offsets: Exprs<'b>,
    /// Whether the coordinates run from 0 to 1. `None` if they are integers, which are neither filtered nor repeated.
    pub normalised: Option<Expr<'b>>,
    /// The layer, or the face among all of a cubemap's.
    pub slice: Option<Expr<'b>>,
}

/// The one or two texels that a coordinate touches.
struct Span<'b> {
    first: Expr<'b>,
    /// The weight of the second.
    fraction: Expr<'b>,
    size: Expr<'b>,
    /// The texels after which the image repeats, or zero.
    period: Expr<'b>,
    has_border: Expr<'b>,
}

impl<'b> Span<'b> {
    /// The index of the first texel or the second, and whether it is beyond a border.
    fn texel(&self, second: Expr<'b>) -> (Expr<'b>, Expr<'b>) {
        let Span { size, period, .. } = *self;
        let index = self.first + second;
        let index = index.unless(index.less(Sign::Signed, 0), index + period);
        let index = index.below(period).select(index, index - period);
        // The second half of a mirror's period runs backwards.
        let index = index.unless(period.differs(0), index.at_most(size + size - 1 - index));
        (within(index, size - 1), self.has_border & !index.below(size))
    }
}

/// Rounds to the eight fractional bits of the filters.
pub fn quantise(value: Expr, round: Round) -> Expr {
    value.fmul(STEPS).unary(Pure::FRound(round)).fmul(1.0 / STEPS)
}

/// The whole part, as an integer, and the fraction.
pub fn split(value: Expr) -> (Expr, Expr) {
    let whole = value.unary(Pure::FRound(Round::Down));
    (whole.unary(Pure::FloatToInt(Sign::Signed)), value.fsub(whole))
}

/// Adds a texel to `sum` by its weight, or if there is no `blending` copies its bits.
pub fn accumulate<'b>(sum: Texel<'b>, weight: Expr<'b>, blending: Expr<'b>, fetch: impl FnOnce() -> Texel<'b>) {
    // A texel of no weight must not bring in its infinity or NaN. And many programs filter at the texels' centres.
    weight.builder.when(!blending | weight.fgreater(0.0), || {
        for (sum, channel) in sum.into_iter().zip(fetch()) {
            sum.set(blending.select(weight.fma(channel, sum), channel));
        }
    });
}

/// The weight of the first of two neighbours, or of the `second`.
pub fn share<'b>(fraction: Expr<'b>, second: Expr<'b>) -> Expr<'b> {
    second.differs(0).select(fraction, fraction.with(1.0).fsub(fraction))
}

/// Each bit of a corner's number says which of that axis's two texels is meant.
fn side(corner: Expr, axis: usize) -> Expr {
    (corner >> axis as u64) & 1
}

/// A card splits the whole weight along z, then x, then y, and rounds to a step each time. A tie goes to the second
/// texel, but for the split along y of the first column.
fn weight<'b>(spans: &[Span<'b>], corner: Expr<'b>) -> Expr<'b> {
    [2, 0, 1].into_iter().filter(|&axis| axis < spans.len()).fold(corner.with(1.0), |whole, axis| {
        let half = corner.with(0.5 / STEPS);
        let half = if axis == 1 { half.unless(side(corner, 0).equals(0), (0.5 - 1.0 / STEPS) / STEPS) } else { half };
        let second = quantise(whole.fma(spans[axis].fraction, half), Round::Down);
        side(corner, axis).differs(0).select(second, whole.fsub(second))
    })
}

impl<'b> Point<'b> {
    pub fn filter(&self, level: Record<'b>) -> Texel<'b> {
        let any = self.coordinates[0];
        if self.normalised.is_none() {
            return self.corner(level, &self.spans(level, any.builder.constant(Type::B1, 0)), zeroed(any));
        }
        let linear = self.sampler.is_set(sampler::LINEAR);
        let spans = self.spans(level, linear);
        let sum = [(); 4].map(|()| zeroed(any));
        any.builder.repeat(linear.select(any.with(1 << spans.len()), 1), |corner| {
            accumulate(sum, weight(&spans, corner), linear, || self.corner(level, &spans, corner));
        });
        sum
    }

    /// One channel of the four texels that a bilinear filter would blend, anticlockwise from the lower left.
    pub fn gather(&self, level: Record<'b>, channel: usize) -> Texel<'b> {
        let any = self.coordinates[0];
        let spans = self.spans(level, any.builder.constant(Type::B1, 1));
        let gathered = [(); 4].map(|()| zeroed(any));
        any.builder.repeat(any.with(4), |corner| {
            let value = self.corner(level, &spans, corner)[channel];
            for (result, from) in gathered.into_iter().zip([0b10, 0b11, 0b01, 0b00]) {
                result.set(result.unless(corner.equals(from), value));
            }
        });
        gathered
    }

    fn spans(&self, level: Record<'b>, linear: Expr<'b>) -> Vec<Span<'b>> {
        let span = |(axis, (&coordinate, size)): (usize, (&Expr<'b>, Expr<'b>))| {
            let mode = self.sampler.get(sampler::ADDRESS_MODES[axis]);
            let is = |wanted: AddressMode| mode.equals(wanted as u64);
            let (has_border, zero) = (is(AddressMode::Border), size.with(0));
            let offset = self.offsets.get(axis).copied();
            let Some(normalised) = self.normalised else {
                let first = offset.map_or(coordinate, |offset| coordinate + offset);
                return Span { first, fraction: zero, size, period: zero, has_border };
            };
            let period = zero.unless(is(AddressMode::Wrap), size).unless(is(AddressMode::Mirror), size + size);
            let position = coordinate.fmul(normalised.select(to_float(size), 1.0));
            let position = offset.map_or(position, |offset| position.fadd(to_float(offset)));
            size.builder.when(period.differs(0), || {
                let length = to_float(period);
                let turns = position.binary(Pure::FDiv(Round::Nearest), length).unary(Pure::FRound(Round::Down));
                position.set(turns.unary(Pure::FNeg).fma(length, position));
            });
            // The bounds keep indices from overflowing, and the fraction finite.
            let position = position.binary(Pure::FMax, -2.0).binary(Pure::FMin, (1 << 30) as f32);
            let (first, fraction) = split(linear.select(quantise(position.fsub(0.5), Round::Nearest), position));
            // Where both texels are the one at the edge, a card does not split the weight between them.
            let fraction = fraction.unless(period.equals(0) & !has_border & !first.below(size - 1), 0);
            Span { first, fraction, size, period, has_border }
        };
        self.coordinates.iter().zip(level.sizes()).enumerate().map(span).collect()
    }

    fn corner(&self, level: Record<'b>, spans: &[Span<'b>], corner: Expr<'b>) -> Texel<'b> {
        let [_, height, depth] = level.sizes();
        let slice = self.slice.map_or(corner.with(0), |slice| slice.at_most(depth - 1));
        let (mut indices, mut beyond) = ([corner.with(0), corner.with(0), slice], corner.builder.constant(Type::B1, 0));
        for (axis, span) in spans.iter().enumerate() {
            let (index, outside) = span.texel(side(corner, axis));
            (indices[axis], beyond) = (index, beyond | outside);
        }
        let [x, y, z] = indices;
        let number = (z * height + y) * level.get(level::PITCH) + x;
        let texel = texel::fetch(self.sampler, level.get(level::ADDRESS), number);
        std::array::from_fn(|channel| texel[channel].unless(beyond, self.sampler.get(sampler::BORDER[channel])))
    }
}
