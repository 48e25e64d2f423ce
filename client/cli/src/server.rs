//! The options that say which daemon to use.

use std::env;
use std::ffi::OsString;
use std::path::{PathBuf, absolute};

use anyhow::Result;
use clap::Args;
use simgpu::{Address, CA_VARIABLE, Client, Op, Options, SERVER_VARIABLE, TOKEN_FILE_VARIABLE, TOKEN_VARIABLE};

use crate::environment::Variables;
use crate::progress;

const HEADING: &str = "Server";

#[derive(Args)]
pub struct Server {
    /// A running simgpud: HOST:PORT, https://HOST:PORT, http://HOST:PORT or unix:PATH
    #[arg(long, value_name = "ADDR", env = SERVER_VARIABLE, global = true, help_heading = HEADING)]
    server: Option<String>,

    /// A PEM file of the certificates to trust [default: $SIMGPU_CA, or the system's]
    #[arg(long, value_name = "FILE", global = true, help_heading = HEADING)]
    ca: Option<PathBuf>,

    /// A file that holds your token [default: the token in $SIMGPU_TOKEN, or the file in $SIMGPU_TOKEN_FILE]
    #[arg(long, value_name = "FILE", global = true, help_heading = HEADING)]
    token_file: Option<PathBuf>,
}

impl Server {
    /// An empty `SIMGPU_SERVER` counts as none.
    pub fn address(&self) -> Result<Option<Address>> {
        Ok(match self.server.as_deref().filter(|text| !text.is_empty()).map(str::parse).transpose()? {
            // The program may change its directory.
            Some(Address::Unix(path)) => Some(Address::Unix(absolute(path)?)),
            other => other,
        })
    }

    /// What to set for a program, beyond the address. The token itself is never among them.
    pub fn variables(&self) -> Result<Variables> {
        let mut variables = Variables::new();
        for (name, flag) in [(CA_VARIABLE, &self.ca), (TOKEN_FILE_VARIABLE, &self.token_file)] {
            let inherited = || env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
            if let Some(path) = flag.clone().or_else(inherited) {
                variables.push((name, absolute(path)?.into()));
            }
        }
        variables.extend(self.token_file.as_ref().map(|_| (TOKEN_VARIABLE, OsString::new())));
        Ok(variables)
    }

    /// Connects. Behind a proxy, `node` names the daemon that is to answer.
    pub fn client(&self, node: Option<&str>) -> Result<Client> {
        let mut variables = self.variables()?;
        variables.extend(self.address()?.map(|address| (SERVER_VARIABLE, address.to_string().into())));
        let options = node.into_iter().fold(options(&variables)?, Options::node);
        let _waiting = progress::spinner("connecting");
        Ok(Client::connect(options).wait()?)
    }
}

/// What a program would make of this process's environment, with `variables` over it.
pub fn options(variables: &Variables) -> simgpu::Result<Options> {
    Options::from_variables(|name| {
        variables.iter().find(|(set, _)| *set == name).map(|(_, value)| value.clone()).or_else(|| env::var_os(name))
    })
}
