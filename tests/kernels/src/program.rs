//! A `.ptx` file whose `//!` comments give launches, and what must come of each.

use simgpu_abi::{Dim3, Fault, FaultKind};

use crate::element::Element;
use crate::{Argument, Launch, Result, Target, all_passed};

/// A line that holds just this starts another unit, to be linked with those before.
const UNIT_BREAK: &str = "//! unit\n";

struct Buffer {
    name: String,
    element: Element,
    argument: usize,
    /// Without an `expect`, it must stay as it was.
    expected: Option<Vec<u8>>,
}

struct Case {
    launch: Launch,
    buffers: Vec<Buffer>,
    /// How the description of the fault begins.
    fault: Option<String>,
    /// Part of the reason why the kernel cannot run.
    refused: Option<String>,
    printed: String,
    /// It expects what only simgpu promises.
    simulated: bool,
}

/// Runs every launch of a file.
pub fn check(text: &str, target: &dyn Target) -> Result<()> {
    let units: Vec<&str> = text.split(UNIT_BREAK).collect();
    let mut cases: Vec<Case> = Vec::new();
    for line in text.replace(UNIT_BREAK, "").lines().filter_map(|line| line.strip_prefix("//!")) {
        let read = match (&line.split_whitespace().collect::<Vec<_>>()[..], cases.last_mut()) {
            (["launch", kernel, options @ ..], _) => Case::new(kernel, options).map(|case| cases.push(case)),
            (words, Some(case)) => case.add(words),
            (_, None) => Err("a `launch` must come first".into()),
        };
        read.map_err(|error| format!("in `{}`: {error}", line.trim()))?;
    }
    if cases.is_empty() {
        return Err("the file launches nothing".into());
    }
    cases.retain(|case| !target.is_real() || case.is_portable());
    let failure = |case: &Case| case.check(&units, target).err().map(|why| format!("{}: {why}", case.launch.kernel));
    all_passed(cases.iter().filter_map(failure).collect())
}

fn shape(text: &str) -> Result<Dim3> {
    let sizes = text.split(',').map(str::parse).collect::<std::result::Result<Vec<u32>, _>>()?;
    Ok([0, 1, 2].map(|axis| sizes.get(axis).copied().unwrap_or(1)))
}

impl Case {
    fn new(kernel: &str, options: &[&str]) -> Result<Case> {
        let mut launch = Launch::new(kernel, [1; 3], [1; 3], Vec::new());
        for option in options {
            match option.split_once('=') {
                Some(("grid", sizes)) => launch.grid = shape(sizes)?,
                Some(("block", sizes)) => launch.block = shape(sizes)?,
                Some(("shared", bytes)) => launch.dynamic_shared_bytes = bytes.parse()?,
                _ => return Err(format!("`{option}` is not an option").into()),
            }
        }
        Ok(Case { launch, buffers: Vec::new(), fault: None, refused: None, printed: String::new(), simulated: false })
    }

    fn add(&mut self, words: &[&str]) -> Result<()> {
        let bytes = |element: Element, values| element.parse_list(values).map(|values| element.encode(&values));
        let arguments = &mut self.launch.arguments;
        match *words {
            ["scalar", ty, ref values @ ..] => arguments.push(Argument::Scalar(bytes(Element::named(ty)?, values)?)),
            ["buffer", name, ty, ref values @ ..] => {
                let element = Element::named(ty)?;
                self.buffers.push(Buffer { name: name.into(), element, argument: arguments.len(), expected: None });
                arguments.push(Argument::Buffer(bytes(element, values)?));
            }
            ["expect", name, ref values @ ..] => {
                let buffer = self.buffers.iter_mut().find(|buffer| buffer.name == name).ok_or("no such buffer")?;
                buffer.expected.get_or_insert_default().extend(bytes(buffer.element, values)?);
            }
            ["fault", ref description @ ..] => {
                self.launch.endless = description.first() == Some(&"Stopped");
                self.fault = Some(description.join(" "));
            }
            ["refused", ref why @ ..] => self.refused = Some(why.join(" ")),
            ["simulated", _, ..] => self.simulated = true,
            ["printed", ref line @ ..] => self.printed += &(line.join(" ") + "\n"),
            _ => return Err("this is not a directive".into()),
        }
        Ok(())
    }

    /// A card cannot describe a fault, and may hang or lose its context on one. What it prints goes to stdout.
    fn is_portable(&self) -> bool {
        !self.simulated && self.fault.is_none() && self.refused.is_none() && self.printed.is_empty()
    }

    fn check(&self, units: &[&str], target: &dyn Target) -> Result<()> {
        let outcome = match (target.launch(units, &self.launch), &self.refused) {
            (Err(why), Some(wanted)) if why.to_string().contains(wanted) => return Ok(()),
            (Ok(_), Some(_)) => return Err("it ran, and should have been refused".into()),
            (outcome, _) => outcome?,
        };
        if let Some(wanted) = &self.fault {
            let got = outcome.fault.as_ref().map_or("no fault".into(), describe);
            return if got.starts_with(wanted) { Ok(()) } else { Err(format!("got `{got}`, not `{wanted}`").into()) };
        }
        if outcome.printed != self.printed {
            return Err(format!("it printed {:?}, not {:?}", outcome.printed, self.printed).into());
        }
        let after = outcome.finished()?;
        self.buffers.iter().try_for_each(|buffer| {
            let before = self.launch.arguments[buffer.argument].bytes();
            buffer.element.compare(&buffer.name, &after[buffer.argument], buffer.expected.as_deref().unwrap_or(before))
        })
    }
}

/// Such as `OutOfBounds Write Global 4 block 0,0,0 thread 33,0,0 at add.cu:7`.
fn describe(fault: &Fault) -> String {
    let what = match &fault.kind {
        FaultKind::OutOfBounds(bad) => format!("OutOfBounds {:?} {:?} {}", bad.kind, bad.space, bad.size),
        FaultKind::Misaligned(bad) => format!("Misaligned {:?} {:?} {}", bad.kind, bad.space, bad.size),
        other => format!("{other:?}"),
    };
    let [block, thread] = [fault.block, fault.thread].map(|[x, y, z]| format!("{x},{y},{z}"));
    let place = fault.location.as_ref().map_or("an unknown place".into(), ToString::to_string);
    format!("{what} block {block} thread {thread} at {place}")
}
