//! The kernels of the load, and what each must give.

pub const PTX: &str = include_str!("kernels.ptx");
pub const BLOCK: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Kernel {
    Advance,
    Total,
    Tally,
}

impl Kernel {
    pub const ALL: [Self; 3] = [Self::Advance, Self::Total, Self::Tally];

    pub fn name(self) -> &'static str {
        ["advance", "total", "tally"][self as usize]
    }

    /// The start of its output.
    pub fn expected(self, input: &[u32], seed: u32, rounds: u32) -> Vec<u32> {
        match self {
            Self::Advance => {
                let leap = leap(rounds);
                input.iter().map(|word| step(leap, word ^ seed)).collect()
            }
            Self::Total => {
                let sum = |block: &[u32]| block.iter().fold(0, |sum: u32, word| sum.wrapping_add(word ^ seed));
                input.chunks(BLOCK).map(sum).collect()
            }
            Self::Tally => {
                let mut counts = vec![0; 256];
                input.iter().for_each(|word| counts[((word ^ seed) >> 24) as usize] += 1);
                counts
            }
        }
    }
}

/// A multiplier and an increment.
type Step = (u32, u32);

fn step((multiplier, increment): Step, word: u32) -> u32 {
    word.wrapping_mul(multiplier).wrapping_add(increment)
}

/// The one step that equals `rounds` of them, so that checking a long kernel takes no processor from the daemon.
fn leap(rounds: u32) -> Step {
    let then = |first: Step, second: Step| (first.0.wrapping_mul(second.0), step(second, first.1));
    (0..u32::BITS).rev().fold((1, 0), |leap, bit| {
        let doubled = then(leap, leap);
        if rounds >> bit & 1 == 1 { then(doubled, (1664525, 1013904223)) } else { doubled }
    })
}

/// Words that differ from place to place and from seed to seed.
pub fn noise(seed: u32, words: usize) -> Vec<u32> {
    (0..words as u32).map(|place| (place.wrapping_add(seed).wrapping_mul(0x9e37_79b9)).rotate_left(13) ^ seed).collect()
}
