//! Where a daemon listens.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use http::uri::Authority;

use crate::{CudaCode, Error};

/// A daemon's address, parsed from `HOST:PORT`, `http://HOST[:PORT]` or `unix:PATH`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Address {
    /// `HOST:PORT`.
    Tcp(String),
    /// A Unix socket.
    Unix(PathBuf),
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let invalid = || {
            CudaCode::InvalidValue
                .error(format!("{text:?} is not a server's address: give HOST:PORT, http://HOST:PORT or unix:PATH"))
        };
        if let Some(path) = text.strip_prefix("unix:") {
            let path = path.strip_prefix("//").unwrap_or(path);
            return if path.is_empty() { Err(invalid()) } else { Ok(Self::Unix(path.into())) };
        }
        if text.starts_with("https://") {
            return Err(CudaCode::NotSupported.error(format!(
                "cannot connect to {text}: this version has no TLS, so reach the server through a tunnel such as ssh -L"
            )));
        }
        let url = text.strip_prefix("http://").map(|rest| rest.trim_end_matches('/'));
        let authority = url.unwrap_or(text).parse::<Authority>().map_err(|_| invalid())?;
        let host = authority.host();
        match authority.port_u16() {
            _ if host.is_empty() || authority.as_str().contains('@') => Err(invalid()),
            Some(port) => Ok(Self::Tcp(format!("{host}:{port}"))),
            None if url == Some(host) => Ok(Self::Tcp(format!("{host}:80"))),
            None => Err(invalid()),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(authority) => f.write_str(authority),
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
        }
    }
}

#[test]
fn addresses_parse_or_are_refused() {
    for (text, expected) in [
        ("localhost:7", "localhost:7"),
        ("[::1]:7", "[::1]:7"),
        ("http://localhost:7/", "localhost:7"),
        ("http://localhost", "localhost:80"),
        ("unix:///run/gpu", "unix:/run/gpu"),
        ("unix:a b", "unix:a b"),
    ] {
        assert_eq!(text.parse::<Address>().unwrap().to_string(), expected);
    }
    for text in ["", "localhost", ":7", "http://localhost:99999", "unix:", "ftp://localhost:7", "me@localhost:7"] {
        assert_eq!(text.parse::<Address>().unwrap_err().code(), CudaCode::InvalidValue, "{text}");
    }
}
