"""Batch jobs, which a daemon runs while the client is away."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._arguments import Value, struct_bytes
from ._array import Shape, layout, raw
from ._errors import ArgumentError, Error, InvalidValueError, NotFoundError, exception
from ._module import Image, dimensions, read_image
from ._records import build

if TYPE_CHECKING:
    from ._client import Client

JobState: TypeAlias = Literal["uploading", "queued", "running", "succeeded", "failed", "cancelled"]


@dataclass(frozen=True)
class JobStatus:
    """Where a job stands. Times are seconds since 1970, and zero until they are known."""

    id: str
    tenant: str
    label: str
    state: JobState
    error: Error | None
    launches: int
    launches_done: int
    attempts: int
    node: str
    submit_time: float
    start_time: float
    end_time: float
    expire_time: float
    stored_bytes: int


@dataclass(frozen=True)
class JobResult:
    """What came of a job that ran: the card's name, the last megabyte of printf, timings and the outputs' names."""

    device: str
    printed: str
    dropped_printed_bytes: int
    launch_milliseconds: tuple[float, ...]
    outputs: tuple[str, ...]


def job_status(record: dict[str, Any]) -> JobStatus:
    return build(JobStatus, record | {"error": record["error"] and exception(record["error"])})


@dataclass(frozen=True)
class JobBuffer:
    """Stands for a job's buffer in its launches: as a pointer to the value at `start`, counted in C order."""

    name: str
    dtype: np.dtype[Any]
    start: int = 0

    def __add__(self, values: int) -> JobBuffer:
        return JobBuffer(self.name, self.dtype, self.start + values)


def _argument(value: JobBuffer | Value) -> tuple[str, object, int] | None:
    """The protocol's field for an argument, its value, and the offset."""
    if isinstance(value, JobBuffer):
        return ("buffer", value.name, value.start * value.dtype.itemsize) if value.start >= 0 else None
    if isinstance(value, np.integer | np.floating) and value.nbytes in (4, 8):
        return f"{value.dtype.kind}{8 * value.nbytes}", value.item(), 0
    if isinstance(value, int):
        return ("integer" if value < 2**63 else "u64", int(value), 0) if -(2**63) <= value < 2**64 else None
    if isinstance(value, float):
        return "real", value, 0
    if value is None:
        return "u64", 0, 0
    # An array is far more likely to be meant as a buffer than as a struct.
    data = None if isinstance(value, np.ndarray) and value.ndim else struct_bytes(value)
    return None if data is None else ("raw", data, 0)


class JobSpec:
    """What a job is to do: load a module, fill buffers, run launches in order on one device, and keep some buffers.

    The images are as for `Device.load`; `simgpu.compile_cuda` makes one from source.
    """

    def __init__(self, image: Image, *more: Image, label: str = "", pool: str = "", card: str = "") -> None:
        self._buffers: list[dict[str, object]] = []
        self._launches: list[dict[str, object]] = []
        images, place = [read_image(each) for each in (image, *more)], {"label": label, "pool": pool, "card": card}
        self._record = {"images": images, "buffers": self._buffers, "launches": self._launches, **place}

    def input(self, name: str, values: ArrayLike, *, output: bool = False) -> JobBuffer:
        """Adds a buffer that starts with `values`, as they are now. An `output` is kept when the job ends."""
        return self._filled(name, values, output=output)

    def variable(self, name: str, values: ArrayLike, *, output: bool = False) -> JobBuffer:
        """Like `input`, but fills the module's `__device__` or `__constant__` variable of this name."""
        return self._filled(name, values, output=output, variable=True)

    def output(self, name: str, shape: Shape, dtype: DTypeLike) -> JobBuffer:
        """Adds a buffer of zeros, which is kept when the job ends."""
        return self._add(name, shape, dtype, output=True)

    def scratch(self, name: str, shape: Shape, dtype: DTypeLike) -> JobBuffer:
        """Adds a buffer of zeros, for the launches alone."""
        return self._add(name, shape, dtype)

    def launch(
        self,
        kernel: str,
        grid: Shape,
        block: Shape,
        *arguments: JobBuffer | Value,
        shared_bytes: int = 0,
        cooperative: bool = False,
    ) -> None:
        """Adds a launch. The daemon gives a Python number its parameter's type; a NumPy scalar must have it."""
        encoded = [_argument(value) for value in arguments]
        if None in encoded:
            raise ArgumentError(
                f"argument {encoded.index(None)} of {kernel} must be a number of at most 64 bits, a struct, "
                "or a buffer of this job, from its input or output"
            )
        shape = {"grid": dimensions("grid", grid), "block": dimensions("block", block), "shared_bytes": shared_bytes}
        self._launches.append({"kernel": kernel, "arguments": encoded, "cooperative": cooperative, **shape})

    def _filled(self, name: str, values: ArrayLike, **fields: object) -> JobBuffer:
        values = np.asarray(values)
        shape, dtype = layout(values.shape, values.dtype)
        return self._add(name, shape, dtype, data=values.astype(dtype, copy=False).tobytes(), **fields)

    def _add(self, name: str, shape: Shape, dtype: DTypeLike, **fields: object) -> JobBuffer:
        shape, dtype = layout(shape, dtype)
        described = {"name": name, "nbytes": math.prod(shape) * dtype.itemsize, "dtype": dtype.str, "shape": shape}
        self._buffers.append({"data": None, "output": False, "variable": False, **described, **fields})
        return JobBuffer(name, dtype)


class Job:
    """A job that a daemon has accepted. Its `id` finds it again, through `Client.job`, from any program."""

    def __init__(self, client: Client, id: str) -> None:
        self.id = id
        self._client = client

    def status(self) -> JobStatus:
        """Where it stands now."""
        return job_status(self._client._handle.job(self.id)[0])

    def watch(self) -> Iterator[JobStatus]:
        """Gives the status now, and again as it changes, until the job has ended."""
        return map(job_status, iter(self._client._handle.watch_job(self.id).changed, None))

    def wait(self, timeout: float | None = None) -> JobResult:
        """Waits for its end, and raises its error, such as a `DeviceFault`, unless it succeeded.

        After `timeout` seconds this raises `TimeoutError`, and the job goes on.
        """
        self._client._handle.wait_for_job(self.id, math.inf if timeout is None else timeout)
        result = self.result()
        assert result is not None
        return result

    def result(self) -> JobResult | None:
        """What came of it, once it has run to its end or to a failure."""
        record = self._client._handle.job(self.id)[1]
        if record is None:
            return None
        names = tuple(output["name"] for output in record["outputs"])
        return build(JobResult, record | {"printed": record["printed"].decode(errors="replace"), "outputs": names})

    def output(self, name: str, dtype: DTypeLike | None = None) -> NDArray[Any]:
        """Waits for the job, and fetches an output. A job does not keep a struct's fields: give those as `dtype`."""
        handle = self._client._handle
        handle.wait_for_job(self.id, math.inf)
        outputs = {output["name"]: output for output in (handle.job(self.id)[1] or {})["outputs"]}
        if name not in outputs:
            raise NotFoundError(f"job {self.id} has no output {name!r}; it has {list(outputs)}")
        output = outputs[name]
        # Whoever submitted the job wrote its dtype and shape, and may have left either out.
        kept = output["dtype"] or "u1"
        inner, dtype = layout((), kept if dtype is None else dtype)
        if inner or not dtype.itemsize or output["bytes"] % dtype.itemsize:
            raise InvalidValueError(f"the {output['bytes']} bytes of {name} are no whole number of {dtype} values")
        values = np.zeros(output["bytes"] // dtype.itemsize, dtype)
        handle.read_job_output(self.id, name, raw(values))
        return (
            values.reshape(output["shape"]) if output["dtype"] and math.prod(output["shape"]) == values.size else values
        )

    def cancel(self) -> JobStatus:
        """Ends it, and stops its kernel if one is running. A job that has ended stays as it is."""
        return job_status(self._client._handle.cancel_job(self.id))

    def delete(self) -> None:
        """Forgets it and its outputs now, which frees their part of the tenant's quota."""
        self._client._handle.delete_job(self.id)

    def __repr__(self) -> str:
        return f"<simgpu.Job {self.id}>"
