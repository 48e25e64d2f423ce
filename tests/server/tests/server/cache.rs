use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::process::Signal;
use simgpu_proto::CudaCode;
use simgpu_proto::v1::{LaunchRequest, LoadModuleRequest, SynchronizeDeviceRequest};
use simgpu_server_tests::{Daemon, cpu_time, eventually, fill_disk};

use crate::{assert_fails, assert_serves, signal, status};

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
fn a_foreign_file_in_the_cache_is_a_miss() {
    let [folder, other] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let cache = folder.path();
    assert_eq!([run(cache, &[]), run(other.path(), &["--form", "general"])], [1, 1]);
    // Sound code for the same kernel, which was made with other settings.
    let is_new = |file: &PathBuf| !cache.join("code-v1").join(file.file_name().unwrap()).exists();
    let foreign = files(other.path()).into_iter().find(is_new).unwrap();
    let impostors: [&dyn Fn(&Path); 2] =
        [&|path| _ = fs::copy(&foreign, path).unwrap(), &|path| mkfifoat(CWD, path, Mode::RWXU).unwrap()];
    for impostor in impostors {
        for file in files(cache) {
            fs::remove_file(&file).unwrap();
            impostor(&file);
        }
        assert_eq!([run(cache, &[]), run(cache, &[])], [1, 0]);
    }
}

#[test]
fn a_full_disk_costs_only_the_cache_and_the_log() {
    let Some((daemon, disk)) = Daemon::on_small_disk(1) else { return };
    let ballast = fill_disk(&disk);
    // Enough to fill what is left of the log's last page.
    (0..50).for_each(|_| drop(daemon.client()));
    assert_serves(&mut daemon.client());
    assert_eq!(files(&disk).len(), 0);
    fs::remove_file(ballast).unwrap();
    assert_serves(&mut daemon.client());
    assert_eq!(files(&disk).len(), 2);
}

#[test]
fn a_compile_process_that_dies_at_work_fails_only_that_launch() {
    let daemon = Daemon::start(&["--effort", "full"]);
    let (mut client, mut other) = (daemon.client(), daemon.client());
    let step = "ld.global.u32 %x, [%p]; mad.wide.u32 %p, %x, 4, %p; st.global.u32 [%p], %t;\n".repeat(3000);
    let ptx = format!(
        ".version 7.0 .target sm_60 .address_size 64
         .entry slow(.param .u64 p) {{
             .reg .u64 %p; .reg .u32 %x, %t; ld.param.u64 %p, [p]; mov.u32 %t, %tid.x; mad.wide.u32 %p, %t, 4, %p; {step}
         }}"
    );
    let launch = client.kernel("slow", &[0]);
    let module = client.call(LoadModuleRequest { ptx, ..Default::default() }).unwrap().module;
    let compiler = *daemon.children("compiler").last().unwrap();
    let idle = cpu_time(compiler);
    client.call(LaunchRequest { module, block: Some([64, 1, 1].into()), ..launch }).unwrap();
    eventually("it is at work", || cpu_time(compiler) > idle + Duration::from_millis(20));
    signal(compiler, Signal::KILL);
    assert_fails(client.call(SynchronizeDeviceRequest { device: 0 }), CudaCode::Unknown, &["compiler", "SIGKILL"]);
    assert_serves(&mut other);
    client.reset();
    assert_serves(&mut client);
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
    const STEPS: u32 = 4000;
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
