"""The calls that need no session."""

import os
from typing import Self

from . import _native
from ._errors import ClosedError
from ._jobs import Job, JobSpec, JobState, JobStatus, job_status
from ._records import InjectedFault, Status, build


class Client:
    """A connection to a daemon that holds no device: for status, steering and jobs.

    The arguments are those of `connect`, but the server defaults to 127.0.0.1:50051, where simgpud does.
    """

    def __init__(
        self, server: str | None = None, *, token: str | None = None, ca: str | os.PathLike[str] | None = None
    ) -> None:
        self._open: _native.Client | None = _native.Client({"server": server or None, "token": token, "ca": ca})

    @property
    def _handle(self) -> _native.Client:
        if self._open is None:
            raise ClosedError("the client is closed")
        return self._open

    def status(self) -> Status:
        """The daemon's devices, and the sessions, queue and quotas that this tenant may see."""
        return build(Status, self._handle.status())

    def end_session(self, number: int) -> None:
        """Ends the session with this number. Only an admin may end another tenant's."""
        self._handle.end_session(number)

    def drain_device(self, index: int, drain: bool = True) -> int:
        """Stops placing sessions on the device with this `pool_index`, or starts again. Gives how many it has."""
        return self._handle.drain_device(index, drain)

    def inject_fault(self, index: int, fault: InjectedFault | None) -> int:
        """Makes the device with this `pool_index` fail, or with None clears that. Gives how many sessions it had."""
        return self._handle.inject_fault(index, fault or "unspecified")

    def submit(self, spec: JobSpec, *, idempotency_key: str = "") -> Job:
        """Returns once the job and its data are on the server's disk.

        While the tenant has a job with this key, submitting the same again gives that job, and any other is an error.
        """
        return Job(self, self._handle.submit_job(spec._record, idempotency_key))

    def job(self, id: str) -> Job:
        """The job with this id. Whether there is one shows at its first use."""
        return Job(self, id)

    def jobs(
        self, *, state: JobState | None = None, tenant: str | None = None, limit: int | None = None
    ) -> list[JobStatus]:
        """Lists jobs, newest first. Only an admin sees other tenants'."""
        return [job_status(record) for record in self._handle.list_jobs(state or "unspecified", tenant, limit)]

    def close(self) -> None:
        """Closes the connection. Jobs go on."""
        self._open = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
