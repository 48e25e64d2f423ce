//! The numbers that test files hold.

use crate::Result;

/// A type, as test files name it: `u8` to `u64`, `f32` or `f64`.
#[derive(Clone, Copy, Debug)]
pub struct Element {
    pub bytes: usize,
    pub float: bool,
}

pub const WORD: Element = Element { bytes: 8, float: false };

impl Element {
    pub fn named(name: &str) -> Result<Element> {
        match name.split_at_checked(1) {
            Some((class @ ("u" | "f"), bits @ ("8" | "16" | "32" | "64"))) => {
                Ok(Element { bytes: bits.parse::<usize>()? / 8, float: class == "f" })
            }
            _ => Err(format!("`{name}` is not a type").into()),
        }
    }

    /// The bits of a number. Hexadecimal gives the bits themselves, for floats too.
    pub fn parse(self, text: &str) -> Result<u64> {
        let bits = match (text.strip_prefix("0x"), self.float, self.bytes) {
            (Some(digits), ..) => u64::from_str_radix(digits, 16).ok(),
            (None, true, 4) => text.parse::<f32>().ok().map(|value| value.to_bits().into()),
            (None, true, _) => text.parse::<f64>().ok().map(f64::to_bits),
            (None, false, _) => text.parse::<i128>().ok().map(|value| value as u64),
        };
        Ok(bits.ok_or_else(|| format!("`{text}` is not a number"))? & u64::MAX >> (64 - 8 * self.bytes))
    }

    /// Each word is a number or a range `start..end` or `start..end:step`, and then perhaps `*times`.
    pub fn parse_list(self, words: &[&str]) -> Result<Vec<u64>> {
        let mut values = Vec::new();
        for word in words {
            let (item, times) = word.split_once('*').unwrap_or((word, "1"));
            let mut once = Vec::new();
            if let Some((start, rest)) = item.split_once("..") {
                let (end, step) = rest.split_once(':').unwrap_or((rest, "1"));
                let (start, end, step): (i64, i64, i64) = (start.parse()?, end.parse()?, step.parse()?);
                for value in (0..).map(|index| start + index * step).take_while(|value| (end - value) * step > 0) {
                    once.push(self.parse(&value.to_string())?);
                }
            } else {
                once.push(self.parse(item)?);
            }
            values.extend(once.repeat(times.parse()?));
        }
        Ok(values)
    }

    pub fn encode(self, values: &[u64]) -> Vec<u8> {
        values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(self.bytes)).collect()
    }

    pub fn decode(self, bytes: &[u8]) -> Vec<u64> {
        let number = |bytes: &[u8]| bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte));
        bytes.chunks(self.bytes).map(number).collect()
    }

    fn as_float(self, bits: u64) -> f64 {
        if self.bytes == 4 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
    }

    /// One NaN is as good as another.
    pub fn same(self, a: u64, b: u64) -> bool {
        a == b || (self.float && self.as_float(a).is_nan() && self.as_float(b).is_nan())
    }

    pub fn show(self, bits: u64) -> String {
        if self.float { format!("{:e} ({bits:#x})", self.as_float(bits)) } else { format!("{bits} ({bits:#x})") }
    }

    /// Fails with the first few places where `got` is not `wanted`.
    pub fn compare(self, name: &str, got: &[u8], wanted: &[u8]) -> Result<()> {
        if got.len() != wanted.len() {
            return Err(format!("{name} has {} bytes, and {} are expected", got.len(), wanted.len()).into());
        }
        let pairs = self.decode(got).into_iter().zip(self.decode(wanted)).enumerate();
        let wrong = pairs.filter(|&(_, (got, wanted))| !self.same(got, wanted));
        let lines =
            wrong.map(|(at, (got, wanted))| format!("{name}[{at}] is {}, not {}", self.show(got), self.show(wanted)));
        crate::all_passed(lines.take(8).collect())
    }
}
