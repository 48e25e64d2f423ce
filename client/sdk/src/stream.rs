//! Queues of work on a device.

use simgpu_proto::v1;

use crate::device::Owned;
use crate::{Device, Op, Result, Session};

/// Work on one stream runs in order, and work on different streams may run together.
///
/// Dropping a stream does not cancel its work.
///
/// ```no_run
/// use simgpu::{Buffer, Op, StreamOptions};
///
/// /// Copies on one stream, and reads the copy on another.
/// fn hand_over(from: &Buffer<f32>, to: &Buffer<f32>, values: &mut [f32]) -> simgpu::Result<()> {
///     let device = from.device();
///     let first = device.create_stream(StreamOptions::default()).wait()?;
///     let second = device.create_stream(StreamOptions::default()).wait()?;
///     let copied = device.create_event(false).wait()?;
///     first.copy(to, from).wait()?;
///     first.record(&copied).wait()?;
///     second.wait_for(&copied).wait()?;
///     second.read(to, 0, values).wait()
/// }
/// ```
pub struct Stream(Owned);

/// How a stream relates to the others.
#[derive(Clone, Copy, Debug, Default)]
pub struct StreamOptions {
    /// It neither waits for the default stream nor holds it up.
    pub non_blocking: bool,
    /// -1 runs before 0.
    pub priority: i32,
}

impl Device {
    /// CUDA's legacy default stream. Its work and that of the device's blocking streams wait for one another.
    pub fn default_stream(&self) -> Stream {
        self.stream(0)
    }

    /// Creates a stream, without waiting for the daemon.
    pub fn create_stream(&self, options: StreamOptions) -> impl Op<Stream> {
        let StreamOptions { non_blocking, priority } = options;
        self.session.op(async move {
            let stream = self.session.new_handle();
            self.send(v1::CreateStreamRequest { device: self.index, stream, non_blocking, priority }).await?;
            Ok(self.stream(stream))
        })
    }

    fn stream(&self, handle: u64) -> Stream {
        Stream(self.own(handle, |stream| v1::DestroyStreamRequest { stream }.into()))
    }
}

impl Stream {
    /// The device that the stream belongs to.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// The protocol's number for the stream, for [`Session::call`] and [`Device::send`].
    pub fn handle(&self) -> u64 {
        self.0.handle
    }

    /// Waits for the work queued so far.
    pub fn synchronize(&self) -> impl Op<()> {
        self.session().op(async {
            let (device, stream) = self.place()?;
            self.session().synchronize(v1::SynchronizeStreamRequest { device, stream }).await
        })
    }

    /// Whether the work queued so far is done.
    pub fn is_done(&self) -> impl Op<bool> {
        self.session().op(async {
            let (device, stream) = self.place()?;
            Ok(self.session().call(v1::QueryStreamRequest { device, stream }).await?.done)
        })
    }

    /// Queues `function`, which holds up the stream while it runs.
    ///
    /// A session's functions run one at a time, on a thread of their own. Each runs once: with the error, if the
    /// device or the connection fails first. It must not wait for work that was queued after it.
    pub fn call(&self, function: impl FnOnce(Result<()>) + Send + 'static) -> impl Op<()> {
        self.session().op(async {
            let (device, stream) = self.place()?;
            self.session().link().room().await?;
            self.session().link().call_back(device, stream, Box::new(function))
        })
    }

    pub(crate) fn session(&self) -> &Session {
        &self.0.device.session
    }

    /// The `device` and `stream` of a command.
    pub(crate) fn place(&self) -> Result<(u32, u64)> {
        Ok((self.0.device.index, self.0.live()?))
    }
}
