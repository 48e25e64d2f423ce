//! Commands on streams and events.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use simgpu_proto::{CudaCode, Error, v1};

use super::{Outcome, Session, now};
use crate::outbox::Ticket;
use crate::schedule::{Action, Kind, Point, Scope};
use crate::timeline::{Moment, Note};

pub struct Event {
    timed: bool,
    /// The latest record, and the time at which its stream reached it.
    record: Option<(Point, Arc<OnceLock<Instant>>)>,
    /// That record's modelled time, in a session that has any.
    moment: Option<Moment>,
}

impl Session {
    pub(super) fn create_stream(&mut self, request: v1::CreateStreamRequest) -> Outcome {
        let device = self.working_device(request.device)?;
        let kind = if request.non_blocking { Kind::NonBlocking } else { Kind::Blocking };
        let open = || self.scheduler.open_stream(device, kind, request.priority < 0);
        let stream = self.streams.add(request.stream, device, open)?;
        self.note(Note::Open(device, stream, !request.non_blocking));
        now(v1::CreateStreamResponse { stream })
    }

    pub(super) fn destroy_stream(&mut self, request: v1::DestroyStreamRequest) -> Outcome {
        let (device, stream) = self.streams.remove(request.stream)?;
        self.scheduler.close_stream(stream);
        self.note(Note::Close(device, Some(request.stream)));
        self.staging.remove(&(device, request.stream));
        self.scheduler.check(device)?;
        now(v1::DestroyStreamResponse {})
    }

    pub(super) fn query_stream(&mut self, request: v1::QueryStreamRequest) -> Outcome {
        let (device, stream) = self.stream(request.device, request.stream)?;
        now(v1::QueryStreamResponse { done: self.scheduler.is_done(device, Scope::Stream(stream))? })
    }

    pub(super) fn synchronize_stream(&mut self, request: v1::SynchronizeStreamRequest, ticket: Ticket) -> Outcome {
        let (device, stream) = self.stream(request.device, request.stream)?;
        self.scheduler.reply_when_done(
            device,
            Scope::Stream(stream),
            ticket,
            v1::SynchronizeStreamResponse {}.into(),
        )?;
        self.note_synchronize(device, request.stream);
        Ok(None)
    }

    pub(super) fn launch_host_function(&mut self, request: v1::LaunchHostFunctionRequest) -> Outcome {
        let (_, stream) = self.stream(request.device, request.stream)?;
        self.scheduler.submit(stream, None, Action::HostFunction(request.call))?;
        now(v1::LaunchHostFunctionResponse {})
    }

    pub(super) fn complete_host_function(&mut self, request: v1::CompleteHostFunctionRequest) -> Outcome {
        self.scheduler.complete_host_function(request.call);
        now(v1::CompleteHostFunctionResponse {})
    }

    pub(super) fn create_event(&mut self, request: v1::CreateEventRequest) -> Outcome {
        let device = self.working_device(request.device)?;
        let event = || Event { timed: !request.disable_timing, record: None, moment: None };
        now(v1::CreateEventResponse { event: self.events.add(request.event, device, event)? })
    }

    pub(super) fn destroy_event(&mut self, request: v1::DestroyEventRequest) -> Outcome {
        let (device, _) = self.events.remove(request.event)?;
        self.scheduler.check(device)?;
        now(v1::DestroyEventResponse {})
    }

    pub(super) fn record_event(&mut self, request: v1::RecordEventRequest) -> Outcome {
        let (device, stream) = self.stream(request.device, request.stream)?;
        let (owner, event) = self.events.get(request.event)?;
        if owner != device {
            return Err(CudaCode::InvalidResourceHandle
                .error(format!("an event of device {owner} cannot be recorded on a stream of device {device}")));
        }
        let time = Arc::new(OnceLock::new());
        event.record = Some((self.scheduler.submit(stream, None, Action::Stamp(time.clone()))?, time));
        if let Some(timeline) = &self.timeline {
            timeline.note(Note::Record(device, request.stream, event.moment.insert(Moment::default()).clone()));
        }
        now(v1::RecordEventResponse {})
    }

    /// An event's device, and its latest record.
    fn record(&mut self, event: u64) -> Result<(usize, Option<Point>), Error> {
        self.events.get(event).map(|(device, event)| (device, event.record.as_ref().map(|record| record.0)))
    }

    fn moment(&mut self, event: u64) -> Result<Option<Moment>, Error> {
        self.events.get(event).map(|(_, event)| event.moment.clone())
    }

    pub(super) fn wait_event(&mut self, request: v1::WaitEventRequest) -> Outcome {
        let (device, stream) = self.stream(request.device, request.stream)?;
        let (_, record) = self.record(request.event)?;
        self.scheduler.submit(stream, record, Action::Wait)?;
        if let Some(moment) = self.moment(request.event)? {
            self.note(Note::Wait(device, request.stream, moment));
        }
        now(v1::WaitEventResponse {})
    }

    pub(super) fn query_event(&mut self, request: v1::QueryEventRequest) -> Outcome {
        let (device, record) = self.record(request.event)?;
        now(v1::QueryEventResponse { done: self.scheduler.is_done(device, Scope::Event(record))? })
    }

    pub(super) fn synchronize_event(&mut self, request: v1::SynchronizeEventRequest, ticket: Ticket) -> Outcome {
        let (device, record) = self.record(request.event)?;
        self.scheduler.reply_when_done(device, Scope::Event(record), ticket, v1::SynchronizeEventResponse {}.into())?;
        if let Some(moment) = self.moment(request.event)? {
            self.note(Note::SynchronizeEvent(device, moment));
        }
        Ok(None)
    }

    pub(super) fn elapsed_time(&mut self, request: v1::GetElapsedTimeRequest, ticket: Ticket) -> Outcome {
        let (start, end) = (self.time(request.start_event)?, self.time(request.end_event)?);
        let not_ready = || CudaCode::NotReady.error("an event has not happened yet; synchronize it first");
        let (start, end) = start.zip(end).ok_or_else(not_ready)?;
        let moments = self.moment(request.start_event)?.zip(self.moment(request.end_event)?);
        if let Some((timeline, moments)) = self.timeline.as_ref().zip(moments) {
            timeline.send_elapsed(ticket, moments.into());
            return Ok(None);
        }
        // One of the two differences is zero.
        let seconds = (end - start).as_secs_f64() - (start - end).as_secs_f64();
        now(v1::GetElapsedTimeResponse { milliseconds: seconds * 1e3 })
    }

    /// When an event happened, if it has.
    fn time(&mut self, handle: u64) -> Result<Option<Instant>, Error> {
        let (device, event) = self.events.get(handle)?;
        self.scheduler.check(device)?;
        let record = event.record.as_ref().filter(|_| event.timed);
        record.map(|(_, time)| time.get().copied()).ok_or_else(|| {
            CudaCode::InvalidResourceHandle.error(format!("event {handle} was never recorded, or has timing disabled"))
        })
    }
}
