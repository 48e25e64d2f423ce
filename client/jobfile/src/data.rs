//! Buffers' data: numbers in the job file, raw files and NumPy's .npy.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use npyz::{DType, Endianness, NpyHeader, Order, TypeStr};
use serde::Deserialize;
use simgpu_proto::Bytes;
use simgpu_proto::files::unknown;
use simgpu_proto::v1::JobBuffer;
use simgpu_proto::v1::job_buffer::Input;

use crate::Files;

const ELEMENTS: [&str; 10] = ["i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f32", "f64"];
const NPY_MAGIC: &[u8] = b"\x93NUMPY";
/// The most that NumPy itself reads.
const MAX_HEADER_BYTES: usize = 10_000;
const RECORDS: &str = "it holds records; write them raw, with array.tofile()";

#[derive(Clone, Copy, Deserialize)]
#[serde(untagged, expecting = "expected a number")]
pub enum Number {
    Integer(i64),
    Large(u64),
    Real(f64),
}

/// One of [`ELEMENTS`].
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Element(usize);

impl TryFrom<String> for Element {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let unknown = || format!("{} The types are {}", unknown("type", &name, ELEMENTS), ELEMENTS.join(", "));
        ELEMENTS.iter().position(|&known| known == name).map(Self).ok_or_else(unknown)
    }
}

impl Element {
    pub fn bytes(self) -> usize {
        ELEMENTS[self.0][1..].parse::<usize>().expect("a name ends in its bits") / 8
    }

    /// NumPy's name for it.
    pub fn dtype(self) -> String {
        format!("{}{}{}", if self.bytes() == 1 { '|' } else { '<' }, &ELEMENTS[self.0][..1], self.bytes())
    }

    pub fn encode(self, number: Number) -> Result<Vec<u8>> {
        let (whole, real) = match number {
            Number::Integer(number) => (Some(i128::from(number)), number as f64),
            Number::Large(number) => (Some(i128::from(number)), number as f64),
            Number::Real(number) => (None, number),
        };
        let (name, span) = (ELEMENTS[self.0], 1_i128 << (8 * self.bytes()));
        let range = if name.starts_with('i') { -span / 2..span / 2 } else { 0..span };
        Ok(match (name, whole) {
            ("f64", _) => real.to_le_bytes().into(),
            ("f32", _) if (real as f32).is_finite() == real.is_finite() => (real as f32).to_le_bytes().into(),
            (_, Some(whole)) if range.contains(&whole) => whole.to_le_bytes()[..self.bytes()].into(),
            _ => bail!("{} is no {name}", whole.map_or(format!("{real:?}"), |whole| whole.to_string())),
        })
    }
}

/// A file's data and, if it is a .npy, its type and shape.
pub fn load(files: &dyn Files, path: &Path) -> Result<JobBuffer> {
    let bytes = Bytes::from(files.data(path)?);
    // Its header would otherwise be taken for data, whatever the file is called.
    if bytes.starts_with(NPY_MAGIC) || path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy")) {
        return array(&bytes).with_context(|| format!("cannot read {}", path.display()));
    }
    Ok(JobBuffer { input: Some(Input::Data(bytes)), ..Default::default() })
}

/// The header is a Python literal. Its parser recurses, and takes time exponential in the depth of the brackets.
fn check_header(file: &[u8]) -> Result<()> {
    let (length, rest) = match file.strip_prefix(NPY_MAGIC) {
        Some(&[1, _, a, b, ref rest @ ..]) => (u16::from_le_bytes([a, b]).into(), rest),
        Some(&[_, _, a, b, c, d, ref rest @ ..]) => (u32::from_le_bytes([a, b, c, d]) as usize, rest),
        _ => bail!("it is no .npy file"),
    };
    let header = rest.get(..length).context("it is no .npy file: it ends within its header")?;
    ensure!(!header.windows(2).any(|pair| pair == b"[("), RECORDS);
    let brackets = Vec::from_iter(header.iter().copied().filter(|byte| b"{}()[]".contains(byte)));
    // Times have their unit in square brackets.
    let plain = matches!(&brackets[..], b"{()}" | b"{[]()}");
    ensure!(length <= MAX_HEADER_BYTES && plain, "its header is not that of a plain array");
    // It also multiplies out the shape unchecked.
    let shape = header.splitn(2, |&byte| byte == b'(').nth(1).unwrap_or_default();
    let shape = shape.split(|&byte| byte == b')').next().unwrap_or_default();
    let mut numbers = shape.split(|&byte| byte == b',').map(<[u8]>::trim_ascii).filter(|size| !size.is_empty());
    let count =
        numbers.try_fold(1u64, |count, word| count.checked_mul(str::from_utf8(word).ok()?.parse::<u64>().ok()?.max(1)));
    ensure!(count.is_some(), "its shape is not that of any array");
    Ok(())
}

fn array(file: &Bytes) -> Result<JobBuffer> {
    check_header(file)?;
    let mut data = &file[..];
    let header = NpyHeader::from_reader(&mut data).context("it is no .npy file")?;
    ensure!(!header.uses_pickled_array(), "it holds Python objects, which no kernel can read");
    let DType::Plain(dtype) = header.dtype() else { bail!(RECORDS) };
    ensure!(
        dtype.endianness() != Endianness::Big,
        "it is big-endian, and GPUs are not; convert it with array.astype()"
    );
    ensure!(
        header.order() == Order::C || header.shape().iter().filter(|&&size| size > 1).count() < 2,
        "it is in Fortran order; save numpy.ascontiguousarray(array), or array.T for a kernel that reads by columns"
    );
    let input = Some(Input::Data(file.slice_ref(data)));
    let buffer = JobBuffer { input, dtype: dtype.to_string(), shape: header.shape().into(), ..Default::default() };
    ensure!(array_bytes(&buffer) == Some(buffer.size()), "its {} bytes of data do not match its header", data.len());
    Ok(buffer)
}

/// The size that a buffer's type and shape give, if it has them.
pub fn array_bytes(buffer: &JobBuffer) -> Option<u64> {
    let element = buffer.dtype.parse::<TypeStr>().ok().filter(|dtype| !dtype.uses_pickled_array())?.num_bytes()?;
    Some(buffer.shape.iter().fold(element as u64, |bytes, &size| bytes.saturating_mul(size)))
}
