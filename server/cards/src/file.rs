//! Reads a card file: lays it over the card that it extends and the defaults of its compute capability.

use std::ops::Range;

use simgpu_proto::files::{Mistake, Spanned, TomlFile, unknown};
use toml::de::{DeTable, DeValue};

use crate::{Card, DEFAULT, built_in_text, check};

const CAPABILITIES: &str = include_str!("../data/capabilities.toml");
const TIMING: &str = include_str!("../data/timing.toml");
/// Settings that a file may have and the default card's file does not.
const OPTIONAL: [&str; 2] = ["extends", "gpus_per_board"];

pub(crate) fn parse(file: &TomlFile) -> Result<Card, Mistake> {
    let own = file.table()?;
    let (_, model) = built_in_text(DEFAULT).expect("the default card is built in");
    check_names(file, &own, &complete(file, built_in_table(model))?, &OPTIONAL)?;

    let card: Card = file.deserialize(complete(file, own.clone())?)?;
    check::values(&card)
        .map_err(|(setting, message)| file.mistake(span_of(&own, setting), format!("{setting} {message}")))?;
    Ok(Card { id: file.path.file_stem().unwrap_or_default().to_string_lossy().into_owned(), ..card })
}

fn built_in_table(text: &str) -> DeTable<'_> {
    DeTable::parse(text).expect("what is built in is TOML").into_inner()
}

/// Adds what a file leaves to the card that it extends and to its compute capability.
fn complete<'a>(file: &TomlFile, own: DeTable<'a>) -> Result<DeTable<'a>, Mistake> {
    let card = extended(file, own)?;
    let Some(capability) = card.get("compute_capability") else {
        return Err(file.mistake(None, "the file must set `compute_capability` or `extends`"));
    };
    let mut whole = DeTable::new();
    let (wanted, limits) = (string(file, capability, "3.5")?, built_in_table(CAPABILITIES));
    if !limits.contains_key(wanted) {
        let known = limits.keys().map(|key| key.get_ref().as_ref()).collect::<Vec<_>>().join(", ");
        return Err(
            file.mistake(capability.span(), format!("unknown compute capability {wanted:?}; use one of {known}"))
        );
    }
    for (name, steps) in [("limits", limits), ("timing", built_in_table(TIMING))] {
        whole.insert(Spanned::new(0..0, name.into()), Spanned::new(0..0, DeValue::Table(defaults(steps, wanted))));
    }
    overlay(&mut whole, card);
    Ok(whole)
}

fn extended<'a>(file: &TomlFile, own: DeTable<'a>) -> Result<DeTable<'a>, Mistake> {
    let Some(base) = own.get("extends") else { return Ok(own) };
    let (_, text) =
        built_in_text(string(file, base, DEFAULT)?).map_err(|message| file.mistake(base.span(), message))?;
    let mut card = extended(file, built_in_table(text))?;
    overlay(&mut card, own);
    Ok(card)
}

/// Lays the tables of the compute capabilities over one another, up to the one that is wanted.
fn defaults<'a>(all: DeTable<'a>, wanted: &str) -> DeTable<'a> {
    let mut steps: Vec<_> = all.into_iter().collect();
    steps.sort_by_key(|(name, _)| name.span().start);
    let mut settings = DeTable::new();
    for (name, changes) in steps {
        if let DeValue::Table(changes) = changes.into_inner() {
            overlay(&mut settings, changes);
        }
        if name.get_ref() == wanted {
            break;
        }
    }
    settings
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
fn check_names(file: &TomlFile, own: &DeTable<'_>, model: &DeTable<'_>, optional: &[&str]) -> Result<(), Mistake> {
    for (key, value) in own {
        let name = key.get_ref().as_ref();
        match (model.get(name).map(Spanned::get_ref), value.get_ref()) {
            (Some(DeValue::Table(model)), DeValue::Table(inner)) => check_names(file, inner, model, &[])?,
            (None, _) if !optional.contains(&name) => {
                let valid = model.keys().map(|key| key.get_ref().as_ref()).chain(optional.iter().copied());
                return Err(file.mistake(key.span(), unknown("setting", name, valid)));
            }
            _ => {}
        }
    }
    Ok(())
}

fn string<'a>(file: &TomlFile, value: &'a Spanned<DeValue<'_>>, example: &str) -> Result<&'a str, Mistake> {
    value
        .get_ref()
        .as_str()
        .ok_or_else(|| file.mistake(value.span(), format!("expected a quoted string such as {example:?}")))
}

/// Where a dotted setting stands, if the table sets it.
fn span_of(table: &DeTable<'_>, setting: &str) -> Option<Range<usize>> {
    match setting.split_once('.') {
        Some((section, rest)) => span_of(table.get(section)?.get_ref().as_table()?, rest),
        None => table.get(setting).map(Spanned::span),
    }
}
