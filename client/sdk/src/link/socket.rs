//! A socket that never blocks and belongs to no runtime: whoever pumps the link polls it.

use std::io::{self, IoSlice};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::task::{Context, Poll};
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendAncillaryBuffer, SendFlags};
use simgpu_proto::wire::STREAM_WINDOW_BYTES;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::Address;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Socket {
    pub fd: OwnedFd,
    /// The last write found no room.
    pub full: AtomicBool,
    /// Counts successful reads, as a sign that the daemon lives.
    pub reads: AtomicU64,
}

impl Socket {
    pub fn connect(address: &Address) -> io::Result<Self> {
        let fd = match address {
            Address::Tcp(authority) => connect_tcp(authority)?.into(),
            Address::Unix(path) => {
                let stream = UnixStream::connect(path)?;
                // Unlike TCP's, this buffer does not grow by itself, and it starts smaller than one chunk of a copy.
                net::sockopt::set_socket_send_buffer_size(&stream, STREAM_WINDOW_BYTES as usize)?;
                stream.into()
            }
        };
        Ok(Self { fd, full: AtomicBool::new(false), reads: AtomicU64::new(0) })
    }
}

fn connect_tcp(authority: &str) -> io::Result<TcpStream> {
    let mut failure = io::Error::from(io::ErrorKind::AddrNotAvailable);
    for address in authority.to_socket_addrs()? {
        match TcpStream::connect_timeout(&address, CONNECT_TIMEOUT) {
            Ok(stream) => return stream.set_nodelay(true).map(|()| stream),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

/// The socket as h2 sees it. It registers no waker: the link watches the descriptor itself.
pub(super) struct Io(pub Arc<Socket>);

fn poll<T>(result: rustix::io::Result<T>) -> Poll<io::Result<T>> {
    match result {
        Err(Errno::AGAIN) => Poll::Pending,
        other => Poll::Ready(other.map_err(Into::into)),
    }
}

impl AsyncRead for Io {
    fn poll_read(self: Pin<&mut Self>, _: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        // SAFETY: `recv` only ever writes initialised bytes.
        let received = net::recv(&self.0.fd, unsafe { buffer.unfilled_mut() }, RecvFlags::DONTWAIT);
        poll(received.map(|(_, count)| count)).map_ok(|count| {
            self.0.reads.fetch_add(1, Relaxed);
            // SAFETY: `recv` has just filled that many.
            unsafe { buffer.assume_init(count) };
            buffer.advance(count);
        })
    }
}

impl AsyncWrite for Io {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        // A C program does not ignore SIGPIPE, and a dead daemon must not kill it.
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        let sent = poll(net::sendmsg(&self.0.fd, parts, &mut SendAncillaryBuffer::default(), flags));
        self.0.full.store(sent.is_pending(), Relaxed);
        sent
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        poll(net::shutdown(&self.0.fd, net::Shutdown::Write))
    }
}
