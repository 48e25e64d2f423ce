//! `simgpu profile`.

mod html;
mod numbers;
mod summary;
mod trace;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitStatus;

use anyhow::{Context, Result};
use clap::Args;
use serde_json::json;
use simgpu::proto::files::unknown;
use simgpu::proto::metrics;
use simgpu::proto::v1::{KernelProfile, Span};
use simgpu::{DeviceProperties, Observe, Profile, Report};

use crate::run::Run;
use crate::source::Sources;
use crate::text;

const HEADING: &str = "Report";
/// The version of what `--json` writes.
const JSON_FORMAT: u32 = 1;

#[derive(Args)]
pub struct Profiler {
    /// Also print these of nvprof's metrics and events for each kernel, or `all`
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', value_parser = metric, help_heading = HEADING)]
    metrics: Vec<String>,

    /// Also print each kernel's hottest source lines
    #[arg(long, help_heading = HEADING)]
    lines: bool,

    /// With `off`, leave out all that comes before the program calls cudaProfilerStart
    #[arg(long, value_parser = ["on", "off"], default_value = "on", help_heading = HEADING)]
    profile_from_start: String,

    /// Write everything as JSON
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    json: Option<PathBuf>,

    /// Write one self-contained page: timeline, roofline, occupancy and source
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    html: Option<PathBuf>,

    /// Write the timeline as a trace that ui.perfetto.dev opens
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    trace: Option<PathBuf>,

    #[command(flatten)]
    run: Run,
}

fn metric(name: &str) -> Result<String, String> {
    let names = || metrics::names().chain(["all"]);
    names().find(|known| *known == name).map(str::to_owned).ok_or_else(|| unknown("metric", name, names()))
}

/// What one device did in one run.
struct Gpu<'a> {
    /// The card's name, with a number if the run had several.
    title: String,
    card: &'a DeviceProperties,
    profile: &'a Profile,
    index: u32,
    /// The longest first.
    kernels: Vec<&'a KernelProfile>,
}

impl<'a> Gpu<'a> {
    /// Those that did something.
    fn all(profiles: &'a [Profile]) -> Vec<Gpu<'a>> {
        let mut gpus = Vec::new();
        for profile in profiles {
            for (card, index) in profile.devices.iter().zip(0..) {
                let number = if profile.devices.len() > 1 { format!(" ({index})") } else { String::new() };
                let mut kernels: Vec<_> = profile.kernels.iter().filter(|kernel| kernel.device == index).collect();
                kernels.sort_by(|a, b| b.seconds().total_cmp(&a.seconds()));
                gpus.push(Gpu { title: format!("{}{number}", card.name), card, profile, index, kernels });
            }
        }
        gpus.retain(|gpu| !gpu.kernels.is_empty() || gpu.spans().next().is_some());
        gpus
    }

    fn spans(&self) -> impl Iterator<Item = &'a Span> + use<'a> {
        let index = self.index;
        self.profile.spans.iter().filter(move |span| span.device == index)
    }

    /// The rows of its timeline: its streams in the order of their first use, then its copy engines.
    fn tracks(&self) -> Vec<(String, Vec<&'a Span>)> {
        let mut streams = std::collections::BTreeMap::<u64, Vec<&Span>>::new();
        let mut engines = streams.clone();
        for span in self.spans() {
            streams.entry(span.stream).or_default().push(span);
            span.copy_engine.into_iter().for_each(|engine| engines.entry(engine.into()).or_default().push(span));
        }
        // Handles mean nothing to whoever wrote the program.
        let first = usize::from(!streams.contains_key(&0));
        let name = |number| if number == 0 { "Default stream".to_owned() } else { format!("Stream {number}") };
        let streams = streams.into_values().zip(first..).map(|(spans, number)| (name(number), spans));
        streams.chain(engines.into_iter().map(|(engine, spans)| (format!("Copy engine {engine}"), spans))).collect()
    }
}

/// The mean, in nanoseconds.
fn launch_time(kernel: &KernelProfile) -> f64 {
    1e9 * kernel.seconds() / kernel.launches as f64
}

/// Each kernel as each of the GPUs ran it, the one that took the first GPU longest first.
fn side_by_side<'a>(gpus: &[Gpu<'a>]) -> Vec<Vec<Option<&'a KernelProfile>>> {
    let mut rows: Vec<Vec<Option<&KernelProfile>>> = Vec::new();
    let mut by_name = std::collections::HashMap::<&str, Vec<usize>>::new();
    for (column, gpu) in gpus.iter().enumerate() {
        for &kernel in &gpu.kernels {
            let same =
                |other: &&KernelProfile| (other.block, other.shared_bytes) == (kernel.block, kernel.shared_bytes);
            let known = by_name.entry(&kernel.name).or_default();
            let fits = |&row: &usize| rows[row][column].is_none() && rows[row].iter().flatten().all(same);
            let row = known.iter().copied().find(fits).unwrap_or(rows.len());
            if row == rows.len() {
                known.push(row);
                rows.push(vec![None; gpus.len()]);
            }
            rows[row][column] = Some(kernel);
        }
    }
    rows
}

impl Profiler {
    pub fn run(mut self) -> Result<ExitStatus> {
        let paths = [&self.json, &self.html, &self.trace];
        paths.into_iter().flatten().try_for_each(|path| self.run.can_write(path))?;

        let named = std::mem::take(&mut self.run.target.devices);
        let mut runs: Vec<Vec<String>> =
            named.iter().flat_map(|list| list.split(',')).map(|card| vec![card.to_owned()]).collect();
        runs.extend(runs.is_empty().then(Vec::new));
        let (mut program, mut profiles, mut status) = (self.run.program()?, Vec::new(), ExitStatus::default());
        let observe = Observe { profile: true, paused: self.profile_from_start == "off", ..Observe::default() };
        for devices in runs {
            self.run.target.devices = devices;
            let mut profile = Profile::default();
            status = self.run.observed(&mut program, observe, |report| match report {
                Report::Session(devices) => profile.begin_session(&devices),
                Report::Notice(notice) => profile.add(notice),
            })?;
            profiles.push(profile);
            if !status.success() {
                break;
            }
        }
        drop(program);

        let command: Vec<_> = self.run.command.iter().map(|word| word.to_string_lossy()).collect();
        let gpus = Gpu::all(&profiles);
        let files = gpus.iter().flat_map(|gpu| &gpu.kernels).flat_map(|kernel| &kernel.files);
        let sources = Sources::of(files.map(String::as_str));
        let json = || {
            let devices: Vec<_> = profiles.iter().flat_map(Profile::to_json).collect();
            text::json(&json!({"format": JSON_FORMAT, "command": command, "devices": devices}), true) + "\n"
        };
        let contents: [&dyn Fn() -> String; 3] =
            [&json, &|| html::page(&command.join(" "), &gpus, &sources), &|| trace::events(&gpus)];
        for (path, contents) in paths.into_iter().zip(contents) {
            if let Some(path) = path {
                std::fs::write(path, contents()).with_context(|| format!("cannot write {}", path.display()))?;
            }
        }
        // The program's stdout is the program's alone.
        if status.success() || !gpus.is_empty() {
            io::stderr().write_all(summary::draw(&gpus, &sources, &self.metrics, self.lines).as_bytes())?;
        }
        Ok(status)
    }
}
