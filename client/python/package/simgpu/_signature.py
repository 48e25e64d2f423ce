"""The C++ types of a kernel's parameters, which say more than the PTX does."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

# As the demangler spells them, and as people do.
_SPELLINGS = {
    "?": "bool",
    "i1": "char, signed char, int8_t",
    "u1": "unsigned char, uchar, uint8_t",
    "i2": "short, int16_t",
    "u2": "unsigned short, ushort, uint16_t",
    "i4": "int, int32_t",
    "u4": "unsigned int, unsigned, uint, uint32_t",
    "i8": "long, long long, longlong, int64_t, ptrdiff_t",
    "u8": "unsigned long, unsigned long long, ulong, ulonglong, uint64_t, size_t",
    "f2": "__half, half",
    "f4": "float",
    "f8": "double",
}
_NUMBERS = {name: np.dtype(code) for code, names in _SPELLINGS.items() for name in names.split(", ")}
_QUALIFIERS = re.compile(r"\b(const|volatile|restrict|__restrict|__restrict__)\b")


@dataclass(frozen=True)
class CType:
    """`number` is the dtype of the value or, for a pointer, of what it points at. A struct has none."""

    text: str
    pointer: bool
    number: np.dtype[Any] | None


def parse_type(text: str) -> CType:
    bare = " ".join(_QUALIFIERS.sub("", text).split())
    if not bare.endswith(("*", "&")):
        return CType(text, False, _NUMBERS.get(bare))
    # An array of float4 is one of floats.
    return CType(text, True, _NUMBERS.get(re.sub(r"(?<=[a-z])[1-4]$", "", bare[:-1].strip())))


def parse_signature(signature: str) -> list[CType]:
    """The parameters of `name<T>(float*, int)`. This reads from the end, since a name may hold brackets and commas."""
    found: list[CType] = []
    depth, end = 0, len(signature) - 1
    for at in reversed(range(len(signature))):
        depth += (signature[at] in ")>]}") - (signature[at] in "(<[{")
        if depth == 0 or (depth == 1 and signature[at] == ","):
            if text := signature[at + 1 : end].strip():
                found.insert(0, parse_type(text))
            end = at
        if depth == 0:
            break
    return found
