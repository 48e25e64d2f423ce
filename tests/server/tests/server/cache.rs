use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::process::Signal;
use simgpu_proto::v1::{LaunchRequest, LoadModuleRequest};
use simgpu_server_tests::{Daemon, eventually};

use crate::{signal, status};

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
    eventually("it has been reaped", || status(compiler, "State").is_none());
    client.post(launch);
    assert_eq!(client.read_u32(0, number), 5);
}

#[test]
fn a_large_kernel_that_proves_hot_is_compiled_again_and_keeps_its_results() {
    const STEPS: u32 = 2000;
    let steps: String = (0..STEPS).map(|step| format!("mul.lo.u32 %x, %x, 3; xor.b32 %x, %x, {step};\n")).collect();
    let ptx = format!(
        ".version 7.0 .target sm_60 .address_size 64
         .entry mix(.param .u64 to) {{
             .reg .u32 %x; .reg .u64 %p;
             mov.u32 %x, %tid.x;
             {steps}
             ld.param.u64 %p, [to]; red.global.add.u32 [%p], %x;
         }}"
    );
    let mixed = |thread| (0..STEPS).fold(thread, |x: u32, step| x.wrapping_mul(3) ^ step);
    let each_launch = (0..32).map(mixed).fold(0, u32::wrapping_add).wrapping_mul(999);

    let daemon = Daemon::start(&[]);
    let mut client = daemon.client();
    let (total, module) =
        (client.malloc(4), client.call(LoadModuleRequest { ptx, ..Default::default() }).unwrap().module);
    let (grid, block) = (Some([999, 1, 1].into()), Some([32, 1, 1].into()));
    let launch = LaunchRequest { module, grid, block, ..client.kernel("mix", &[total]) };
    let mut expected = 0_u32;
    let mut launch_and_check = || {
        client.post(launch.clone());
        expected = expected.wrapping_add(each_launch);
        assert_eq!(client.read_u32(0, total), expected);
    };
    // Two descriptions, the quick code and the full code.
    eventually("it has been compiled twice", || {
        launch_and_check();
        files(daemon.folder.path()).len() == 4
    });
    (0..10).for_each(|_| launch_and_check());
}
