//! Times each feature through each interface, along each route to a daemon, beside a bare socket and `memcpy`.
//!
//! `make bench-interfaces` runs it. Its arguments name the routes, `unix`, `tcp` and `distant`, and then give each
//! other client as `NAME=COMMAND`. A command is given the size of a large buffer, and prints as `timing.h` does.

mod peers;
mod rust;

use std::process::Command;
use std::time::{Duration, Instant};

use simgpu_server_tests::{Daemon, program};

const DISTANCE: Duration = Duration::from_millis(30);

/// Each feature's name and seconds.
#[derive(Default)]
struct Times(Vec<(String, f64)>);

impl Times {
    /// The median of at least three runs and a tenth of a second, after one that is not counted, over `count`.
    fn add(&mut self, what: &str, count: u32, mut work: impl FnMut()) {
        work();
        let (began, mut times) = (Instant::now(), Vec::new());
        while times.len() < 3 || began.elapsed() < Duration::from_millis(100) {
            let start = Instant::now();
            work();
            times.push(start.elapsed());
        }
        times.sort();
        self.0.push((what.to_owned(), times[times.len() / 2].as_secs_f64() / f64::from(count)));
    }

    fn of_command(command: &str, address: &str, large: usize) -> Self {
        let mut run = Command::new(program("simgpu"));
        run.args(["run", "--server", address, "--"]).args(command.split_whitespace()).arg(large.to_string());
        let output = run.output().unwrap();
        assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
        let text = String::from_utf8(output.stdout).unwrap();
        let lines = text.lines().filter_map(|line| line.split_once('\t'));
        Self(lines.map(|(what, seconds)| (what.to_owned(), seconds.parse().unwrap())).collect())
    }

    fn cell(&self, what: &str, large: usize) -> String {
        match self.0.iter().find(|(name, _)| name == what).map(|(_, seconds)| *seconds) {
            None => String::new(),
            Some(seconds) if what.starts_with("large") => format!("{:.2} GB/s", large as f64 / seconds / 1e9),
            Some(seconds @ ..1e-3) => format!("{:.1} µs", seconds * 1e6),
            Some(seconds) => format!("{:.1} ms", seconds * 1e3),
        }
    }
}

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    for route in arguments.iter().filter(|argument| !argument.contains('=')) {
        let (listen, large): (&[_], _) = match route.as_str() {
            "unix" => (&[], 256 << 20),
            "tcp" => (&["--listen", "127.0.0.1:0"], 256 << 20),
            "distant" => (&["--listen", "127.0.0.1:0"], 32 << 20),
            _ => panic!("a route is unix, tcp or distant"),
        };
        let along = |address: &str| if route == "distant" { peers::distant(address, DISTANCE) } else { address.into() };
        let daemon = Daemon::start(listen);
        let address = along(&daemon.address);

        let mut columns = Vec::new();
        for (name, command) in arguments.iter().filter_map(|argument| argument.split_once('=')) {
            columns.push((name, Times::of_command(command, &address, large)));
        }
        columns.push(("Rust SDK", rust::sdk(&address, large)));
        columns.push(("Plain RPCs", rust::plain(&address, large)));
        columns.push(("Bare TCP", peers::socket(along, large)));
        columns.push(("`memcpy`", peers::memcpy(large)));

        let names: Vec<_> = columns.iter().map(|(name, _)| *name).collect();
        println!(
            "\n| {route}; large is {} MiB | {} |\n|---|{}",
            large >> 20,
            names.join(" | "),
            "---:|".repeat(names.len())
        );
        let all: Vec<_> = columns.iter().flat_map(|(_, times)| &times.0).map(|(what, _)| what).collect();
        for (_, what) in all.iter().enumerate().filter(|(place, what)| !all[..*place].contains(what)) {
            let cells: Vec<_> = columns.iter().map(|(_, times)| times.cell(what, large)).collect();
            println!("| {what} | {} |", cells.join(" | "));
        }
    }
}
