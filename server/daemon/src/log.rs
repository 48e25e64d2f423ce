//! The log, on stderr.

use std::io;

use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::config::{LogFormat, LogLevel, Settings};

pub fn start(settings: &Settings) {
    let level = match settings.log_level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    let targets = Targets::new().with_target("simgpu", level).with_default(level.min(Level::WARN));
    // Its warnings repeat parts of a database's URL and of password files. Its errors reach us anyway.
    let targets = targets.with_target("sqlx", LevelFilter::OFF);
    let log = tracing_subscriber::fmt::layer().with_target(false).with_writer(io::stderr);
    let log = match settings.log_format {
        LogFormat::Text => log.boxed(),
        LogFormat::Json => log.json().flatten_event(true).with_span_list(false).boxed(),
    };
    tracing_subscriber::registry().with(targets).with(log).init();
}
