//! `simgpu smi`, `admin`, `completions`, and `job` on a terminal.

#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::os::fd::FromRawFd;
use std::process::{Child, Command, Stdio};
use std::{ptr, thread};

use serde_json::{Value, json};
use simgpu::{CudaCode, Op, Result, Session};

use crate::support::{Compiler, Finished, built, command, finish, source};
use crate::{EXCLUSIVE, Service, failure};

const POOLS: &str = "default_pool = 'open'\n[pools.open]\ndevices = ['gtx480']\n[quotas]\ndevice_memory = '64 MiB'\n";
/// It would retitle and clear a terminal, start a line and turn the writing round.
const HOSTILE: &str = "é漢\x1b]0;x\x07\u{9b}2J\r\n\u{202e}\x7f";

fn simgpu(arguments: &[&str]) -> Finished {
    finish(command(built("simgpu")).args(arguments))
}

/// The words of the line that has `marker`.
#[track_caller]
fn row(table: &str, marker: &str) -> String {
    let line = table.lines().find(|line| line.contains(marker)).unwrap_or_else(|| panic!("no {marker} in\n{table}"));
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A program whose stdout and stderr are a terminal.
struct Terminal {
    child: Child,
    screen: File,
    shown: Vec<u8>,
}

impl Terminal {
    fn run(mut command: Command) -> Self {
        let (mut screen, mut line) = (0, 0);
        let size = libc::winsize { ws_row: 50, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: the call fills both descriptors, which nothing else owns.
        let (screen, line) = unsafe {
            assert_eq!(libc::openpty(&mut screen, &mut line, ptr::null_mut(), ptr::null(), &size), 0);
            (File::from_raw_fd(screen), File::from_raw_fd(line))
        };
        let child = command.env("TERM", "xterm").stdout(line.try_clone().unwrap()).stderr(line).spawn().unwrap();
        Self { child, screen, shown: Vec::new() }
    }

    /// Reads until `text` has been shown `times`.
    fn until(&mut self, text: &str, times: usize) -> String {
        loop {
            let shown = String::from_utf8_lossy(&self.shown).into_owned();
            if shown.matches(text).count() >= times {
                return shown;
            }
            let mut more = [0; 4096];
            let count = self.screen.read(&mut more).unwrap_or_else(|_| panic!("no {text:?} in {shown:?}"));
            self.shown.extend(&more[..count]);
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn smi_shows_a_tenant_its_own_and_an_admin_all() -> Result<()> {
    let service = Service::start(&format!("{POOLS}{EXCLUSIVE}"));
    let own = Session::open(service.options("ci").label("trainer")).wait()?;
    let _held = own.device(0)?.alloc::<u8>(5 << 20).wait()?;
    let other = Session::open(service.options("class-a").label("homework").pool("reserved")).wait()?;
    let options = service.options("ci").label("patient").pool("reserved").on_queue(drop);
    let waiter = thread::spawn(|| Session::open(options).wait());
    service.until(|status| status.queue.len() == 1);

    let smi = |tenant, more: &[&str]| finish(service.simgpu(tenant, &["smi"]).args(more)).expect_quiet();
    let table = smi("ci", &[]);
    assert!(row(&table, "GTX 480").contains("GeForce GTX 480 2.0 open Shared 5MiB / 1531MiB"), "{table}");
    assert!(
        row(&table, "K20X").contains("reserved Exclusive") && row(&table, "trainer").contains("ci 5MiB"),
        "{table}"
    );
    assert!(row(&table, "patient").starts_with("| 1 reserved 1 ci"), "{table}");
    assert!(row(&table, "device_memory").ends_with("5MiB 64MiB |"), "{table}");
    assert!(!table.contains("homework") && !table.contains("class-a") && smi("ops", &[]).contains("homework"));

    let gpu = own.device(0)?.properties().pool_index;
    let status: Value = serde_json::from_str(&smi("ops", &["--json", "--id", &gpu.to_string()])).unwrap();
    assert_eq!((&status["admin"], &status["queue"], &status["devices"][1]), (&json!(true), &json!([]), &Value::Null));
    assert_eq!((&status["devices"][0]["card"], &status["devices"][0]["clusters"]), (&json!("gtx480"), &json!(4)));
    assert_eq!((&status["sessions"][0]["used_bytes"], &status["sessions"][1]), (&json!([5 << 20]), &Value::Null));
    assert!(row(&smi("ci", &["-L"]), "K20X").contains(": Tesla K20X (UUID: GPU-"));
    assert!(smi("ci", &["--topology"]).contains("5 GPCs, 14 SMs, 2688 cores"));

    for (mut wrong, words) in [
        (service.simgpu("ci", &["smi", "-i", "9"]), "no GPU 9"),
        (service.simgpu("nobody", &["smi"]), "cannot read the token file"),
    ] {
        let Finished { status, stderr, .. } = finish(&mut wrong);
        assert!(status.code() == Some(1) && stderr.contains(words), "{stderr}");
    }
    drop(other);
    waiter.join().unwrap().map(drop)
}

#[test]
fn users_text_stays_text_on_a_terminal_and_in_json() -> Result<()> {
    let service = Service::start("");
    let _session = Session::open(service.options("class-a").label(HOSTILE)).wait()?;
    let is_tame = |text: &str| text.chars().all(|c| matches!(c, ' '..='~' | '\n' | 'é' | '漢'));

    let shown = Terminal::run(service.simgpu("ops", &["smi", "--watch", "0.1"])).until("\x1b[H\x1b[J", 3);
    let screen = shown.split("\x1b[H\x1b[J").nth(2).unwrap().replace("\r\n", "\n");
    assert!(is_tame(&screen) && screen.contains(r"é漢\u{1b}]0;x\u{7}\u{9b}2J\r\n\u{202e}\u{7f} |"), "{screen:?}");

    let mut watch = service.simgpu("ops", &["smi", "--json", "--watch=0.1"]);
    let mut watch = watch.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    for line in BufReader::new(watch.stdout.take().unwrap()).lines().take(2).map(|line| line.unwrap()) {
        assert!(is_tame(&line), "{line:?}");
        assert_eq!(serde_json::from_str::<Value>(&line).unwrap()["sessions"][0]["label"], HOSTILE);
    }
    // It ends quietly once its reader has gone.
    assert_eq!(watch.wait_with_output().unwrap().stderr, b"");
    assert!(is_tame(&simgpu(&["smi", "--server", HOSTILE]).stderr));
    Ok(())
}

#[test]
fn a_card_is_drawn_with_no_server() {
    let picture = simgpu(&["smi", "--card", "gtx280", "--card", "gtx480"]).expect_quiet();
    assert!(
        picture.contains("10 TPCs, 30 SMs, 240 cores") && picture.contains("4 GPCs, 15 SMs, 480 cores"),
        "{picture}"
    );
    assert_eq!(row(&picture, "TPC 9"), "TPC 9 | SM 27 | SM 28 | SM 29 |");
    assert_eq!(row(&picture, "GPC 3"), "GPC 3 | SM 12 | SM 13 | SM 14 |");
    let Finished { status, stderr, .. } = simgpu(&["smi", "--card", "gtx48"]);
    assert!(!status.success() && stderr.contains("gtx480"), "{stderr}");
}

#[test]
fn an_admin_ends_sessions_and_injects_faults() -> Result<()> {
    let service = Service::start("");
    let admin = |tenant, arguments: &[&str]| finish(service.simgpu(tenant, &["admin"]).args(arguments));
    let session = Session::open(service.options("ci")).wait()?;
    let (device, number) = (session.device(0)?, session.info().number.to_string());
    for arguments in [&["end", &number][..], &["drain", "0"], &["inject", "0", "device-lost"]] {
        assert_eq!(admin("class-a", arguments).status.code(), Some(1));
    }

    let said = admin("ops", &["inject", "0", "out-of-memory"]).expect_quiet();
    assert_eq!(said, "GPU 0 has failed, with 1 session on it.\n");
    assert_eq!(device.alloc::<u8>(1).wait().err().unwrap().code(), CudaCode::MemoryAllocation);
    assert!(finish(&mut service.simgpu("ci", &["smi"])).stdout.contains("out-of-memory"));
    admin("ops", &["clear", "0"]).expect_quiet();
    device.alloc::<u8>(1).wait()?;

    admin("ops", &["end", &number]).expect_quiet();
    let message = failure(device.synchronize().wait());
    assert!(message.contains("admin"), "{message}");
    Ok(())
}

#[test]
fn behind_a_proxy_a_change_must_name_its_node() {
    let service = Service::start("node = 'first'\n[tls]\nproxy = true");
    let simgpu = |arguments: &[&str]| finish(&mut service.simgpu("ops", arguments));
    assert!(simgpu(&["admin", "drain", "0"]).stderr.contains("must name its node"));
    for wrong in [&["admin", "end", "1", "--node", "second"][..], &["smi", "--node", "second"]] {
        assert!(simgpu(wrong).stderr.contains("this is node first, and the call names another"));
    }
    assert!(!service.status().devices[0].draining);
    simgpu(&["admin", "drain", "0", "--node", "first"]).expect_quiet();
    assert!(service.status().devices[0].draining);
}

#[test]
fn draining_shows_progress_only_on_a_terminal() -> Result<()> {
    let service = Service::start("");
    let session = Session::open(service.options("ci")).wait()?;
    let drain = || service.simgpu("ops", &["admin", "drain", "0", "--wait"]);
    let piped = drain().stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut terminal = Terminal::run(drain());
    terminal.until("waiting for 1 session to leave GPU 0", 2);
    assert!(Session::open(service.options("ci")).wait().is_err());

    drop(session);
    let done = "GPU 0 takes no new session, and has 0 sessions.";
    terminal.until(done, 1);
    assert_eq!(Finished::from(piped.wait_with_output().unwrap()).expect_quiet().trim_end(), done);
    finish(&mut service.simgpu("ops", &["admin", "undrain", "0"])).expect_quiet();
    Session::open(service.options("ci")).wait().map(drop)
}

#[test]
fn a_job_runs_a_fat_binary_and_shows_its_progress_on_a_terminal() {
    let Some(nvcc) = Compiler::Nvcc13.path() else { return };
    let service = Service::start("");
    let path = |name| service.folder.path().join(name);
    finish(command(nvcc).arg("-fatbin").arg(source("examples/saxpy.cu")).arg("-o").arg(path("saxpy.fatbin")))
        .expect_success();
    let job = fs::read_to_string(source("examples/job/saxpy.toml")).unwrap().replace("../saxpy.ptx", "saxpy.fatbin");
    fs::write(path("job.toml"), job).unwrap();

    let mut submit = service.simgpu("ci", &["job", "submit"]);
    submit.arg(path("job.toml")).arg("--out").arg(path("out"));
    let mut terminal = Terminal::run(submit);
    terminal.until("fetching", 1);
    assert!(terminal.child.wait().unwrap().success());
    let expected = [12_f32, 24.0, 36.0, 48.0].map(f32::to_le_bytes).concat();
    assert!(fs::read(path("out/y.npy")).unwrap().ends_with(&expected));
}

#[test]
fn every_command_has_an_example() {
    let mut commands = vec![Vec::new()];
    let mut seen = 0;
    while let Some(path) = commands.pop() {
        let help = finish(command(built("simgpu")).args(&path).arg("--help")).expect_quiet();
        assert!(
            help.contains(format!("\n  simgpu {}", path.join(" ")).as_str()) || help.contains("$(simgpu env"),
            "{help}"
        );
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
        let names = listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help");
        commands.extend(names.map(|name| [&path[..], &[name.to_owned()]].concat()));
        seen += 1;
    }
    assert!(seen > 10);
}

#[test]
fn bash_completes_commands() {
    let script = r#"source <("$0" completions bash)
                    COMP_WORDS=(simgpu admin un) COMP_CWORD=2; _simgpu simgpu un admin; echo "${COMPREPLY[@]}""#;
    assert_eq!(finish(command("bash").args(["-c", script]).arg(built("simgpu"))).expect_quiet(), "undrain\n");
}
