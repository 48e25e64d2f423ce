"""Device memory with a shape and a dtype."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _native
from ._errors import InvalidValueError

if TYPE_CHECKING:
    from ._device import Device
    from ._stream import Stream

Shape: TypeAlias = SupportsIndex | Iterable[SupportsIndex]


def sizes_of(shape: Shape) -> tuple[int, ...]:
    return tuple(map(operator.index, shape)) if isinstance(shape, Iterable) else (operator.index(shape),)


def layout(shape: Shape, dtype: DTypeLike) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """The shape and dtype that an array has on a device, where every number is little-endian."""
    sizes, dtype = sizes_of(shape), np.dtype(dtype)
    if dtype.hasobject:
        raise InvalidValueError(f"values of dtype {dtype} point into this process, so a device cannot hold them")
    if min(sizes, default=0) < 0:
        raise InvalidValueError(f"the shape {sizes} has a negative size")
    return sizes + dtype.shape, dtype.base if dtype.base.isnative else dtype.base.newbyteorder("=")


def raw(values: NDArray[Any]) -> NDArray[np.uint8]:
    """The bytes of `values` in C order. They are copied only if they do not lie that way."""
    return values.ravel().view(np.uint8)


def converted(values: ArrayLike, dtype: np.dtype[Any]) -> NDArray[Any]:
    """`values` as `dtype`, unless that would drop fractions, wrap integers or cut strings."""
    if dtype.names and not isinstance(values, np.ndarray | np.generic):
        return np.asarray(values, dtype)
    values = np.asarray(values)
    if values.dtype == dtype or not values.size:
        return np.asarray(values, dtype)
    if values.dtype.kind in "iu" and dtype.kind in "iu":
        limits = np.iinfo(dtype)
        if not limits.min <= int(values.min()) <= int(values.max()) <= limits.max:
            raise InvalidValueError(f"values from {values.min()} to {values.max()} do not fit in {dtype}")
    elif not np.can_cast(values.dtype, dtype, "safe" if dtype.kind in "SU" else "same_kind"):
        raise InvalidValueError(f"{values.dtype} values would lose their meaning as {dtype}: convert them with astype")
    return values.astype(dtype, order="C")


class DeviceArray:
    """An array in a device's memory, in C order with no gaps. A kernel takes it as a pointer to its first value.

    The memory is freed, after the work queued so far, by `free`, at the end of a `with` block, or when the array and
    its views have been collected. A copy that names no stream waits until it is done; one that does is only queued.
    """

    __slots__ = ("_dtype", "_memory", "_offset", "_shape", "device")

    def __init__(
        self, device: Device, memory: _native.Memory, shape: tuple[int, ...], dtype: np.dtype[Any], offset: int = 0
    ) -> None:
        self.device = device
        self._memory = memory
        self._shape = shape
        self._dtype = dtype
        self._offset = offset

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    @property
    def nbytes(self) -> int:
        return self.size * self._dtype.itemsize

    @property
    def address(self) -> int:
        """The device address of the first value, for a pointer inside a struct."""
        return self._address_on(self.device)

    def _address_on(self, device: Device) -> int:
        return self._memory.address(device._handle) + self._offset

    def _queue(self, stream: Stream | None) -> tuple[_native.Stream, int]:
        if stream is None:
            return self.device._default_stream, self._address_on(self.device)
        return stream._handle, self._address_on(stream.device)

    def numpy(self, *, out: NDArray[Any] | None = None, stream: Stream | None = None) -> NDArray[Any]:
        """Waits for the stream's earlier work, and copies the values to a new NumPy array or to `out`."""
        if out is None:
            out = np.empty(self._shape, self._dtype)
        elif (out.shape, out.dtype) != (self._shape, self._dtype) or not out.flags.writeable:
            raise InvalidValueError(f"`out` must be a writable array of shape {self._shape} and dtype {self._dtype}")
        if out.flags.c_contiguous:
            queue, address = self._queue(stream)
            queue.read(address, raw(np.asarray(out)))
        else:
            out[...] = self.numpy(stream=stream)
        return out

    def set(self, values: ArrayLike | DeviceArray, *, stream: Stream | None = None) -> None:
        """Replaces the values with those of an array of this shape, on the host or on any of the session's devices.

        A host array has been read by the time this returns, even with a stream.
        """
        queue, address = self._queue(stream)
        source = values if isinstance(values, DeviceArray) else converted(values, self._dtype)
        if (source.shape, source.dtype) != (self._shape, self._dtype):
            raise InvalidValueError(f"cannot copy {source.dtype}{list(source.shape)} to {self._describe()}")
        if isinstance(source, DeviceArray):
            if stream is None and source.device != self.device:
                source.device._default_stream.synchronize()
            queue.copy(address, source._address_on(self.device), self.nbytes)
        else:
            queue.write(address, raw(source))
        if stream is None:
            queue.synchronize()

    def fill(self, value: ArrayLike, *, stream: Stream | None = None) -> None:
        """Sets every value to `value`."""
        queue, address = self._queue(stream)
        one, nbytes = converted(value, self._dtype), self.nbytes
        if one.ndim:
            raise InvalidValueError("fill takes one value: copy an array with set")
        pattern = one.tobytes()
        unit = pattern[: math.gcd(len(pattern), address, 4)]
        if pattern == unit * (len(pattern) // len(unit)):
            queue.fill(address, nbytes, unit)
        elif nbytes:
            # CUDA fills with at most four bytes. A longer pattern is doubled until it covers the array.
            queue.write(address, raw(one))
            done = len(pattern)
            while done < nbytes:
                queue.copy(address + done, address, min(done, nbytes - done))
                done *= 2
        if stream is None:
            queue.synchronize()

    def copy(self, *, stream: Stream | None = None) -> DeviceArray:
        """A new array on the same device, with the same values."""
        twin = self.device.zeros(self._shape, self._dtype)
        twin.set(self, stream=stream)
        return twin

    def reshape(self, shape: Shape, *more: SupportsIndex) -> DeviceArray:
        """The same memory with another shape, in which one size may be -1."""
        # NumPy works out the shape, on an array that takes no memory.
        sizes = np.broadcast_to(False, self._shape).reshape(sizes_of(shape) + sizes_of(more)).shape
        return DeviceArray(self.device, self._memory, sizes, self._dtype, self._offset)

    def view(self, dtype: DTypeLike) -> DeviceArray:
        """The same memory with another dtype. If that is of another size, the last dimension changes."""
        inner, dtype = layout((), dtype)
        shape, itemsize = self._shape, math.prod(inner) * dtype.itemsize
        if itemsize != self._dtype.itemsize:
            if not shape or not itemsize or shape[-1] * self._dtype.itemsize % itemsize:
                raise InvalidValueError(f"a row of {self._describe()} is no whole number of {dtype} values")
            shape = (*shape[:-1], shape[-1] * self._dtype.itemsize // itemsize)
        return DeviceArray(self.device, self._memory, shape + inner, dtype, self._offset)

    def __getitem__(self, index: SupportsIndex | slice) -> DeviceArray:
        """A view of one row, or of a run of them."""
        if not isinstance(index, slice | int | np.integer):
            raise InvalidValueError("a device array takes one index or slice: for more, copy it with numpy()")
        rows: int | range = range(len(self))[index]
        shape = self._shape[1:]
        row_bytes = math.prod(shape) * self._dtype.itemsize
        if isinstance(rows, range):
            if rows.step != 1:
                raise InvalidValueError("a device array has no gaps, so a slice of it cannot have a step")
            shape = (len(rows), *shape)
            rows = rows.start
        return DeviceArray(self.device, self._memory, shape, self._dtype, self._offset + rows * row_bytes)

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("an array of no dimensions has no length")
        return self._shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise InvalidValueError("NumPy can see a device array only by copying it")
        return np.asarray(self.numpy(), dtype)

    def free(self) -> None:
        """Frees the memory, which all its views share."""
        self._memory.free()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.free()

    def _describe(self) -> str:
        return f"{self._dtype}{list(self._shape)}"

    def __repr__(self) -> str:
        return f"<simgpu.DeviceArray {self._describe()} on device {self.device.index}>"
