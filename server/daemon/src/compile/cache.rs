//! Descriptions and compiled kernels on disk. Daemons may share a folder; whatever is wrong with a file is a miss.
//!
//! Everything here blocks.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use blake3::{Hash, OUT_LEN};
use simgpu_proto::Bytes;

/// The folder is measured at a daemon's first write, and again whenever this fraction of its limit has been written.
const SWEEPS_PER_FILL: u64 = 16;

pub struct Cache {
    folder: PathBuf,
    limit_bytes: u64,
    /// Bytes written since the last sweep.
    written: AtomicU64,
}

impl Cache {
    pub fn open(root: &Path, limit_bytes: u64) -> io::Result<Self> {
        // A folder of our own, so that eviction never meets a user's files.
        let folder = root.join("code-v1");
        fs::create_dir_all(&folder)?;
        let metadata = fs::symlink_metadata(&folder)?;
        if metadata.uid() != rustix::process::geteuid().as_raw() || metadata.mode() & 0o022 != 0 {
            return Err(io::Error::other("others could write code there; it must be this user's alone"));
        }
        Ok(Self { folder, limit_bytes, written: AtomicU64::new(limit_bytes) })
    }

    fn path(&self, key: Hash) -> PathBuf {
        self.folder.join(key.to_string())
    }

    /// A file is a checksum and then the contents. The checksum covers the key, so a renamed file is refused.
    pub fn get(&self, key: Hash) -> Option<Bytes> {
        // Opening a pipe would otherwise wait for a writer.
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(self.path(key)).ok()?;
        let mut bytes = Vec::new();
        (&file).take(self.limit_bytes).read_to_end(&mut bytes).ok()?;
        let (checksum, contents) = bytes.split_first_chunk::<OUT_LEN>()?;
        if blake3::keyed_hash(key.as_bytes(), contents) != *checksum {
            return None;
        }
        // Eviction goes by this.
        let _ = file.set_modified(SystemTime::now());
        Some(Bytes::from(bytes).slice(OUT_LEN..))
    }

    pub fn put(&self, key: Hash, contents: &[u8]) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(blake3::keyed_hash(key.as_bytes(), contents).as_bytes())?;
        file.write_all(contents)?;
        file.persist(self.path(key))?;
        self.written.fetch_add((OUT_LEN + contents.len()) as u64, Relaxed);
        Ok(())
    }

    /// If enough has been written, removes the files used longest ago until the rest fit.
    pub fn sweep(&self) -> io::Result<()> {
        let due = |written| (written >= self.limit_bytes / SWEEPS_PER_FILL).then_some(0);
        if self.written.fetch_update(Relaxed, Relaxed, due).is_err() {
            return Ok(());
        }
        let measure = |entry: fs::DirEntry| {
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len(), entry.path()))
        };
        let mut files: Vec<_> = fs::read_dir(&self.folder)?.flatten().filter_map(measure).collect();
        files.sort_unstable();
        let mut kept = 0;
        for (_, bytes, path) in files.into_iter().rev() {
            kept += bytes;
            if kept > self.limit_bytes {
                // Another daemon may have got there first.
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_least_recently_used_file_is_evicted() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::open(root.path(), 2500).unwrap();
        let keys = [b"a", b"b", b"c"].map(|name| blake3::hash(name));
        for (key, age) in keys.into_iter().zip([30, 20, 10]) {
            cache.put(key, &[7; 1000]).unwrap();
            let file = File::open(cache.path(key)).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
        }
        assert_eq!(cache.get(keys[0]).unwrap(), [7; 1000][..]);
        cache.sweep().unwrap();
        assert_eq!(keys.map(|key| cache.get(key).is_some()), [true, false, true]);
    }

    #[test]
    fn a_file_under_another_name_and_a_folder_open_to_others_are_refused() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::open(root.path(), 2500).unwrap();
        let [a, b] = [b"a", b"b"].map(|name| blake3::hash(name));
        cache.put(a, b"code").unwrap();
        fs::copy(cache.path(a), cache.path(b)).unwrap();
        assert_eq!(cache.get(b), None);

        fs::set_permissions(&cache.folder, fs::Permissions::from_mode(0o777)).unwrap();
        assert!(Cache::open(root.path(), 2500).is_err());
    }
}
