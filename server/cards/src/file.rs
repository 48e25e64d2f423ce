//! Reads a card file: lays it over the card that it extends and the limits of its compute capability.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use crate::{Card, DEFAULT, Error, built_in_text, check, unknown};

const FORMAT: &str = "1";
const MAX_FILE_BYTES: u64 = 1 << 20;
const CAPABILITIES: &str = include_str!("../data/capabilities.toml");
/// Settings that a file may have and the default card's file does not.
const OPTIONAL: [&str; 2] = ["extends", "gpus_per_board"];

/// A mistake, and where it is in the user's text.
struct Mistake {
    span: Option<Range<usize>>,
    message: String,
}

impl Mistake {
    fn at<T>(place: &Spanned<T>, message: String) -> Self {
        Self { span: Some(place.span()), message }
    }
}

impl From<toml::de::Error> for Mistake {
    fn from(error: toml::de::Error) -> Self {
        // What no file holds, such as a missing setting, has an empty span at the start.
        Self { span: error.span().filter(|span| span.end > 0), message: error.message().to_owned() }
    }
}

pub(crate) fn read(path: &Path) -> Result<Card, Error> {
    let shown = path.display().to_string();
    let mut text = String::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text))
        .map_err(|cause| Error::Unreadable { path: shown.clone(), cause })?;
    if text.len() as u64 > MAX_FILE_BYTES {
        return Err(Error::Invalid { path: shown, line: None, message: "a card file is at most 1 MiB".into() });
    }
    parse(&path.file_stem().unwrap_or_default().to_string_lossy(), &shown, &text)
}

pub(crate) fn parse(id: &str, path: &str, text: &str) -> Result<Card, Error> {
    let card = build(text).map_err(|Mistake { span, message }| {
        let line = span.map(|span| 1 + text.bytes().take(span.start).filter(|&byte| byte == b'\n').count());
        Error::Invalid { path: path.to_owned(), line, message }
    })?;
    Ok(Card { id: id.to_owned(), ..card })
}

fn build(text: &str) -> Result<Card, Mistake> {
    let own = DeTable::parse(text)?.into_inner();
    match own.get("format") {
        Some(format) if format.get_ref().as_integer().is_some_and(|number| number.as_str() == FORMAT) => {}
        Some(other) => {
            return Err(Mistake::at(other, format!("this version of simgpu reads only `format = {FORMAT}`")));
        }
        None => return Err(Mistake { span: None, message: format!("the file must start with `format = {FORMAT}`") }),
    }
    let (_, model) = built_in_text(DEFAULT).expect("the default card is built in");
    check_names(&own, &complete(DeTable::parse(model)?.into_inner())?, &OPTIONAL)?;

    let card = Card::deserialize(Deserializer::from(Spanned::new(0..0, complete(own.clone())?)))?;
    check::values(&card).map_err(|(setting, message)| Mistake {
        span: span_of(&own, setting),
        message: format!("{setting} {message}"),
    })?;
    Ok(card)
}

/// Adds what a file leaves to the card that it extends and to its compute capability.
fn complete(own: DeTable<'_>) -> Result<DeTable<'_>, Mistake> {
    let card = extended(own)?;
    let Some(capability) = card.get("compute_capability") else {
        return Err(Mistake { span: None, message: "the file must set `compute_capability` or `extends`".into() });
    };
    let mut whole = DeTable::new();
    whole.insert(Spanned::new(0..0, "limits".into()), Spanned::new(0..0, DeValue::Table(limits(capability)?)));
    overlay(&mut whole, card);
    Ok(whole)
}

fn extended(own: DeTable<'_>) -> Result<DeTable<'_>, Mistake> {
    let Some(base) = own.get("extends") else { return Ok(own) };
    let (_, text) = built_in_text(string(base, DEFAULT)?).map_err(|message| Mistake::at(base, message))?;
    let mut card = extended(DeTable::parse(text)?.into_inner())?;
    overlay(&mut card, own);
    Ok(card)
}

fn limits<'a>(capability: &Spanned<DeValue<'_>>) -> Result<DeTable<'a>, Mistake> {
    let wanted = string(capability, "3.5")?;
    let all = DeTable::parse(CAPABILITIES)?.into_inner();
    if !all.contains_key(wanted) {
        let known = all.keys().map(|key| key.get_ref().as_ref()).collect::<Vec<_>>().join(", ");
        return Err(Mistake::at(capability, format!("unknown compute capability {wanted:?}; use one of {known}")));
    }
    let mut steps: Vec<_> = all.into_iter().collect();
    steps.sort_by_key(|(name, _)| name.span().start);
    let mut limits = DeTable::new();
    for (name, changes) in steps {
        if let DeValue::Table(changes) = changes.into_inner() {
            overlay(&mut limits, changes);
        }
        if name.get_ref() == wanted {
            break;
        }
    }
    Ok(limits)
}

fn overlay<'a>(base: &mut DeTable<'a>, changes: DeTable<'a>) {
    for (key, value) in changes {
        let span = value.span();
        match (base.get_mut(&key).map(Spanned::get_mut), value.into_inner()) {
            (Some(DeValue::Table(inner)), DeValue::Table(changes)) => overlay(inner, changes),
            (_, value) => drop(base.insert(key, Spanned::new(span, value))),
        }
    }
}

/// Refuses a setting that `model`, a complete card, does not have.
fn check_names(own: &DeTable<'_>, model: &DeTable<'_>, optional: &[&str]) -> Result<(), Mistake> {
    for (key, value) in own {
        let name = key.get_ref().as_ref();
        match (model.get(name).map(Spanned::get_ref), value.get_ref()) {
            (Some(DeValue::Table(model)), DeValue::Table(inner)) => check_names(inner, model, &[])?,
            (None, _) if !optional.contains(&name) => {
                let valid = model.keys().map(|key| key.get_ref().as_ref()).chain(optional.iter().copied());
                return Err(Mistake::at(key, unknown("setting", name, valid)));
            }
            _ => {}
        }
    }
    Ok(())
}

fn string<'a>(value: &'a Spanned<DeValue<'_>>, example: &str) -> Result<&'a str, Mistake> {
    value.get_ref().as_str().ok_or_else(|| Mistake::at(value, format!("expected a quoted string such as {example:?}")))
}

/// Where a dotted setting stands, if the table sets it.
fn span_of(table: &DeTable<'_>, setting: &str) -> Option<Range<usize>> {
    match setting.split_once('.') {
        Some((section, rest)) => span_of(table.get(section)?.get_ref().as_table()?, rest),
        None => table.get(setting).map(Spanned::span),
    }
}
