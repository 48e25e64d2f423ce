//! The variables that make programs and builds use simgpu. `run` sets them, and `env` prints them.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Result, ensure};
use simgpu::proto::DEFAULT_ADDRESS;
use simgpu::{
    Address, CAPABILITY_VARIABLE, DEVICES_VARIABLE, LABEL_VARIABLE, POOL_VARIABLE, QUEUE_TIMEOUT_VARIABLE,
    SERVER_VARIABLE, STRICT_VARIABLE, TOKEN_FILE_VARIABLE,
};

use crate::layout::Layout;
use crate::{Target, compiler, server};

/// Preloading beats a program's own `DT_RPATH`, which the library path does not. The last gives `-lineinfo` to the
/// compilers that a program calls as libraries.
const PRELOADED: [&str; 3] = ["libcudart.so.13", "libcudart.so.12", "libsimgpu_line_info.so"];

/// nvcc links the runtime statically by default. With `-lineinfo` a fault can name its line, and even a build that
/// asks for machine code alone carries its PTX. Asking for a `-gencode` instead would break `nvcc -ptx`, and any code
/// that is written for another architecture.
const NVCC_FLAGS: &str = "-cudart shared -lineinfo";

pub type Variables = Vec<(&'static str, OsString)>;

pub enum Daemon<'a> {
    Shared(&'a Address),
    /// It has just the devices that were asked for.
    Private(&'a Address),
}

/// What the SDK reads.
fn session_variables(target: &Target, daemon: Daemon) -> Result<Variables> {
    let (Daemon::Shared(address) | Daemon::Private(address)) = daemon;
    let mut variables = vec![(SERVER_VARIABLE, address.to_string().into())];
    variables.extend(target.label.as_ref().map(|label| (LABEL_VARIABLE, label.into())));
    if let Daemon::Private(_) = daemon {
        // These may be left over from a server.
        variables.extend([DEVICES_VARIABLE, POOL_VARIABLE, TOKEN_FILE_VARIABLE].map(|name| (name, OsString::new())));
        return Ok(variables);
    }
    variables.push((DEVICES_VARIABLE, target.devices.join(",").into()));
    variables.extend(target.pool.as_ref().map(|pool| (POOL_VARIABLE, pool.into())));
    let seconds = target.queue_timeout.map(|timeout| timeout.0.as_secs_f64().to_string());
    variables.extend(seconds.map(|seconds| (QUEUE_TIMEOUT_VARIABLE, seconds.into())));
    variables.extend(target.server.variables()?);
    // A mistake is reported now, and not by each program.
    server::options(&variables)?;
    Ok(variables)
}

pub fn variables(layout: &Layout, target: &Target, daemon: Daemon) -> Result<Variables> {
    let session = session_variables(target, daemon)?;
    let libraries = layout.libraries()?;
    let has = |byte| libraries.as_os_str().as_bytes().contains(&byte);
    ensure!(!has(b':'), "the loader cannot search {}: install simgpu in a path with no colon", libraries.display());
    // The loader splits this list at spaces too, and looks for a bare name on the library path.
    let preloaded = PRELOADED.map(|name| if has(b' ') { name.into() } else { libraries.join(name).into_os_string() });

    let mut variables = vec![
        extended("LD_LIBRARY_PATH", End::Front, ":", libraries.as_os_str()),
        // For `-lcuda`, where the toolkit has no stub of that.
        extended("LIBRARY_PATH", End::Back, ":", libraries.as_os_str()),
        extended("LD_PRELOAD", End::Back, ":", &preloaded.join(OsStr::new(":"))),
        // AddressSanitizer otherwise refuses to start behind a preloaded library.
        extended("ASAN_OPTIONS", End::Front, ":", "verify_asan_link_order=0".as_ref()),
        extended("NVCC_APPEND_FLAGS", End::Back, " ", NVCC_FLAGS.as_ref()),
    ];
    variables.extend(session);
    variables.extend(target.compute_capability.map(|capability| (CAPABILITY_VARIABLE, capability.to_string().into())));
    variables.extend(target.strict.then(|| (STRICT_VARIABLE, "1".into())));
    if let (None, Some(nvcc)) = (compiler::on_path("nvcc"), compiler::toolkit_nvcc(layout)) {
        variables.extend(nvcc.parent().map(|bin| extended("PATH", End::Back, ":", bin.as_os_str())));
    }
    Ok(variables)
}

enum End {
    Front,
    Back,
}

/// A list-valued variable with `addition` at one end. Doing this twice is the same as doing it once.
fn extended(name: &'static str, end: End, separator: &str, addition: &OsStr) -> (&'static str, OsString) {
    let old = env::var_os(name).unwrap_or_default();
    let value = match end {
        _ if old.is_empty() => addition.to_owned(),
        End::Front if !old.as_bytes().starts_with(addition.as_bytes()) => [addition, &old].join(separator.as_ref()),
        End::Back if !old.as_bytes().ends_with(addition.as_bytes()) => [&old, addition].join(separator.as_ref()),
        _ => old,
    };
    (name, value)
}

/// Prints the variables for a POSIX shell.
pub fn print(target: &Target) -> Result<()> {
    let server = target.server.address()?.unwrap_or(Address::Tcp(DEFAULT_ADDRESS.to_owned()));
    let mut script = Vec::new();
    for (name, value) in variables(&Layout::find()?, target, Daemon::Shared(&server))? {
        let quoted = value.as_bytes().split(|&byte| byte == b'\'').collect::<Vec<_>>().join(&br"'\''"[..]);
        script.extend([b"export ", name.as_bytes(), b"='", &quoted, b"'\n"].concat());
    }
    Ok(io::stdout().write_all(&script)?)
}
