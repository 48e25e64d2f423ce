//! `simgpu loadtest`.

use std::fs::File;
use std::io::Write;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use simgpu::SERVER_VARIABLE;
use simgpu::proto::files::{Size, Time};
use simgpu_loadtest::{BUILT_IN, Progress, Scenario, Target};

use crate::child::Signals;
use crate::layout::Layout;
use crate::server::{self, Server};
use crate::{print, table, text};

const CHANGES: &str = "Changes to the scenario";
const FIRST_GROUP: &str = "Changes to its first group";

#[derive(Args)]
// Loading a shared server must be meant, and not follow from a variable that was set for other commands.
#[command(mut_arg("server", |server| server.env(None::<&str>).help("A running simgpud [default: a private one]")))]
pub struct Loadtest {
    /// A built-in scenario, or a file. With none, the built-in ones are listed
    scenario: Option<String>,

    /// Print a built-in scenario's file, to start your own from
    #[arg(long, requires = "scenario")]
    show: bool,

    /// Write the report as JSON; - for stdout, in place of the tables
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,

    /// Write the report as a page with plots
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// How long to measure
    #[arg(long, value_name = "TIME", help_heading = CHANGES)]
    duration: Option<Time>,

    /// How long to run before that
    #[arg(long, value_name = "TIME", help_heading = CHANGES)]
    warmup: Option<Time>,

    /// Fail with more errors than this. A wrong result always fails
    #[arg(long, value_name = "N", help_heading = CHANGES)]
    max_errors: Option<u64>,

    /// How many clients it has
    #[arg(long, value_name = "N", help_heading = FIRST_GROUP)]
    clients: Option<u32>,

    /// Open the loop: each client starts this many operations a second, whether or not the server keeps up
    #[arg(long, value_name = "PER_SECOND", help_heading = FIRST_GROUP)]
    rate: Option<f64>,

    /// The data of one operation
    #[arg(long, help_heading = FIRST_GROUP)]
    size: Option<Size>,

    /// Fail if the 99th percentile of latency is higher, such as 50ms
    #[arg(long, value_name = "TIME", help_heading = FIRST_GROUP)]
    max_p99: Option<Time>,

    /// Fail with fewer operations a second
    #[arg(long, value_name = "PER_SECOND", help_heading = FIRST_GROUP)]
    min_throughput: Option<f64>,

    #[command(flatten)]
    server: Server,

    /// A token for each of the scenario's tenants, as `simgpud token create A B C` prints them [default: all use yours]
    #[arg(long, value_name = "FILE", requires = "server", help_heading = "Server")]
    tenant_tokens: Option<PathBuf>,
}

impl Loadtest {
    pub fn run(self) -> Result<ExitCode> {
        let Some(name) = &self.scenario else { return list() };
        let scenario = self.changed(Scenario::find(name)?)?;
        if self.show {
            let built_in = BUILT_IN.iter().find(|(built_in, _)| built_in == name);
            return print(built_in.context("--show is for built-in scenarios")?.1).map(|()| ExitCode::SUCCESS);
        }
        // A path that cannot be written is found now, and not after a long run.
        let open = |path: &PathBuf| {
            let file = File::options().append(true).create(true).open(path);
            file.with_context(|| format!("cannot write {}", path.display()))
        };
        let json_to_stdout = self.json.as_ref().is_some_and(|path| path.as_os_str() == "-");
        let json = self.json.as_ref().filter(|_| !json_to_stdout).map(open).transpose()?;
        let html = self.html.as_ref().map(open).transpose()?;

        // Dropped last, so that Ctrl-C gives a report and ends the daemon before it ends this process.
        let signals = Signals::hold();
        let target = self.target(&scenario, &signals)?;
        let style = ProgressStyle::with_template("{bar:30} {percent:>3}% {wide_msg}").expect("the template is valid");
        let bar = ProgressBar::new(1).with_style(style).with_finish(ProgressFinish::AndClear);
        let report = simgpu_loadtest::run(&scenario, &target, move |progress| {
            show(&bar, progress);
            if Signals::any_waiting() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;

        let as_json = text::json(&serde_json::to_value(&report)?, true) + "\n";
        for (file, text) in
            [json.map(|file| (file, as_json.clone())), html.map(|file| (file, report.html()))].into_iter().flatten()
        {
            replace(file, &text).context("cannot write the report")?;
        }
        let tables = report.tables().into_iter().map(|(headings, rows)| table::columns(&headings, rows) + "\n");
        print(&if json_to_stdout {
            as_json
        } else {
            tables.collect::<String>() + &text::plain(&report.summary()) + "\n"
        })?;
        Ok(if report.passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn changed(&self, mut scenario: Scenario) -> Result<Scenario> {
        scenario.duration = self.duration.unwrap_or(scenario.duration);
        scenario.warmup = self.warmup.unwrap_or(scenario.warmup);
        scenario.thresholds.max_errors = self.max_errors.unwrap_or(scenario.thresholds.max_errors);
        let group = scenario.groups[0].get_mut();
        group.clients = self.clients.unwrap_or(group.clients);
        group.tenants = group.tenants.min(group.clients);
        group.rate = self.rate.or(group.rate);
        group.size = self.size.or(group.size);
        group.max_p99 = self.max_p99.or(group.max_p99);
        group.min_throughput = self.min_throughput.or(group.min_throughput);
        scenario.check().map(|()| scenario)
    }

    fn target(&self, scenario: &Scenario, signals: &Signals) -> Result<Target> {
        let Some(address) = self.server.address()? else {
            ensure!(self.tenant_tokens.is_none(), "--tenant-tokens needs a server");
            return Target::private(scenario, signals.unblocked(&mut Command::new(Layout::find()?.daemon()?)));
        };
        let mut variables = self.server.variables()?;
        variables.push((SERVER_VARIABLE, address.to_string().into()));
        Target::server(
            scenario,
            &address.to_string(),
            move || server::options(&variables),
            self.tenant_tokens.as_deref(),
        )
    }
}

/// An earlier report stays until there is a new one.
fn replace(mut file: File, text: &str) -> std::io::Result<()> {
    if file.metadata()?.is_file() {
        file.set_len(0)?;
    }
    file.write_all(text.as_bytes())
}

fn list() -> Result<ExitCode> {
    let line = |(name, _): &(&str, _)| Ok(format!("{name:10} {}\n", Scenario::find(name)?.description));
    print(&BUILT_IN.iter().map(line).collect::<Result<String>>()?).map(|()| ExitCode::SUCCESS)
}

fn show(bar: &ProgressBar, progress: Progress) {
    let (position, length, message) = match progress {
        Progress::Readying { ready, clients } => (ready, clients, format!("{ready} of {clients} clients are ready")),
        Progress::Running { elapsed, length, operations, errors } => {
            let message =
                format!("{} s of {}: {operations} done, {errors} errors", elapsed.as_secs(), length.as_secs());
            (elapsed.as_millis() as u64, length.as_millis() as u64, message)
        }
    };
    bar.set_length(length);
    bar.set_position(position);
    bar.set_message(message);
}
