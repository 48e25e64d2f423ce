"""CUDA C++ to PTX, through the NVRTC of NVIDIA's packages on PyPI."""

import ctypes
import functools
import os
import sys
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeAlias

from ._errors import CompileError, InvalidValueError, NotSupportedError

Source: TypeAlias = str | os.PathLike[str]

_LIBRARY = "lib/libnvrtc.so.13"


class CompileWarning(UserWarning):
    """What the compiler said of source that did compile."""


@functools.cache
def _toolkit() -> tuple[ctypes.CDLL, list[str]]:
    """The library, and the options that find the headers. Each package may lie in another folder of sys.path."""
    roots = [root for folder in sys.path if (root := Path(folder, "nvidia/cu13")).is_dir()]
    for root in roots:
        if (root / _LIBRARY).is_file():
            library = ctypes.CDLL(str(root / _LIBRARY))
            library.nvrtcGetErrorString.restype = ctypes.c_char_p
            return library, [f"-I{root / folder}" for root in roots for folder in ("include", "include/cccl")]
    raise NotSupportedError(
        "compiling CUDA source needs NVRTC: in simgpu's checkout, pip install './client/python[nvrtc]'"
    )


def as_code(text: str) -> str:
    if text.endswith((".cu", ".ptx", ".fatbin", ".cubin")) and "\n" not in text:
        raise InvalidValueError(f"a str is the code itself: to read a file, pass pathlib.Path({text!r})")
    return text


def compile_cuda(source: Source, *, options: Sequence[str] = (), names: Iterable[str] = ()) -> str:
    """Compiles CUDA C++ to PTX, with the line information that lets a fault name its line.

    Args:
        source: The code as a str, or the Path of a file. It holds device code only.
        options: NVRTC's options, such as "-DTILE=16", "-Iinclude" or "--use_fast_math".
        names: The instances of templates to compile, such as "scale<float>".

    Raises:
        CompileError: With the compiler's log.
    """
    return compile_named(source, options, names)[0]


def compile_named(source: Source, options: Sequence[str], names: Iterable[str]) -> tuple[str, dict[str, str]]:
    """The PTX, and what each of `names` is called in it."""
    if isinstance(options, str) or isinstance(names, str):
        raise InvalidValueError("options and names are lists of strings")
    nvrtc, includes = _toolkit()
    if isinstance(source, os.PathLike):
        name, text = os.fspath(source), Path(source).read_text("utf-8-sig", "surrogateescape")
        includes = [f"-I{Path(source).parent}", *includes]
    else:
        name, text = "<string>", as_code(source)
    if "\0" in text:
        raise CompileError(f"{name} holds a zero byte: save it as UTF-8")
    flags = [os.fsencode(flag) for flag in ("-lineinfo", *options, *includes)]
    program = ctypes.c_void_p()

    def call(function: str, *arguments: object) -> None:
        if status := getattr(nvrtc, f"nvrtc{function}")(*arguments):
            raise CompileError(f"nvrtc{function} failed: {nvrtc.nvrtcGetErrorString(status).decode()}")

    def fetch(what: str) -> str:
        size = ctypes.c_size_t()
        call(f"Get{what}Size", program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        call(f"Get{what}", program, buffer)
        return buffer.value.decode(errors="replace")

    call(
        "CreateProgram", ctypes.byref(program), text.encode(errors="surrogateescape"), os.fsencode(name), 0, None, None
    )
    try:
        lowered = {expression: ctypes.c_char_p() for expression in names}
        for expression in lowered:
            call("AddNameExpression", program, expression.encode())
        status = nvrtc.nvrtcCompileProgram(program, len(flags), (ctypes.c_char_p * len(flags))(*flags))
        log = fetch("ProgramLog").strip()
        if status:
            raise CompileError(log or nvrtc.nvrtcGetErrorString(status).decode())
        if log:
            warnings.warn(log, CompileWarning, stacklevel=3)
        for expression, result in lowered.items():
            call("GetLoweredName", program, expression.encode(), ctypes.byref(result))
        return fetch("PTX"), {expression: (result.value or b"").decode() for expression, result in lowered.items()}
    finally:
        call("DestroyProgram", ctypes.byref(program))
