//! The files that a job names. CUDA source is compiled here, since the server never runs a client's compiler.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use simgpu::proto::files::Size;
use simgpu::proto::wire::MAX_MESSAGE_BYTES;
use simgpu_jobfile::Files;

use crate::compiler;
use crate::layout::Layout;

pub struct Disk;

impl Files for Disk {
    fn module(&self, path: &Path) -> Result<Vec<u8>> {
        let (mut bytes, most) = (Vec::new(), MAX_MESSAGE_BYTES as u64);
        File::open(path).and_then(|file| file.take(most).read_to_end(&mut bytes)).with_context(|| unreadable(path))?;
        ensure!(bytes.len() < MAX_MESSAGE_BYTES, "the module must be smaller than {}", Size(most));
        if path.extension().is_some_and(|extension| extension == "cu") { compile(path) } else { Ok(bytes) }
    }

    fn data(&self, path: &Path) -> Result<Vec<u8>> {
        let is_device = path.metadata().is_ok_and(|file| file.file_type().is_char_device());
        ensure!(!is_device, "{} is a device, which may never end; for zeroes, give only `bytes`", path.display());
        fs::read(path).with_context(|| unreadable(path))
    }
}

fn unreadable(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

fn compile(path: &Path) -> Result<Vec<u8>> {
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let ptx = folder.path().join("module.ptx");
    // The PTX names its source. A retry from another folder must give the same, or its idempotency key is refused.
    let mut compile = compiler::ptx_command(&Layout::find()?, &path.canonicalize()?, &ptx)?;
    let status = compile.env("TMPDIR", folder.path()).stdin(Stdio::null()).status();
    let status = status.with_context(|| format!("cannot start {}", compile.get_program().display()))?;
    ensure!(status.success(), "{} did not compile", path.display());
    Ok(fs::read(ptx)?)
}
