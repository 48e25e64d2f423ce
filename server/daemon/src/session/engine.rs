//! A session's engine process. It runs tenants' code, so nothing that it says is trusted beyond its own session.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use prost::bytes::BytesMut;
use simgpu_ipc::engine::{Answer, FromEngine, Order, Report, Setup, ToEngine};
use simgpu_ipc::{frame, host_memory, ring};
use simgpu_proto::v1::command::Request;
use simgpu_proto::v1::reply::Response;
use simgpu_proto::v1::{DeviceFault, Notice, notice, server_message};
use simgpu_proto::{CudaCode, Error};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::MutexGuard;

use super::Session;
use super::vigil::Vigil;
use crate::child::Child;
use crate::lock;
use crate::scheduler::Member;

/// A batch for the client is sent on once it holds this much.
const BATCH_BYTES: usize = 128 << 10;
/// How many of an engine's faults and warnings reach the log, and how many characters of each.
const LOGGED_REPORTS: usize = 100;
const LOGGED_CHARS: usize = 1000;
/// When this much is freed at once, the engine's resident memory is read again.
const LARGE_RELEASE_BYTES: u64 = 1 << 20;

/// The daemon's end of the way to an engine.
pub struct Link {
    socket: OwnedWriteHalf,
    ring: ring::Producer,
    /// Orders not yet written. They stay here if the writer is cancelled, so none is ever cut short.
    unsent: BytesMut,
    vigil: Arc<Vigil>,
}

/// The sole right to send to a session's engine.
pub struct LinkGuard<'a> {
    session: &'a Arc<Session>,
    link: MutexGuard<'a, Option<Link>>,
}

impl LinkGuard<'_> {
    /// Starts the engine if this is the first order. Failing to do so ends the session.
    pub fn push(&mut self, mut order: Order) -> Result<(), Error> {
        let link = match &mut *self.link {
            Some(link) => link,
            none => {
                none.insert(self.session.start_engine().map_err(|error| self.session.fail("did not start", &error))?)
            }
        };
        if let Order::Run(run) = &mut order
            && let Some(Request::MemcpyToDevice(copy)) = &mut run.command.request
            && copy.data.len() >= ring::MIN_BYTES
            && let Some(span) = link.ring.put(&copy.data)
        {
            run.data = Some(span);
            copy.data.clear();
        }
        if let (Order::Run(_), Some(backlog)) = (&order, &self.session.backlog) {
            backlog.add(1);
        }
        frame::encode(&ToEngine { order: Some(order) }, &mut link.unsent);
        Ok(())
    }

    pub async fn flush(mut self) {
        let Some(link) = &mut *self.link else { return };
        link.vigil.stir();
        let large = link.unsent.len() > frame::KEPT_BYTES;
        // If the engine has died, the task that listens to it will say how.
        if link.socket.write_all_buf(&mut link.unsent).await.is_err() || large {
            link.unsent = BytesMut::new();
        }
    }
}

impl Session {
    pub(super) async fn link<'a>(self: &'a Arc<Self>) -> LinkGuard<'a> {
        LinkGuard { session: self, link: self.link.lock().await }
    }

    pub(super) async fn order(self: &Arc<Self>, order: Order) {
        let mut link = self.link().await;
        if link.push(order).is_ok() {
            link.flush().await;
        }
    }

    /// Gives one of the session's devices a sticky error, as a kernel's fault would.
    pub fn fail_device(self: &Arc<Self>, device: u32, error: Error) {
        let order = Order::Fail(DeviceFault { device, error: Some(error) });
        // In a task, since an engine whose client does not read takes no orders.
        self.spawn(|session| async move { session.order(order).await });
    }

    /// Stops the session's kernels whenever the scheduler finds them running with the tenant's kernel time spent.
    async fn keep_to_kernel_time(self: Arc<Self>) {
        loop {
            self.usage.out_of_time.notified().await;
            if let Err(refusal) = self.usage.account.check_kernel_time() {
                let message = format!("the device's kernels were stopped, and it must be reset: {}", refusal.message);
                self.order(Order::StopKernels(CudaCode::LaunchTimeout.error(message))).await;
            }
        }
    }

    fn start_engine(self: &Arc<Self>) -> io::Result<Link> {
        let (memory, producer, consumer, slots) = ring::create()?;
        let (child, socket) = self.facilities.engine.spawn(memory.into(), &self.usage, Some(slots.clone()))?;
        tracing::debug!(parent: &self.span, process = child.id, "engine started");
        host_memory::send(
            &socket,
            lock(&self.holdings).as_ref().and_then(|held| held.shared_file.as_ref()).map(AsFd::as_fd),
        )?;
        let (reports, socket) = socket.into_split();
        let vigil = Vigil::new(&self.facilities.scheduler);
        self.spawn(|_| vigil.clone().keep(slots, self.facilities.workers));
        self.spawn(|session| session.supervise(child, reports, consumer, vigil.clone()));
        self.spawn(Self::keep_to_kernel_time);

        let timings = lock(&self.holdings).as_ref().map(|held| held.timings()).ok_or(io::ErrorKind::NotConnected)?;
        let setup = Setup {
            timings: postcard::to_stdvec(&timings).map_err(io::Error::other)?,
            devices: self.description.devices.clone(),
            workers: self.facilities.workers,
            kernel_timeout_seconds: self.description.kernel_timeout_seconds,
            hardware_bounds: self.facilities.hardware_bounds,
            max_pinned_bytes: self.description.max_pinned_bytes,
            count_commands: self.backlog.is_some(),
            observe: self.description.observe.unwrap_or_default(),
        };
        let mut unsent = BytesMut::new();
        frame::encode(&setup, &mut unsent);
        Ok(Link { socket, ring: producer, unsent, vigil })
    }

    async fn supervise(self: Arc<Self>, child: Child, socket: OwnedReadHalf, ring: ring::Consumer, vigil: Arc<Vigil>) {
        let mut relay =
            Relay { session: &self, engine: &child.member, ring, batch: Vec::new(), batch_bytes: 0, logged: 0 };
        match relay.run(socket, &vigil).await {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => self.fail("was stopped", &error),
            _ => self.fail("died", &child.end().await),
        };
    }

    /// Ends the session because of what happened to its engine.
    fn fail(&self, what: &str, how: &dyn std::fmt::Display) -> Error {
        let message = format!("the session's engine process {what} ({how})");
        tracing::warn!(parent: &self.span, "{message}");
        let advice =
            "its device memory is lost, so open a new session; if it was killed, the host may be out of memory";
        let error = Error { sticky: true, ..CudaCode::DevicesUnavailable.error(format!("{message}: {advice}")) };
        self.end(error.clone());
        error
    }
}

/// Acts on an engine's reports.
struct Relay<'a> {
    session: &'a Arc<Session>,
    engine: &'a Member,
    ring: ring::Consumer,
    /// What is bound for the client's stream.
    batch: Vec<server_message::Kind>,
    batch_bytes: usize,
    logged: usize,
}

fn invalid(what: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what.to_string())
}

impl Relay<'_> {
    /// Returns when the engine closes its socket.
    async fn run(&mut self, mut socket: OwnedReadHalf, vigil: &Vigil) -> io::Result<()> {
        let (mut buffer, mut counted) = (BytesMut::new(), 0);
        loop {
            self.batch_bytes += buffer.len();
            while let Some(FromEngine { report }) = frame::decode_untrusted(&mut buffer)? {
                self.act(report.ok_or_else(|| invalid("it sent an empty report"))?).await?;
                if self.batch_bytes >= BATCH_BYTES {
                    self.send().await;
                }
            }
            self.send().await;
            // An engine can stop in the middle of a large report. Small ones are not worth the lock.
            let partial = buffer.len() - buffer.len() % frame::KEPT_BYTES;
            if std::mem::replace(&mut counted, partial) != partial {
                self.session.mailbox.note_arriving(partial);
            }
            vigil.stir();
            if socket.read_buf(&mut buffer).await? == 0 {
                return Ok(());
            }
        }
    }

    async fn send(&mut self) {
        self.batch_bytes = 0;
        self.session.mailbox.send(std::mem::take(&mut self.batch)).await;
    }

    async fn act(&mut self, report: Report) -> io::Result<()> {
        let session = self.session;
        match report {
            Report::Answer(answer) => self.answer(answer).await?,
            Report::Notice(notice) => {
                if let Notice { kind: Some(notice::Kind::Fault(fault)) } = &notice
                    && let Some(text) = fault.error.as_ref().and_then(|error| self.loggable(&error.message))
                {
                    tracing::info!(device = fault.device, "fault: {text}");
                }
                self.batch.push(server_message::Kind::Notice(notice));
            }
            Report::Released(grant) => {
                session.release(grant);
                // Or the pages that have just been freed would count as memory beyond the session's grants.
                if grant.bytes >= LARGE_RELEASE_BYTES {
                    self.engine.measure_memory();
                    session.note_resident();
                }
            }
            Report::Compile(request) => session.compile(request).map_err(|error| invalid(error.message))?,
            Report::Congested(congested) => drop(session.congested.send_replace(congested)),
            Report::Retired(commands) => session.backlog.iter().for_each(|backlog| backlog.retire(commands)),
            Report::Warning(text) => {
                if let Some(text) = self.loggable(&text) {
                    tracing::warn!("{text}");
                }
            }
        }
        Ok(())
    }

    async fn answer(&mut self, Answer { mut reply, unary, data }: Answer) -> io::Result<()> {
        if let (Some(span), Some(Response::MemcpyFromDevice(copy))) = (data, &mut reply.response) {
            copy.data = self.ring.take(span).ok_or_else(|| invalid("it named data outside its ring"))?.into();
            self.batch_bytes += copy.data.len();
        }
        if unary {
            // Output comes before the answer that waited for its kernel.
            self.send().await;
            self.session.mailbox.answer_caller(reply);
        } else {
            self.batch.push(server_message::Kind::Reply(reply));
        }
        Ok(())
    }

    /// The text with its control characters escaped, unless the engine has used up its room in the log.
    fn loggable(&mut self, text: &str) -> Option<String> {
        self.logged += 1;
        (self.logged <= LOGGED_REPORTS).then(|| text.chars().take(LOGGED_CHARS).flat_map(char::escape_debug).collect())
    }
}
