//! The other end of a connection.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Mutex, OnceLock};

use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};
use simgpu_proto::Error;
use tokio::net::{TcpStream, UnixStream};

use super::lobby::Place;
use crate::lock;
use crate::meter::Charge;

pub struct Peer {
    socket: Socket,
    standing: Mutex<Standing>,
}

enum Socket {
    Unix { user: Option<u32> },
    Tcp { ends: Option<[SocketAddr; 2]>, user: OnceLock<Option<u32>> },
}

enum Standing {
    /// None of its calls has passed the gate.
    Stranger {
        _place: Option<Place>,
    },
    Tenant {
        _connection: Charge,
    },
}

impl Peer {
    pub fn unix(stream: &UnixStream) -> Self {
        let socket = Socket::Unix { user: stream.peer_cred().ok().map(|credentials| credentials.uid()) };
        Self { socket, standing: Mutex::new(Standing::Stranger { _place: None }) }
    }

    pub fn tcp(stream: &TcpStream, place: Place) -> Self {
        let ends = stream.peer_addr().ok().zip(stream.local_addr().ok()).map(Into::into);
        let socket = Socket::Tcp { ends, user: OnceLock::new() };
        Self { socket, standing: Mutex::new(Standing::Stranger { _place: Some(place) }) }
    }

    pub fn is_tenant(&self) -> bool {
        matches!(*lock(&self.standing), Standing::Tenant { .. })
    }

    /// Makes it a tenant's connection, unless it is one.
    pub(super) fn admit(&self, charge: impl FnOnce() -> Result<Charge, Error>) -> Result<(), Error> {
        if let stranger @ Standing::Stranger { .. } = &mut *lock(&self.standing) {
            *stranger = Standing::Tenant { _connection: charge()? };
        }
        Ok(())
    }

    pub(super) fn unix_user(&self) -> Option<u32> {
        match self.socket {
            Socket::Unix { user } => user,
            Socket::Tcp { .. } => None,
        }
    }

    /// Its user, if it is on this machine and the kernel tells.
    pub(super) fn user(&self) -> Option<u32> {
        match &self.socket {
            Socket::Unix { user } => *user,
            Socket::Tcp { ends, user } => *user.get_or_init(|| socket_owner((*ends)?)),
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
