//! Sockets, and the HTTP/2 server on each.

use std::net::{SocketAddr, ToSocketAddrs};
use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, fs, io};

use anyhow::{Context, ensure};
use simgpu_proto::wire;
use tokio::net::UnixListener;
use tokio::sync::watch;
use tokio_stream::wrappers::UnixListenerStream;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

/// TCP's keepalive finds a lost peer within a minute. HTTP/2's pings would also drop one that is stopped in a debugger.
const KEEPALIVE: Duration = Duration::from_secs(15);
const KEEPALIVE_PROBES: u32 = 3;
/// The most calls in progress on one connection.
const MAX_CALLS: u32 = 4096;

pub enum Listener {
    Tcp(TcpIncoming, SocketAddr),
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
    pub fn bind(address: &str) -> anyhow::Result<Self> {
        let bound = address.strip_prefix("unix:").map_or_else(|| Self::tcp(address), Self::unix);
        bound.with_context(|| format!("cannot listen on {address}"))
    }

    fn tcp(address: &str) -> anyhow::Result<Self> {
        let resolved = address.to_socket_addrs().context("expected HOST:PORT or unix:PATH")?;
        let address = resolved.min_by_key(SocketAddr::is_ipv6).context("that host has no address")?;
        ensure!(
            address.ip().is_loopback(),
            "simgpud does not authenticate its clients, so it serves only this machine; use 127.0.0.1:PORT or \
             unix:PATH, and reach it from elsewhere through a tunnel such as `ssh -L`"
        );
        let incoming = TcpIncoming::bind(address)?
            .with_nodelay(Some(true))
            .with_keepalive(Some(KEEPALIVE))
            .with_keepalive_interval(Some(KEEPALIVE))
            .with_keepalive_retries(Some(KEEPALIVE_PROBES));
        let address = incoming.local_addr()?;
        Ok(Self::Tcp(incoming, address))
    }

    fn unix(path: &str) -> anyhow::Result<Self> {
        ensure!(!path.is_empty(), "expected a path after unix:");
        // A daemon that was killed leaves its socket behind.
        let is_socket = fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket());
        let refused = |error: io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
        if is_socket && std::os::unix::net::UnixStream::connect(path).is_err_and(refused) {
            fs::remove_file(path)?;
        }
        Ok(Self::Unix(UnixListener::bind(path)?, SocketFile(path.into())))
    }

    /// Serves until the sender of `stopping` is dropped and the clients have left.
    pub async fn serve(self, routes: Routes, mut stopping: watch::Receiver<()>) -> anyhow::Result<()> {
        let server = Server::builder()
            .max_frame_size(wire::MAX_FRAME_BYTES)
            .initial_stream_window_size(wire::STREAM_WINDOW_BYTES)
            .initial_connection_window_size(wire::CONNECTION_WINDOW_BYTES)
            .max_concurrent_streams(MAX_CALLS)
            .add_routes(routes);
        let stop = async move {
            let _ = stopping.changed().await;
        };
        match self {
            Self::Tcp(incoming, _) => server.serve_with_incoming_shutdown(incoming, stop).await?,
            Self::Unix(listener, _file) => {
                server.serve_with_incoming_shutdown(UnixListenerStream::new(listener), stop).await?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(_, address) => address.fmt(f),
            Self::Unix(_, file) => write!(f, "unix:{}", file.0.display()),
        }
    }
}
