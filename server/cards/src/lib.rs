//! The simulated cards. Each is a TOML file, and a user adds one with a file of their own: see `docs/cards.md`.

mod card;
mod check;
mod file;

use std::path::Path;

pub use card::{Card, ComputeCapability, Limits, Memory};
use simgpu_proto::files::{Mistake, TomlFile, unknown};

/// The card that is simulated when none is asked for.
pub const DEFAULT: &str = "k20x";

macro_rules! built_in {
    ($($id:literal)*) => { &[$(($id, include_str!(concat!("../data/cards/", $id, ".toml")))),*] };
}

/// Each built-in card's id and text, oldest first.
const BUILT_IN: &[(&str, &str)] = built_in! {
    "8800gtx" "gtx280" "c1060"
    "gtx470" "gtx480" "gtx560" "gtx580" "gf100" "c2050" "m2050" "s2050" "m2070" "m2090"
    "gtx680" "k20c" "k20x" "k40" "k80"
    "m40" "p100" "p100sxm2"
};

/// Why a card could not be had.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Unknown(String),
    #[error(transparent)]
    File(#[from] Mistake),
}

impl Card {
    /// A built-in card, or the one in a file if the argument holds a `/` or ends in `.toml`.
    ///
    /// This reads files, so give a name that came over the network to [`Card::built_in`] instead.
    pub fn find(name_or_path: &str) -> Result<Card, Error> {
        Card::find_in(Path::new(""), name_or_path)
    }

    /// Like [`Card::find`], where a relative path starts from `folder`.
    pub fn find_in(folder: &Path, name_or_path: &str) -> Result<Card, Error> {
        if name_or_path.contains('/') || name_or_path.ends_with(".toml") {
            Ok(file::parse(&TomlFile::read(folder.join(name_or_path))?)?)
        } else {
            Card::built_in(name_or_path)
        }
    }

    /// The built-in card with this id, in any case.
    pub fn built_in(id: &str) -> Result<Card, Error> {
        let (id, text) = built_in_text(id).map_err(Error::Unknown)?;
        Ok(file::parse(&TomlFile { path: id.into(), text: text.into() })?)
    }

    /// The ids of the built-in cards, oldest first.
    pub fn built_in_ids() -> impl Iterator<Item = &'static str> + Clone {
        BUILT_IN.iter().map(|(id, _)| *id)
    }
}

fn built_in_text(id: &str) -> Result<(&'static str, &'static str), String> {
    let found = BUILT_IN.iter().find(|(known, _)| known.eq_ignore_ascii_case(id));
    found.copied().ok_or_else(|| {
        let all = Card::built_in_ids().collect::<Vec<_>>().join(", ");
        format!("{} The built-in cards are {all}", unknown("card", id, Card::built_in_ids()))
    })
}

#[cfg(test)]
mod tests;
