//! Sessions whose connections break.

use std::io::Write;
use std::process::Stdio;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use rustix::process::{Pid, Signal, kill_process};
use simgpu::proto::v1::{GetMemoryInfoRequest, MallocRequest, Patch, WriteChangesRequest, notice};
use simgpu::{Client, CudaCode, Launch, MemoryKind, Op, Options, Result, Session};

use crate::proxy::{Cut, Fate, Proxy};
use crate::support::{Daemon, built, finish, start};
use crate::{EXCLUSIVE, Service, eventually, failure, options, program};

const STIR: &str = include_str!("stir.ptx");
/// A session that is freed in a test with this was not left to its grace period.
const LONG_GRACE: &str = "resume_grace = '1h'\n";

/// All that a run has seen.
#[derive(Debug, Default, PartialEq)]
struct Trace {
    printed: Vec<u8>,
    called: Vec<u32>,
    sums: Vec<u32>,
    changes: Vec<Vec<Patch>>,
    used_bytes: u64,
}

fn workload(options: Options) -> Result<Trace> {
    let trace = Arc::new(Mutex::new(Trace::default()));
    let printed = trace.clone();
    let session = Session::open(options.on_notice(move |notice| {
        if let notice::Kind::Output(output) = notice {
            printed.lock().unwrap().printed.extend(output.text);
        }
    }))
    .wait()?;
    let device = session.device(0)?;
    let (stream, one_warp) = (device.default_stream(), Launch::new(1, 32));
    let words = device.alloc::<u32>(200_000).wait()?;
    let managed = MallocRequest { device: 0, bytes: 128, kind: MemoryKind::Managed.into() };
    let managed = session.call(managed).wait()?.address;
    session.write_changes(WriteChangesRequest { mirror: vec![managed], patches: Vec::new() }).wait()?;

    let mut kept = Vec::new();
    for round in 1..=24_u32 {
        // The memory in use would show a second load or allocation.
        let stir = device.load_module(STIR).wait()?.kernel("stir")?;
        kept.push((stir.clone(), device.alloc::<u8>(1000).wait()?));
        stream.write(&words, 16, &vec![round; if round % 4 == 0 { words.len() - 16 } else { 100 }]).wait()?;
        for k in round * 10..round * 10 + 10 {
            stream.launch(&stir, one_warp, &[&words, &k]).wait()?;
            if k % 4 == 0 {
                let trace = trace.clone();
                stream.call(move |status| trace.lock().unwrap().called.extend(status.map(|()| k))).wait()?;
            }
        }
        let patch = Patch { address: managed + u64::from(round), data: vec![round as u8].into(), ..Patch::default() };
        session.write_changes(WriteChangesRequest { mirror: Vec::new(), patches: vec![patch] }).wait()?;
        stream.launch(&stir, one_warp, &[&managed, &round]).wait()?;

        let mut seen = vec![0; if round % 4 == 2 { words.len() } else { 200 }];
        stream.read(&words, 0, &mut seen).wait()?;
        // Reading them a second time would find none.
        let changes = session.read_changes(0).wait()?.patches;
        assert!(!changes.is_empty());
        let mut trace = trace.lock().unwrap();
        trace.sums.push(seen.iter().fold(0_u32, |sum, word| sum.wrapping_mul(31).wrapping_add(*word)));
        trace.changes.push(changes);
    }
    device.synchronize().wait()?;
    let memory = session.call(GetMemoryInfoRequest { device: 0 }).wait()?;
    let trace = std::mem::take(&mut *trace.lock().unwrap());
    Ok(Trace { used_bytes: memory.total_bytes - memory.free_bytes, ..trace })
}

/// More with `SIMGPU_TEST_SEEDS`.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("SIMGPU_TEST_SEEDS").map_or(usual, |count| count.parse().unwrap())
}

#[test]
fn a_connection_cut_at_random_gives_the_same_results() {
    // A session that an interrupted opening left behind would keep every later one waiting.
    let service = Service::start(&format!("{LONG_GRACE}{EXCLUSIVE}"));
    let expected = workload(service.options("ci")).unwrap();
    assert_eq!((expected.called.len(), expected.printed.split(|&byte| byte == b'\n').count()), (60, 265));
    let mut connections = 0;
    for seed in seeds(4) {
        service.until(|status| status.sessions.is_empty());
        let proxy = Proxy::cutting(&service.daemon.address, seed, 1 << 20);
        let trace = workload(service.options("ci").address(proxy.address.parse().unwrap()));
        assert_eq!(trace.as_ref(), Ok(&expected), "seed {seed}");
        connections += proxy.connections();
        service.until(|status| status.sessions.is_empty());
    }
    eprintln!("{connections} connections");
    assert!(connections > 30, "only {connections} connections");
}

#[test]
fn a_cuda_program_cut_at_random_prints_the_same() {
    let Some(program) = program() else { return };
    let service = Service::start(&format!("{LONG_GRACE}{EXCLUSIVE}"));
    let output = |address: &str| {
        let stdout =
            finish(service.simgpu("ci", &["run", "--server", address]).arg(&program).arg("work")).expect_quiet();
        service.until(|status| status.sessions.is_empty());
        stdout
    };
    let (expected, mut connections) = (output(&service.daemon.address), 0);
    assert_eq!(expected.lines().count(), 61, "{expected}");
    for seed in seeds(3) {
        let proxy = Proxy::cutting(&service.daemon.address, 1000 + seed, 1 << 20);
        assert_eq!(output(&proxy.address), expected, "seed {seed}");
        connections += proxy.connections();
    }
    eprintln!("{connections} connections");
    assert!(connections > 20, "only {connections} connections");
}

#[test]
fn a_cut_at_any_point_of_the_opening_leaves_one_session() {
    let service = Service::start(&format!("{LONG_GRACE}{EXCLUSIVE}"));
    for offset in (0..700).step_by(23) {
        for fate in [Fate::CutUp(offset, Cut::Close), Fate::CutDown(offset, Cut::ClientOnly)] {
            let proxy =
                Proxy::start(&service.daemon.address, move |number| if number == 0 { fate } else { Fate::Pass });
            let session = service.open_at(&proxy.address).unwrap();
            session.call(GetMemoryInfoRequest { device: 0 }).wait().unwrap();
            drop(session);
            service.until(|status| status.sessions.is_empty() && status.queue.is_empty());
        }
    }
}

#[test]
fn a_session_resumes_while_its_queues_are_full() -> Result<()> {
    let service = Service::start("");
    let proxy = Proxy::start(&service.daemon.address, |_| Fate::Pass);
    let device = service.open_at(&proxy.address)?.device(0)?;
    let (stream, buffer) = (device.default_stream(), device.alloc::<u8>(4 << 20).wait()?);
    let (open, gate) = mpsc::channel();
    stream.call(move |_| gate.recv().unwrap()).wait()?;
    let written = Mutex::new(0);
    thread::scope(|scope| {
        // Far more than the daemon will queue behind the host function.
        let writer = scope.spawn(|| {
            (1..=48).try_for_each(|round| {
                stream.write(&buffer, 0, &vec![round; 4 << 20]).wait().map(|()| *written.lock().unwrap() = round)
            })
        });
        let mut before = 0;
        eventually("the writes are held up", || {
            thread::sleep(std::time::Duration::from_millis(300));
            let now = *written.lock().unwrap();
            std::mem::replace(&mut before, now) == now && now > 0
        });
        assert!(before < 48);
        proxy.switch(&service.daemon.address, Fate::Pass);
        open.send(()).unwrap();
        writer.join().unwrap()
    })?;
    assert!(buffer.to_vec().wait()? == vec![48; 4 << 20]);
    Ok(())
}

#[test]
fn a_download_larger_than_the_daemon_keeps_is_acknowledged() -> Result<()> {
    let service = Service::start("");
    let proxy = Proxy::start(&service.daemon.address, |_| Fate::CutDown(15 << 20, Cut::Reset));
    let words: Vec<u32> = (0..10 << 20).collect();
    let buffer = service.open_at(&proxy.address)?.device(0)?.upload(&words).wait()?;
    assert!(buffer.to_vec().wait()? == words);
    // A reset also loses what was in the socket, and a slow reader has megabytes there.
    assert!(proxy.connections() >= 3);
    Ok(())
}

#[test]
fn a_connection_that_falls_silent_is_replaced() -> Result<()> {
    let service = Service::start("resume_grace = '9s'");
    let first = Fate::CutUp(100_000, Cut::Silent);
    let proxy = Proxy::start(&service.daemon.address, move |number| if number == 0 { first } else { Fate::Pass });
    let buffer = service.open_at(&proxy.address)?.device(0)?.upload(&[7_u8; 200_000]).wait()?;
    assert!(buffer.to_vec().wait()? == [7; 200_000] && proxy.connections() > 1);
    Ok(())
}

#[test]
fn both_sides_give_up_after_the_grace_period() -> Result<()> {
    let service = Service::start("resume_grace = '2s'");
    let proxy = Proxy::start(&service.daemon.address, |_| Fate::Pass);
    let buffer = service.open_at(&proxy.address)?.device(0)?.alloc::<u8>(1).wait()?;
    proxy.switch("", Fate::Refuse(503));
    let error = buffer.to_vec().wait().unwrap_err();
    assert!(error.sticky && error.code() == CudaCode::DevicesUnavailable, "{error}");
    assert!(error.message.contains("not resumed within 2s") && error.message.contains("503"), "{error}");
    service.until(|status| status.sessions.is_empty() && status.devices[0].used_bytes == 0);
    Ok(())
}

#[test]
fn a_daemon_that_has_gone_is_not_waited_for() -> Result<()> {
    // No other test listens on this address, and so none can take the port over.
    let start = || Daemon::start(&["--resume-grace", "1h", "--listen", "127.0.0.2:0"]);
    let (first, second) = (start(), start());
    let proxy = Proxy::start(&first.address, |_| Fate::Pass);
    let [proxied, direct] =
        [&proxy.address, &first.address].map(|address| Session::open(options(address)).wait().unwrap());
    proxied.device(0)?.synchronize().wait()?;
    proxy.switch(&second.address, Fate::Pass);
    let message = failure(proxied.device(0)?.synchronize().wait());
    assert!(message.contains("no such session"), "{message}");

    drop(first);
    let message = failure(direct.device(0)?.synchronize().wait());
    assert!(message.contains("the daemon has gone") && message.contains("refused"), "{message}");
    Ok(())
}

#[test]
fn a_session_is_freed_at_once_unless_simgpu_run_is_killed_with_its_program() {
    let Some(program) = program() else { return };
    let service = Service::start(LONG_GRACE);
    let waiting = || {
        let (child, line) = start(service.simgpu("ci", &["run"]).arg(&program).arg("wait").stdin(Stdio::piped()));
        assert_eq!((line.as_str(), service.status().sessions.len()), ("waiting", 1));
        child
    };
    let mut exits = waiting();
    exits.stdin.take().unwrap().write_all(b"\n").unwrap();
    // Its static destructor uses the device.
    assert_eq!(exits.wait_with_output().unwrap().stdout, b"freed: cudaSuccess\n");
    service.until(|status| status.sessions.is_empty());

    let mut interrupted = waiting();
    let _stdin = interrupted.stdin.take();
    kill_process(Pid::from_child(&interrupted), Signal::TERM).unwrap();
    assert!(!interrupted.wait().unwrap().success());
    assert_eq!(service.status().sessions.len(), 0);

    // A program that outlives `simgpu run` keeps its session.
    let script = "exec 3<&0; \"$0\" wait <&3 & while ! \"$1\" smi --json | grep -q '\"age_seconds'; do sleep 0.1; done";
    let mut parent = service.simgpu("ci", &["run", "sh", "-c", script]);
    let (mut parent, _) = start(parent.arg(&program).arg(built("simgpu")).stdin(Stdio::piped()));
    let stdin = parent.stdin.take();
    assert!(parent.wait().unwrap().success());
    assert_eq!(service.status().sessions.len(), 1);
    drop(stdin);
    service.until(|status| status.sessions.is_empty());

    let mut killed = waiting();
    // Waiting would close its stdin, and the program might then exit before the signal reached it.
    let _stdin = killed.stdin.take();
    killed.kill().unwrap();
    killed.wait().unwrap();
    thread::sleep(std::time::Duration::from_millis(300));
    assert_eq!(service.status().sessions.len(), 1);
}

#[test]
fn a_client_with_no_session_connects_again() -> Result<()> {
    let daemon = Daemon::start(&[]);
    let proxy = Proxy::start(&daemon.address, |_| Fate::Pass);
    let client = Client::connect(options(&proxy.address)).wait()?;
    assert_eq!(client.list_devices().wait()?.len(), 1);
    proxy.switch("", Fate::Refuse(502));
    eventually("the proxy refuses", || failure(client.status().wait()).contains("502"));
    proxy.switch(&daemon.address, Fate::Pass);
    eventually("it has connected again", || client.status().wait().is_ok());
    Ok(())
}

#[test]
fn a_daemon_that_is_shutting_down_passes_new_sessions_on() -> Result<()> {
    let (leaving, next) = (Daemon::start(&["--drain-deadline", "1h"]), Daemon::start(&["--device", "p100"]));
    let held = Session::open(options(&leaving.address)).wait()?;
    kill_process(Pid::from_child(&leaving.child), Signal::TERM).unwrap();
    let client = Client::connect(options(&leaving.address)).wait()?;
    eventually("it drains", || client.status().wait().unwrap().node.unwrap().draining);

    let proxy = Proxy::start(&leaving.address, |_| Fate::Pass);
    let session = thread::scope(|scope| {
        let opening = scope.spawn(|| Session::open(options(&proxy.address)).wait());
        eventually("it has tried again", || proxy.connections() > 1);
        proxy.switch(&next.address, Fate::Pass);
        opening.join().unwrap()
    })?;
    assert_eq!(session.device(0)?.properties().card, "p100");
    held.device(0)?.synchronize().wait()
}
