//! The job file. `docs/jobs.md` describes it.

mod data;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use prost::Message;
use serde::Deserialize;
use simgpu_proto::files::{Mistake, Size, Spanned, TomlFile, unknown};
use simgpu_proto::job::{self, MAX_LABEL_BYTES, MAX_LAUNCHES};
use simgpu_proto::v1::job_argument::Value;
use simgpu_proto::v1::job_buffer::Input;
use simgpu_proto::v1::{JobArgument, JobBuffer, JobLaunch, JobModule, JobSpec};
use simgpu_proto::wire::{MAX_FIELDS, MAX_MESSAGE_BYTES};

pub use self::data::array_bytes;
use self::data::{Element, Number};

/// Gives the contents of the files that a job names.
pub trait Files {
    /// As the server takes it: PTX or a fat binary.
    fn module(&self, path: &Path) -> Result<Vec<u8>>;
    fn data(&self, path: &Path) -> Result<Vec<u8>>;
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    module: Spanned<PathBuf>,
    label: Option<Spanned<String>>,
    #[serde(default)]
    pool: String,
    #[serde(default)]
    card: String,
    #[serde(default)]
    buffers: BTreeMap<Spanned<String>, Buffer>,
    launch: Vec<Spanned<Launch>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Buffer {
    file: Option<PathBuf>,
    values: Option<Vec<Number>>,
    #[serde(rename = "type")]
    element: Option<Element>,
    shape: Option<Sizes>,
    bytes: Option<Size>,
    #[serde(default)]
    output: bool,
    #[serde(default)]
    variable: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Launch {
    kernel: String,
    grid: Spanned<Sizes>,
    block: Spanned<Sizes>,
    #[serde(default)]
    shared_bytes: u32,
    #[serde(default)]
    args: Vec<Spanned<Argument>>,
    #[serde(default)]
    cooperative: bool,
    repeat: Option<usize>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a whole number, or a list of them")]
enum Sizes {
    One(u64),
    Many(Vec<u64>),
}

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields)]
#[serde(
    expecting = "expected a number, a buffer's name, { buffer = NAME, offset = BYTES }, { TYPE = NUMBER } or a list of those"
)]
enum Argument {
    Number(Number),
    Flag(bool),
    Buffer(String),
    Within { buffer: String, offset: u64 },
    Typed(BTreeMap<String, Number>),
    Struct(Vec<BTreeMap<String, Number>>),
}

impl Sizes {
    fn list(&self) -> Vec<u64> {
        match self {
            Self::One(size) => vec![*size],
            Self::Many(sizes) => sizes.clone(),
        }
    }
}

pub fn read(source: &TomlFile, files: &dyn Files) -> Result<JobSpec> {
    let file: File = source.parse()?;
    let launches = launches(source, &file)?;
    let label = match &file.label {
        Some(label) => job::check_text("a label", label.get_ref(), MAX_LABEL_BYTES)
            .map(|()| label.get_ref().clone())
            .map_err(|why| source.mistake(label.span(), why))?,
        None => {
            let stem = source.path.file_stem().unwrap_or_default().to_string_lossy().replace(char::is_control, " ");
            stem[..stem.floor_char_boundary(MAX_LABEL_BYTES)].to_owned()
        }
    };

    let buffer = |(name, given): (&Spanned<String>, _)| {
        let place = |why| source.mistake(name.span(), format!("buffer {}: {why:#}", name.get_ref().escape_debug()));
        buffer(source, files, name.get_ref(), given).map_err(place)
    };
    let buffers = file.buffers.iter().map(buffer).collect::<Result<_, _>>()?;
    let image = files.module(&source.beside(file.module.get_ref()));
    let image = image.map_err(|why| source.mistake(file.module.span(), format!("{why:#}")))?;
    let module = Some(JobModule { images: vec![image.into()], ..Default::default() });
    let spec = JobSpec { label, pool: file.pool, card: file.card, module, buffers, launches };
    job::validate(&spec).map_err(|error| source.mistake(None, error.message))?;
    Ok(spec)
}

fn launches(source: &TomlFile, file: &File) -> Result<Vec<JobLaunch>, Mistake> {
    let (mut launches, mut arguments, mut bytes) = (Vec::new(), 0, 0);
    for given in &file.launch {
        let (launch, repeat) = (launch(source, file, given.get_ref())?, given.get_ref().repeat.unwrap_or(1));
        let refuse = |why: String| Err(source.mistake(given.span(), why));
        if repeat > MAX_LAUNCHES - launches.len() {
            return refuse(format!("a job has at most {MAX_LAUNCHES} launches"));
        }
        // No server would take more, and repeating could use any amount of memory before it said so.
        (arguments, bytes) = (arguments + repeat * launch.arguments.len(), bytes + repeat * launch.encoded_len());
        if arguments > MAX_FIELDS || bytes > MAX_MESSAGE_BYTES {
            let most = Size(MAX_MESSAGE_BYTES as u64);
            return refuse(format!("a job's launches have at most {MAX_FIELDS} arguments, and take at most {most}"));
        }
        launches.extend(std::iter::repeat_n(launch, repeat));
    }
    Ok(launches)
}

fn launch(source: &TomlFile, file: &File, given: &Launch) -> Result<JobLaunch, Mistake> {
    let dim3 = |sizes: &Spanned<Sizes>| {
        let list: Option<Vec<u32>> = sizes.get_ref().list().into_iter().map(|size| size.try_into().ok()).collect();
        match list.filter(|list| !list.contains(&0)).as_deref() {
            Some(&[x]) => Ok(Some([x, 1, 1].into())),
            Some(&[x, y]) => Ok(Some([x, y, 1].into())),
            Some(&[x, y, z]) => Ok(Some([x, y, z].into())),
            _ => Err(source.mistake(sizes.span(), "expected x, [x, y] or [x, y, z], each from 1 to 2^32 - 1")),
        }
    };
    let argument =
        |given: &Spanned<Argument>| argument(file, given.get_ref()).map_err(|why| source.mistake(given.span(), why));
    Ok(JobLaunch {
        kernel: given.kernel.clone(),
        grid: dim3(&given.grid)?,
        block: dim3(&given.block)?,
        dynamic_shared_bytes: given.shared_bytes,
        arguments: given.args.iter().map(argument).collect::<Result<_, _>>()?,
        cooperative: given.cooperative,
    })
}

fn argument(file: &File, given: &Argument) -> Result<JobArgument> {
    let buffer = |name: &String| match file.buffers.contains_key(name.as_str()) {
        true => Ok(Value::Buffer(name.clone())),
        false => Err(anyhow!(unknown("buffer", name, file.buffers.keys().map(|name| name.get_ref().as_str())))),
    };
    let (value, offset_bytes) = match given {
        Argument::Number(Number::Integer(number)) => (Value::Integer(*number), 0),
        Argument::Number(Number::Large(number)) => (Value::U64(*number), 0),
        Argument::Number(Number::Real(number)) => (Value::Real(*number), 0),
        Argument::Flag(flag) => (Value::Integer(i64::from(*flag)), 0),
        Argument::Buffer(name) => (buffer(name)?, 0),
        Argument::Within { buffer: name, offset } => (buffer(name)?, *offset),
        Argument::Typed(field) => (Value::Raw(pack(std::slice::from_ref(field))?.into()), 0),
        Argument::Struct(fields) => (Value::Raw(pack(fields)?.into()), 0),
    };
    Ok(JobArgument { value: Some(value), offset_bytes })
}

/// Lays fields out as C does.
fn pack(fields: &[BTreeMap<String, Number>]) -> Result<Vec<u8>> {
    let (mut bytes, mut alignment) = (Vec::new(), 1);
    for field in fields {
        let [(name, &number)] = Vec::from_iter(field)[..] else { bail!("expected one type, as in {{ f32 = 1.5 }}") };
        let element = Element::try_from(name.clone()).map_err(|why| anyhow!(why))?;
        alignment = alignment.max(element.bytes());
        bytes.resize(bytes.len().next_multiple_of(element.bytes()), 0);
        bytes.extend(element.encode(number)?);
    }
    bytes.resize(bytes.len().next_multiple_of(alignment), 0);
    Ok(bytes)
}

fn buffer(source: &TomlFile, files: &dyn Files, name: &str, given: &Buffer) -> Result<JobBuffer> {
    job::check_name(name).map_err(|why| anyhow!(why))?;
    let mut buffer = match (&given.file, &given.values, given.element) {
        (Some(_), Some(_), _) => bail!("give `file` or `values`, not both"),
        (Some(path), None, _) => data::load(files, &source.beside(path))?,
        (None, Some(values), Some(element)) => {
            let data = values.iter().map(|&number| element.encode(number)).collect::<Result<Vec<_>>>()?.concat();
            JobBuffer { input: Some(Input::Data(data.into())), ..Default::default() }
        }
        (None, Some(_), None) => bail!("`values` need a `type`, such as \"f32\""),
        (None, None, _) => JobBuffer::default(),
    };
    let held = buffer.input.as_ref().map(|_| buffer.size());
    if let Some(element) = given.element {
        if buffer.dtype.is_empty() {
            buffer.dtype = element.dtype();
            buffer.shape = Vec::from_iter(held.or(given.bytes.map(|size| size.0)).map(|n| n / element.bytes() as u64));
        } else if buffer.dtype != element.dtype() {
            bail!("its file holds {:?}, and its `type` is {:?}", buffer.dtype, element.dtype());
        }
    }
    if let Some(shape) = &given.shape {
        anyhow::ensure!(!buffer.dtype.is_empty(), "a `shape` needs a `type`, such as \"f32\"");
        buffer.shape = shape.list();
    }

    let shaped =
        data::array_bytes(&buffer).filter(|_| held.is_some() || given.bytes.is_some() || given.shape.is_some());
    let sizes = [("its data has", held), ("its `bytes` is", given.bytes.map(|size| size.0)), ("its shape has", shaped)];
    let mut sizes = sizes.into_iter().filter_map(|(whose, bytes)| Some((whose, bytes?)));
    let Some((whose, bytes)) = sizes.next() else { bail!("give `file`, `values`, `bytes`, or `type` and `shape`") };
    if let Some((other, other_bytes)) = sizes.find(|&(_, other)| other != bytes) {
        bail!("{whose} {bytes} bytes, and {other} {other_bytes}");
    }
    Ok(JobBuffer { name: name.to_owned(), bytes, output: given.output, variable: given.variable, ..buffer })
}
