//! The file of tokens, which holds only their hashes. A daemon reads it again whenever it changes.

use std::collections::HashMap;
use std::fmt::Write as _;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;
use std::{fs, io};

use blake3::Hash;
use serde::{Deserialize, Deserializer};
use simgpu_proto::files::{FORMAT, Mistake, TomlFile};

use crate::config::Name;
use crate::lock;

/// A token is 256 random bits, so a slow or salted hash would add nothing.
pub fn hash(token: &str) -> Hash {
    blake3::hash(token.as_bytes())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Token {
    pub tenant: Name,
    #[serde(default)]
    pub admin: bool,
    #[serde(deserialize_with = "from_text")]
    pub hash: Hash,
    #[serde(deserialize_with = "from_text")]
    pub created: humantime::Timestamp,
    #[serde(default, deserialize_with = "some_from_text")]
    pub expires: Option<humantime::Timestamp>,
}

fn from_text<'de, D: Deserializer<'de>, T: std::str::FromStr<Err: std::fmt::Display>>(from: D) -> Result<T, D::Error> {
    String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
}

fn some_from_text<'de, D: Deserializer<'de>>(from: D) -> Result<Option<humantime::Timestamp>, D::Error> {
    from_text(from).map(Some)
}

impl Token {
    /// What an operator calls it.
    pub fn id(&self) -> String {
        self.hash.to_hex()[..12].to_owned()
    }
}

pub fn read(path: &Path) -> Result<Vec<Token>, Mistake> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct File {
        #[serde(default)]
        token: Vec<Token>,
    }
    Ok(TomlFile::read(path)?.parse::<File>()?.token)
}

/// No value here needs escaping.
pub fn text(tokens: &[Token]) -> String {
    let mut text = format!("# Written by `simgpud token`. It holds no secret.\nformat = {FORMAT}\n");
    for Token { tenant, admin, hash, created, expires } in tokens {
        let _ = writeln!(text, "\n[[token]]\ntenant = \"{tenant}\"\nadmin = {admin}\nhash = \"{hash}\"");
        let _ = writeln!(text, "created = \"{created}\"");
        text.extend(expires.iter().map(|expires| format!("expires = \"{expires}\"\n")));
    }
    text
}

#[derive(Default)]
pub struct Valid(HashMap<Hash, Token>);

impl Valid {
    pub fn find(&self, hash: &Hash) -> Option<&Token> {
        self.0.get(hash).filter(|token| token.expires.as_ref().is_none_or(|expires| SystemTime::now() < **expires))
    }
}

/// Changes whenever the file does.
type Stamp = Result<(u64, u64, i64, i64), io::ErrorKind>;
type Reading = Result<Option<Arc<Valid>>, Mistake>;

pub struct Tokens {
    path: Option<PathBuf>,
    last: Mutex<(Stamp, Reading)>,
}

impl Tokens {
    pub fn new(path: Option<PathBuf>) -> Self {
        Self { path, last: Mutex::new((Err(io::ErrorKind::NotFound), Ok(None))) }
    }

    /// `None` if there has never been a file. Losing it does not open the daemon to everybody.
    pub fn current(&self) -> Reading {
        let Some(path) = &self.path else { return Ok(None) };
        let mut last = lock(&self.last);
        let stamp = fs::metadata(path).map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()));
        let stamp = stamp.map_err(|error| error.kind());
        if stamp != last.0 || last.1.is_err() {
            let tokens = if stamp == Err(io::ErrorKind::NotFound) { Ok(Vec::new()) } else { read(path) };
            match &tokens {
                Ok(tokens) => tracing::info!(count = tokens.len(), "read the tokens"),
                Err(mistake) if last.1.as_ref().err() == Some(mistake) => {}
                Err(mistake) => tracing::error!("no token works until this is mended: {mistake}"),
            }
            let index = |tokens: Vec<Token>| tokens.into_iter().map(|token| (token.hash, token)).collect();
            *last = (stamp, tokens.map(|tokens| Some(Arc::new(Valid(index(tokens))))));
        }
        last.1.clone()
    }
}
