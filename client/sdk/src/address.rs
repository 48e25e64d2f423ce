//! Where a daemon listens.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use http::uri::Authority;

use crate::{CudaCode, Error};

/// A daemon's address, parsed from `HOST:PORT`, `https://HOST[:PORT]`, `http://HOST[:PORT]` or `unix:PATH`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Address {
    /// `HOST:PORT`, without TLS. A token is sent only if the host is this machine's loopback.
    Tcp(String),
    /// `HOST:PORT` from an `http://` address: without TLS, even for a token.
    Http(String),
    /// `HOST:PORT`, with TLS.
    Https(String),
    /// A Unix socket.
    Unix(PathBuf),
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let invalid = || {
            CudaCode::InvalidValue
                .error(format!("{text:?} is not a server's address: give HOST:PORT, https://HOST:PORT or unix:PATH"))
        };
        if let Some(path) = text.strip_prefix("unix:") {
            let path = path.strip_prefix("//").unwrap_or(path);
            return if path.is_empty() { Err(invalid()) } else { Ok(Self::Unix(path.into())) };
        }
        let (kind, rest, usual_port): (fn(String) -> Self, _, _) = match text.split_once("://") {
            Some(("http", rest)) => (Self::Http, rest.trim_end_matches('/'), Some(80)),
            Some(("https", rest)) => (Self::Https, rest.trim_end_matches('/'), Some(443)),
            _ => (Self::Tcp, text, None),
        };
        let authority = rest.parse::<Authority>().map_err(|_| invalid())?;
        let host = authority.host();
        let port = if host == rest { usual_port } else { authority.port_u16() };
        let port = port.filter(|_| !host.is_empty() && !rest.contains('@')).ok_or_else(invalid)?;
        Ok(kind(format!("{host}:{port}")))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(authority) => f.write_str(authority),
            Self::Http(authority) => write!(f, "http://{authority}"),
            Self::Https(authority) => write!(f, "https://{authority}"),
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
        }
    }
}

#[test]
fn addresses_parse_or_are_refused() {
    for (text, expected) in [
        ("localhost:7", "localhost:7"),
        ("[::1]:7", "[::1]:7"),
        ("http://localhost:7/", "http://localhost:7"),
        ("http://localhost", "http://localhost:80"),
        ("https://localhost", "https://localhost:443"),
        ("https://[::1]:7", "https://[::1]:7"),
        ("unix:///run/gpu", "unix:/run/gpu"),
        ("unix:a b", "unix:a b"),
    ] {
        assert_eq!(text.parse::<Address>().unwrap().to_string(), expected);
    }
    for text in ["", "localhost", ":7", "http://localhost:99999", "unix:", "ftp://localhost:7", "me@localhost:7"] {
        assert_eq!(text.parse::<Address>().unwrap_err().code(), CudaCode::InvalidValue, "{text}");
    }
}
