//! The values that a sweep gives to each type of operand. Changing them outdates every recorded answer.

use crate::Result;

/// Threads in a sweep's launch, each with operands of its own.
pub const ROWS: usize = 1024;
const EDGES: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Predicate,
    Integer(u32),
    /// A shift, a position or a length: mostly near the width of a register.
    Count,
    /// The bits of the whole, and of its fraction.
    Float(u32, u32),
    /// Two 16-bit floats with this many bits of fraction.
    Pair(u32),
}

/// SplitMix64, written out so that no library's next version can change the operands.
struct Random(u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    fn below(&mut self, limit: impl Into<u64>) -> u64 {
        self.next() % limit.into()
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.next() as usize % choices.len()]
    }
}

fn ones(bits: u32) -> u64 {
    u64::MAX >> (64 - bits)
}

impl Kind {
    pub fn named(name: &str) -> Result<Kind> {
        Ok(match name {
            "pred" => Kind::Predicate,
            "count" => Kind::Count,
            "u8" | "s8" | "b8" | "u16" | "s16" | "b16" => Kind::Integer(16),
            "u32" | "s32" | "b32" => Kind::Integer(32),
            "u64" | "s64" | "b64" => Kind::Integer(64),
            "f16" => Kind::Float(16, 10),
            "bf16" => Kind::Float(16, 7),
            "f32" => Kind::Float(32, 23),
            "f64" => Kind::Float(64, 52),
            "f16x2" => Kind::Pair(10),
            "bf16x2" => Kind::Pair(7),
            _ => return Err(format!("`{name}` is not a type of operand").into()),
        })
    }

    /// Of the register that holds it.
    pub fn bits(self) -> u32 {
        if let Kind::Integer(bits) | Kind::Float(bits, _) = self { bits } else { 32 }
    }

    /// The same for every NaN, whose sign and payload simgpu leaves open.
    pub fn canonical(self, value: u64) -> u64 {
        match self {
            Kind::Float(bits, fraction) if value & ones(bits - 1) > ones(bits - 1) - ones(fraction) => ones(bits - 1),
            Kind::Pair(fraction) => {
                [0, 16].iter().map(|at| Kind::Float(16, fraction).canonical(value >> at & 0xffff) << at).sum()
            }
            _ => value,
        }
    }

    /// Only what an approximation must get exactly: whether it is a NaN, an infinity or a zero, and its sign.
    pub fn class(self, value: u64) -> u64 {
        match self {
            Kind::Float(bits, fraction) if (1..ones(bits - 1) - ones(fraction)).contains(&(value & ones(bits - 1))) => {
                value & !ones(bits - 1) | 1
            }
            Kind::Pair(fraction) => {
                [0, 16].iter().map(|at| Kind::Float(16, fraction).class(value >> at & 0xffff) << at).sum()
            }
            _ => self.canonical(value),
        }
    }

    /// The values of an instruction's source at this position. The first two meet in every pair of edges.
    pub fn column(self, position: usize) -> Vec<u64> {
        let mut random = Random(position as u64);
        let value = |row: usize| match position {
            0 if row < EDGES * EDGES => self.edge(row % EDGES),
            1 if row < EDGES * EDGES => self.edge(row / EDGES),
            _ if random.below(if row < EDGES * EDGES { 2u32 } else { 12 }) == 0 => {
                self.edge(random.below(EDGES as u64) as usize)
            }
            _ => self.any(&mut random),
        };
        (0..ROWS).map(value).map(|value| value & ones(self.bits())).collect()
    }

    fn edge(self, index: usize) -> u64 {
        match self {
            Kind::Predicate => index as u64 & 1,
            Kind::Count => [
                0,
                1,
                2,
                7,
                8,
                15,
                16,
                17,
                24,
                30,
                31,
                32,
                33,
                48,
                63,
                64,
                65,
                128,
                255,
                256,
                257,
                1 << 16,
                1 << 31,
                !0,
            ][index],
            Kind::Integer(bits) => {
                let (top, half) = (1 << (bits - 1), 1 << (bits / 2));
                let sizes = [0, 1, 2, 6, 0x7f, 0x80, 0xff, half / 2 - 1, half / 2, half - 1, top - 2, top - 1];
                if index.is_multiple_of(2) { sizes[index / 2] } else { !sizes[index / 2] }
            }
            Kind::Float(bits, fraction) => {
                let (unit, infinity) = (1 << fraction, ones(bits - 1) - ones(fraction));
                let one = infinity >> 1 & infinity;
                let nan = infinity + if index.is_multiple_of(2) { unit / 2 + 5 } else { 3 };
                let small = [0, 1, unit - 1, unit, one - unit, one - 1];
                let large = [one, one + 1, one + unit + unit / 4, infinity - 1, infinity, nan];
                [small, large].concat()[index / 2] | (index as u64 & 1) << (bits - 1)
            }
            Kind::Pair(fraction) => {
                let half = Kind::Float(16, fraction);
                half.edge(index) | half.edge((index + 7) % EDGES) << 16
            }
        }
    }

    fn any(self, random: &mut Random) -> u64 {
        // Few bits, give or take one, make ties and near ties.
        let sparse = |random: &mut Random, bits: u32| {
            let value = random.next() << random.below(bits) & ones(bits);
            value.wrapping_add(random.pick(&[0, 0, 1, !0])) & ones(bits)
        };
        match self {
            Kind::Predicate => random.below(2u32),
            Kind::Count => {
                let limit = random.pick(&[34u64, 34, 70, 300]);
                random.below(limit)
            }
            Kind::Integer(bits) => match random.below(3u32) {
                0 => random.next(),
                _ => sparse(random, bits) >> random.below(bits) ^ random.pick(&[0, !0]),
            },
            Kind::Float(bits, fraction) => {
                let most = ones(bits - 1 - fraction) as i64;
                // Where the integers and the narrower floats end.
                let bounds = [7, 8, 15, 16, 23, 24, 31, 32, 52, 63, 64, 127, -14, -24, -126, -149, -most / 2, most / 2];
                let power = match random.below(5u32) {
                    0 => random.below(most as u64) as i64 - most / 2,
                    1 | 2 => random.pick(&bounds) - random.below(2u32) as i64,
                    _ => random.below(10u32) as i64 - 4,
                };
                let exponent = (power + most / 2).rem_euclid(most) as u64;
                let digits = if random.below(3u32) == 0 { random.next() } else { sparse(random, fraction) };
                random.below(2u32) << (bits - 1) | exponent << fraction | digits & ones(fraction)
            }
            Kind::Pair(fraction) => {
                let half = Kind::Float(16, fraction);
                half.any(random) | half.any(random) << 16
            }
        }
    }
}
