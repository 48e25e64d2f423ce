//! Confines a process that handles tenants' code: no files, no network, no other processes, and bounded memory.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsFd;

use rustix::process::{Resource, Rlimit, Signal};
use seccompiler::SeccompCmpArgLen::{Dword, Qword};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

const THREAD: u64 = libc::CLONE_THREAD as u64;

/// What remains: the descriptors already open, memory, clocks, and what threads and an abort need.
const ALLOWED: &[libc::c_long] = &[
    libc::SYS_read,
    libc::SYS_write,
    libc::SYS_writev,
    libc::SYS_recvfrom,
    libc::SYS_epoll_ctl,
    libc::SYS_epoll_pwait,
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

/// What only a process that is trying to get out would call. It is killed for these.
const FATAL: &[libc::c_long] = &[
    libc::SYS_open,
    libc::SYS_openat2,
    libc::SYS_open_by_handle_at,
    libc::SYS_creat,
    libc::SYS_unlink,
    libc::SYS_unlinkat,
    libc::SYS_rename,
    libc::SYS_renameat,
    libc::SYS_renameat2,
    libc::SYS_socket,
    libc::SYS_socketpair,
    libc::SYS_connect,
    libc::SYS_bind,
    libc::SYS_execve,
    libc::SYS_execveat,
    libc::SYS_fork,
    libc::SYS_vfork,
    libc::SYS_kill,
    libc::SYS_pidfd_open,
    libc::SYS_ptrace,
    libc::SYS_process_vm_readv,
    libc::SYS_process_vm_writev,
    libc::SYS_mount,
    libc::SYS_unshare,
    libc::SYS_setns,
    libc::SYS_bpf,
    libc::SYS_io_uring_setup,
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
    // rustix asks the kernel for this, and for the fast clocks, when it first needs either, and may open a file to
    // do so. That must be over before any thread starts, or one could be midway when the sandbox closes.
    rustix::param::page_size();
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
    // The second filter forbids adding more. Where both refuse a call, the kernel takes the harsher action.
    for program in [fatal_calls(c_library_constants()), allowed_calls(threads)] {
        seccompiler::apply_filter_all_threads(&program.map_err(io::Error::other)?)
            .map_err(|error| io::Error::other(format!("cannot install the seccomp sandbox: {error}")))?;
    }
    Ok(())
}

type Rules = BTreeMap<libc::c_long, Vec<SeccompRule>>;

fn whatever_the_arguments(calls: &[libc::c_long]) -> Rules {
    calls.iter().map(|&call| (call, Vec::new())).collect()
}

fn first_argument(test: SeccompCmpOp, value: u64) -> Result<SeccompRule, BackendError> {
    SeccompRule::new(vec![SeccompCondition::new(0, Dword, test, value)?])
}

/// This is the wall. Any other call fails.
fn allowed_calls(threads: Threads) -> Result<BpfProgram, BackendError> {
    let mut rules = whatever_the_arguments(ALLOWED);
    rules.insert(libc::SYS_tgkill, vec![first_argument(SeccompCmpOp::Eq, std::process::id().into())?]);
    if threads == Threads::Any {
        rules.insert(libc::SYS_clone, vec![first_argument(SeccompCmpOp::MaskedEq(THREAD), THREAD)?]);
    }
    // A refusal and not a kill, because each version of glibc tries calls that it can do without. It falls back from
    // clone3, whose flags a filter cannot see, only on this error.
    let refuse = SeccompAction::Errno(libc::ENOSYS as u32);
    SeccompFilter::new(rules, refuse, SeccompAction::Allow, std::env::consts::ARCH.try_into()?)?.try_into()
}

/// glibc reads /proc and /sys when it grows or trims a heap. A path among its own `constants` is only refused.
fn fatal_calls(constants: Range<u64>) -> Result<BpfProgram, BackendError> {
    let path = |test, address| SeccompRule::new(vec![SeccompCondition::new(1, Qword, test, address)?]);
    let mut rules = whatever_the_arguments(FATAL);
    let elsewhere = vec![path(SeccompCmpOp::Lt, constants.start)?, path(SeccompCmpOp::Ge, constants.end)?];
    rules.insert(libc::SYS_openat, elsewhere);
    rules.insert(libc::SYS_clone, vec![first_argument(SeccompCmpOp::MaskedEq(THREAD), 0)?]);
    let (pass, kill) = (SeccompAction::Allow, SeccompAction::KillProcess);
    SeccompFilter::new(rules, pass, kill, std::env::consts::ARCH.try_into()?)?.try_into()
}

/// The segment that holds glibc's strings, of which its version is one.
fn c_library_constants() -> Range<u64> {
    unsafe extern "C" fn search(library: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
        // SAFETY: the loader passes a library and its headers, and `found` is the range below, which nothing else uses.
        let (base, headers, found) = unsafe {
            let headers = std::slice::from_raw_parts((*library).dlpi_phdr, (*library).dlpi_phnum.into());
            ((*library).dlpi_addr, headers, &mut *found.cast::<Range<u64>>())
        };
        let loaded = headers.iter().filter(|header| header.p_type == libc::PT_LOAD);
        let mut segments = loaded.map(|header| base + header.p_vaddr..base + header.p_vaddr + header.p_memsz);
        segments.find(|segment| segment.contains(&found.start)).map(|segment| *found = segment).is_some().into()
    }
    // SAFETY: it only returns a constant.
    let version = unsafe { libc::gnu_get_libc_version() }.addr() as u64;
    let mut found = version..version;
    // SAFETY: `search` is given the range that it expects, and is not called once this returns.
    unsafe { libc::dl_iterate_phdr(Some(search), (&raw mut found).cast()) };
    found
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;
    use std::os::unix::process::ExitStatusExt;
    use std::process::{Command, Output};

    use super::*;

    /// Runs the calling test again in a process of its own, where this does `deed` inside the sandbox.
    fn confined(threads: Threads, deed: impl FnOnce()) -> Output {
        const CHILD: &str = "SIMGPU_TEST_CONFINED";
        if std::env::var_os(CHILD).is_some() {
            enter(1 << 30, threads).unwrap();
            deed();
            std::process::exit(42);
        }
        let test = std::thread::current().name().unwrap().to_owned();
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.args([&test, "--exact", "--nocapture"]).env(CHILD, "1").env_remove("RUST_BACKTRACE").output().unwrap()
    }

    #[test]
    fn a_confined_process_has_bounded_memory_and_no_new_thread() {
        let child = confined(Threads::Fixed, || {
            assert!(std::thread::Builder::new().spawn(|| ()).is_err());
            assert_eq!(std::fs::metadata("/").unwrap_err().raw_os_error(), Some(libc::ENOSYS));
            assert!(black_box(&mut Vec::<u8>::new()).try_reserve(2 << 30).is_err());
            assert!(Vec::<u8>::new().try_reserve(64 << 20).is_ok());
        });
        assert_eq!(child.status.code(), Some(42), "{child:?}");
    }

    #[test]
    fn the_c_library_may_trim_the_heaps_of_many_threads() {
        let churn = || drop(black_box(vec![vec![1_u8; 16 << 10]; 256]));
        let child = confined(Threads::Any, || std::thread::scope(|scope| (0..24).for_each(|_| _ = scope.spawn(churn))));
        assert_eq!(child.status.code(), Some(42), "{child:?}");
    }

    #[test]
    fn a_signal_to_a_process_is_fatal() {
        let child = confined(Threads::Any, || _ = rustix::process::test_kill_process(rustix::process::getpid()));
        assert_eq!(child.status.signal(), Some(libc::SIGSYS), "{child:?}");
    }
}
