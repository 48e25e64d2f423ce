"""What a daemon tells of itself. The fields are those of the protocol's messages."""

import dataclasses
import functools
import types
import typing
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypeVar, cast

T = TypeVar("T")
Size: TypeAlias = tuple[int, int, int]
InjectedFault: TypeAlias = Literal["device_lost", "ecc", "out_of_memory"]

_hints = functools.cache(typing.get_type_hints)


def build(kind: type[T], record: dict[str, Any]) -> T:
    """Makes a dataclass from the fields of a message that it names."""
    return cast(T, _convert(kind, record))


def _convert(hint: Any, value: Any) -> Any:
    if isinstance(value, dict):
        kind = typing.get_args(hint)[0] if isinstance(hint, types.UnionType) else hint
        hints = _hints(kind)
        return kind(**{f.name: _convert(hints[f.name], value[f.name]) for f in dataclasses.fields(kind)})
    if isinstance(value, tuple) and value and isinstance(value[0], dict):
        return tuple(_convert(typing.get_args(hint)[0], item) for item in value)
    return value


@dataclass(frozen=True)
class FaultSite:
    """The thread that faulted. `file` and `line` are empty and zero unless the code has line information."""

    kernel: str
    block: Size
    thread: Size
    file: str
    line: int
    ptx_line: int


@dataclass(frozen=True)
class FindingSite:
    """One thread at one instruction. `file` and `line` are empty and zero unless the code has line information."""

    action: str
    block: Size
    thread: Size
    file: str
    line: int
    ptx_line: int


@dataclass(frozen=True)
class Finding:
    """A bug that the checker has found or, if it is a `note`, a hazard. Its `kind` is a word such as "race"."""

    kind: str | None
    note: bool
    message: str
    advice: str
    kernel: str
    sites: tuple[FindingSite, ...]
    address: int | None


@dataclass(frozen=True)
class Properties:
    """A card's name and limits."""

    name: str
    card: str
    pool_index: int
    uuid: bytes
    compute_major: int
    compute_minor: int
    multiprocessors: int
    cores_per_multiprocessor: int
    clock_khz: int
    warp_size: int
    total_memory_bytes: int
    memory_clock_khz: int
    memory_bus_bits: int
    l2_cache_bytes: int
    ecc: bool
    constant_memory_bytes: int
    max_local_bytes_per_thread: int
    max_param_bytes: int
    max_threads_per_block: int
    max_block: Size
    max_grid: Size
    max_blocks_per_multiprocessor: int
    max_warps_per_multiprocessor: int
    registers_per_multiprocessor: int
    registers_per_block: int
    max_registers_per_thread: int
    shared_bytes_per_multiprocessor: int
    shared_bytes_per_block: int


@dataclass(frozen=True)
class MemoryInfo:
    """A card's memory. What is free is what no session holds."""

    free_bytes: int
    total_bytes: int


@dataclass(frozen=True)
class Param:
    """A kernel's parameter, as the PTX declares it. A pointer is an integer, and bare bits have no kind."""

    offset: int
    size: int
    kind: Literal["integer", "float", "aggregate"] | None


@dataclass(frozen=True)
class KernelInfo:
    """A kernel's mangled name, its parameters and the resources that it uses."""

    name: str
    params: tuple[Param, ...]
    param_bytes: int
    static_shared_bytes: int
    local_bytes: int
    registers: int
    max_threads_per_block: int
    required_block: Size | None


@dataclass(frozen=True)
class NodeStatus:
    """The daemon itself, with its totals over all tenants."""

    name: str
    version: str
    uptime_seconds: float
    workers: int
    host_used_bytes: int
    host_budget_bytes: int
    draining: bool
    sessions: int
    waiting: int


@dataclass(frozen=True)
class DeviceStatus:
    """One of the daemon's devices."""

    properties: Properties
    pool: str
    exclusive: bool
    used_bytes: int
    sessions: int
    utilization: float
    draining: bool
    fault: InjectedFault | None


@dataclass(frozen=True)
class SessionStatus:
    """A session, with each device's `pool_index` and the memory that it holds there."""

    number: int
    tenant: str
    label: str
    pool: str
    devices: tuple[int, ...]
    used_bytes: tuple[int, ...]
    age_seconds: float
    cpu_seconds: float
    utilization: float


@dataclass(frozen=True)
class Waiter:
    """A request for a session that waits for exclusive devices."""

    place: int
    tenant: str
    label: str
    pool: str
    devices: int
    waited_seconds: float


@dataclass(frozen=True)
class Quota:
    """What a tenant has used of something. With no unit it is a count."""

    name: str
    used: float
    limit: float | None
    unit: Literal["bytes", "seconds"] | None


@dataclass(frozen=True)
class TenantStatus:
    """A tenant's share and quotas."""

    name: str
    weight: int
    cpu_seconds: float
    quotas: tuple[Quota, ...]


@dataclass(frozen=True)
class Status:
    """What `simgpu smi` shows. Only an admin is told of other tenants."""

    node: NodeStatus
    tenant: str
    admin: bool
    devices: tuple[DeviceStatus, ...]
    sessions: tuple[SessionStatus, ...]
    queue: tuple[Waiter, ...]
    tenants: tuple[TenantStatus, ...]
