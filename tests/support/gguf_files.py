"""A GGUF writer that checks nothing, for the odd files that gguf-py will not write.

    write_gguf(path, {"general.name": "x", "n": Value("u8", 7)}, [Tensor.of("w", array)])

Plain Python values become string, bool, u32 (i64 where that is too small) and f32, and a list
takes the type of its first element. Keys may be a list of pairs, so that one can repeat.
"""

import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

# In the order of their ids, with their codes for `struct`.
VALUE_TYPES = {
    "u8": "B", "i8": "b", "u16": "H", "i16": "h", "u32": "I", "i32": "i", "f32": "f",
    "bool": "B", "string": "", "array": "", "u64": "Q", "i64": "q", "f64": "d",
}  # fmt: skip
PLAIN_TYPES = {"f4": 0, "f2": 1, "i1": 24, "i2": 25, "i4": 26, "i8": 27, "f8": 28}

Keys = Mapping[Any, Any] | Iterable[tuple[Any, Any]]


@dataclass
class Value:
    """A value of a stated type. With a list, an array of that type."""

    type: str
    content: Any


@dataclass
class Tensor:
    name: str | bytes
    shape: Sequence[int]  # in numpy order
    type: int
    data: bytes | NDArray[Any]  # bytes are written as they are, arrays in the file's byte order
    offset: int | None = None  # what the entry says, if not where the data really is

    @classmethod
    def of(cls, name: str | bytes, array: NDArray[Any]) -> "Tensor":
        return cls(name, array.shape, PLAIN_TYPES[array.dtype.str[1:]], array)


def typed(value: Any) -> Value:
    if isinstance(value, Value):
        return value
    if isinstance(value, list):
        first = typed(value[0])
        return Value("array" if isinstance(first.content, list) else first.type, value)
    if type(value) is int:
        return Value("u32" if 0 <= value < 1 << 32 else "i64", value)
    return Value({str: "string", bytes: "string", bool: "bool", float: "f32"}[type(value)], value)


@dataclass
class Encoder:
    """The pieces of a header, from which a test can also put a damaged one together."""

    version: int = 3
    order: str = "<"

    def number(self, kind: str, number: float) -> bytes:
        return struct.pack(self.order + VALUE_TYPES[kind], number)

    def length(self, length: int) -> bytes:
        return self.number("u32" if self.version == 1 else "u64", length)

    def tag(self, kind: str) -> bytes:
        return self.number("u32", list(VALUE_TYPES).index(kind))

    def string(self, text: str | bytes) -> bytes:
        encoded = text.encode() if isinstance(text, str) else text
        return self.length(len(encoded)) + encoded

    def content(self, kind: str, content: Any) -> bytes:
        if kind == "array":
            array = typed(content)
            elements = b"".join(self.content(array.type, element) for element in array.content)
            return self.tag(array.type) + self.length(len(array.content)) + elements
        return self.string(content) if kind == "string" else self.number(kind, content)

    def key(self, name: str | bytes, value: Any) -> bytes:
        value = typed(value)
        kind, content = (
            ("array", value) if isinstance(value.content, list) else (value.type, value.content)
        )
        return self.string(name) + self.tag(kind) + self.content(kind, content)

    def entry(self, tensor: Tensor, offset: int) -> bytes:
        extents = b"".join(map(self.length, reversed(tensor.shape)))
        fields = self.number("u32", tensor.type) + self.number("u64", offset)
        return self.string(tensor.name) + self.number("u32", len(tensor.shape)) + extents + fields

    def preamble(self, tensor_count: int, key_count: int) -> bytes:
        counts = self.length(tensor_count) + self.length(key_count)
        return b"GGUF" + self.number("u32", self.version) + counts

    def data(self, tensor: Tensor) -> bytes:
        if isinstance(tensor.data, bytes):
            return tensor.data
        return tensor.data.astype(tensor.data.dtype.newbyteorder(self.order)).tobytes()


def as_pairs(keys: Keys) -> list[tuple[Any, Any]]:
    return list(keys.items() if isinstance(keys, Mapping) else keys)


def gguf_bytes(
    keys: Keys = (),
    tensors: Sequence[Tensor] = (),
    *,
    version: int = 3,
    big_endian: bool = False,
    alignment: int = 32,
) -> bytes:
    """An alignment other than 32 adds its key. A file with no tensors ends before the padding."""
    encoder = Encoder(version, ">" if big_endian else "<")
    pairs = as_pairs(keys) + ([("general.alignment", alignment)] if alignment != 32 else [])
    header = bytearray(encoder.preamble(len(tensors), len(pairs)))
    header += b"".join(encoder.key(name, value) for name, value in pairs)
    data = bytearray()
    for tensor in tensors:
        header += encoder.entry(tensor, len(data) if tensor.offset is None else tensor.offset)
        data += encoder.data(tensor)
        data += bytes(-len(data) % alignment)
    return bytes(header + bytes(-len(header) % alignment if tensors else 0) + data)


def write_gguf(path: Path, keys: Keys = (), tensors: Sequence[Tensor] = (), **layout: Any) -> Path:
    path.write_bytes(gguf_bytes(keys, tensors, **layout))
    return path


def split_keys(index: int, count: int, tensor_count: int) -> list[tuple[str, Value]]:
    return [
        ("split.no", Value("u16", index)),
        ("split.count", Value("u16", count)),
        ("split.tensors.count", Value("i32", tensor_count)),
    ]


def write_split(prefix: Path, keys: Keys, parts: Sequence[Sequence[Tensor]]) -> list[Path]:
    """PREFIX-00001-of-0000N.gguf and the rest, one for each list of tensors."""
    total = sum(map(len, parts))
    return [
        write_gguf(
            Path(f"{prefix}-{index + 1:05}-of-{len(parts):05}.gguf"),
            (as_pairs(keys) if index == 0 else []) + split_keys(index, len(parts), total),
            tensors,
        )
        for index, tensors in enumerate(parts)
    ]


def ramp(name: str | bytes, *shape: int, dtype: str = "f4") -> Tensor:
    """A plain tensor that holds 1, 2, 3 and so on."""
    return Tensor.of(name, np.arange(1, np.prod(shape, dtype=int) + 1).astype(dtype).reshape(shape))
