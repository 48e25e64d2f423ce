//! `seeds FOLDER`: writes each target's first inputs to a folder of its name there.

use std::fs;
use std::path::PathBuf;

use simgpu_fuzz::{image, job, ptx, session};

fn main() -> std::io::Result<()> {
    let corpus = PathBuf::from(std::env::args_os().nth(1).expect("usage: seeds FOLDER"));
    for (target, seeds) in
        [("ptx", ptx::seeds()), ("image", image::seeds()), ("job", job::seeds()), ("session", session::seeds())]
    {
        fs::create_dir_all(corpus.join(target))?;
        for (number, seed) in seeds.iter().enumerate() {
            fs::write(corpus.join(target).join(format!("seed-{number}")), seed)?;
        }
    }
    Ok(())
}
