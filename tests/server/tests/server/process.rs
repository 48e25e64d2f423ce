use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use simgpu_server_tests::Daemon;

use crate::{is_running, signal, simgpud, status};

#[test]
fn engines_and_compilers_are_confined() {
    let daemon = Daemon::start(&[]);
    let mut client = daemon.client();
    client.kernel("nothing", &[]);
    for child in ["engine", "compiler"].map(|kind| daemon.children(kind)[0]) {
        let entries = |name| fs::read_dir(format!("/proc/{child}/{name}")).unwrap().map(Result::unwrap);
        for thread in entries("task").map(|entry| entry.file_name().to_str().unwrap().parse().unwrap()) {
            assert_eq!(status(thread, "Seccomp").unwrap(), "2");
            assert_eq!(status(thread, "NoNewPrivs").unwrap(), "1");
        }
        for descriptor in entries("fd").map(|entry| fs::read_link(entry.path()).unwrap()) {
            let kinds = ["socket:", "pipe:", "/memfd:", "/dev/null", "anon_inode:[eventpoll]"];
            assert!(kinds.iter().any(|kind| descriptor.to_str().unwrap().starts_with(kind)), "{descriptor:?}");
        }
        let environment = fs::read_to_string(format!("/proc/{child}/environ")).unwrap();
        assert!(environment.split_terminator('\0').all(|variable| variable.starts_with("LD_LIBRARY_PATH=")));
        let limits = fs::read_to_string(format!("/proc/{child}/limits")).unwrap();
        assert!(limits.lines().any(|line| line.starts_with("Max data size") && !line.contains("unlimited")));
    }
    for process in [daemon.children("engine")[0], daemon.process.id() as i32] {
        assert!(!fs::read_to_string(format!("/proc/{process}/maps")).unwrap().contains("libLLVM"));
    }
}

#[test]
fn a_private_daemon_ignores_sigint_and_leaves_nothing_when_its_stdin_closes() {
    let mut daemon = Daemon::start(&[]);
    let socket = daemon.folder.path().join("socket");
    assert_eq!(socket.metadata().unwrap().permissions().mode() & 0o077, 0);
    signal(daemon.process.id() as i32, Signal::INT);
    let mut client = daemon.client();
    client.launch(0, "nothing", &[]);
    client.synchronize().unwrap();

    assert!(daemon.process.wait().unwrap().success());
    assert!(!socket.exists());
    assert!(![daemon.children("engine"), daemon.children("compiler")].concat().into_iter().any(is_running));
}

#[test]
fn a_stale_socket_is_replaced_and_a_live_one_is_not() {
    let mut first = Daemon::start(&[]);
    assert!(simgpud(&["--listen", &first.address]).unwrap_err().contains("in use"));
    first.process.kill().unwrap();
    first.process.wait().unwrap();
    assert_eq!(Daemon::start(&["--listen", &first.address]).connect().pool().len(), 1);
}

#[test]
fn bad_settings_are_refused_with_the_remedy() {
    for (arguments, words) in [
        (["--listen", "0.0.0.0:0"], "serves only this machine"),
        (["--listen", "50051"], "expected HOST:PORT or unix:PATH"),
        (["--device", "k20z"], "did you mean"),
        (["--device", "k20x:0"], "the count must be"),
        (["--kernel-timeout", "soon"], "number of seconds"),
        (["--lanes", "48"], "32, 64"),
    ] {
        let message = simgpud(&arguments).unwrap_err();
        assert!(message.contains(words), "{message}");
    }
}
