//! Sockets, and the HTTP/2 server on each.

use std::net::{SocketAddr, ToSocketAddrs};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, fs, io};

use anyhow::{Context, Result, ensure};
use simgpu_proto::wire;
use tokio::net::UnixListener;
use tokio::sync::watch;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnixListenerStream;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, Server, ServerTlsConfig};

use crate::access::Connection;
use crate::config::Settings;

/// TCP's keepalive finds a lost peer within a minute. HTTP/2's pings would also drop one that is stopped in a debugger.
const KEEPALIVE: Duration = Duration::from_secs(15);
const KEEPALIVE_PROBES: u32 = 3;
/// The most calls in progress on one connection.
const MAX_CALLS: u32 = 4096;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Where the daemon is to listen, and how. Nothing is bound until the settings are known to be safe.
pub struct Endpoints {
    addresses: Vec<Address>,
    /// For TCP, with TLS if there is a certificate.
    tcp_server: Server,
}

enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

impl Endpoints {
    pub fn new(settings: &Settings) -> Result<Self> {
        let address = |text: &String| Address::parse(text).with_context(|| format!("cannot listen on {text}"));
        let addresses = settings.listen.iter().map(address).collect::<Result<_>>()?;
        let Some([certificate, key]) = &settings.tls else { return Ok(Self { addresses, tcp_server: server() }) };
        let read = |path: &PathBuf| fs::read(path).with_context(|| format!("cannot read {}", path.display()));
        let tls = ServerTlsConfig::new().identity(Identity::from_pem(read(certificate)?, read(key)?));
        let tcp_server = server().tls_config(tls.timeout(HANDSHAKE_TIMEOUT)).with_context(|| {
            format!("{} and {} are not a certificate and its key, in PEM", certificate.display(), key.display())
        })?;
        Ok(Self { addresses, tcp_server })
    }

    /// Whether other machines can connect.
    pub fn exposed(&self) -> bool {
        self.addresses.iter().any(|address| matches!(address, Address::Tcp(address) if !address.ip().is_loopback()))
    }

    pub fn bind(&self) -> Result<Vec<Listener>> {
        let bind = |address: &Address| match address {
            Address::Tcp(address) => {
                Listener::tcp(*address, self.tcp_server.clone()).with_context(|| format!("cannot listen on {address}"))
            }
            Address::Unix(path) => {
                Listener::unix(path).with_context(|| format!("cannot listen on unix:{}", path.display()))
            }
        };
        self.addresses.iter().map(bind).collect()
    }
}

impl Address {
    fn parse(text: &str) -> Result<Self> {
        if let Some(path) = text.strip_prefix("unix:") {
            ensure!(!path.is_empty(), "expected a path after unix:");
            return Ok(Self::Unix(path.into()));
        }
        let resolved = text.to_socket_addrs().context("expected HOST:PORT or unix:PATH")?;
        resolved.min_by_key(SocketAddr::is_ipv6).map(Self::Tcp).context("that host has no address")
    }
}

fn server() -> Server {
    Server::builder()
        .max_frame_size(wire::MAX_FRAME_BYTES)
        .initial_stream_window_size(wire::STREAM_WINDOW_BYTES)
        .initial_connection_window_size(wire::CONNECTION_WINDOW_BYTES)
        .max_concurrent_streams(MAX_CALLS)
}

pub enum Listener {
    Tcp(TcpIncoming, SocketAddr, Box<Server>),
    Unix(UnixListener, SocketFile),
}

/// Removed when dropped.
pub struct SocketFile(PathBuf);

impl Drop for SocketFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

impl Listener {
    fn tcp(address: SocketAddr, server: Server) -> Result<Self> {
        let incoming = TcpIncoming::bind(address)?
            .with_nodelay(Some(true))
            .with_keepalive(Some(KEEPALIVE))
            .with_keepalive_interval(Some(KEEPALIVE))
            .with_keepalive_retries(Some(KEEPALIVE_PROBES));
        let address = incoming.local_addr()?;
        Ok(Self::Tcp(incoming, address, server.into()))
    }

    fn unix(path: &Path) -> Result<Self> {
        // A daemon that was killed leaves its socket behind.
        let is_socket = fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket());
        let refused = |error: io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
        if is_socket && std::os::unix::net::UnixStream::connect(path).is_err_and(refused) {
            fs::remove_file(path)?;
        }
        Ok(Self::Unix(UnixListener::bind(path)?, SocketFile(path.into())))
    }

    /// Serves until the sender of `stopping` is dropped and the clients have left.
    pub async fn serve(self, routes: Routes, mut stopping: watch::Receiver<()>) -> Result<()> {
        let stop = async move {
            let _ = stopping.changed().await;
        };
        match self {
            Self::Tcp(incoming, _, mut server) => {
                let incoming = incoming.map(|stream| stream.map(Connection));
                server.add_routes(routes).serve_with_incoming_shutdown(incoming, stop).await?;
            }
            Self::Unix(listener, _file) => {
                server()
                    .add_routes(routes)
                    .serve_with_incoming_shutdown(UnixListenerStream::new(listener), stop)
                    .await?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(_, address, _) => address.fmt(f),
            Self::Unix(_, file) => write!(f, "unix:{}", file.0.display()),
        }
    }
}
