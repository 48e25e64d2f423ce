//! `simgpud`: sessions over a pool of simulated GPUs.
//!
//! It parses no PTX and runs no tenant's code. Each session has an engine process for that, and compile processes.

mod attach;
mod child;
mod compile;
mod listen;
mod options;
mod pool;
mod properties;
mod service;
mod session;
mod sessions;

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::Context;
use clap::Parser;
use rustix::process::{Resource, Rlimit};
use simgpu_proto::READY_PREFIX;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::listen::Listener;
use crate::options::Options;
use crate::sessions::Sessions;

/// How long the daemon waits, as it stops, for clients to be told and children to end.
const FAREWELL: Duration = Duration::from_secs(2);

fn main() -> ExitCode {
    match start(Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("simgpud: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn start(options: Options) -> anyhow::Result<()> {
    let level = options.log.unwrap_or(if options.private { Level::WARN } else { Level::INFO });
    let targets = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level).with_default(level.min(Level::WARN));
    let log = tracing_subscriber::fmt::layer().with_target(false).with_writer(io::stderr);
    tracing_subscriber::registry().with(targets).with(log).init();
    // Sockets and cached code are their owner's alone.
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o077));
    // Each session takes a few descriptors.
    let most = rustix::process::getrlimit(Resource::Nofile).maximum;
    let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });

    keep_freed_buffers();

    // Engines need the cores, and a command that stays on one thread is relayed sooner.
    let mut runtime = match if options.private { 1 } else { cores() / 4 } {
        0 | 1 => tokio::runtime::Builder::new_current_thread(),
        threads => {
            let mut runtime = tokio::runtime::Builder::new_multi_thread();
            runtime.worker_threads(threads);
            runtime
        }
    };
    let runtime = runtime.enable_all().build()?;
    let served = runtime.block_on(serve(options));
    runtime.shutdown_background();
    served
}

/// By default glibc hands buffers as large as a copy's back to the kernel, so each copy faults its pages in afresh.
fn keep_freed_buffers() {
    #[cfg(target_env = "gnu")]
    // SAFETY: these only set thresholds, and no other thread has started.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 8 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 64 << 20);
    }
}

async fn serve(options: Options) -> anyhow::Result<()> {
    let sessions = Arc::new(Sessions::new(&options)?);
    let routes = service::routes(sessions.clone()).await?;
    let stop_requested = stop_requested(options.private)?;

    let (stop, stopping) = watch::channel(());
    let listeners = options.listen.iter().map(|address| Listener::bind(address));
    let mut servers = JoinSet::new();
    for listener in listeners.collect::<Result<Vec<_>, _>>()? {
        writeln!(io::stdout(), "{READY_PREFIX}{listener}").context("cannot write to stdout")?;
        servers.spawn(listener.serve(routes.clone(), stopping.clone()));
    }
    tracing::info!(devices = ?sessions.pool.cards(), "ready");

    let served = tokio::select! {
        () = stop_requested => Ok(()),
        Some(ended) = servers.join_next() => ended?,
    };
    tracing::info!("stopping");
    drop(stop);
    let _ = tokio::time::timeout(FAREWELL, async {
        sessions.shut_down().await;
        while servers.join_next().await.is_some() {}
    })
    .await;
    servers.shutdown().await;
    served
}

/// Resolves on a signal to stop or, for a private daemon, when stdin closes.
fn stop_requested(private: bool) -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (owner, owner_gone) = oneshot::channel();
    if private {
        std::thread::Builder::new().spawn(|| {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            owner.send(())
        })?;
    }
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv(), if !private => {}
            _ = owner_gone, if private => {}
        }
    })
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// What these locks guard is consistent between statements, so one task's panic need not spread.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
