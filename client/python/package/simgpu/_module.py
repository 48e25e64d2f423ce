"""Loaded code, and launching it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._arguments import Argument, Packer, fits
from ._array import DeviceArray, Shape, sizes_of
from ._errors import ArgumentError, InvalidValueError
from ._nvrtc import as_code
from ._records import KernelInfo, Size, build
from ._signature import parse_signature

if TYPE_CHECKING:
    from ._device import Device
    from ._stream import Stream

Image: TypeAlias = str | bytes | os.PathLike[str]


def read_image(image: Image) -> bytes:
    if isinstance(image, os.PathLike):
        return Path(image).read_bytes()
    return as_code(image).encode() if isinstance(image, str) else image


def dimensions(what: str, shape: Shape) -> Size:
    """The x, y and z of a grid or a block."""
    if type(shape) is int and 0 <= shape < 2**32:
        return shape, 1, 1
    try:
        sizes = sizes_of(shape)
    except TypeError:
        sizes = ()
    if not 1 <= len(sizes) <= 3 or not all(0 <= size < 2**32 for size in sizes):
        raise InvalidValueError(f"a {what} is one, two or three positive 32-bit integers, not {shape!r}")
    x, y, z, *_ = *sizes, 1, 1
    return x, y, z


class Module:
    """Kernels and variables on one device. It is unloaded when it and they have been collected."""

    def __init__(self, device: Device, handle: _native.Module, mangled: dict[str, str]) -> None:
        self.device = device
        self._handle = handle
        self._mangled = mangled

    @property
    def kernels(self) -> list[str]:
        """The kernels' names, as their author wrote them."""
        return self._handle.kernel_names()

    @property
    def variables(self) -> list[str]:
        """The names of the `__device__` and `__constant__` variables."""
        return self._handle.variable_names()

    def kernel(self, name: str, signature: str | None = None) -> Kernel:
        """The kernel with this name: mangled or not, with as much of `space::name<T>(int)` as tells it from the others.

        The name of an `extern "C"` kernel does not hold its parameters' types. To have arguments checked against
        them, give them as `signature`, such as "int, const float*".
        """
        return Kernel(self, self._handle.kernel(self._mangled.get(name, name)), signature)

    def variable(self, name: str, dtype: DTypeLike) -> DeviceArray:
        """A `__device__` or `__constant__` variable, as an array of one dimension."""
        memory = self._handle.variable(self._mangled.get(name, name))
        return DeviceArray(self.device, memory, (memory.nbytes,), np.dtype(np.uint8)).view(dtype)

    def __repr__(self) -> str:
        return f"<simgpu.Module with kernels {self.kernels}>"


class Kernel:
    """A kernel of a module."""

    def __init__(self, module: Module, handle: _native.Kernel, signature: str | None) -> None:
        self.module = module
        self.name = handle.name()
        self.info = build(KernelInfo, handle.info())
        self._handle = handle
        self._signature = handle.signature() if signature is None else f"{self.name}({signature})"
        types = parse_signature(self._signature or "")
        params = self.info.params
        agree = len(types) == len(params) and all(map(fits, params, types))
        if signature is not None and not agree:
            declared = ", ".join(f"{param.kind or 'bits'} of {param.size} bytes" for param in params)
            raise ArgumentError(f"the parameters of {self.name} are not ({signature}), but ({declared})")
        self._packer = Packer(module.device, self.name, self.info, types if agree else None)

    def launch(
        self,
        grid: Shape,
        block: Shape,
        *arguments: Argument,
        shared_bytes: int = 0,
        stream: Stream | None = None,
        cooperative: bool = False,
    ) -> None:
        """Queues `kernel<<<grid, block, shared_bytes, stream>>>(arguments)`, and does not wait for it.

        The blocks of a `cooperative` launch are all resident together, and may call `grid.sync()`.
        """
        queue = self.module.device._default_stream if stream is None else stream._handle
        shape = dimensions("grid", grid), dimensions("block", block)
        queue.launch(self._handle, shape, shared_bytes, cooperative, self._packer.pack(arguments))

    def __repr__(self) -> str:
        return f"<simgpu.Kernel {self._signature or self.name}>"
