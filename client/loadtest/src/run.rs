//! Conducts a run: readies the clients, starts them together, follows them, and waits only so long for them.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use simgpu_proto::lock;

use crate::client::{Clock, Schedule, Team};
use crate::report::{Point, Report, quantile_ms};
use crate::resources::Sampler;
use crate::scenario::Scenario;
use crate::tally::Tally;
use crate::target::Target;
use crate::work::{Failure, TIMEOUT};

const TICK: Duration = Duration::from_millis(50);
/// How many clients get ready at once, and the most time that all may take.
const READYING: u64 = 8;
const MAX_READYING_TIME: Duration = Duration::from_secs(600);
/// A timeline has at most this many points.
const POINTS: u32 = 120;
const STACK_BYTES: usize = 512 << 10;

pub enum Progress {
    Readying { ready: u64, clients: u64 },
    Running { elapsed: Duration, length: Duration, operations: u64, errors: u64 },
}

/// `progress` may cut the run short. A client that is stuck is left behind, so the process should end after this.
pub fn run(
    scenario: &Scenario,
    target: &Target,
    mut progress: impl FnMut(Progress) -> ControlFlow<()>,
) -> Result<Report> {
    simgpu_proto::raise_descriptor_limit();
    let (clock, mut teams, mut first_tenant) = (Arc::<Clock>::default(), Vec::new(), 0);
    for group in scenario.groups() {
        let (tally, timeout) = (Mutex::new(Tally::new(group.clients, group.tenants)), scenario.timeout.0);
        let (clock, connect) = (clock.clone(), target.connect.clone());
        teams.push(Arc::new(Team { group: group.clone(), first_tenant, timeout, tally, clock, connect }));
        first_tenant += group.tenants as usize;
    }
    ready(scenario, &teams, &mut progress)?;

    let start = Instant::now();
    let measure = start + scenario.warmup.0;
    let mut schedule = Schedule { start, measure, end: measure + scenario.duration.0 };
    clock.set(schedule);
    let length = schedule.end - start;
    let (spacing, mut last_point) = ((length / POINTS).max(5 * TICK), start);
    let mut sampler = target.process().map(|daemon| Sampler::start(daemon, start, spacing)).transpose()?;
    let (mut timelines, mut samples, mut complete) = (vec![Vec::new(); teams.len()], Vec::new(), true);
    while sum(&teams, |tally| tally.running.into()) > 0 && Instant::now() < schedule.end + scenario.timeout.0 {
        thread::sleep(TICK);
        if Instant::now() >= schedule.end {
            samples.extend(sampler.take().into_iter().flat_map(Sampler::finish));
        } else if last_point.elapsed() >= spacing {
            let since = std::mem::replace(&mut last_point, Instant::now()).elapsed();
            teams.iter().zip(&mut timelines).for_each(|(team, line)| line.push(point(team, start, since)));
        }
        let operations = sum(&teams, |tally| tally.measured.len());
        let errors = sum(&teams, |tally| tally.errors.values().map(|(count, _)| count).sum());
        if complete && progress(Progress::Running { elapsed: start.elapsed(), length, operations, errors }).is_break() {
            (schedule.end, complete) = (schedule.end.min(Instant::now()), false);
            clock.set(schedule);
        }
    }
    // Up to the last answer, so that a daemon that fell behind is not credited with the rate that it was offered.
    let measured = measure.elapsed().saturating_sub(TICK / 2).max(TICK / 2);
    samples.extend(sampler.into_iter().flat_map(Sampler::finish));
    samples.retain(|sample| sample.seconds < (schedule.end - start).as_secs_f64());
    for team in &teams {
        let mut tally = lock(&team.tally);
        if let stuck @ 1.. = tally.running {
            let message = "a client was still waiting when the run ended".to_owned();
            tally.failures(stuck.into(), Failure { kind: TIMEOUT.to_owned(), message });
        }
    }
    Ok(Report::new(scenario, target, teams.iter().zip(timelines), samples, measured, complete))
}

fn sum(teams: &[Arc<Team>], count: impl Fn(&Tally) -> u64) -> u64 {
    teams.iter().map(|team| count(&lock(&team.tally))).sum()
}

fn ready(
    scenario: &Scenario,
    teams: &[Arc<Team>],
    progress: &mut impl FnMut(Progress) -> ControlFlow<()>,
) -> Result<()> {
    let mut waiting = teams.iter().flat_map(|team| (0..team.group.clients).map(move |index| (team.clone(), index)));
    let (began, clients, mut started) = (Instant::now(), scenario.clients(), 0);
    let mut last_news = (0, began);
    loop {
        let ready = sum(teams, |tally| tally.ready.into());
        if ready == clients {
            return Ok(());
        } else if ready > last_news.0 {
            last_news = (ready, Instant::now());
        }
        ensure!(
            last_news.1.elapsed() < scenario.timeout.0.max(Duration::from_secs(10))
                && began.elapsed() < MAX_READYING_TIME,
            "only {ready} of {clients} clients got their sessions in time; is the pool exclusive, or the server stalled?"
        );
        for (team, index) in waiting.by_ref().take((ready + READYING - started) as usize) {
            let thread = thread::Builder::new().stack_size(STACK_BYTES);
            thread.spawn(move || team.run_client(index)).context("cannot start a thread for each client")?;
            started += 1;
        }
        if progress(Progress::Readying { ready, clients }).is_break() {
            bail!("stopped before the run began");
        }
        thread::sleep(TICK / 10);
    }
}

fn point(team: &Team, start: Instant, since: Duration) -> Point {
    let mut tally = lock(&team.tally);
    let quantile = |quantile| (!tally.recent.is_empty()).then(|| quantile_ms(&tally.recent, quantile));
    let point = Point {
        seconds: start.elapsed().as_secs_f64(),
        throughput: tally.recent.len() as f64 / since.as_secs_f64(),
        p50_ms: quantile(0.5),
        p99_ms: quantile(0.99),
        errors: tally.recent_errors,
    };
    tally.recent.reset();
    tally.recent_errors = 0;
    point
}
