"""Queues of work on a device, and points in them."""

from __future__ import annotations

from types import TracebackType
from typing import TYPE_CHECKING, Self

from . import _native

if TYPE_CHECKING:
    from ._device import Device


class Stream:
    """Work on one stream runs in order, and work on different streams may run together.

    Launches and copies name it with `stream=`. A `with` block waits for its work at the end.
    """

    def __init__(self, device: Device, handle: _native.Stream) -> None:
        self.device = device
        self._handle = handle

    def synchronize(self) -> None:
        """Waits for the work queued so far."""
        self._handle.synchronize()

    def is_done(self) -> bool:
        """Whether the work queued so far is done."""
        return self._handle.is_done()

    def record(self, event: Event | None = None) -> Event:
        """Makes `event`, or a new one, stand for the work queued so far."""
        event = event or self.device.create_event()
        self._handle.record(event._handle)
        return event

    def wait_for(self, event: Event) -> None:
        """Holds the stream's later work until `event`, of any device, has happened."""
        self._handle.wait_for(event._handle)

    def timer(self) -> Timer:
        """Times the work that a `with` block queues on this stream."""
        return Timer(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        if kind is None:
            self.synchronize()


class Event:
    """A point in a stream, which can be waited for and timed."""

    def __init__(self, device: Device, handle: _native.Event) -> None:
        self.device = device
        self._handle = handle

    def synchronize(self) -> None:
        """Waits for the work that the event stands for."""
        self._handle.synchronize()

    def is_done(self) -> bool:
        """Whether that work is done. An event that was never recorded is."""
        return self._handle.is_done()

    def milliseconds_since(self, start: Event) -> float:
        """Waits for both events, and gives the time from `start` to this one."""
        start.synchronize()
        self.synchronize()
        return self._handle.milliseconds_since(start._handle)


class Timer:
    """A pair of events around a `with` block."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._start, self._end = stream.device.create_event(), stream.device.create_event()

    @property
    def milliseconds(self) -> float:
        """Waits for the block's work, and gives the time that it took."""
        return self._end.milliseconds_since(self._start)

    def __enter__(self) -> Self:
        self._stream.record(self._start)
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        if kind is None:
            self._stream.record(self._end)
