//! Saves a job's outputs, as raw files or as NumPy's .npy.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use npyz::{DType, WriteOptions, WriterBuilder};
use simgpu::proto::job;
use simgpu::proto::v1::JobBuffer;
use simgpu::{Client, Op};
use simgpu_jobfile::array_bytes;

use crate::progress;

/// Fetches outputs into files, each of which appears only when it is whole.
pub fn save(client: &Client, id: &str, outputs: &[JobBuffer], folder: &Path) -> Result<Vec<PathBuf>> {
    let bar = progress::bytes("fetching");
    bar.set_length(outputs.iter().map(|output| output.bytes).sum());
    let save = |output: &JobBuffer| {
        job::check_name(&output.name).map_err(|why| anyhow!(why))?;
        let is_array = array_bytes(output) == Some(output.bytes);
        let path = folder.join(&output.name).with_extension(if is_array { "npy" } else { "bin" });
        let unwritable = || format!("cannot write {}", path.display());
        fs::create_dir_all(folder).with_context(unwritable)?;
        let file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder);
        let mut file = file.with_context(unwritable)?;
        if is_array {
            let header = WriteOptions::new_header_only().dtype(DType::Plain(output.dtype.parse()?));
            header.shape(&output.shape).writer(&mut file).write_header_only().with_context(unwritable)?;
        }
        let mut pieces = client.read_job_output(id, &output.name);
        while let Some(piece) = pieces.piece().wait()? {
            file.write_all(&piece).with_context(unwritable)?;
            bar.inc(piece.len() as u64);
        }
        file.persist(&path).with_context(unwritable)?;
        Ok(path)
    };
    outputs.iter().map(save).collect()
}
