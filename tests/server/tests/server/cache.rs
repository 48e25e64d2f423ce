use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::process::Signal;
use simgpu_server_tests::{Daemon, eventually};

use crate::{is_running, signal};

/// Runs a kernel on a new daemon, and returns how many compile processes that took.
fn run(cache: &Path, arguments: &[&str]) -> usize {
    let daemon = Daemon::start(&[&["--cache-dir", cache.to_str().unwrap()], arguments].concat());
    let mut client = daemon.client();
    let number = client.malloc(4);
    client.launch(0, "append", &[number, 5]);
    assert_eq!(client.read_u32(0, number), 5);
    daemon.children("compiler").len()
}

fn files(cache: &Path) -> Vec<PathBuf> {
    fs::read_dir(cache.join("code-v1")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn a_warm_cache_needs_no_compiler_and_a_damaged_one_mends() {
    let folder = tempfile::tempdir().unwrap();
    let cache = folder.path();
    assert_eq!([run(cache, &[]), run(cache, &[])], [1, 0]);
    assert_eq!(files(cache).len(), 2);
    assert!(files(cache).iter().all(|file| file.metadata().unwrap().permissions().mode() & 0o077 == 0));

    let damages: [fn(&mut Vec<u8>); 2] = [|bytes| *bytes.last_mut().unwrap() ^= 1, |bytes| bytes.truncate(10)];
    for damage in damages {
        for file in files(cache) {
            let mut bytes = fs::read(&file).unwrap();
            damage(&mut bytes);
            fs::write(file, bytes).unwrap();
        }
        assert_eq!([run(cache, &[]), run(cache, &[])], [1, 0]);
    }
    assert_eq!(run(cache, &["--form", "general"]), 1);
    assert_eq!(run(cache, &["--cache-mib", "0"]), 1);
    // A folder that cannot be made costs only time.
    assert_eq!(run(&files(cache)[0], &[]), 1);
}

#[test]
fn a_compile_process_that_dies_while_idle_is_replaced() {
    let daemon = Daemon::start(&[]);
    let mut client = daemon.client();
    let number = client.malloc(4);
    let launch = client.kernel("append", &[number, 5]);
    let compiler = daemon.children("compiler")[0];
    signal(compiler, Signal::KILL);
    eventually("it has gone", || !is_running(compiler));
    client.post(launch);
    assert_eq!(client.read_u32(0, number), 5);
}
