//! A socket that never blocks and belongs to no runtime: whoever pumps the link polls it.

#![allow(unsafe_code)]

use std::io::{self, IoSlice};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendAncillaryBuffer, SendFlags};
use simgpu_proto::wire::STREAM_WINDOW_BYTES;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

pub(super) struct Socket {
    pub fd: OwnedFd,
    /// The last write found no room.
    pub full: AtomicBool,
    /// Counts successful reads, as a sign that the daemon lives.
    pub reads: AtomicU64,
    first_byte: OnceLock<u8>,
}

impl Socket {
    pub fn unix(path: &Path) -> io::Result<Self> {
        let stream = UnixStream::connect(path)?;
        // Unlike TCP's, this buffer does not grow by itself, and it starts smaller than one chunk of a copy.
        net::sockopt::set_socket_send_buffer_size(&stream, STREAM_WINDOW_BYTES as usize)?;
        Ok(Self::new(stream.into()))
    }

    /// Connects to the first of `peers` that answers in its share of the time.
    pub fn tcp(peers: &[SocketAddr], deadline: Instant) -> io::Result<Self> {
        let mut failure = io::Error::from(io::ErrorKind::AddrNotAvailable);
        for (peer, left) in peers.iter().zip((1..=peers.len() as u32).rev()) {
            match TcpStream::connect_timeout(peer, time_left(deadline)? / left) {
                Ok(stream) => return stream.set_nodelay(true).map(|()| Self::new(stream.into())),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    fn new(fd: OwnedFd) -> Self {
        Self { fd, full: AtomicBool::new(false), reads: AtomicU64::new(0), first_byte: OnceLock::new() }
    }

    /// What to wait for before polling again.
    pub fn interest(&self) -> PollFd<'_> {
        PollFd::new(&self.fd, if self.full.load(Relaxed) { PollFlags::IN | PollFlags::OUT } else { PollFlags::IN })
    }

    /// Polls something that waits for nothing but this socket, while no other thread uses it.
    pub fn block_on<T>(&self, deadline: Instant, mut poll: impl FnMut(&mut Context<'_>) -> Poll<T>) -> io::Result<T> {
        loop {
            if let Poll::Ready(output) = poll(&mut Context::from_waker(Waker::noop())) {
                return Ok(output);
            }
            match rustix::event::poll(&mut [self.interest()], time_left(deadline)?.try_into().ok().as_ref()) {
                Ok(_) | Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// How the other end began, which tells its protocol.
    pub fn first_byte(&self) -> Option<u8> {
        self.first_byte.get().copied().or_else(|| {
            let mut byte = [0];
            matches!(net::recv(&self.fd, &mut byte, RecvFlags::DONTWAIT), Ok((1, _))).then_some(byte[0])
        })
    }

    /// Ends the connection, even if a child process has inherited the descriptor.
    pub fn shut(&self) {
        // It can fail only if the socket is shut already.
        let _ = net::shutdown(&self.fd, net::Shutdown::Both);
    }
}

fn time_left(deadline: Instant) -> io::Result<Duration> {
    deadline.checked_duration_since(Instant::now()).ok_or(io::ErrorKind::TimedOut.into())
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
            // SAFETY: `recv` has just filled that many.
            unsafe { buffer.assume_init(count) };
            buffer.advance(count);
            if self.0.reads.fetch_add(1, Relaxed) == 0 && count > 0 {
                self.0.first_byte.get_or_init(|| buffer.filled()[buffer.filled().len() - count]);
            }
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
