//! The listening sockets, and TLS.

use std::net::{SocketAddr, ToSocketAddrs};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, fs, io};

use anyhow::{Context, Result, ensure};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rustix::net::sockopt;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use simgpu_proto::wire;
use tokio::io::BufReader;
use tokio::net::{TcpListener, TcpSocket, TcpStream, UnixListener};
use tokio::task::JoinSet;
use tokio_rustls::{TlsAcceptor, rustls};

use super::Server;
use crate::access::Peer;
use crate::config::Settings;

/// TCP's keepalive finds a lost peer within a minute, if no data waits for it. HTTP/2's pings and `TCP_USER_TIMEOUT`
/// would also drop one that is stopped in a debugger.
const KEEPALIVE: Duration = Duration::from_secs(15);
const KEEPALIVE_PROBES: u32 = 3;
/// Connections that wait to be accepted. The kernel may allow fewer.
const BACKLOG: u32 = 4096;
/// After a failure that would only come again, such as having no descriptor left.
pub const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// rustls reads 4 KiB at a time, which is too little for a system call.
const TLS_READ_BYTES: usize = 64 << 10;

/// Where the daemon is to listen, and how. Nothing is bound until the settings are known to be safe.
pub struct Endpoints {
    addresses: Vec<Address>,
    tcp: TcpTerms,
}

#[derive(Clone)]
pub struct TcpTerms {
    tls: Option<TlsAcceptor>,
    window_bytes: u32,
}

enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

impl Endpoints {
    pub fn new(settings: &Settings) -> Result<Self> {
        let address = |text: &String| Address::parse(text).with_context(|| format!("cannot listen on {text}"));
        let addresses = settings.listen.iter().map(address).collect::<Result<_>>()?;
        let tls = settings.tls.as_ref().map(acceptor).transpose()?;
        // A proxy is near, and puts many sessions on one connection.
        let window_bytes = if settings.tls_proxy { wire::STREAM_WINDOW_BYTES } else { wire::WIDE_WINDOW_BYTES };
        Ok(Self { addresses, tcp: TcpTerms { tls, window_bytes } })
    }

    /// Whether other machines can connect.
    pub fn exposed(&self) -> bool {
        self.addresses.iter().any(|address| matches!(address, Address::Tcp(address) if !address.ip().is_loopback()))
    }

    pub fn bind(&self) -> Result<Vec<Listener>> {
        let bind = |address: &Address| match address {
            Address::Tcp(address) => {
                Listener::tcp(*address, self.tcp.clone()).with_context(|| format!("cannot listen on {address}"))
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

fn acceptor([certificate, key]: &[PathBuf; 2]) -> Result<TlsAcceptor> {
    let read = |path: &PathBuf| fs::read(path).with_context(|| format!("cannot read {}", path.display()));
    let (chain, secret) = (read(certificate)?, read(key)?);
    let configure = || {
        let chain = CertificateDer::pem_slice_iter(&chain).collect::<Result<_, _>>()?;
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let versions = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        anyhow::Ok(versions.with_no_client_auth().with_single_cert(chain, PrivateKeyDer::from_pem_slice(&secret)?)?)
    };
    let mut config = configure().with_context(|| {
        format!("{} and {} are not a certificate and its key, in PEM", certificate.display(), key.display())
    })?;
    config.alpn_protocols = vec![b"h2".to_vec()];
    Ok(Arc::new(config).into())
}

pub enum Listener {
    Tcp(TcpListener, SocketAddr, TcpTerms),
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
    fn tcp(address: SocketAddr, terms: TcpTerms) -> Result<Self> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let address = socket.local_addr()?;
        Ok(Self::Tcp(socket.listen(BACKLOG)?, address, terms))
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

    /// Serves until the daemon is stopping and the clients have left.
    pub async fn serve(self, server: Arc<Server>) {
        let mut connections = JoinSet::new();
        let accepting = async {
            loop {
                while connections.try_join_next().is_some() {}
                match self.accept(&server).await {
                    Ok(connection) => drop(connections.spawn(connection.map(|ended| {
                        ended.unwrap_or_else(|error| tracing::debug!("a connection failed: {error}"));
                    }))),
                    Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM)) => {
                        tracing::warn!("cannot accept a connection: {error}");
                        server.lobby.clear();
                        tokio::time::sleep(ACCEPT_PAUSE).await;
                    }
                    // As accept(2) says, these belong to the one connection.
                    Err(error) => tracing::debug!("a connection failed: {error}"),
                }
            }
        };
        tokio::select! {
            () = accepting => {}
            () = server.stopped() => {}
        }
        drop(self);
        while connections.join_next().await.is_some() {}
    }

    /// Waits for a connection, and gives the task that serves it.
    async fn accept(&self, server: &Arc<Server>) -> io::Result<BoxFuture<'static, Result<()>>> {
        let server = server.clone();
        let (listener, TcpTerms { tls, window_bytes }) = match self {
            Self::Tcp(listener, _, terms) => (listener, terms.clone()),
            // Only the daemon's user can connect, so it does not wait behind strangers.
            Self::Unix(listener, _) => {
                let (stream, _) = listener.accept().await?;
                let peer = Peer::unix(&stream);
                return Ok(server.converse(async { Ok(stream) }, peer, wire::STREAM_WINDOW_BYTES).boxed());
            }
        };
        let (stream, _) = listener.accept().await?;
        configure(&stream)?;
        let (place, dismissed) = server.lobby.enter().await;
        let peer = Peer::tcp(&stream, place);
        let serving = match tls {
            Some(tls) => {
                let handshake = tls.accept(BufReader::with_capacity(TLS_READ_BYTES, stream));
                server.converse(handshake, peer, window_bytes).boxed()
            }
            None => server.converse(async { Ok(stream) }, peer, window_bytes).boxed(),
        };
        Ok(Box::pin(async {
            tokio::select! {
                biased;
                ended = serving => ended,
                Ok(()) = dismissed => anyhow::bail!("it had shown no token, and its place was needed"),
            }
        }))
    }
}

fn configure(stream: &TcpStream) -> io::Result<()> {
    sockopt::set_socket_keepalive(stream, true)?;
    sockopt::set_tcp_keepidle(stream, KEEPALIVE)?;
    sockopt::set_tcp_keepintvl(stream, KEEPALIVE)?;
    sockopt::set_tcp_keepcnt(stream, KEEPALIVE_PROBES)?;
    stream.set_nodelay(true)
}

impl fmt::Display for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(_, address, _) => address.fmt(f),
            Self::Unix(_, file) => write!(f, "unix:{}", file.0.display()),
        }
    }
}
