//! Links the faces, which need SONAMEs and symbol versions that cargo cannot give, and puts them beside this library.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const CORE: &str = "libsimgpu_cuda.so";
const LINE_INFO: &str = "libsimgpu_line_info.so";
const DRIVER: &str = "libcuda.so.1";

/// Each face's SONAME, its number in `exports.rs`, and its list of functions.
const FACES: [(&str, u32, &str); 3] = [
    ("libcudart.so.12", 12, "faces/runtime.txt"),
    ("libcudart.so.13", 13, "faces/runtime.txt"),
    (DRIVER, 1, "faces/driver.txt"),
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=faces");
    println!("cargo::rerun-if-env-changed=CC");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,{CORE}");
    // Threads and exit handlers run this code, so `dlclose` must leave it mapped.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");

    let out = PathBuf::from(env::var("OUT_DIR")?);
    let artifacts = out.ancestors().nth(3).ok_or("OUT_DIR is not PROFILE/build/CRATE/out")?;
    // The real library is not built yet. A face needs only its name.
    let stand_in = out.join("stand-in.so");
    run(link(CORE, &stand_in).args(["-x", "c", "/dev/null"]))?;

    for (soname, face, list) in FACES {
        fs::write(out.join("exports.h"), exports(&fs::read_to_string(list)?))?;
        run(link(soname, &artifacts.join(soname))
            .args([&format!("-DFACE={face}"), "faces/face.c", "-I"])
            .arg(&out)
            // NVIDIA's runtime has its SONAME as a symbol version, and its driver has none.
            .args((soname != DRIVER).then_some("-Wl,--default-symver"))
            .arg("-Wl,-rpath,$ORIGIN,--no-as-needed")
            .arg(&stand_in))?;
    }
    let flags = ["-O2", "-fno-builtin", "-Wl,--version-script=faces/line_info.map", "-ldl"];
    run(link(LINE_INFO, &artifacts.join(LINE_INFO)).arg("faces/line_info.c").args(flags))?;

    // `-lcuda` looks for this name, and so do some programs.
    let short = artifacts.join("libcuda.so");
    if !short.is_symlink() {
        std::os::unix::fs::symlink(DRIVER, short)?;
    }
    Ok(())
}

fn exports(list: &str) -> String {
    let mut header = String::new();
    for line in list.lines().filter(|line| !line.starts_with('#')) {
        let mut words = line.split_whitespace().filter(|word| !word.starts_with('@'));
        let Some(name) = words.next() else { continue };
        header.extend([""].into_iter().chain(words).map(|suffix| format!("EXPORT({name}{suffix})\n")));
    }
    header
}

fn link(soname: &str, output: &Path) -> Command {
    let mut command = Command::new(env::var_os("CC").unwrap_or("cc".into()));
    command.args(["-shared", "-fPIC", "-fuse-ld=bfd", &format!("-Wl,-soname,{soname}"), "-o"]).arg(output);
    command
}

fn run(command: &mut Command) -> Result<(), Box<dyn Error>> {
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        failure => Err(format!("{command:?} failed: {failure:?}").into()),
    }
}
