//! What the engine says to the daemon. Reports keep the order in which they were posted, from whichever thread.
//!
//! Posting never blocks, so it may be done under other locks. [`Outbox::flush`] may block, and is done outside them.

use std::fs::File;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use prost::bytes::BytesMut;
use simgpu_ipc::engine::{Answer, FromEngine, Grant, Report};
use simgpu_ipc::{frame, ring};
use simgpu_proto::Error;
use simgpu_proto::v1::reply::Response;
use simgpu_proto::v1::{MemcpyFromDeviceResponse, Notice, Reply, notice};

use crate::{check, lock};

/// How often to let the daemon run, in the hope that it empties a full ring, before using the slower socket.
const RING_TRIES: usize = 64;

/// Whom a reply is for.
#[derive(Clone, Copy)]
pub struct Ticket {
    pub id: u64,
    pub unary: bool,
    pub quiet: bool,
}

pub struct Outbox {
    posted: Mutex<BytesMut>,
    dirty: AtomicBool,
    /// The socket, and the buffer that is being written to it.
    socket: Mutex<(File, BytesMut)>,
    ring: Mutex<ring::Producer>,
}

impl Outbox {
    pub fn new(socket: File, ring: ring::Producer) -> Self {
        let socket = Mutex::new((socket, BytesMut::new()));
        Self { posted: Mutex::default(), dirty: AtomicBool::new(false), socket, ring: Mutex::new(ring) }
    }

    pub fn post(&self, report: Report) {
        let mut posted = lock(&self.posted);
        frame::encode(&FromEngine { report: Some(report) }, &mut posted);
        self.dirty.store(true, Ordering::Release);
    }

    pub fn notify(&self, kind: notice::Kind) {
        self.post(Report::Notice(Notice { kind: Some(kind) }));
    }

    pub fn reply(&self, ticket: Ticket, result: Result<Response, Error>) {
        check::host().inspect(|host| host.gets_answer());
        if result.is_err() || !ticket.quiet {
            self.answer(ticket, result.unwrap_or_else(Response::Error), None);
        }
    }

    fn answer(&self, ticket: Ticket, response: Response, data: Option<ring::Span>) {
        let reply = Reply { id: ticket.id, response: Some(response) };
        self.post(Report::Answer(Answer { reply, unary: ticket.unary, data }));
    }

    /// Answers a `MemcpyFromDevice` with the `bytes` bytes that `fill` writes at the pointer it is given. It may block.
    pub fn reply_with_data(&self, ticket: Ticket, bytes: usize, fill: impl Fn(*mut u8)) {
        check::host().inspect(|host| host.gets_answer());
        if ticket.quiet {
            return;
        }
        if bytes >= ring::MIN_BYTES {
            // Held until the answer is posted, since the daemon takes data in the order of the answers.
            let mut ring = lock(&self.ring);
            for _ in 0..RING_TRIES {
                if let Some(span) = ring.put_with(bytes, &fill) {
                    self.answer(ticket, MemcpyFromDeviceResponse::default().into(), Some(span));
                    return self.flush();
                }
                std::thread::yield_now();
            }
        }
        let mut data = vec![0; bytes];
        fill(data.as_mut_ptr());
        self.answer(ticket, MemcpyFromDeviceResponse { data: data.into() }.into(), None);
        if bytes >= ring::MIN_BYTES {
            self.flush();
        }
    }

    /// Sends what has been posted. Without the daemon there is nothing left to do, so a failure ends the process.
    pub fn flush(&self) {
        if !self.dirty.load(Ordering::Acquire) {
            return;
        }
        let (socket, sending) = &mut *lock(&self.socket);
        {
            let mut posted = lock(&self.posted);
            std::mem::swap(&mut *posted, sending);
            self.dirty.store(false, Ordering::Release);
        }
        if socket.write_all(sending).is_err() {
            std::process::exit(0);
        }
        sending.clear();
    }
}

/// What the daemon set aside for a command. Dropping it gives it back.
pub struct Held {
    pub grant: Grant,
    pub outbox: Arc<Outbox>,
}

impl Drop for Held {
    fn drop(&mut self) {
        self.outbox.post(Report::Released(self.grant));
    }
}
