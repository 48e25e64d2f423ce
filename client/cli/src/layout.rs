//! Finds the rest of simgpu, whether it is installed under a prefix or lies in cargo's target directory.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub struct Layout {
    /// The folder of this executable.
    bin: PathBuf,
}

impl Layout {
    pub fn find() -> Result<Self> {
        let mut bin = env::current_exe().context("cannot find simgpu's own executable")?;
        bin.pop();
        Ok(Self { bin })
    }

    pub fn daemon(&self) -> Result<PathBuf> {
        Ok(self.holding("simgpud", "bin")?.join("simgpud"))
    }

    /// The folder of `libcudart.so.13` and its kin.
    pub fn libraries(&self) -> Result<PathBuf> {
        self.holding("libsimgpu_cuda.so", "lib/simgpu")
    }

    /// Where `make` may have put a CUDA toolkit: the link that `make install` leaves, and its own cache.
    pub fn toolkits(&self) -> impl Iterator<Item = PathBuf> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let cache = variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let tools = variable("SIMGPU_TOOLS").or_else(|| Some(cache?.join("simgpu-tools")));
        [self.prefix().join("libexec/simgpu/cuda")]
            .into_iter()
            .chain(tools.map(|tools| tools.join("cuda13/nvidia/cu13")))
    }

    fn prefix(&self) -> &Path {
        self.bin.parent().unwrap_or(&self.bin)
    }

    fn holding(&self, file: &str, installed: &str) -> Result<PathBuf> {
        let installed = self.prefix().join(installed);
        let found = [&self.bin, &installed].into_iter().find(|folder| folder.join(file).is_file());
        found.cloned().with_context(|| {
            format!("{file} is not in {}: run `make install` again, or `make` in a checkout", installed.display())
        })
    }
}
