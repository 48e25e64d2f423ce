"""Python values as a kernel's parameters. A value that the kernel could misread is refused."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ._array import DeviceArray
from ._errors import ArgumentError
from ._records import KernelInfo, Param
from ._signature import CType

if TYPE_CHECKING:
    from ._device import Device

Value: TypeAlias = int | float | np.generic | np.ndarray[Any, Any] | bytes | ctypes.Structure | None
Argument: TypeAlias = DeviceArray | Value
_Encode: TypeAlias = Callable[[Any], bytes]

_INTEGERS = (int, np.integer, np.bool_)
_REALS = (float, np.floating, *_INTEGERS)


class _Misfit(Exception):
    """Says what a parameter takes."""


def fits(param: Param, declared: CType) -> bool:
    """Whether the PTX of a parameter of this C++ type could be `param`."""
    if declared.pointer:
        return param.size == 8 and param.kind in ("integer", None)
    if declared.number is None:
        return True
    kind = "float" if declared.number.kind == "f" else "integer"
    # A half is a struct.
    return param.size == declared.number.itemsize and (param.kind in (kind, None) or declared.number == np.float16)


def _pointer(device: Device, target: np.dtype[Any] | None) -> _Encode:
    def encode(value: object) -> bytes:
        if isinstance(value, DeviceArray):
            # Structs and complex numbers are often passed as arrays of their parts.
            if target is not None and value._dtype != target and value._dtype.kind in "biuf":
                raise _Misfit(f"an array of {target}")
            return value._address_on(device).to_bytes(8, "little")
        if value is None:
            return bytes(8)
        if isinstance(value, np.uint64):
            return value.tobytes()
        raise _Misfit("a device array, from device.upload or device.zeros")

    return encode


def _integer(size: int, number: np.dtype[Any] | None) -> _Encode:
    """With no `number`, the sign is unknown, and so the ranges of both are accepted."""
    kind, span = number.kind if number is not None else None, 1 << 8 * size
    least = 0 if kind in ("u", "b") else -span // 2
    most = 1 if kind == "b" else span // 2 - 1 if kind == "i" else span - 1

    def encode(value: object) -> bytes:
        if not isinstance(value, _INTEGERS) or not least <= (whole := int(value)) <= most:
            raise _Misfit(f"an integer from {least} to {most}")
        return whole.to_bytes(size, "little", signed=whole < 0)

    return encode


def _real(size: int) -> _Encode:
    pack = struct.Struct({2: "<e", 4: "<f", 8: "<d"}[size]).pack

    def encode(value: object) -> bytes:
        if not isinstance(value, _REALS):
            raise _Misfit("a real number")
        try:
            return pack(float(value))
        except OverflowError:
            raise _Misfit(f"a number in the range of float{8 * size}") from None

    return encode


def struct_bytes(value: object) -> bytes | None:
    """The bytes of a value that can stand for a struct."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tobytes() if value.dtype.isnative and not value.dtype.hasobject else None
    return bytes(value) if isinstance(value, bytes | ctypes.Structure) else None


def _aggregate(size: int) -> _Encode:
    def encode(value: object) -> bytes:
        if (data := struct_bytes(value)) is None or len(data) != size:
            raise _Misfit(f"a struct of {size} bytes: a NumPy value, a ctypes.Structure or bytes")
        return data

    return encode


def _bits(size: int) -> _Encode:
    def encode(value: object) -> bytes:
        if not isinstance(value, np.generic) or value.nbytes != size:
            raise _Misfit(f"a NumPy scalar of {size} bytes, since the PTX does not say whether it is an integer")
        return value.tobytes()

    return encode


def _encoder(device: Device, param: Param, declared: CType | None) -> _Encode:
    if declared and declared.pointer:
        return _pointer(device, declared.number)
    if declared and declared.number is not None:
        return _real(param.size) if declared.number.kind == "f" else _integer(param.size, declared.number)
    if param.kind == "aggregate":
        return _aggregate(param.size)
    if param.kind == "float":
        return _real(param.size)
    number = _integer(param.size, None) if param.kind == "integer" else _bits(param.size)
    if param.size != 8:
        return number
    pointer = _pointer(device, None)
    return lambda value: (
        pointer(value) if value is None or isinstance(value, DeviceArray | np.ndarray) else number(value)
    )


def _describe(value: object) -> str:
    if isinstance(value, DeviceArray):
        return f"an array of {value.dtype}"
    if isinstance(value, np.ndarray):
        return f"a NumPy array of {value.nbytes} bytes, which is on the host"
    return repr(value) if isinstance(value, _REALS) or value is None else f"a {type(value).__name__}"


class Packer:
    """Lays out one kernel's arguments."""

    def __init__(self, device: Device, name: str, info: KernelInfo, types: Sequence[CType] | None) -> None:
        self._name = name
        self._types = types
        self._encoders = [_encoder(device, param, types[i] if types else None) for i, param in enumerate(info.params)]
        ends = [0, *(param.offset + param.size for param in info.params)]
        fields = (f"{param.offset - end}x{param.size}s" for param, end in zip(info.params, ends, strict=False))
        self._pack = struct.Struct("<" + "".join(fields)).pack

    def pack(self, arguments: Sequence[Argument]) -> bytes:
        if len(arguments) != len(self._encoders):
            raise ArgumentError(f"{self._name} takes {len(self._encoders)} arguments, not {len(arguments)}")
        parts: list[bytes] = []
        try:
            for index, encode in enumerate(self._encoders):
                parts.append(encode(arguments[index]))
        except _Misfit as wanted:
            which = f"argument {index}" + (f" ({self._types[index].text})" if self._types else "")
            raise ArgumentError(
                f"{which} of {self._name} must be {wanted}, not {_describe(arguments[index])}"
            ) from None
        return self._pack(*parts)
