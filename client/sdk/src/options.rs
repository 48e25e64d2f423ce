//! What to connect to, and what to ask for there.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use simgpu_proto::DEFAULT_ADDRESS;
use simgpu_proto::v1::{DeviceSelector, Observe, notice};

use crate::{Address, CudaCode, Result};

/// The environment variable that holds the daemon's [`Address`].
pub const SERVER_VARIABLE: &str = "SIMGPU_SERVER";
/// The environment variable that holds a bearer token.
pub const TOKEN_VARIABLE: &str = "SIMGPU_TOKEN";
/// The environment variable that holds the cards to ask for, as [`Options::devices`] takes them.
pub const DEVICES_VARIABLE: &str = "SIMGPU_DEVICES";
/// The environment variable that names a file with the token, which is read if `SIMGPU_TOKEN` is unset or empty.
pub const TOKEN_FILE_VARIABLE: &str = "SIMGPU_TOKEN_FILE";
/// The environment variable for [`Options::ca`].
pub const CA_VARIABLE: &str = "SIMGPU_CA";
/// The environment variable for [`Options::pool`].
pub const POOL_VARIABLE: &str = "SIMGPU_POOL";
/// The environment variable for [`Options::label`].
pub const LABEL_VARIABLE: &str = "SIMGPU_LABEL";
/// The environment variable for [`Options::queue_timeout`], in seconds.
pub const QUEUE_TIMEOUT_VARIABLE: &str = "SIMGPU_QUEUE_TIMEOUT";
/// The environment variable for [`Options::observe`]: any of `profile`, `check`, `timing` and `paused`, separated by commas.
pub const OBSERVE_VARIABLE: &str = "SIMGPU_OBSERVE";
/// The environment variable that names a folder in which an observed session leaves what it is told, for
/// [`read_reports`](crate::read_reports).
pub const REPORTS_VARIABLE: &str = "SIMGPU_REPORTS";
/// The environment variable for [`Options::strict`]: anything but 0.
pub const STRICT_VARIABLE: &str = "SIMGPU_STRICT";

/// The most that a file of certificates or a token may hold.
const MAX_FILE_BYTES: u64 = 4 << 20;

pub(crate) type NoticeHandler = Box<dyn FnMut(notice::Kind) + Send>;

/// What [`Session::open`](crate::Session::open) connects to and asks for.
pub struct Options {
    pub(crate) address: Address,
    pub(crate) token: Option<String>,
    pub(crate) node: Option<String>,
    pub(crate) ca: Option<PathBuf>,
    pub(crate) pool: String,
    pub(crate) label: String,
    pub(crate) queue_timeout: Option<Duration>,
    pub(crate) on_queue: Box<dyn FnMut(u32) + Send>,
    pub(crate) devices: Vec<DeviceSelector>,
    pub(crate) on_notice: NoticeHandler,
    pub(crate) observe: Observe,
    pub(crate) reports: Option<PathBuf>,
    pub(crate) strict: bool,
}

impl Options {
    /// Asks the daemon at `address` for what its default pool gives.
    pub fn new(address: Address) -> Self {
        let program = PathBuf::from(env::args_os().next().unwrap_or_default());
        Self {
            address,
            token: None,
            node: None,
            ca: None,
            pool: String::new(),
            label: program.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            queue_timeout: None,
            on_queue: Box::new(print_place),
            devices: Vec::new(),
            on_notice: Box::new(print_output),
            observe: Observe::default(),
            reports: None,
            strict: false,
        }
    }

    /// Reads `SIMGPU_SERVER` and the other variables that `simgpu run` sets, each of which has a constant here.
    /// The server defaults to the daemon's own default, `127.0.0.1:50051`.
    pub fn from_env() -> Result<Self> {
        Self::from_variables(|name| env::var_os(name))
    }

    /// Like [`Options::from_env`], with each variable's value from `lookup`. An empty one counts as unset.
    pub fn from_variables(lookup: impl Fn(&str) -> Option<OsString>) -> Result<Self> {
        let variable = |name| lookup(name).filter(|value| !value.is_empty());
        let text = |name| variable(name).map(|value| value.to_string_lossy().into_owned());
        let seconds = |text: String| {
            text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).ok_or_else(|| {
                CudaCode::InvalidValue.error(format!("{QUEUE_TIMEOUT_VARIABLE} is {text:?}, not a number of seconds"))
            })
        };
        let usual = Self::new(text(SERVER_VARIABLE).as_deref().unwrap_or(DEFAULT_ADDRESS).parse()?);
        let mut options = Self {
            token: text(TOKEN_VARIABLE),
            ca: variable(CA_VARIABLE).map(PathBuf::from),
            pool: text(POOL_VARIABLE).unwrap_or_default(),
            label: text(LABEL_VARIABLE).unwrap_or(usual.label),
            queue_timeout: text(QUEUE_TIMEOUT_VARIABLE).map(seconds).transpose()?,
            observe: text(OBSERVE_VARIABLE).unwrap_or_default().parse()?,
            reports: variable(REPORTS_VARIABLE).map(PathBuf::from),
            strict: text(STRICT_VARIABLE).is_some_and(|value| value != "0"),
            ..usual
        };
        if let (None, Some(path)) = (&options.token, variable(TOKEN_FILE_VARIABLE)) {
            options = options.token_file(path)?;
        }
        match text(DEVICES_VARIABLE) {
            Some(devices) => options.devices(&devices),
            None => Ok(options),
        }
    }

    /// Connects here instead.
    pub fn address(self, address: Address) -> Self {
        Self { address, ..self }
    }

    /// Sends a bearer token with every call.
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// Sends the token that is in this file.
    pub fn token_file(self, path: impl AsRef<Path>) -> Result<Self> {
        Ok(self.token(read_text("token file", path.as_ref())?))
    }

    /// For an `https://` address, trusts the certificates in this PEM file in place of the system's.
    pub fn ca(self, path: impl Into<PathBuf>) -> Self {
        Self { ca: Some(path.into()), ..self }
    }

    /// Takes the devices from this pool.
    pub fn pool(self, name: impl Into<String>) -> Self {
        Self { pool: name.into(), ..self }
    }

    /// What `simgpu smi` shows for the session. The default is the program's name.
    pub fn label(self, text: impl Into<String>) -> Self {
        Self { label: text.into(), ..self }
    }

    /// Is told the session's place, from 1, while it waits for an exclusive pool. By default that goes to stderr.
    pub fn on_queue(self, handler: impl FnMut(u32) + Send + 'static) -> Self {
        Self { on_queue: Box::new(handler), ..self }
    }

    /// Fails with [`CudaCode::DevicesUnavailable`] after waiting this long for an exclusive pool. The default is no limit.
    pub fn queue_timeout(self, timeout: Duration) -> Self {
        Self { queue_timeout: Some(timeout), ..self }
    }

    /// Behind a proxy, names the daemon that is to answer.
    pub fn node(self, name: impl Into<String>) -> Self {
        Self { node: Some(name.into()), ..self }
    }

    /// Asks for these of the daemon's devices, in this order: `CARD[:COUNT]`, separated by commas.
    pub fn devices(self, list: &str) -> Result<Self> {
        let selector = |item: &str| {
            let (card, count) = item.trim().split_once(':').unwrap_or((item.trim(), "1"));
            match count.parse() {
                Ok(count @ 1..) => Ok(DeviceSelector { card: card.to_owned(), count }),
                _ => Err(CudaCode::InvalidValue.error(format!("{item:?} is not CARD[:COUNT], such as k20x:2"))),
            }
        };
        Ok(Self { devices: list.split(',').map(selector).collect::<Result<_>>()?, ..self })
    }

    /// Refuses to launch a kernel that uses something which the real card lacked, such as doubles on a G80.
    pub fn strict(self) -> Self {
        Self { strict: true, ..self }
    }

    /// Has the session's kernels counted, timed or checked, which makes them slower.
    pub fn observe(self, observe: Observe) -> Self {
        Self { observe, ..self }
    }

    /// Adds the checker to what is observed, for [`Session::findings`](crate::Session::findings).
    pub fn check(self) -> Self {
        Self { observe: Observe { check: true, ..self.observe }, ..self }
    }

    /// Adds the profiler to what is observed, for [`Session::profile`](crate::Session::profile).
    pub fn profile(self) -> Self {
        Self { observe: Observe { profile: true, ..self.observe }, ..self }
    }

    /// Has events and `clock()` give the card's modelled time, and not the wall's.
    pub fn simulated_timing(self) -> Self {
        Self { observe: Observe { simulated_timing: true, ..self.observe }, ..self }
    }

    /// Handles device `printf` output and reports of faults. By default output goes to stdout.
    ///
    /// As in CUDA, they are handed over when a call that waited for the device returns, on that call's thread.
    /// The handler must not use the session.
    pub fn on_notice(self, handler: impl FnMut(notice::Kind) + Send + 'static) -> Self {
        Self { on_notice: Box::new(handler), ..self }
    }
}

/// Reads a small file of the user's, without its byte-order mark.
pub(crate) fn read_text(what: &str, path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read = fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    let why = match read {
        Ok(length) if length as u64 > MAX_FILE_BYTES => format!("it is larger than {MAX_FILE_BYTES} bytes"),
        Ok(_) => return Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned()),
        Err(cause) => cause.to_string(),
    };
    Err(CudaCode::InvalidValue.error(format!("cannot read the {what} {}: {why}", path.display())))
}

fn print_place(place: u32) {
    // One write, so that programs do not mix their lines. A closed stderr is no reason to stop waiting.
    let _ = io::stderr().write_all(format!("simgpu: waiting for a free GPU, number {place} in the queue\n").as_bytes());
}

fn print_output(notice: notice::Kind) {
    if let notice::Kind::Output(output) = notice {
        // A closed stdout is no failure of the device.
        let _ = io::stdout().write_all(&output.text);
    }
}
