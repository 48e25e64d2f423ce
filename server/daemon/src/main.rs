//! `simgpud`: tenants' sessions over pools of simulated GPUs.
//!
//! It parses no PTX and runs no tenant's code. Each session has an engine process for that, and compile processes.

mod access;
mod admin;
mod attach;
mod child;
mod compile;
mod config;
mod drain;
mod host;
mod jobs;
mod log;
mod meter;
mod metrics;
mod pools;
mod retries;
mod scheduler;
mod service;
mod session;
mod sessions;
mod tenant;
mod transport;

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::Parser;
use clap::error::ContextKind;
use simgpu_proto::{READY_PREFIX, lock};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::access::Access;
use crate::admin::Admin;
use crate::config::{Command, Flags, Settings, cores};
use crate::drain::{Stop, StopRequests};
use crate::jobs::Jobs;
use crate::pools::Pools;
use crate::sessions::Sessions;
use crate::transport::{Endpoints, Server};

/// How long the daemon waits, as it stops, for clients to be told and children to end.
const FAREWELL: Duration = Duration::from_secs(2);

fn main() -> ExitCode {
    match flags().and_then(run) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("simgpud: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// A bad card is told as any bad setting is. clap's advice would mislead one who gave it to `simgpu run`.
fn flags() -> anyhow::Result<Flags> {
    Flags::try_parse().map_err(|error| match (error.get(ContextKind::InvalidArg), error.source()) {
        (Some(flag), Some(cause)) if flag.to_string().starts_with("--device ") => anyhow::anyhow!("{cause}"),
        _ => error.exit(),
    })
}

fn run(mut flags: Flags) -> anyhow::Result<()> {
    // Sockets, tokens, jobs and cached code are their owner's alone.
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o077));
    match flags.command.take() {
        None => start(Settings::new(flags)?),
        Some(Command::Token(command)) => command.run(Settings::new(flags)?.tokens.as_deref()),
        Some(Command::Check) => check(&Settings::new(flags)?),
        Some(Command::Ready) => metrics::ask_if_ready(Settings::new(flags)?.metrics),
        Some(Command::Example) => Ok(io::stdout().write_all(config::EXAMPLE.as_bytes())?),
    }
}

fn check(settings: &Settings) -> anyhow::Result<()> {
    Access::new(settings, Endpoints::new(settings)?.exposed())?;
    for pool in Pools::new(&settings.pools).all() {
        let kind = if pool.exclusive { "exclusive" } else { "shared" };
        writeln!(io::stdout(), "pool {} ({kind}): {}", pool.name, pool.cards())?;
    }
    Ok(())
}

fn start(settings: Settings) -> anyhow::Result<()> {
    let endpoints = Endpoints::new(&settings)?;
    let access = Access::new(&settings, endpoints.exposed())?;
    log::start(&settings);
    simgpu_proto::raise_descriptor_limit();

    keep_freed_buffers();

    // Engines need the cores, and a command that stays on one thread is relayed sooner.
    let mut runtime = match if settings.private { 1 } else { cores() / 4 } {
        0 | 1 => tokio::runtime::Builder::new_current_thread(),
        threads => {
            let mut runtime = tokio::runtime::Builder::new_multi_thread();
            runtime.worker_threads(threads);
            runtime
        }
    };
    let runtime = runtime.enable_all().build()?;
    let served = runtime.block_on(serve(settings, endpoints, access));
    runtime.shutdown_background();
    served
}

/// By default glibc hands buffers as large as a copy's back to the kernel, so each copy faults its pages in afresh.
#[allow(unsafe_code)]
fn keep_freed_buffers() {
    #[cfg(target_env = "gnu")]
    // SAFETY: these only set thresholds, and no other thread has started.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 8 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 64 << 20);
    }
}

async fn serve(settings: Settings, endpoints: Endpoints, access: Access) -> anyhow::Result<()> {
    let sessions = Sessions::start(&settings, access)?;
    let admin = Admin::new(sessions.clone());
    let listeners = endpoints.bind()?;
    let jobs = Jobs::start(&settings, sessions.clone(), &listeners[0].to_string());
    let routes = service::routes(&admin, &jobs).await?;
    let mut requests = StopRequests::new(settings.private)?;

    let (stop, stopping) = watch::channel(());
    let server = Server::new(routes, sessions.facilities.host.clone(), stopping);
    let (mut servers, mut extras) = (JoinSet::new(), JoinSet::new());
    if let Some(address) = settings.metrics {
        let listener = tokio::net::TcpListener::bind(address).await;
        let listener = listener.with_context(|| format!("cannot serve metrics on {address}"))?;
        tracing::info!(address = %listener.local_addr()?, "serving metrics");
        extras.spawn(metrics::serve(listener, admin));
    }
    for listener in listeners {
        writeln!(io::stdout(), "{READY_PREFIX}{listener}").context("cannot write to stdout")?;
        servers.spawn(listener.serve(server.clone()));
    }
    let pools: Vec<_> = sessions.pools.all().map(|pool| format!("{}: {}", pool.name, pool.cards())).collect();
    tracing::info!(node = sessions.node, pools = pools.join("; "), "ready");

    let stopped = async {
        if requests.next().await == Stop::Drain {
            tokio::select! {
                () = sessions.drain.run(settings.drain_notice, settings.drain_deadline, sessions.all_ended()) => {}
                _ = requests.next() => {}
            }
        }
    };
    let served = tokio::select! {
        () = stopped => Ok(()),
        Some(Err(panic)) = servers.join_next() => Err(panic.into()),
        Some(Err(panic)) = extras.join_next() => Err(panic.into()),
    };
    tracing::info!("stopping");
    sessions.drain.close();
    drop(stop);
    let _ = tokio::time::timeout(FAREWELL, async {
        tokio::join!(jobs.shut_down(), sessions.shut_down());
        while servers.join_next().await.is_some() {}
    })
    .await;
    servers.shutdown().await;
    served
}

/// `N` secret bytes, in hexadecimal.
fn random_hex<const N: usize>() -> io::Result<String> {
    let mut secret = [0_u8; N];
    rustix::rand::getrandom(&mut secret, rustix::rand::GetRandomFlags::empty())?;
    Ok(secret.iter().map(|byte| format!("{byte:02x}")).collect())
}
