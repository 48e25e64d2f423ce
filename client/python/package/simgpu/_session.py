"""Opening and closing a session."""

import json
import os
import shutil
import sys
import weakref
from collections.abc import Callable
from datetime import timedelta
from types import TracebackType
from typing import Any, Literal, Self

from . import _native
from ._device import Device
from ._errors import InvalidValueError, UnavailableError
from ._records import Finding, Properties, build

_NO_DAEMON = (
    "no server was named, and there is no simgpud on the PATH to start. Either install it, with "
    '`make install PREFIX=~/.local` in simgpu\'s checkout, or name a server, with connect("HOST:PORT") or SIMGPU_SERVER'
)


def _print_place(place: int) -> None:
    # The Rust SDK's own default writes to the process's stderr, which a notebook does not show.
    print(f"simgpu: waiting for a free GPU, number {place} in the queue", file=sys.stderr)


def connect(
    server: str | None = None,
    *,
    devices: str | None = None,
    pool: str | None = None,
    token: str | None = None,
    ca: str | os.PathLike[str] | None = None,
    label: str | None = None,
    queue_timeout: float | None = None,
    on_queue: Callable[[int], object] = _print_place,
    profile: bool = False,
    check: bool = False,
    timing: Literal["wall", "simulated"] = "wall",
) -> "Session":
    """Opens a session. What is not given comes from SIMGPU_SERVER, SIMGPU_DEVICES and so on.

    Args:
        server: HOST:PORT, https://HOST:PORT or unix:PATH. With none, a private simgpud serves this session.
        devices: The cards wanted, such as "k20x:2,gtx480".
        pool: The server's pool to take them from.
        token: The tenant's bearer token.
        ca: A PEM file of the certificates to trust for https.
        label: What `simgpu smi` shows for the session.
        queue_timeout: How many seconds to wait for an exclusive pool that is full.
        on_queue: Is told this request's place in that queue, whenever it changes.
        profile: Count what each kernel does, for `Session.profile`. Kernels then run more slowly.
        check: Look for races and other bugs, for `Session.findings`. Kernels then run more slowly.
        timing: Whether events and `clock()` give the time that passes, or the time that the card would take.
    """
    if timing not in ("wall", "simulated"):
        raise InvalidValueError(f'timing is "wall" or "simulated", not {timing!r}')
    observe = {"profile": profile, "check": check, "simulated_timing": timing == "simulated"}
    label = label or os.environ.get("SIMGPU_LABEL") or os.path.basename(sys.argv[0]) or None
    if server or os.environ.get("SIMGPU_SERVER"):
        timeout = None if queue_timeout is None else timedelta(seconds=queue_timeout)
        wishes = {"devices": devices, "pool": pool, "label": label, "queue_timeout": timeout, **observe}
        return Session(_native.Session({"server": server or None, "token": token, "ca": ca, **wishes}, on_queue))

    if pool or token or ca:
        raise InvalidValueError("a pool, a token or a CA needs a server: name one, or set SIMGPU_SERVER")
    program = shutil.which("simgpud")
    if program is None:
        raise UnavailableError(_NO_DAEMON)
    cards = devices or os.environ.get("SIMGPU_DEVICES")
    daemon = _native.Daemon(program, [f"--device={card.strip()}" for card in cards.split(",")] if cards else [])
    settings = {"server": daemon.address, "private": True, "label": label, **observe}
    return Session(_native.Session(settings, on_queue), daemon)


def _end(session: _native.Session, daemon: _native.Daemon | None) -> None:
    session.close()
    if daemon is not None:
        daemon.stop()


class Session:
    """The devices that a daemon has granted, from `connect`. Threads may share it; a forked child may not.

    It ends when it is closed, or when it and everything made from it have been collected.
    """

    def __init__(self, handle: _native.Session, daemon: _native.Daemon | None = None) -> None:
        self._handle = handle
        self._end = weakref.finalize(self, _end, handle, daemon)
        info = handle.info()
        self._properties = [build(Properties, device) for device in info["devices"]]
        self.number: int = info["number"]
        """What the daemon's status and logs call the session."""
        self.tenant: str = info["tenant"]
        self.pool: str = info["pool"]

    def device(self, index: int = 0) -> Device:
        """The device with this index."""
        if index < 0:
            index = range(len(self._properties))[index]
        return Device(self, index, self._handle.device(index), self._properties[index])

    @property
    def devices(self) -> list[Device]:
        """The session's devices, in order."""
        return [self.device(index) for index in range(len(self._properties))]

    def profile(self) -> list[dict[str, Any]]:
        """Waits for every device, and gives the profile of what each has run since the last call.

        These are the `devices` that `simgpu profile --json` writes. The session needs `connect(profile=True)`.
        """
        devices: list[dict[str, Any]] = json.loads(self._handle.profile())
        return devices

    def findings(self) -> list[Finding]:
        """Waits for every device, and gives what the checker has found since the last call, faults included.

        The session needs `connect(check=True)`.
        """
        return [build(Finding, finding) for finding in self._handle.findings()]

    def close(self) -> None:
        """Stops the session's kernels and frees all that it holds, without waiting for queued work."""
        self._end()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        """Unless the block has raised, waits for the work first, so that neither output nor a fault goes unseen."""
        try:
            if kind is None and self._end.alive:
                for device in self.devices:
                    device.synchronize()
        finally:
            self.close()

    def __repr__(self) -> str:
        cards = ", ".join(device.name for device in self._properties)
        return f"<simgpu.Session of {cards}{'' if self._end.alive else ', closed'}>"
