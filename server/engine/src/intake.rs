//! Takes in the daemon's orders.
//!
//! The main thread sleeps until some come. But while the session has nothing to run, a worker that is looking for work
//! watches the socket in its place, so that a launch is read, run and answered with no change of thread.

use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard};

use prost::bytes::BytesMut;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};
use simgpu_ipc::engine::ToEngine;
use simgpu_ipc::frame;

use crate::lock;
use crate::outbox::Outbox;
use crate::session::Session;

const READ_BYTES: usize = 64 << 10;
/// More than this is a long chain of commands, which the main thread queues while the workers run them.
const GLANCE_BYTES: usize = 2 << 10;

/// The socket, and what wakes the main thread for it. They are made before the sandbox forbids that.
pub struct Door {
    socket: File,
    alarm: OwnedFd,
}

impl Door {
    pub fn new(socket: File) -> io::Result<Self> {
        let alarm = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        epoll::add(&alarm, &socket, EventData::new_u64(0), EventFlags::IN)?;
        Ok(Self { socket, alarm })
    }

    fn wake_for(&self, events: EventFlags) {
        epoll::modify(&self.alarm, &self.socket, EventData::new_u64(0), events).expect("the socket was added");
    }
}

pub struct Intake {
    door: Door,
    outbox: Arc<Outbox>,
    reader: Mutex<Reader>,
}

struct Reader {
    session: Session,
    scratch: Box<[u8]>,
    unread: BytesMut,
}

impl Intake {
    /// `unread` came from the socket already.
    pub fn new(door: Door, unread: BytesMut, session: Session, outbox: Arc<Outbox>) -> Self {
        Self { door, outbox, reader: Mutex::new(Reader { session, scratch: vec![0; READ_BYTES].into(), unread }) }
    }

    /// Returns when the daemon closes the socket.
    pub fn serve(&self) -> io::Result<()> {
        while self.take(&mut lock(&self.reader), READ_BYTES)?.is_some() {
            match epoll::wait(&self.door.alarm, &mut [MaybeUninit::uninit()], None) {
                Ok(_) | Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Lets the caller watch the socket, unless another thread is reading it.
    pub fn watch(&self) -> Option<Watch<'_>> {
        let reader = self.reader.try_lock().ok()?;
        self.door.wake_for(EventFlags::empty());
        Some(Watch { intake: self, reader })
    }

    /// Reads at most `most` bytes without waiting, and obeys what is whole. Gives how many came, or `None` at the end.
    fn take(&self, reader: &mut Reader, most: usize) -> io::Result<Option<usize>> {
        let count = match recv(&self.door.socket, &mut reader.scratch[..most], RecvFlags::DONTWAIT) {
            Ok((0, _)) => None,
            Ok((count, _)) => Some(count),
            Err(Errno::AGAIN | Errno::INTR) => Some(0),
            Err(error) => return Err(error.into()),
        };
        reader.unread.extend_from_slice(&reader.scratch[..count.unwrap_or(0)]);
        while let Some(ToEngine { order }) = frame::decode(&mut reader.unread)? {
            reader.session.obey(order.ok_or_else(|| io::Error::other("the daemon sent an empty order"))?);
        }
        self.outbox.flush();
        Ok(count)
    }
}

/// The main thread takes over again when this is dropped.
pub struct Watch<'a> {
    intake: &'a Intake,
    reader: MutexGuard<'a, Reader>,
}

impl Watch<'_> {
    /// Obeys what has come. Gives whether anything had, or `None` if the rest is for the main thread.
    pub fn glance(&mut self) -> Option<bool> {
        let count = self.intake.take(&mut self.reader, GLANCE_BYTES).ok()??;
        (count < GLANCE_BYTES).then_some(count > 0)
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        self.intake.door.wake_for(EventFlags::IN);
    }
}
