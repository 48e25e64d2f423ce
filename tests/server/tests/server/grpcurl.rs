//! The API as other people's tools see it. `make test` installs them.

use std::path::{Path, PathBuf};
use std::process::Command;

use simgpu_server_tests::Daemon;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// The program that a variable of the same name, in capitals, points to; or else the one on the PATH.
fn tool(name: &str) -> PathBuf {
    let named = std::env::var_os(name.to_uppercase()).map(PathBuf::from);
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = named
        .into_iter()
        .chain(std::env::split_paths(&path).map(|folder| folder.join(name)))
        .find(|file| file.is_file());
    found.unwrap_or_else(|| panic!("this test needs {name}: run `make test`, or set {}", name.to_uppercase()))
}

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{text}");
    text
}

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

#[test]
fn the_walk_through_prints_what_it_says() {
    let daemon = Daemon::start(&["--listen", "127.0.0.1:0"]);
    let page = std::fs::read_to_string(Path::new(ROOT).join("docs/grpc.md")).unwrap();
    let script = "grpcurl() { \"$GRPCURL\" \"$@\"; }\n".to_owned() + &blocks(&page, "sh").collect::<String>();
    let mut shell = Command::new("sh");
    let output =
        run(shell.args(["-ec", &script]).env("GRPCURL", tool("grpcurl")).env("SIMGPU_SERVER", &daemon.address));

    let shown: Vec<_> = blocks(&page, "text").flat_map(str::lines).map(|line| line.trim_end_matches('…')).collect();
    assert!(shown.contains(&"10 20 30 40"));
    for line in shown.into_iter().chain(["\"SERVING\"", "Allocates device memory"]) {
        assert!(output.contains(line), "{line:?} is not in:\n{output}");
    }
    assert_eq!(daemon.connect().pool()[0].sessions, 0);
}

#[test]
fn reflection_lists_the_services_and_each_is_healthy() {
    let daemon = Daemon::start(&["--listen", "127.0.0.1:0"]);
    let grpcurl = |arguments: &[&str]| run(Command::new(tool("grpcurl")).arg("-plaintext").args(arguments));
    let services = grpcurl(&[&daemon.address, "list"]);
    assert!(services.contains("simgpu.v1.GpuService") && services.contains("grpc.health.v1.Health"), "{services}");
    let health =
        grpcurl(&["-d", r#"{"service": "simgpu.v1.GpuService"}"#, &daemon.address, "grpc.health.v1.Health/Check"]);
    assert!(health.contains("\"SERVING\""), "{health}");
}

#[test]
fn the_api_keeps_bufs_standard_rules() {
    assert_eq!(run(Command::new(tool("buf")).arg("lint").current_dir(Path::new(ROOT).join("proto"))), "");
}
