//! A session: one client's devices and all that it holds on them.

use std::hash::{BuildHasher, RandomState};
use std::mem;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use simgpu_proto::v1::{self, OpenSessionRequest};
use simgpu_proto::{Bytes, Call, FIRST_SERVER_HANDLE, lock};

use crate::link::{Connecting, Link, OpenLink};
use crate::op::OnLink;
use crate::options::NoticeHandler;
use crate::reports::Reports;
use crate::shared::SharedMemory;
use crate::unclaimed::Unclaimed;
use crate::{Address, CudaCode, Device, Op, Options, Result};

/// A connection to a daemon, and the devices that it granted.
///
/// Clones share the session. It ends when they and everything made from them have been dropped: the daemon then
/// stops its kernels and frees its memory. It cannot be used in the child of a `fork`.
///
/// If a TCP connection is lost, calls wait while the session resumes on another, and each still runs once.
#[derive(Clone)]
pub struct Session(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub link: OpenLink,
    pub info: v1::Session,
    /// How often each device has been reset.
    pub resets: Vec<AtomicU64>,
    pub shared_memory: Option<Arc<SharedMemory>>,
    pub strict: bool,
    pub unclaimed: Unclaimed,
    handles: AtomicU64,
    on_notice: Mutex<NoticeHandler>,
}

impl Session {
    /// Connects and opens a session. If its pool is exclusive and full, this waits its turn: drop the future to give up.
    pub fn open(options: Options) -> impl Op<Session> {
        Connecting(Ok(options), open)
    }

    /// Opens a session as [`Options::from_env`] describes it.
    pub fn from_env() -> impl Op<Session> {
        Connecting(Options::from_env(), open)
    }

    /// The session's devices, in order.
    pub fn devices(&self) -> impl ExactSizeIterator<Item = Device> {
        (0..self.0.info.devices.len() as u32).map(|index| Device::new(self.clone(), index))
    }

    /// The device with this index.
    pub fn device(&self, index: usize) -> Result<Device> {
        self.devices().nth(index).ok_or_else(|| {
            CudaCode::InvalidDevice
                .error(format!("there is no device {index}: the session has {}", self.devices().len()))
        })
    }

    /// What the daemon has granted: the session's number, tenant and pool, and its limits.
    pub fn info(&self) -> &v1::Session {
        &self.0.info
    }

    /// Ends the session now, though clones and handles remain. What is in progress fails, as does every later call.
    pub fn close(&self) {
        self.link().close();
    }

    /// Every device address lies in this range.
    pub fn addresses(&self) -> std::ops::Range<u64> {
        self.0.info.address_base..self.0.info.address_base.saturating_add(self.0.info.address_bytes)
    }

    /// The part of [`Session::addresses`] that holds managed and pinned memory.
    pub fn host_addresses(&self) -> std::ops::Range<u64> {
        self.0.info.host_address_base..self.addresses().end
    }

    /// The file behind [`Session::host_addresses`], if the daemon is this user's, on this machine.
    pub fn shared_memory(&self) -> Option<BorrowedFd<'_>> {
        self.0.shared_memory.as_ref().map(|memory| memory.file.as_fd())
    }

    /// Writes device memory now, ahead of all queued work.
    pub fn write_changes(&self, request: v1::WriteChangesRequest) -> impl Op<v1::WriteChangesResponse> {
        self.op(self.link().unary("GpuService/WriteChanges", request))
    }

    /// Fetches what the devices have changed in mirrored memory, ahead of all queued work.
    pub fn read_changes(&self, from_address: u64) -> impl Op<v1::ReadChangesResponse> {
        self.op(self.link().unary("GpuService/ReadChanges", v1::ReadChangesRequest { from_address }))
    }

    /// What it observes.
    pub fn observe(&self) -> v1::Observe {
        self.0.info.observe.unwrap_or_default()
    }

    /// How long the daemon lets a kernel run, if it sets a limit.
    pub fn kernel_timeout(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.0.info.kernel_timeout_seconds).ok().filter(|timeout| !timeout.is_zero())
    }

    /// Sends any command of the protocol, and gives its response.
    pub fn call<C: Call<Response: Send + 'static> + Send>(&self, request: C) -> impl Op<C::Response> {
        self.op(async move {
            self.release_unclaimed()?;
            let response = self.link().call(request)?.await;
            self.deliver_notices();
            response
        })
    }

    /// Hands the device output and the faults that have arrived to [`Options::on_notice`].
    /// Every call that waits for the daemon does this.
    pub fn deliver_notices(&self) {
        if self.check_process().is_ok() {
            let mut handler = lock(&self.0.on_notice);
            self.link().take_notices().into_iter().for_each(&mut *handler);
        }
    }

    /// Fails in the child of a `fork`.
    pub fn check_process(&self) -> Result<()> {
        self.link().check_process()
    }

    /// Like [`Session::call`], and also reports a command before it that the daemon refused.
    pub(crate) fn synchronize<C: Call<Response: Send + 'static> + Send>(&self, request: C) -> impl Op<()> {
        self.op(async move {
            self.call(request).await?;
            self.link().take_refusal()
        })
    }

    pub(crate) fn link(&self) -> &Arc<Link> {
        &self.0.link.0
    }

    pub(crate) fn op<T>(&self, future: impl Future<Output = Result<T>> + Send) -> impl Op<T> {
        OnLink { link: self.link(), future }
    }

    /// A handle of the client's choosing, which can be used before the daemon has heard of it.
    pub(crate) fn new_handle(&self) -> u64 {
        1 + self.0.handles.fetch_add(1, Relaxed) % (FIRST_SERVER_HANDLE - 1)
    }
}

/// For keys that no other client may have. A forked child inherits the hasher's keys, so the process and the time go in.
pub(crate) fn random() -> u64 {
    RandomState::new().hash_one((std::process::id(), SystemTime::now()))
}

async fn open(link: OpenLink, mut options: Options) -> Result<Session> {
    // Over a Unix socket, a connection is lost only when one end has died.
    let local = matches!(options.address, Address::Unix(_));
    let shared_memory_key = if local { random() } else { 0 };
    let request = OpenSessionRequest {
        devices: mem::take(&mut options.devices),
        shared_memory_key,
        pool: mem::take(&mut options.pool),
        label: mem::take(&mut options.label),
        resumable: !local,
        observe: Some(options.observe).filter(|observe| observe.any()),
        request_key: if local { Bytes::new() } else { [random(), random()].map(u64::to_le_bytes).concat().into() },
    };
    let info = link.0.open(request, &mut options).await?;
    if options.observe.any() {
        if info.observe != Some(options.observe) {
            return Err(CudaCode::NotSupported.error(format!("the server is too old for {}", options.observe)));
        }
        let new = Reports::new(&info, options.reports.as_deref())?;
        link.0.with_reports(|reports| *reports = new);
    }
    Ok(Session(Arc::new(Shared {
        link,
        resets: info.devices.iter().map(|_| AtomicU64::new(0)).collect(),
        shared_memory: SharedMemory::open(&info, shared_memory_key),
        info,
        strict: options.strict,
        unclaimed: Unclaimed::default(),
        handles: AtomicU64::new(0),
        on_notice: options.on_notice.into(),
    })))
}
