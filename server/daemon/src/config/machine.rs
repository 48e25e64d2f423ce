//! The defaults that depend on the machine.

use std::fs;
use std::path::{Path, PathBuf};

use super::Name;

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The machine's memory, or less if a container or a service manager has set a limit.
pub fn memory_bytes() -> u64 {
    let info = rustix::system::sysinfo();
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limits = groups.lines().filter_map(|line| match line.splitn(3, ':').collect::<Vec<_>>()[..] {
        [_, "", group] => least_limit("/sys/fs/cgroup", group, "memory.max"),
        [_, "memory", group] => least_limit("/sys/fs/cgroup/memory", group, "memory.limit_in_bytes"),
        _ => None,
    });
    limits.fold(info.totalram * u64::from(info.mem_unit), u64::min)
}

fn least_limit(root: &str, group: &str, file: &str) -> Option<u64> {
    let limit = |group: &Path| fs::read_to_string(Path::new(root).join(group).join(file)).ok()?.trim().parse().ok();
    Path::new(group.trim_start_matches('/')).ancestors().filter_map(limit).min()
}

pub fn name() -> Name {
    let system = rustix::system::uname();
    let host = system.nodename().to_string_lossy();
    host.split('.').next().and_then(|name| name.parse().ok()).unwrap_or_else(|| "simgpud".parse().expect("a name"))
}

/// simgpu's folder in one of the user's XDG folders.
pub fn user_folder(variable: &str, in_home: &str) -> Option<PathBuf> {
    let chosen = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(chosen.or_else(|| Some(std::env::home_dir()?.join(in_home)))?.join("simgpu"))
}

#[test]
fn the_tightest_limit_of_a_group_and_its_parents_holds() {
    let root = tempfile::tempdir().unwrap();
    for (group, limit) in [("a", "2048\n"), ("a/b", "max\n"), ("a/b/c", "4096\n")] {
        fs::create_dir(root.path().join(group)).unwrap();
        fs::write(root.path().join(group).join("memory.max"), limit).unwrap();
    }
    let limit = |group| least_limit(root.path().to_str().unwrap(), group, "memory.max");
    assert_eq!((limit("/a/b/c"), limit("/other")), (Some(2048), None));
}
