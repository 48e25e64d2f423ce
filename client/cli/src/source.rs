//! The text of the lines that a profile or a finding names.

use std::collections::HashMap;
use std::path::Path;

use simgpu::proto::v1::{KernelProfile, LineProfile};

/// The names come from the program and through the server, and a page may be passed on. So only source is read.
const EXTENSIONS: [&str; 13] = ["cu", "cuh", "c", "cc", "cpp", "cxx", "h", "hh", "hpp", "inc", "inl", "py", "rs"];
const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_LINE_CHARS: usize = 240;

pub struct Sources<'a>(HashMap<&'a str, Vec<String>>);

impl<'a> Sources<'a> {
    pub fn of(names: impl Iterator<Item = &'a str>) -> Self {
        let mut files = HashMap::new();
        for name in names {
            files.entry(name).or_insert_with(|| lines(Path::new(name)).unwrap_or_default());
        }
        Sources(files)
    }

    /// Counting from 1.
    pub fn line(&self, file: Option<&str>, number: u32) -> Option<&str> {
        self.0.get(file?)?.get((number as usize).checked_sub(1)?).map(String::as_str)
    }
}

fn lines(path: &Path) -> Option<Vec<String>> {
    let path = path
        .canonicalize()
        .ok()
        .filter(|path| EXTENSIONS.iter().any(|&known| path.extension() == Some(known.as_ref())))?;
    path.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_FILE_BYTES)?;
    let text = String::from_utf8_lossy(&std::fs::read(path).ok()?).replace("\r\n", "\n");
    let tidy = |line: &str| line.trim_end().replace('\t', "    ").chars().take(MAX_LINE_CHARS).collect();
    Some(text.trim_start_matches('\u{feff}').split(['\n', '\r']).map(tidy).collect())
}

/// A file as the user would name it from here.
pub fn short(file: &str) -> String {
    let (here, path) =
        (std::env::current_dir().unwrap_or_default(), Path::new(file).canonicalize().unwrap_or(file.into()));
    path.strip_prefix(here).unwrap_or(&path).display().to_string()
}

/// Such as `transpose.cu:12`.
pub fn place(kernel: &KernelProfile, line: &LineProfile) -> String {
    kernel.file(line).map_or(format!("PTX line {}", line.line), |file| format!("{}:{}", short(file), line.line))
}
