//! Modelled time: what programs see of it, that it repeats, and a part of its accuracy.

use std::path::{Path, PathBuf};

use crate::support::{Compiler, Daemon, built, cached_build, command, finish, run, source};

fn measurements() -> Option<PathBuf> {
    Some(cached_build(&Compiler::Nvcc13.path()?, &source("bench/accuracy/programs.cu"), &["-O2"]))
}

/// What a program prints, which must be the same with one worker, with three and AVX2, and over TCP.
fn repeatable(devices: &str, program: &Path, arguments: &[&str]) -> String {
    let daemon = Daemon::start(&["--device", devices, "--workers", "2"]);
    let (private, remote) = (["--timing=simulated", "--device", devices], ["--server", &daemon.address]);
    let output = |options: &[&str], variables: &[(&str, &str)]| {
        finish(run(options, program).args(arguments).envs(variables.iter().copied())).expect_success().stdout
    };
    let first = output(&private, &[("SIMGPU_WORKERS", "1")]);
    assert_eq!(output(&private, &[("SIMGPU_WORKERS", "3"), ("SIMGPU_ISA", "avx2")]), first);
    assert_eq!(output(&[&private[..], &remote].concat(), &[]), first);
    first
}

fn figures(output: &str) -> Vec<f64> {
    output.lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
fn events_and_the_clock_give_the_cards_time_on_any_host() {
    let Some(program) = Compiler::Nvcc13.build("timing", &[]) else { return };
    assert!(repeatable("m2050:2", &program, &[]).contains("after a fault"));
}

#[test]
fn kernels_take_the_same_time_on_any_host() {
    let Some(program) = measurements() else { return };
    let rows = ["transpose-naive", "transpose-tiles", "reduce-halves 16", "chain-global 8", "stream-by-stream"];
    assert_eq!(figures(&repeatable("k20c", &program, &rows)).len(), rows.len());
}

#[test]
fn work_overlaps_as_each_cards_engines_and_queues_allow() {
    let Some(program) = measurements() else { return };
    let on = |card: &str, rows: &[&str]| {
        figures(&finish(run(&["--timing=simulated", "--device", card], &program).args(rows)).expect_quiet())
    };
    let gains = |card: &str| {
        let times = on(card, &["one-stream", "stream-by-stream", "stage-by-stage"]);
        [times[0] / times[1], times[0] / times[2]]
    };
    // One copy engine; two, with one queue each; and Hyper-Q.
    assert!(matches!(gains("c1060"), [0.8..=1.0, 1.3..2.0]));
    assert!(matches!(gains("c2050"), [1.6..3.0, 1.1..1.5]));
    assert!(matches!(gains("k20c"), [1.6..3.0, 1.6..3.0]));

    // Each of 32 streams has two kernels of half a millisecond.
    let turns = ["c1060", "gtx680", "k20x"].map(|card| (on(card, &["spinners 500"])[0] / 0.5).floor());
    assert_eq!(turns, [64.0, 33.0, 2.0]);
}

#[test]
fn the_quick_tables_meet_the_goals_for_accuracy() {
    let Some(program) = measurements() else { return };
    let mut accuracy = command(source("bench/accuracy/run"));
    finish(accuracy.arg("--quick").arg("--simgpu").arg(built("simgpu")).arg("--program").arg(program)).expect_success();
}
