//! `simgpu job`.

mod disk;
mod outputs;
mod show;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Subcommand};
use simgpu::proto::files::TomlFile;
use simgpu::{Client, JobFilter, JobSpec, JobState, Op};

use self::show::Format;
use crate::server::Server;
use crate::{print, progress};

#[derive(Args)]
#[command(after_help = "\
Examples:
  simgpu job submit examples/job/saxpy.toml     print the new job's id, and leave
  simgpu job submit --out results job.toml      wait for it, and save its outputs
  simgpu job watch ID                           follow it to its end
  simgpu job get ID --out results               its printf output, timings and outputs
  simgpu job list --state queued

The exit status is 1 if the job failed or was cancelled, 2 if `get --out` finds it unfinished, and 125 if simgpu fails.")]
pub struct Job {
    #[command(subcommand)]
    command: Command,

    /// Print JSON: one object, or one a line from `watch`
    #[arg(long, global = true)]
    json: bool,

    #[command(flatten)]
    server: Server,
}

#[derive(Subcommand)]
enum Command {
    /// Send the job that a TOML file describes, and print its id
    #[command(after_help = "Example:\n  simgpu job submit saxpy.toml --out results")]
    Submit {
        file: PathBuf,
        /// An idempotency key: submitting the same job with it again gives the first one's id
        #[arg(long)]
        key: Option<String>,
        /// Wait for its end, and then do as `get` does
        #[arg(long)]
        wait: bool,
        /// Wait, and save its outputs in this folder
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// Follow a job to its end
    #[command(after_help = "Example:\n  simgpu job watch ID")]
    Watch { id: String },
    /// Show a job, with its printf output, timings and fault
    #[command(after_help = "Example:\n  simgpu job get ID --out results")]
    Get {
        id: String,
        /// Save its outputs in this folder, as NAME.npy, or NAME.bin if they have no type
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// List jobs, newest first
    #[command(after_help = "Example:\n  simgpu job list --state failed")]
    List {
        #[arg(long, value_parser = ["uploading", "queued", "running", "succeeded", "failed", "cancelled"])]
        state: Option<String>,
        /// Only this tenant's; an admin sees every tenant's
        #[arg(long)]
        tenant: Option<String>,
        /// Show at most this many
        #[arg(long, value_name = "N", default_value_t = 100)]
        limit: usize,
    },
    /// End jobs that are queued or running
    #[command(after_help = "Example:\n  simgpu job cancel ID")]
    Cancel {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
    /// Forget jobs and their outputs now
    #[command(after_help = "Example:\n  simgpu job delete ID")]
    Delete {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
}

impl Job {
    pub fn run(self) -> Result<ExitCode> {
        let (format, connect) = (Format { json: self.json }, || self.server.client(None));
        match self.command {
            Command::Submit { file, key, wait, out } => {
                let spec = simgpu_jobfile::read(&TomlFile::read(file)?, &disk::Disk)?;
                let spec = JobSpec::from(spec).idempotency_key(key.unwrap_or_default());
                let client = connect()?;
                let bar = progress::bytes("sending");
                let report = |sent, total| {
                    bar.set_length(total);
                    bar.set_position(sent);
                };
                let job = client.submit_job_with_progress(&spec, report).wait()?;
                drop((bar, spec));
                if !wait && out.is_none() {
                    return print(&format.submitted(&job)).map(|()| ExitCode::SUCCESS);
                }
                // Whoever interrupts the wait needs this to come back.
                eprintln!("submitted job {}", crate::text::plain(&job.id));
                follow(&client, &job.id, |_| Ok(()))?;
                return get(&client, &job.id, out.as_deref(), format);
            }
            Command::Watch { id } => return follow(&connect()?, &id, |job| print(&format.change(job))).map(status),
            Command::Get { id, out } => return get(&connect()?, &id, out.as_deref(), format),
            Command::List { state, tenant, limit } => {
                let state =
                    state.and_then(|name| JobState::from_str_name(&format!("JOB_STATE_{}", name.to_uppercase())));
                let filter = JobFilter { state, tenant, limit: Some(limit.saturating_add(1)) };
                let mut jobs = connect()?.list_jobs(filter).wait()?;
                let more = jobs.len() > limit;
                jobs.truncate(limit);
                print(&format.list(&jobs, more))?;
            }
            Command::Cancel { ids } => {
                let client = connect()?;
                ids.iter().try_for_each(|id| print(&format.change(&client.cancel_job(id).wait()?)))?;
            }
            Command::Delete { ids } => {
                let client = connect()?;
                ids.iter().try_for_each(|id| client.delete_job(id).wait())?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Tells `on_state` of each new state, and gives the last.
fn follow(client: &Client, id: &str, mut on_state: impl FnMut(&simgpu::Job) -> Result<()>) -> Result<JobState> {
    let (mut watch, spinner) = (client.watch_job(id), progress::spinner("waiting"));
    let mut last = (JobState::Unspecified, 0);
    while let Some(job) = watch.changed().wait()? {
        spinner.set_message(show::standing(&job));
        if std::mem::replace(&mut last, (job.state(), job.attempts)) != last {
            spinner.suspend(|| on_state(&job))?;
        }
    }
    Ok(last.0)
}

fn get(client: &Client, id: &str, folder: Option<&Path>, format: Format) -> Result<ExitCode> {
    let (job, result) = client.job(id).wait()?;
    let result = result.unwrap_or_default();
    let files =
        folder.map(|folder| outputs::save(client, id, &result.outputs, folder)).transpose()?.unwrap_or_default();
    print(&format.whole(&job, &result, &files))?;
    Ok(if folder.is_some() && !job.state().has_ended() { ExitCode::from(2) } else { status(job.state()) })
}

fn status(state: JobState) -> ExitCode {
    if matches!(state, JobState::Failed | JobState::Cancelled) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}
