//! Buffers' data: numbers in the job file, raw files and NumPy's .npy.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use npyz::{DType, Endianness, NpyHeader, Order, TypeStr, WriteOptions, WriterBuilder};
use serde::Deserialize;
use simgpu::proto::files::unknown;
use simgpu::proto::v1::JobBuffer;
use simgpu::proto::v1::job_buffer::Input;
use simgpu::proto::{Bytes, job};
use simgpu::{Client, Op};

use crate::progress;

const ELEMENTS: [&str; 10] = ["i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f32", "f64"];
const NPY_MAGIC: &[u8] = b"\x93NUMPY";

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
pub fn load(path: &Path) -> Result<JobBuffer> {
    let unreadable = || format!("cannot read {}", path.display());
    let bytes = Bytes::from(fs::read(path).with_context(unreadable)?);
    // Its header would otherwise be taken for data, whatever the file is called.
    if bytes.starts_with(NPY_MAGIC) || path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy")) {
        return array(&bytes).with_context(unreadable);
    }
    Ok(JobBuffer { input: Some(Input::Data(bytes)), ..Default::default() })
}

fn array(file: &Bytes) -> Result<JobBuffer> {
    let mut data = &file[..];
    let header = NpyHeader::from_reader(&mut data).context("it is no .npy file")?;
    ensure!(!header.uses_pickled_array(), "it holds Python objects, which no kernel can read");
    let DType::Plain(dtype) = header.dtype() else { bail!("it holds records; write them raw, with array.tofile()") };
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

/// Fetches outputs into files, each of which appears only when it is whole.
pub fn save(client: &Client, id: &str, outputs: &[JobBuffer], folder: &Path) -> Result<Vec<PathBuf>> {
    let bar = progress::bytes("fetching");
    bar.set_length(outputs.iter().map(|output| output.bytes).sum());
    let save = |output: &JobBuffer| {
        job::check_name(&output.name).map_err(|why| anyhow!(why))?;
        let is_array = array_bytes(output) == Some(output.bytes);
        let path = folder.join(&output.name).with_extension(if is_array { "npy" } else { "bin" });
        let unwritable = || format!("cannot write {}", path.display());
        fs::create_dir_all(folder).with_context(unwritable)?;
        let file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder);
        let mut file = file.with_context(unwritable)?;
        if is_array {
            let header = WriteOptions::new_header_only().dtype(DType::Plain(output.dtype.parse()?));
            header.shape(&output.shape).writer(&mut file).write_header_only().with_context(unwritable)?;
        }
        let mut pieces = client.read_job_output(id, &output.name);
        while let Some(piece) = pieces.piece().wait()? {
            file.write_all(&piece).with_context(unwritable)?;
            bar.inc(piece.len() as u64);
        }
        file.persist(&path).with_context(unwritable)?;
        Ok(path)
    };
    outputs.iter().map(save).collect()
}
