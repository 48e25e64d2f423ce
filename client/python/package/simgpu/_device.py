"""One simulated GPU."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _native
from ._array import DeviceArray, Shape, converted, layout
from ._module import Image, Module, read_image
from ._nvrtc import Source, compile_named
from ._records import MemoryInfo, Properties, build
from ._stream import Event, Stream

if TYPE_CHECKING:
    from ._session import Session

Limit: TypeAlias = Literal["stack", "printf", "heap"]


class Device:
    """One of a session's devices."""

    def __init__(self, session: Session, index: int, handle: _native.Device, properties: Properties) -> None:
        self.session = session
        self.index = index
        self.properties = properties
        self._handle = handle
        self._default_stream = handle.default_stream()

    def zeros(self, shape: Shape, dtype: DTypeLike) -> DeviceArray:
        """Allocates an array. Device memory always starts as zeros."""
        shape, dtype = layout(shape, dtype)
        return DeviceArray(self, self._handle.alloc(min(math.prod(shape) * dtype.itemsize, 2**63)), shape, dtype)

    def upload(self, values: ArrayLike, dtype: DTypeLike | None = None, *, stream: Stream | None = None) -> DeviceArray:
        """Allocates an array of the shape of `values`, and of their dtype unless one is given, and copies them."""
        values = np.asarray(values) if dtype is None else converted(values, np.dtype(dtype))
        array = self.zeros(values.shape, values.dtype)
        array.set(values, stream=stream)
        return array

    def load(self, image: Image, *more: Image) -> Module:
        """Loads PTX (a str), a fat binary (bytes) or a file of either (a Path). Several are linked into one module."""
        return Module(self, self._handle.load([read_image(each) for each in (image, *more)]), {})

    def compile(self, source: Source, *, options: Sequence[str] = (), names: Iterable[str] = ()) -> Module:
        """Compiles CUDA C++ (a str, or a file's Path) with NVRTC, and loads it. See `simgpu.compile_cuda`."""
        ptx, mangled = compile_named(source, options, names)
        return Module(self, self._handle.load([ptx.encode()]), mangled)

    @property
    def default_stream(self) -> Stream:
        """CUDA's legacy default stream, which takes the work that names no other."""
        return Stream(self, self._default_stream)

    def create_stream(self, *, non_blocking: bool = False, priority: int = 0) -> Stream:
        """A `non_blocking` stream neither waits for the default stream nor holds it up. Priority -1 runs before 0."""
        return Stream(self, self._handle.create_stream(non_blocking, priority))

    def create_event(self, *, timed: bool = True) -> Event:
        """An event for `Stream.record`."""
        return Event(self, self._handle.create_event(timed))

    def synchronize(self) -> None:
        """Waits for the work on all the device's streams."""
        self._handle.synchronize()

    def reset(self) -> None:
        """Stops the device's work and clears a fault. Its arrays, modules, streams and events become invalid."""
        self._handle.reset()

    def memory_info(self) -> MemoryInfo:
        """The card's free and total memory."""
        return build(MemoryInfo, self._handle.memory_info())

    def limit(self, name: Limit) -> int:
        """The bytes of each thread's stack, of the printf buffer or of the heap."""
        return self._handle.limit(name)

    def set_limit(self, name: Limit, nbytes: int) -> None:
        """Changes a limit for later launches."""
        self._handle.set_limit(name, nbytes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and (self.session, self.index) == (other.session, other.index)

    def __hash__(self) -> int:
        return hash((self.session, self.index))

    def __repr__(self) -> str:
        return f"<simgpu.Device {self.index}: {self.properties.name}>"
