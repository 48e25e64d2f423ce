//! A job's module: a file as it is, or CUDA source compiled here, since the server never runs a client's compiler.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use simgpu::proto::files::Size;
use simgpu::proto::wire::MAX_MESSAGE_BYTES;

use crate::compiler;
use crate::layout::Layout;

pub fn read(path: &Path) -> Result<Vec<u8>> {
    let unreadable = || format!("cannot read {}", path.display());
    let (bytes, most) = (path.metadata().with_context(unreadable)?.len(), MAX_MESSAGE_BYTES as u64);
    ensure!(bytes < most, "the module has {}, and must be smaller than {}", Size(bytes), Size(most));
    if path.extension().is_none_or(|extension| extension != "cu") {
        return fs::read(path).with_context(unreadable);
    }
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let ptx = folder.path().join("module.ptx");
    // The PTX names its source. A retry from another folder must give the same, or its idempotency key is refused.
    let mut compile = compiler::ptx_command(&Layout::find()?, &path.canonicalize()?, &ptx)?;
    let status = compile.env("TMPDIR", folder.path()).stdin(Stdio::null()).status();
    let status = status.with_context(|| format!("cannot start {}", compile.get_program().display()))?;
    ensure!(status.success(), "{} did not compile", path.display());
    Ok(fs::read(ptx)?)
}
