//! How to open a session.

use std::env;
use std::io::{self, Write};

use simgpu_proto::DEFAULT_ADDRESS;
use simgpu_proto::v1::{DeviceSelector, notice};

use crate::{Address, CudaCode, Result};

/// The environment variable that holds the daemon's [`Address`].
pub const SERVER_VARIABLE: &str = "SIMGPU_SERVER";
/// The environment variable that holds a bearer token.
pub const TOKEN_VARIABLE: &str = "SIMGPU_TOKEN";
/// The environment variable that holds the cards to ask for, as [`Options::devices`] takes them.
pub const DEVICES_VARIABLE: &str = "SIMGPU_DEVICES";

pub(crate) type NoticeHandler = Box<dyn FnMut(notice::Kind) + Send>;

/// What [`Session::open`](crate::Session::open) connects to and asks for.
pub struct Options {
    pub(crate) address: Address,
    pub(crate) token: Option<String>,
    pub(crate) node: Option<String>,
    pub(crate) devices: Vec<DeviceSelector>,
    pub(crate) on_notice: NoticeHandler,
}

impl Options {
    /// Asks the daemon at `address` for all its devices.
    pub fn new(address: Address) -> Self {
        Self { address, token: None, node: None, devices: Vec::new(), on_notice: Box::new(print_output) }
    }

    /// Reads `SIMGPU_SERVER`, `SIMGPU_TOKEN` and `SIMGPU_DEVICES`, which `simgpu run` sets.
    /// The server defaults to the daemon's own default, `127.0.0.1:50051`.
    pub fn from_env() -> Result<Self> {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let address = variable(SERVER_VARIABLE).as_deref().unwrap_or(DEFAULT_ADDRESS).parse()?;
        let options = Self { token: variable(TOKEN_VARIABLE), ..Self::new(address) };
        match variable(DEVICES_VARIABLE) {
            Some(devices) => options.devices(&devices),
            None => Ok(options),
        }
    }

    /// Sends a bearer token with every call.
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { token: Some(token.into()), ..self }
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

    /// Handles device `printf` output and reports of faults. By default output goes to stdout.
    ///
    /// As in CUDA, they are handed over when a call that waited for the device returns, on that call's thread.
    /// The handler must not use the session.
    pub fn on_notice(self, handler: impl FnMut(notice::Kind) + Send + 'static) -> Self {
        Self { on_notice: Box::new(handler), ..self }
    }
}

fn print_output(notice: notice::Kind) {
    if let notice::Kind::Output(output) = notice {
        // A closed stdout is no failure of the device.
        let _ = io::stdout().write_all(&output.text);
    }
}
