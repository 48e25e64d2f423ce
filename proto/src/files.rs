//! The TOML files that users write, on either side. A mistake is reported with its line and the nearest valid name.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::de::{DeTable, Deserializer};

pub use toml::Spanned;

/// The `format` that every kind of file has so far.
pub const FORMAT: u32 = 1;
const MAX_FILE_BYTES: u64 = 4 << 20;

/// Why a file cannot be used, starting with its name.
#[derive(Clone, Debug, PartialEq)]
pub struct Mistake(String);

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Mistake {}

pub struct TomlFile {
    pub path: PathBuf,
    pub text: String,
}

impl TomlFile {
    pub fn read(path: impl Into<PathBuf>) -> Result<Self, Mistake> {
        let (path, mut bytes) = (path.into(), Vec::new());
        let read = File::open(&path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
        read.map_err(|cause| Mistake(format!("cannot read {}: {cause}", path.display())))?;
        Self::new(path, &bytes)
    }

    pub fn new(path: PathBuf, bytes: &[u8]) -> Result<Self, Mistake> {
        let file = Self { path, text: String::from_utf8_lossy(bytes).into_owned() };
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(file.mistake(None, "the file may be at most 4 MiB"));
        }
        match str::from_utf8(bytes).map_err(|error| error.valid_up_to()) {
            Ok(_) => Ok(file),
            Err(at) => {
                Err(file.mistake(at..at + 1, "this is not UTF-8, as TOML must be; save the file in that encoding"))
            }
        }
    }

    /// The whole file, once its `format` has been checked.
    pub fn table(&self) -> Result<DeTable<'_>, Mistake> {
        let table = DeTable::parse(&self.text).map_err(|error| self.explain(&error))?.into_inner();
        let Some(format) = table.get("format") else {
            return Err(self.mistake(None, format!("the file must start with `format = {FORMAT}`")));
        };
        if format.get_ref().as_integer().is_none_or(|number| number.as_str().parse() != Ok(FORMAT)) {
            return Err(self.mistake(format.span(), format!("this version of simgpu reads only `format = {FORMAT}`")));
        }
        Ok(table)
    }

    /// `T` has no field for `format`, and should deny unknown ones.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Mistake> {
        let mut table = self.table()?;
        table.remove("format");
        self.deserialize(table)
    }

    pub fn deserialize<T: DeserializeOwned>(&self, table: DeTable<'_>) -> Result<T, Mistake> {
        T::deserialize(Deserializer::from(Spanned::new(0..0, table))).map_err(|error| self.explain(&error))
    }

    pub fn mistake(&self, span: impl Into<Option<Range<usize>>>, message: impl fmt::Display) -> Mistake {
        let line = |span: Range<usize>| 1 + self.text.bytes().take(span.start).filter(|&byte| byte == b'\n').count();
        // What no file holds, such as a missing setting, has an empty span at the start.
        let place = span.into().filter(|span| span.end > 0).map(|span| format!(":{}", line(span)));
        Mistake(format!("{}{}: {message}", self.path.display(), place.unwrap_or_default()))
    }

    /// A path that the file names, which starts from the file's own folder.
    pub fn beside(&self, path: impl AsRef<Path>) -> PathBuf {
        self.path.parent().unwrap_or(Path::new("")).join(path)
    }

    fn explain(&self, error: &toml::de::Error) -> Mistake {
        // serde gives the valid names only in its message: unknown field `a`, expected one of `b`, `c`.
        let suggest = |(start, kind): (&str, &str)| {
            let (name, valid) = error.message().strip_prefix(start)?.rsplit_once("`, expected ")?;
            Some(unknown(kind, name, valid.split('`').skip(1).step_by(2)))
        };
        let suggestion = [("unknown field `", "setting"), ("unknown variant `", "value")].into_iter().find_map(suggest);
        self.mistake(error.span(), suggestion.as_deref().unwrap_or(error.message()))
    }
}

/// Says that `name` is no `kind`, and suggests the nearest one that is.
pub fn unknown<'a>(kind: &str, name: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    let name = &name[..name.floor_char_boundary(100)];
    let lower = name.to_lowercase();
    let likeness = |valid: &str| strsim::jaro_winkler(&valid.to_lowercase(), &lower);
    match valid.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) => format!("unknown {kind} {name:?}; did you mean {nearest:?}?"),
        None => format!("unknown {kind} {name:?}; there is none"),
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a number, or a quoted one with its unit")]
enum Quantity {
    Number(f64),
    Text(String),
}

impl Quantity {
    fn parse<T: FromStr>(self) -> Result<T, T::Err> {
        match self {
            Self::Number(number) => number.to_string().parse(),
            Self::Text(text) => text.parse(),
        }
    }
}

/// Bytes, written as a number of them or as `"16 GiB"`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Quantity")]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let size = text.trim().parse::<ByteSize>();
        size.map(|size| Self(size.0)).map_err(|_| "expected a size, such as \"512 MiB\" or \"16 GiB\"")
    }
}

impl TryFrom<Quantity> for Size {
    type Error = &'static str;

    fn try_from(quantity: Quantity) -> Result<Self, Self::Error> {
        quantity.parse()
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ByteSize(self.0).fmt(f)
    }
}

/// A length of time, written as a number of seconds or as `"1h 30m"`. It is short enough to add to any clock.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Quantity")]
pub struct Time(pub Duration);

impl FromStr for Time {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let time = match text.parse() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Err(_) => humantime::parse_duration(text).ok(),
        };
        let time = time.filter(|time| time.as_secs() <= u32::MAX.into());
        time.map(Self).ok_or("expected a number of seconds, such as 30 or 0.5, or a time such as \"10m\" or \"7d\"")
    }
}

impl TryFrom<Quantity> for Time {
    type Error = &'static str;

    fn try_from(quantity: Quantity) -> Result<Self, Self::Error> {
        quantity.parse()
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

#[test]
fn a_mistake_has_its_line_and_the_nearest_name() {
    #[derive(Debug, Deserialize, PartialEq)]
    #[serde(deny_unknown_fields)]
    struct Sample {
        memory: Size,
        patience: Option<Time>,
    }
    let parse = |text: &str| TomlFile { path: "f".into(), text: text.into() }.parse::<Sample>().map_err(|m| m.0);
    let sample = Sample { memory: Size(3 << 29), patience: Some(Time(Duration::from_millis(500))) };
    assert_eq!(parse("\u{feff}format = 1\r\n\tmemory = '1.5 GiB' # ü\r\npatience = 0.5"), Ok(sample));
    for (text, start) in [
        ("format = 1\n\nmemroy = 1", "f:3: unknown setting \"memroy\"; did you mean \"memory\"?"),
        ("format = 1\nmemory = 'lots'", "f:2: expected a size"),
        ("format = 1\nmemory = -1", "f:2: expected a size"),
        ("format = 1\nmemory = 1\npatience = true", "f:3: expected a number"),
        ("format = 1", "f: missing field `memory`"),
        ("format = 2", "f:1: this version"),
    ] {
        assert!(parse(text).unwrap_err().starts_with(start), "{:?}", parse(text));
    }
    let latin = TomlFile::new("f".into(), b"format = 1\n# caf\xe9").err().unwrap();
    assert!(latin.0.starts_with("f:2: this is not UTF-8"), "{latin}");
}
