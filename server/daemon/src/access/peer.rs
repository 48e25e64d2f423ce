//! The other end of a connection.

use std::io::{self, IoSlice};
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tonic::transport::server::{Connected, TlsConnectInfo, UdsConnectInfo};

pub enum Peer {
    Unix { user: Option<u32> },
    Tcp { ends: Option<[SocketAddr; 2]>, user: OnceLock<Option<u32>> },
}

impl Peer {
    pub fn of(request: &http::Extensions) -> Arc<Self> {
        let tcp = request.get().or_else(|| request.get::<TlsConnectInfo<Arc<Self>>>().map(TlsConnectInfo::get_ref));
        tcp.cloned().unwrap_or_else(|| {
            let credentials = request.get::<UdsConnectInfo>().and_then(|connection| connection.peer_cred);
            Arc::new(Self::Unix { user: credentials.map(|credentials| credentials.uid()) })
        })
    }

    pub fn unix_user(&self) -> Option<u32> {
        match self {
            Self::Unix { user } => *user,
            Self::Tcp { .. } => None,
        }
    }

    /// Its user, if it is on this machine and the kernel tells.
    pub fn user(&self) -> Option<u32> {
        match self {
            Self::Unix { user } => *user,
            Self::Tcp { ends, user } => *user.get_or_init(|| socket_owner((*ends)?)),
        }
    }
}

/// Asks the kernel, as sock_diag(7) describes, who owns the TCP socket that is connected from one address to the other.
fn socket_owner([from, to]: [SocketAddr; 2]) -> Option<u32> {
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const REQUEST_BYTES: u32 = 72;
    const ESTABLISHED: u8 = 1;
    const STATE_AT: usize = 17;
    const USER_AT: usize = 80;

    let family = if from.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 };
    let address = |end: SocketAddr| match end.ip() {
        IpAddr::V4(ip) => (u128::from(ip.to_bits()) << 96).to_be_bytes(),
        IpAddr::V6(ip) => ip.octets(),
    };
    let request = [
        &REQUEST_BYTES.to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &(libc::NLM_F_REQUEST as u16).to_ne_bytes(),
        &[0; 8],
        &[family as u8, libc::IPPROTO_TCP as u8, 0, 0],
        &(1_u32 << ESTABLISHED).to_ne_bytes(),
        &from.port().to_be_bytes(),
        &to.port().to_be_bytes(),
        &address(from),
        &address(to),
        // Any interface, and no cookie.
        &[0; 4],
        &[0xff; 8],
    ];
    let protocol = Some(net::netlink::SOCK_DIAG);
    let kernel = net::socket_with(AddressFamily::NETLINK, SocketType::DGRAM, SocketFlags::CLOEXEC, protocol).ok()?;
    net::send(&kernel, &request.concat(), SendFlags::empty()).ok()?;
    let mut answer = [0; 256];
    net::recv(&kernel, &mut answer, RecvFlags::DONTWAIT).ok()?;
    // A socket that has been closed reads as root's.
    let found = answer[4..6] == SOCK_DIAG_BY_FAMILY.to_ne_bytes() && answer[STATE_AT] == ESTABLISHED;
    answer[USER_AT..].first_chunk().filter(|_| found).copied().map(u32::from_ne_bytes)
}

/// A TCP connection whose requests share one [`Peer`], so that its user is looked up once.
pub struct Connection(pub TcpStream);

impl Connected for Connection {
    type ConnectInfo = Arc<Peer>;

    fn connect_info(&self) -> Arc<Peer> {
        let ends = self.0.peer_addr().ok().zip(self.0.local_addr().ok());
        Arc::new(Peer::Tcp { ends: ends.map(Into::into), user: OnceLock::new() })
    }
}

impl AsyncRead for Connection {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write_vectored(cx, parts)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}

#[test]
fn a_socket_has_its_owner_only_while_it_is_open() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let client = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let (server, from) = listener.accept().unwrap();
    let ends = [from, server.local_addr().unwrap()];
    assert_eq!(socket_owner(ends), Some(rustix::process::geteuid().as_raw()));
    drop(client);
    assert_eq!(socket_owner(ends), None);
}
