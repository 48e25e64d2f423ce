//! The runtime API, through the programs in `programs/`.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use simgpu::CudaCode;

use crate::support::Compiler::{self, Clang, Nvcc12, Nvcc13};
use crate::support::{Daemon, Finished, built, finish, run, start};

/// Declares tests that each run twice, with the program built by nvcc 12 and by nvcc 13.
macro_rules! with_each_nvcc {
    ($($test:ident: $program:literal $flags:expr => $check:expr;)*) => {$(
        mod $test {
            use super::*;

            fn test(compiler: Compiler) {
                compiler.build($program, &$flags).as_deref().map($check);
            }

            #[test]
            fn nvcc12() {
                test(Nvcc12);
            }

            #[test]
            fn nvcc13() {
                test(Nvcc13);
            }
        }
    )*};
}

with_each_nvcc! {
    abi: "abi" [&errors()] => passes;
    memory: "memory" [] => passes_here_and_over_tcp;
    streams: "streams" [] => passes_here_and_over_tcp;
    per_thread_streams: "streams" ["--default-stream=per-thread"] => passes;
    launch: "launch" [] => launches;
    machine_code_only: "memory" ["-gencode=arch=compute_75,code=sm_75"] => passes;
    devices: "devices" [] => several_devices;
    faults: "faults" [] => faults_are_named_once_and_the_daemon_serves_on;
    process: "process" [] => survives_exit_and_fork;
    host_memory: "host_memory" [] => host_memory_is_coherent;
    round_trips: "host_memory" [] => questions_cost_no_round_trips;
    graphs: "graphs" [] => passes_here_and_over_tcp;
    textures: "textures" ["-Wno-deprecated-declarations"] => passes;
    language: "language" [] => prints_to_its_owner_alone;
    language_debug: "language" ["-G"] => prints_to_its_owner_alone;
    language_linked: "language" ["-rdc=true", "-x", "cu", OTHER_UNIT] => prints_to_its_owner_alone;
    thrust: "thrust" [] => passes;
    lost_daemon: "process" [] => a_dead_daemon_is_an_error;
}

const OTHER_UNIT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/programs/other_unit.h");

fn errors() -> String {
    CudaCode::ALL.iter().fold("-DERRORS=".to_owned(), |flag, code| format!("{flag}NAMED({})", code.name()))
}

fn passes(program: &Path) {
    assert_eq!(finish(&mut run(&[], program)).expect_quiet(), "");
}

fn passes_here_and_over_tcp(program: &Path) {
    passes(program);
    assert_eq!(finish(&mut run(&["--server", &Daemon::start(&[]).address], program)).expect_quiet(), "");
}

fn host_memory_is_coherent(program: &Path) {
    let daemon = Daemon::start(&["--device", "k20x:2"]);
    for (options, mode) in [(["--device", "k20x:2"], "shared"), (["--server", &daemon.address], "mirrored")] {
        let stderr = finish(run(&options, program).arg(mode)).expect_success().stderr;
        assert!(stderr.lines().count() == 1 && stderr.contains("trap"), "{mode}: {stderr}");
    }
}

/// Relays one connection with a delay, and counts how often the client spoke after hearing from the daemon.
fn count_round_trips(listener: &TcpListener, daemon: &str) -> usize {
    let (client, daemon) = (listener.accept().unwrap().0, TcpStream::connect(daemon).unwrap());
    let (heard, mut trips) = (AtomicBool::new(true), 0);
    let relay = |mut from: &TcpStream, mut to: &TcpStream, on_data: &mut dyn FnMut()| {
        let mut data = vec![0; 1 << 20];
        while let Ok(count @ 1..) = from.read(&mut data) {
            on_data();
            let _ = to.write_all(&data[..count]);
        }
        let _ = to.shutdown(Shutdown::Both);
    };
    thread::scope(|scope| {
        scope.spawn(|| {
            relay(&daemon, &client, &mut || {
                thread::sleep(Duration::from_millis(30));
                heard.store(true, SeqCst);
            })
        });
        relay(&client, &daemon, &mut || trips += usize::from(heard.swap(false, SeqCst)));
    });
    trips
}

fn questions_cost_no_round_trips(program: &Path) {
    let (daemon, listener) = (Daemon::start(&[]), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = listener.local_addr().unwrap().to_string();
    let relay = thread::spawn(move || count_round_trips(&listener, &daemon.address));
    finish(run(&["--server", &address], program).arg("questions")).expect_quiet();
    let trips = relay.join().unwrap();
    assert!((2..20).contains(&trips), "100 kernels and 10,000 attributes took {trips} round trips");
}

fn prints_to_its_owner_alone(program: &Path) {
    let daemon = Daemon::start(&[]);
    let tenant = |tag: &str| {
        let stdout = finish(run(&["--server", &daemon.address], program).arg(tag)).expect_quiet();
        assert_eq!(stdout, format!("{tag} 2.500000 1099511627776 x\n"));
    };
    thread::scope(|scope| {
        scope.spawn(|| tenant("1"));
        tenant("2");
    });
}

fn launches(program: &Path) {
    assert_eq!(finish(&mut run(&[], program)).expect_quiet(), "before\n1 2.500000 1099511627776 x\nafter\n");
}

fn several_devices(program: &Path) {
    let three = || run(&["--device", "gtx480", "--device", "k20x:2"], program);
    finish(&mut three()).expect_quiet();
    for (visible, multiprocessors) in
        [("2,0", "cudaSuccess: 14 15"), ("0,7,1", "cudaSuccess: 15"), ("", "cudaErrorNoDevice:")]
    {
        assert_eq!(finish(three().arg("list").env("CUDA_VISIBLE_DEVICES", visible)).expect_quiet(), multiprocessors);
    }
}

fn faults_are_named_once_and_the_daemon_serves_on(program: &Path) {
    let daemon = Daemon::start(&["--kernel-timeout", "2"]);
    for (fault, words) in [
        ("overrun", &["store", "37", "faults.cu:8"][..]),
        ("misaligned", &["store", "37"]),
        ("wild", &["store", "37", "0xdead0000"]),
        ("barrier", &["meet", "37"]),
        ("endless", &["endless", "thread"]),
        ("assert", &["doubt", "threadIdx.x != 37"]),
        ("blocking", &["store", "37"]),
    ] {
        let mut command = run(&["--server", &daemon.address], program);
        command.arg(fault).env("CUDA_LAUNCH_BLOCKING", if fault == "blocking" { "1" } else { "0" });
        let Finished { stdout, stderr, .. } = finish(&mut command).expect_success();
        assert!(stdout.is_empty() && stderr.matches("simgpu: ").count() == 1, "{fault}: {stdout}{stderr}");
        assert!(words.iter().all(|word| stderr.contains(word)), "{fault}: {stderr}");
    }
}

fn survives_exit_and_fork(program: &Path) {
    let at = |moment| finish(run(&[], program).arg(moment)).expect_success();
    assert_eq!(at("exit").expect_quiet(), "destroyed\n");
    assert_eq!(at("reset").expect_quiet(), "unsynchronized\n");
    assert!(at("fork").stderr.contains("forked"));
    assert_eq!(at("unsupported").stderr, "simgpu: cudaIpcGetMemHandle is not supported\n");
}

fn a_dead_daemon_is_an_error(program: &Path) {
    let daemon = Daemon::start(&[]);
    let (waiting, line) = start(run(&["--server", &daemon.address], program).arg("wait").stderr(Stdio::piped()));
    assert_eq!(line, "waiting");
    drop(daemon);
    let stderr = Finished::from(waiting.wait_with_output().unwrap()).expect_success().stderr;
    assert!(stderr.contains("connection to simgpud"), "{stderr}");
}

#[test]
fn strict_refuses_what_the_real_card_lacked() {
    let Some(program) = Nvcc13.build("features", &[]) else { return };
    assert_eq!(finish(&mut run(&["--device", "8800gtx"], &program)).expect_quiet(), "");
    let on = |card| finish(&mut run(&["--strict", "--device", card], &program)).expect_success();
    let Finished { stdout, stderr, .. } = on("8800gtx");
    assert_eq!(stdout, "atomics doubles printing shuffles double_atomics ");
    assert!(stderr.contains("features.cu:8 needs compute capability 1.3, and a GeForce 8800 GTX has 1.0"), "{stderr}");
    let refused = ["c1060", "gtx480", "k20x", "p100"].map(|card| on(card).stdout);
    assert_eq!(refused, ["printing shuffles double_atomics ", "shuffles double_atomics ", "double_atomics ", ""]);
}

#[test]
fn clang_launches_without_a_toolkit() {
    let Some(nvcc) = Nvcc13.path() else { return };
    // It still needs ptxas and fatbinary, which it looks for here.
    let tools = format!("-B{}", nvcc.parent().unwrap().display());
    let library = built("libcudart.so.13");
    let flags =
        ["--cuda-path=/nonexistent", "-nocudainc", "-nocudalib", "--offload-arch=sm_75", "--cuda-include-ptx=all"];
    let flags = [&flags[..], &["--cuda-feature=+ptx63", "-O2", &tools, library.to_str().unwrap()]].concat();
    Clang.build("no_toolkit", &flags).as_deref().map(passes);
}

#[test]
fn every_function_of_nvidias_runtime_is_exported() {
    let functions = |library: &Path| -> BTreeSet<String> {
        let symbols = finish(Command::new("nm").args(["-D", "--defined-only"]).arg(library)).expect_quiet();
        symbols.lines().filter_map(|line| Some(line.split_once(" T ")?.1.to_owned())).collect()
    };
    for (compiler, name) in [(Nvcc12, "libcudart.so.12"), (Nvcc13, "libcudart.so.13")] {
        let Some(nvcc) = compiler.path() else { continue };
        // The names include their symbol versions.
        let (theirs, ours) = (functions(&nvcc.with_file_name("../lib").join(name)), functions(&built(name)));
        assert!(theirs.len() > 400);
        assert_eq!(theirs.difference(&ours).collect::<Vec<_>>(), [""; 0], "missing from faces/runtime.txt");
    }
}
