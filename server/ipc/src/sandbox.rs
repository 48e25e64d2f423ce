//! Confines a process that handles tenants' code: no files, no network, no other processes, and bounded memory.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use rustix::process::{Resource, Rlimit, Signal};
use seccompiler::SeccompCmpArgLen::Dword;
use seccompiler::{BpfProgram, SeccompAction, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule};

/// What remains: the descriptors already open, memory, clocks, and what threads and an abort need.
const ALLOWED: &[libc::c_long] = &[
    libc::SYS_read,
    libc::SYS_write,
    libc::SYS_writev,
    libc::SYS_brk,
    libc::SYS_mmap,
    libc::SYS_mremap,
    libc::SYS_munmap,
    libc::SYS_mprotect,
    libc::SYS_madvise,
    libc::SYS_futex,
    libc::SYS_sched_yield,
    libc::SYS_sched_getaffinity,
    libc::SYS_clock_gettime,
    libc::SYS_clock_nanosleep,
    libc::SYS_getrandom,
    libc::SYS_getpid,
    libc::SYS_gettid,
    libc::SYS_rseq,
    libc::SYS_set_robust_list,
    libc::SYS_sigaltstack,
    libc::SYS_rt_sigaction,
    libc::SYS_rt_sigprocmask,
    libc::SYS_rt_sigreturn,
    libc::SYS_restart_syscall,
    libc::SYS_exit,
    libc::SYS_exit_group,
];

/// A child's first act. Returns its socket to the daemon.
///
/// # Safety
///
/// This closes every descriptor above stderr, so nothing in the process may own one.
pub unsafe fn join_daemon() -> io::Result<File> {
    if rustix::net::sockopt::socket_type(io::stdin()).is_err() {
        return Err(io::Error::other("this program is started by simgpud, and is of no use alone"));
    }
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    // When the host runs out of memory, one session should go and not the daemon. /proc may be absent.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    // SAFETY: the caller vouches that these are only what the daemon itself inherited.
    if unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) } != 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

/// Whether the confined process may start threads.
#[derive(Clone, Copy, PartialEq)]
pub enum Threads {
    Fixed,
    Any,
}

/// Confines every thread of this process, for good. `memory_bytes` bounds its private writable mappings.
pub fn enter(memory_bytes: u64, threads: Threads) -> io::Result<()> {
    for (resource, most) in
        [(Resource::Data, memory_bytes), (Resource::Core, 0), (Resource::Fsize, 0), (Resource::Nofile, 0)]
    {
        let most = Some(rustix::process::getrlimit(resource).current.map_or(most, |current| current.min(most)));
        rustix::process::setrlimit(resource, Rlimit { current: most, maximum: most })?;
    }
    let program = filter(threads).map_err(io::Error::other)?;
    seccompiler::apply_filter_all_threads(&program)
        .map_err(|error| io::Error::other(format!("cannot install the seccomp sandbox: {error}")))
}

fn filter(threads: Threads) -> Result<BpfProgram, seccompiler::BackendError> {
    let first_argument = |test, value| SeccompRule::new(vec![SeccompCondition::new(0, Dword, test, value)?]);
    let mut rules: BTreeMap<_, _> = ALLOWED.iter().map(|&call| (call, Vec::new())).collect();
    rules.insert(libc::SYS_tgkill, vec![first_argument(SeccompCmpOp::Eq, std::process::id().into())?]);
    if threads == Threads::Any {
        let thread = libc::CLONE_THREAD as u64;
        rules.insert(libc::SYS_clone, vec![first_argument(SeccompCmpOp::MaskedEq(thread), thread)?]);
    }
    // A refusal and not a kill, because glibc tries calls that it can do without: it reads /proc when it trims a
    // heap, and falls back from clone3, whose flags a filter cannot see, only on this error.
    let refuse = SeccompAction::Errno(libc::ENOSYS as u32);
    SeccompFilter::new(rules, refuse, SeccompAction::Allow, std::env::consts::ARCH.try_into()?)?.try_into()
}

#[test]
fn a_confined_process_keeps_memory_and_loses_files_sockets_and_processes() {
    use std::process::Command;
    const CHILD: &str = "SIMGPU_TEST_CONFINED";

    let this = std::env::current_exe().unwrap();
    if std::env::var_os(CHILD).is_none() {
        let child = Command::new(this).args(["a_confined_process", "--nocapture"]).env(CHILD, "1").output().unwrap();
        assert!(String::from_utf8_lossy(&child.stdout).contains("confined as expected"), "{child:?}");
        return;
    }
    enter(1 << 30, Threads::Fixed).unwrap();
    assert_eq!(File::open(&this).unwrap_err().raw_os_error(), Some(libc::ENOSYS));
    assert_eq!(std::os::unix::net::UnixStream::pair().unwrap_err().raw_os_error(), Some(libc::ENOSYS));
    assert!(Command::new(this).arg("--list").spawn().is_err());
    assert!(std::thread::Builder::new().spawn(|| ()).is_err());
    assert!(rustix::process::test_kill_process(rustix::process::getpid()).is_err());
    assert!(std::hint::black_box(&mut Vec::<u8>::new()).try_reserve(2 << 30).is_err());
    assert!(Vec::<u8>::new().try_reserve(64 << 20).is_ok());
    println!("confined as expected");
    std::process::exit(0);
}
