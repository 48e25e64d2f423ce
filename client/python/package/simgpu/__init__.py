"""Runs CUDA kernels on the simulated GPUs of a simgpud. Start with `connect`."""

from . import _native
from ._array import DeviceArray
from ._client import Client
from ._device import Device
from ._errors import (
    ArgumentError,
    ClosedError,
    CompileError,
    DeviceFault,
    Error,
    InvalidHandleError,
    InvalidValueError,
    NotFoundError,
    NotPermittedError,
    NotSupportedError,
    OutOfMemoryError,
    UnavailableError,
)
from ._jobs import Job, JobBuffer, JobResult, JobSpec, JobStatus
from ._module import Kernel, Module
from ._nvrtc import CompileWarning, compile_cuda
from ._records import (
    DeviceStatus,
    FaultSite,
    Finding,
    FindingSite,
    KernelInfo,
    MemoryInfo,
    NodeStatus,
    Param,
    Properties,
    Quota,
    SessionStatus,
    Status,
    TenantStatus,
    Waiter,
)
from ._session import Session, connect
from ._stream import Event, Stream, Timer

__version__ = _native.VERSION

__all__ = [
    "ArgumentError",
    "Client",
    "ClosedError",
    "CompileError",
    "CompileWarning",
    "Device",
    "DeviceArray",
    "DeviceFault",
    "DeviceStatus",
    "Error",
    "Event",
    "FaultSite",
    "Finding",
    "FindingSite",
    "InvalidHandleError",
    "InvalidValueError",
    "Job",
    "JobBuffer",
    "JobResult",
    "JobSpec",
    "JobStatus",
    "Kernel",
    "KernelInfo",
    "MemoryInfo",
    "Module",
    "NodeStatus",
    "NotFoundError",
    "NotPermittedError",
    "NotSupportedError",
    "OutOfMemoryError",
    "Param",
    "Properties",
    "Quota",
    "Session",
    "SessionStatus",
    "Status",
    "Stream",
    "TenantStatus",
    "Timer",
    "UnavailableError",
    "Waiter",
    "compile_cuda",
    "connect",
]

# Tracebacks then name `simgpu.DeviceFault`, and not a private module.
for _error in (Error, *Error.__subclasses__(), InvalidHandleError):
    _error.__module__ = __name__
