"""The exceptions, and which of CUDA's codes raises each."""

from typing import Any

from ._records import FaultSite, build


class Error(Exception):
    """The base of simgpu's exceptions."""

    code: int = 999
    """The value of CUDA's cudaError_t."""
    name: str = "cudaErrorUnknown"
    """The name of that value."""
    sticky: bool = False
    """Every later call gives the same error, until `Device.reset` or, for a lost session, for good."""


class InvalidValueError(Error, ValueError):
    """A size or a shape is wrong, or a launch is beyond the card's limits."""

    code, name = 1, "cudaErrorInvalidValue"


class ArgumentError(Error, TypeError):
    """A launch's arguments do not fit the kernel's parameters."""

    code, name = 1, "cudaErrorInvalidValue"


class OutOfMemoryError(Error, MemoryError):
    """The card, the tenant's quota or the daemon's host has no room."""


class NotFoundError(Error, LookupError):
    """There is no such device, pool, kernel or variable."""

    code, name = 500, "cudaErrorSymbolNotFound"


class InvalidHandleError(NotFoundError, InvalidValueError):
    """A job is unknown, or something belongs to another device or session. CUDA has one code for both."""


class CompileError(Error):
    """CUDA source or PTX does not compile."""

    code, name = 200, "cudaErrorInvalidKernelImage"

    @property
    def log(self) -> str:
        """What the compiler said."""
        return str(self)


class DeviceFault(Error):
    """A kernel has faulted, or its device has failed."""

    site: FaultSite | None = None
    """The kernel, block, thread and line, if one thread is to blame."""

    @property
    def report(self) -> str:
        """What happened and where, in words."""
        return str(self)


class UnavailableError(Error):
    """The daemon cannot be started or reached, or has no devices to give now."""

    code, name = 46, "cudaErrorDevicesUnavailable"


class NotPermittedError(Error):
    """The token is missing, wrong or revoked, or does not allow this."""


class NotSupportedError(Error):
    """This needs something that simgpu does not simulate, or that is not installed."""

    code, name = 801, "cudaErrorNotSupported"


class ClosedError(Error):
    """What this names has been freed, or has ended with its session or a reset."""

    code, name = 709, "cudaErrorContextIsDestroyed"


_NAMES: dict[type[Error], list[str]] = {
    ClosedError: ["ContextIsDestroyed"],
    CompileError: ["InvalidPtx", "InvalidKernelImage", "NoKernelImageForDevice"],
    DeviceFault: ["ECCUncorrectable"],
    InvalidHandleError: ["InvalidResourceHandle"],
    NotFoundError: ["InvalidDevice"],
    OutOfMemoryError: ["MemoryAllocation"],
}
_BY_NAME = {f"cudaError{name}": kind for kind, names in _NAMES.items() for name in names}

# The rest go by their gRPC status, which sorts CUDA's codes much as these classes do.
_BY_STATUS: dict[int, type[Error]] = {
    3: InvalidValueError,
    4: UnavailableError,
    5: NotFoundError,
    7: NotPermittedError,
    10: DeviceFault,
    12: NotSupportedError,
    14: UnavailableError,
    16: NotPermittedError,
}


def exception(record: dict[str, Any]) -> Error:
    """The exception for an `Error` of the protocol."""
    name, site = record["cuda_name"], record["site"]
    kind = DeviceFault if site else _BY_NAME.get(name) or _BY_STATUS.get(record["grpc_code"], Error)
    error = kind(record["message"])
    error.code, error.name, error.sticky = record["cuda_code"], name, record["sticky"]
    if site and isinstance(error, DeviceFault):
        error.site = build(FaultSite, site)
    return error
