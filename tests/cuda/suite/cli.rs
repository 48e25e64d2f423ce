//! `simgpu run` and `simgpu env`.

use std::fs;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::support::Compiler::Nvcc13;
use crate::support::{Daemon, built, command, finish, run, source, start};

#[test]
fn stdio_and_exit_status_pass_through() {
    let script = "head -n 1; echo \"$0\" >&2; exit 42";
    let input = fs::File::open(source("rustfmt.toml")).unwrap();
    let finished = finish(run(&[], "sh").args(["-c", script, "--device"]).stdin(input));
    assert_eq!(finished.status.code(), Some(42));
    assert_eq!((finished.stdout.as_str(), finished.stderr.as_str()), ("max_width = 120\n", "--device\n"));
}

#[test]
fn a_signal_reaches_the_program_while_its_daemon_serves_on() {
    let script =
        "trap 'test -S \"${SIMGPU_SERVER#unix:}\" && exit 7' TERM; echo ready; for i in $(seq 600); do sleep 0.1; done";
    let (mut simgpu, _) = start(command(built("simgpu")).args(["run", "sh", "-c", script]));
    kill_process(Pid::from_child(&simgpu), Signal::TERM).unwrap();
    assert_eq!(simgpu.wait().unwrap().code(), Some(7));
}

/// The processes below `pid`, and `pid` itself.
fn family(pid: u32) -> Vec<u32> {
    let parent = |process: u32| {
        let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
    };
    let all = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    all.filter(|&process| parent(process) == Some(pid)).flat_map(family).chain([pid]).collect()
}

#[test]
fn an_interrupt_leaves_no_process_and_no_file() {
    let Some(program) = Nvcc13.build("process", &[]) else { return };
    let folder = tempfile::tempdir().unwrap();
    // A shell's background jobs, which these tests may be, ignore SIGINT.
    let mut simgpu = command("env");
    simgpu.arg("--default-signal=INT").arg(built("simgpu"));
    let (mut simgpu, line) =
        start(simgpu.arg("run").arg(program).arg("wait").env("TMPDIR", folder.path()).process_group(0));
    let processes = family(simgpu.id());
    // simgpu, the program, the daemon and its engine.
    assert!(line == "waiting" && processes.len() >= 4, "{line} {processes:?}");

    kill_process_group(Pid::from_child(&simgpu), Signal::INT).unwrap();
    assert_eq!(simgpu.wait().unwrap().signal(), Some(Signal::INT.as_raw()));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    for process in processes {
        assert!(!Path::new(&format!("/proc/{process}/exe")).exists(), "{process} is still running");
    }
}

#[test]
fn mistakes_are_explained() {
    for (options, program, status, expected) in [
        (&["--device", "k20y"][..], "true", 125, "did you mean"),
        (&["--device", "none.toml"], "true", 125, "simgpud: cannot read none.toml"),
        (&["--server", "localhost"], "true", 125, "HOST:PORT"),
        (&["--server", "unix:none", "--device", "k20x:0"], "true", 125, "CARD[:COUNT]"),
        (&[], "none.cu", 125, "cannot read none.cu"),
        (&[], "./none", 127, "cannot run ./none"),
    ] {
        let finished = finish(&mut run(options, program));
        assert!(finished.stderr.contains(expected) && finished.stdout.is_empty(), "{finished:?}");
        assert_eq!(finished.status.code(), Some(status), "{finished:?}");
    }
}

#[test]
fn env_serves_a_plain_build_from_an_installed_copy() {
    let Some(nvcc) = Nvcc13.path() else { return };
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let prefix = folder.path().join("it's here");
    for (place, name) in [
        ("bin", "simgpu"),
        ("lib/simgpu", "libsimgpu_cuda.so"),
        ("lib/simgpu", "libsimgpu_line_info.so"),
        ("lib/simgpu", "libcudart.so.12"),
        ("lib/simgpu", "libcudart.so.13"),
    ] {
        fs::create_dir_all(prefix.join(place)).unwrap();
        fs::hard_link(built(name), prefix.join(place).join(name)).unwrap();
    }
    let daemon = Daemon::start(&["--device", "p100"]);
    let script = r#"eval "$(bin/simgpu env --server "$0")"; once=$(env); eval "$(bin/simgpu env)"
                    test "$once" = "$(env)" && "$1" "$2" && ./a.out"#;
    let mut shell = command("sh");
    shell.args(["-c", script, &daemon.address]).arg(nvcc).arg(source("examples/saxpy.cu"));
    assert!(finish(shell.current_dir(prefix)).expect_quiet().starts_with("SAXPY on Tesla P100"));
}
