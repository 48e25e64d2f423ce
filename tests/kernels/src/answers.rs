//! What a card answered: the records in the repository, and the whole answers that a recording leaves in `target`.

use std::fs;
use std::path::PathBuf;

use crate::card::Card;
use crate::{Argument, Launch, Outcome, Result, Target};

/// FNV-1a, folded so that the low half depends on every bit.
pub fn digest(bytes: &[u8]) -> u64 {
    let hash =
        bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    hash ^ hash >> 32
}

/// The lines of a record, a table or a sweep, without its comments.
pub fn lines(record: &str) -> impl Iterator<Item = &str> {
    record.lines().filter(|line| !line.is_empty() && !line.starts_with("//"))
}

/// Tells one launch from another.
pub fn question(units: &[&str], launch: &Launch) -> u64 {
    let shape = format!("{} {:?} {:?}", launch.kernel, launch.grid, launch.block);
    let text = units.iter().copied().chain([&*shape]).map(str::as_bytes);
    digest(&text.chain(launch.arguments.iter().map(Argument::bytes)).collect::<Vec<_>>().concat())
}

/// Asks the card only what it has not answered before.
pub struct Kept<'c> {
    folder: PathBuf,
    card: Option<&'c Card>,
}

impl<'c> Kept<'c> {
    pub fn new(card: Option<&'c Card>) -> Self {
        Kept { folder: crate::folder("../../target/card"), card }
    }
}

impl Target for Kept<'_> {
    fn is_real(&self) -> bool {
        true
    }

    fn launch(&self, units: &[&str], launch: &Launch) -> Result<Outcome> {
        let answer = self.folder.join(format!("{:016x}", question(units, launch)));
        let refusal = answer.with_extension("error");
        if !answer.exists() && !refusal.exists() {
            fs::create_dir_all(&self.folder)?;
            match self.card.ok_or("this launch has not been run on a card")?.launch(units, launch) {
                Ok(outcome) => fs::write(&answer, outcome.arguments.concat())?,
                Err(error) if error.to_string().contains("ptxas") => fs::write(&refusal, error.to_string())?,
                Err(error) => return Err(error),
            }
        }
        let mut rest = fs::read(answer).map_err(|_| fs::read_to_string(refusal).unwrap_or_default())?.into_iter();
        let arguments = launch.arguments.iter().map(|argument| rest.by_ref().take(argument.bytes().len()).collect());
        Ok(Outcome { fault: None, arguments: arguments.collect(), printed: String::new() })
    }
}
