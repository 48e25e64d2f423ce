//! Points in a stream that can be waited for and timed.

use simgpu_proto::v1;

use crate::device::Owned;
use crate::{Device, Op, Session, Stream};

/// Marks a point in a stream, through [`Stream::record`].
///
/// ```no_run
/// use simgpu::{Kernel, Launch, Op, Stream};
///
/// fn milliseconds(stream: &Stream, kernel: &Kernel) -> simgpu::Result<f64> {
///     let (start, end) = (stream.device().create_event(true).wait()?, stream.device().create_event(true).wait()?);
///     stream.record(&start).wait()?;
///     stream.launch(kernel, Launch::new(64, 256), &[]).wait()?;
///     stream.record(&end).wait()?;
///     end.synchronize().wait()?;
///     end.milliseconds_since(&start).wait()
/// }
/// ```
pub struct Event(Owned);

impl Device {
    /// Creates an event, without waiting for the daemon. Only a `timed` one serves [`Event::milliseconds_since`].
    pub fn create_event(&self, timed: bool) -> impl Op<Event> {
        self.session.op(async move {
            let event = self.session.new_handle();
            self.send(v1::CreateEventRequest { device: self.index, event, disable_timing: !timed }).await?;
            Ok(Event(self.own(event, |event| v1::DestroyEventRequest { event }.into())))
        })
    }
}

impl Stream {
    /// Makes `event`, which must be of this device, stand for the work queued so far.
    pub fn record(&self, event: &Event) -> impl Op<()> {
        self.session().op(async {
            let ((device, stream), event) = (self.place()?, event.0.live_on(self.device(), "event")?);
            self.device().send(v1::RecordEventRequest { device, stream, event }).await
        })
    }

    /// Holds the stream's later work until `event`, of any device, has happened.
    pub fn wait_for(&self, event: &Event) -> impl Op<()> {
        self.session().op(async {
            let ((device, stream), event) = (self.place()?, event.0.live_beside(self.device())?);
            self.device().send(v1::WaitEventRequest { device, stream, event }).await
        })
    }
}

impl Event {
    /// The device that the event belongs to.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// Waits for the work that the event stands for.
    pub fn synchronize(&self) -> impl Op<()> {
        self.session()
            .op(async { self.session().synchronize(v1::SynchronizeEventRequest { event: self.0.live()? }).await })
    }

    /// Whether that work is done. An event that was never recorded is.
    pub fn is_done(&self) -> impl Op<bool> {
        self.session()
            .op(async { Ok(self.session().call(v1::QueryEventRequest { event: self.0.live()? }).await?.done) })
    }

    /// The time from `start` to this event. Fails with [`NotReady`](crate::CudaCode::NotReady) until both are done.
    pub fn milliseconds_since(&self, start: &Event) -> impl Op<f64> {
        self.session().op(async {
            let (start_event, end_event) = (start.0.live_beside(self.device())?, self.0.live()?);
            Ok(self.session().call(v1::GetElapsedTimeRequest { start_event, end_event }).await?.milliseconds)
        })
    }

    fn session(&self) -> &Session {
        &self.0.device.session
    }
}
