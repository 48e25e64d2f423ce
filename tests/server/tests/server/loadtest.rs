use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Output, Stdio};
use std::{fs, io, thread};

use rustix::process::Signal;
use serde_json::Value;
use simgpu_server_tests::{Daemon, eventually, program};

use crate::signal;

const BRIEF: [&str; 4] = ["--warmup", "0", "--duration", "0.3"];

fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new(program("simgpu"));
    // A run is against its own daemon unless it is given --server.
    command.arg("loadtest").args(arguments).env("SIMGPU_SERVER", "unix:/nonexistent");
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn parse(output: Output) -> (Option<i32>, Value) {
    (output.status.code(), serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}")))
}

fn report(arguments: &[&str]) -> (Option<i32>, Value) {
    parse(command(arguments).args(["--json", "-"]).output().unwrap())
}

fn failed(report: &Value) -> Vec<&str> {
    let verdicts = report["thresholds"].as_array().unwrap().iter();
    verdicts.filter(|verdict| verdict["passed"] == false).map(|verdict| verdict["what"].as_str().unwrap()).collect()
}

#[test]
fn every_kind_of_work_is_right_and_is_reported_three_ways() {
    let folder = tempfile::tempdir().unwrap();
    let [scenario, json, html] =
        ["all.toml", "json", "html"].map(|name| folder.path().join(name).display().to_string());
    let group =
        |work| format!("[[group]]\nname = \"<b>{work}\\u001b\"\nwork = '{work}'\nsize = '8 KiB'\noperations = 3\n");
    let groups = ["launch", "copy", "kernels", "session", "compile", "job"].map(group).concat();
    let rest =
        "[[group]]\nname = 'idle'\nwork = 'idle'\n[[group]]\nname = 'pair'\nwork = 'launch'\nclients = 2\ntenants = 2";
    fs::write(
        &scenario,
        format!("format = 1\nwarmup = 0\nduration = 5\ntimeout = 100\n{groups}{rest}\nrate = 2\nrounds = 77"),
    )
    .unwrap();

    let output = command(&[&scenario, "--json", &json, "--html", &html]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let report: Value = serde_json::from_str(&fs::read_to_string(json).unwrap()).unwrap();
    let done: Vec<_> =
        report["groups"].as_array().unwrap().iter().map(|group| group["operations"].as_u64().unwrap()).collect();
    assert!(done[..6].iter().all(|done| (1..=3).contains(done)) && done[6..] == [0, 20], "{done:?}");
    assert_eq!(report["fairness"], 1.0);
    assert!(report["growth"][2]["peak"].as_u64() >= Some(4), "{}", report["growth"]);

    let (table, page) = (String::from_utf8(output.stdout).unwrap(), fs::read_to_string(html).unwrap());
    assert!(table.contains("<b>copy\\u{1b}") && table.contains("Passed: all"), "{table}");
    assert!(page.contains("&lt;b&gt;copy") && !page.contains("<b>") && page.contains("<polyline"));
}

#[test]
fn an_open_loop_counts_the_wait_behind_earlier_operations() {
    let (status, report) =
        report(&["launches", "--clients=1", "--rate=1e6", "--warmup=0", "--duration=0.002", "--max-p99=2ms"]);
    let group = &report["groups"][0];
    assert_eq!((status, failed(&report)), (Some(1), vec!["p99 of launches"]));
    assert_eq!(group["operations"], 2000);
    // The backlog grows steadily, so the median waits for a good part of what the last does.
    let [least, median] = [0, 2].map(|place| group["latency"][place]["ms"].as_f64().unwrap());
    assert!(median > least && median > 2.0, "{group}");
}

#[test]
fn one_changed_byte_is_a_wrong_result() {
    let (daemon, relay) = (Daemon::start(&["--listen", "127.0.0.1:0"]), TcpListener::bind("127.0.0.1:0").unwrap());
    let (address, upstream) = (relay.local_addr().unwrap().to_string(), daemon.address.clone());
    thread::spawn(move || {
        for mut client in relay.incoming().flatten() {
            let mut server = TcpStream::connect(&upstream).unwrap();
            let (mut requests, mut onward) = (client.try_clone().unwrap(), server.try_clone().unwrap());
            thread::spawn(move || io::copy(&mut requests, &mut onward));
            thread::spawn(move || {
                let mut byte = [0];
                io::copy(&mut (&server).take(100_000), &mut client)?;
                server.read_exact(&mut byte)?;
                client.write_all(&[!byte[0]])?;
                io::copy(&mut server, &mut client)
            });
        }
    });
    let (status, report) =
        report(&[&["copies", "--size=256KiB", "--max-errors=9", "--server", &address][..], &BRIEF].concat());
    assert_eq!((status, failed(&report)), (Some(1), vec!["wrong results"]));
}

#[test]
fn errors_are_counted_by_kind_and_tenants_get_their_own_tokens() {
    let daemon = Daemon::service("tenants.b.device_memory = '1 KiB'", &[]);
    let tokens = daemon.folder.path().join("tokens.tsv");
    fs::write(&tokens, daemon.manage_tokens(&["create", "a", "b"])).unwrap();
    let server = ["--server", &daemon.address, "--tenant-tokens", tokens.to_str().unwrap()];
    let (status, report) = report(&[&["copies", "--size=64KiB"][..], &server, &BRIEF].concat());
    assert_eq!((status, failed(&report)), (Some(1), vec!["errors"]));
    assert_eq!(report["groups"][0]["errors"][0]["kind"], "cudaErrorMemoryAllocation");
    assert_eq!(report["fairness"], 0.5);

    let refused = command(&["launches"]).args(server).output().unwrap();
    assert_eq!(refused.status.code(), Some(125));
    assert!(String::from_utf8_lossy(&refused.stderr).contains("4 tenants, and the file 2 tokens"));
}

#[test]
fn a_run_ends_when_the_server_stalls_and_when_it_is_interrupted() {
    let (daemon, folder) = (Daemon::start(&[]), tempfile::tempdir().unwrap());
    let scenario = folder.path().join("s.toml");
    fs::write(
        &scenario,
        "format = 1\nwarmup = 0\nduration = '1h'\ntimeout = 1\n[[group]]\nname = 'a'\nwork = 'session'",
    )
    .unwrap();
    let run = command(&[scenario.to_str().unwrap(), "--json", "-", "--server", &daemon.address]).spawn().unwrap();
    eventually("it is under way", || daemon.children("engine").len() > 1);
    signal(daemon.process.id() as i32, Signal::STOP);
    thread::sleep(std::time::Duration::from_millis(200));
    signal(run.id() as i32, Signal::INT);
    let output = run.wait_with_output();
    signal(daemon.process.id() as i32, Signal::CONT);
    let (status, report) = parse(output.unwrap());
    assert_eq!((status, &report["complete"]), (None, &Value::Bool(false)));
    assert_eq!(report["groups"][0]["errors"][0]["kind"], "timeout");
}

#[test]
fn a_mistake_in_a_scenario_has_its_line() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("s.toml");
    let shown = String::from_utf8(command(&["jobs", "--show"]).output().unwrap().stdout).unwrap();
    for (text, expected) in [
        (shown.replace("\"job\"", "\"jobs\""), "s.toml:6: unknown value \"jobs\"; did you mean \"job\"?"),
        (shown.replace("tenants = 2", "tenants = 9"), "s.toml:4: tenants must be"),
        (shown.replace("64 KiB", "1 TiB"), "sizes must add up to less than"),
    ] {
        fs::write(&path, text).unwrap();
        let said = String::from_utf8(command(&[path.to_str().unwrap()]).output().unwrap().stderr).unwrap();
        assert!(said.contains(expected), "{said}");
    }
}
