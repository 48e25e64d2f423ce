//! Values that the flags and the file both take.

use std::fmt;
use std::ops::Deref;
use std::path::Path;
use std::str::FromStr;

use clap::ValueEnum;
use serde::Deserialize;
use simgpu_cards::Card;

pub const MAX_WORKERS: u32 = 1024;
const MAX_COUNT: usize = 256;
const MAX_NAME_BYTES: usize = 64;

/// `CARD[:COUNT]`.
#[derive(Clone)]
pub struct Devices {
    pub card: Card,
    pub count: usize,
}

impl Devices {
    /// A card file's relative path starts from `folder`.
    pub fn parse(text: &str, folder: &Path) -> Result<Self, String> {
        // A card file's path may hold a colon too.
        let counted = text.rsplit_once(':').filter(|(_, count)| !count.contains(['/', '.']));
        let (card, count) = counted.unwrap_or((text, "1"));
        let count = count.trim().parse().ok().filter(|count| (1..=MAX_COUNT).contains(count));
        let count = count.ok_or(format!("the count must be from 1 to {MAX_COUNT}"))?;
        Ok(Self { card: Card::find_in(folder, card.trim()).map_err(|error| error.to_string())?, count })
    }
}

impl FromStr for Devices {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text, Path::new(""))
    }
}

/// The name of a tenant, a pool or a node. It needs no quoting in a header, a log or a metric's label.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.@+".contains(&byte);
        let starts_well = text.starts_with(|first: char| first.is_ascii_alphanumeric());
        if starts_well && text.len() <= MAX_NAME_BYTES && text.bytes().all(allowed) {
            return Ok(Self(text));
        }
        Err(format!(
            "{text:?} is not a name: use up to {MAX_NAME_BYTES} ASCII letters, digits and - _ . @ +, starting with a \
             letter or a digit"
        ))
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.to_owned().try_into()
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Bounds {
    Exact,
    Hardware,
}

#[derive(Clone, Copy, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
}

#[derive(Clone, Copy, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    Text,
    Json,
}
