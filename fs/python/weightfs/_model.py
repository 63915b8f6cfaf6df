"""Models and their tensors."""

import ctypes
import errno
import functools
import io
import json
import math
import operator
import os
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _library as library
from ._file import File
from ._options import StrPath, absolute, options_of

# The operand, the options, and a token that tells one opening from another.
Operands = tuple[str, tuple[str, ...], bytes]

_FLOAT32 = np.dtype(np.float32)
_first_byte: Any = ctypes.c_char.from_buffer


def open(operand: StrPath, **options: Any) -> "Model":
    """Opens a model's file, folder or URL, and reads only its headers.

    The keywords are the program's options, such as lora="./adapter", names="hf" or stored=True.
    One that may be repeated takes a list, and one of the form KEY=VALUE also takes a dict.
    """
    handle = _open_handle((os.fsdecode(operand), options_of(options), b""))
    return Model((absolute(operand), options_of(options, absolute), os.urandom(8)), handle)


def _open_handle(operands: Operands) -> library.Handle:
    library.listen_for_signals()
    pointer = library.open_model(library.string(operands[0]), library.strings(operands[1]))
    return library.Handle(pointer, library.close_model)


# A worker that gets a thousand tensors of one model opens it once.
_shared_handle = functools.lru_cache(maxsize=4)(_open_handle)


def _reopen_model(operands: Operands) -> "Model":
    return Model(operands, _shared_handle(operands))


def _reopen_tensor(model: "Model", path: str) -> "Tensor":
    handle = model._borrow()
    return Tensor(model, library.tensor_find(handle.pointer, path.encode()) or library.fail())


class Model:
    """An open model. Threads and forked children may share it, and it pickles as its operands."""

    __module__ = "weightfs"

    def __init__(self, operands: Operands, handle: library.Handle) -> None:
        self._operands = operands
        self._handle: library.Handle | None = handle
        self._pointers: dict[str, int] | None = None

    def _borrow(self) -> library.Handle:
        handle = self._handle
        if handle is None:
            raise library.Error(errno.EBADF, "the model is closed")
        return handle

    def close(self) -> None:
        """Reads in progress finish first. Arrays and open files stay usable."""
        self._handle = None

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen_model, (self._operands,)

    def __repr__(self) -> str:
        if self._handle is None:
            return "<weightfs.Model, closed>"
        summary = dict(line.split(": ", 1) for line in self._lines("summary.txt"))
        words = [summary[name] for name in ("format", "architecture") if summary[name] != "-"]
        words += [f"{int(summary[name]):,} {name}" for name in ("tensors", "parameters", "keys")]
        words += [f"{len(self.warnings)} warnings"] * bool(self.warnings)
        return f"<weightfs.Model: {', '.join(words)}>"

    def _lines(self, path: str) -> list[str]:
        with self.open(path) as file:
            return file.read().decode().split("\n")[:-1]

    def open(self, path: StrPath) -> BinaryIO:
        """A file of the tree, such as "views/stats.tsv", for reading and seeking."""
        return io.BufferedReader(File(self._borrow(), library.string(path)))

    def listdir(self, path: StrPath = "") -> list[str]:
        handle = self._borrow()
        names = library.take_text(library.list_folder(handle.pointer, library.string(path)))
        return names.split("\n")[:-1]

    @property
    def warnings(self) -> list[str]:
        return self._lines("warnings.txt")

    @functools.cached_property
    def metadata(self) -> Mapping[str, Any]:
        """The keys, each with a value of its own type."""
        with self.open("metadata.json") as file:
            values = json.load(file)
        # JSON has no NaN, and writes some floats like integers.
        for name, row in zip(values, self._lines("metadata.tsv")[1:], strict=True):
            kind = row.split("\t")[1]
            if kind in ("f32", "f64"):
                values[name] = float(values[name])
            elif kind in ("array[f32]", "array[f64]"):
                values[name] = list(map(float, values[name]))
        return MappingProxyType(values)

    @property
    def tensors(self) -> Mapping[str, "Tensor"]:
        """The tensors by their stored names, in the tree's order."""
        return _Tensors(self)


def _stored_name(pointer: int) -> str:
    size = ctypes.c_size_t()
    start = library.tensor_stored_name(pointer, size)
    return ctypes.string_at(start, size.value).decode(errors="surrogateescape")


class _Tensors(Mapping[str, "Tensor"]):
    def __init__(self, model: Model) -> None:
        handle = model._borrow()
        if model._pointers is None:
            count = library.tensor_count(handle.pointer)
            pointers = (library.tensor_at(handle.pointer, index) for index in range(count))
            model._pointers = {_stored_name(pointer): pointer for pointer in pointers}
        self._model, self._pointers = model, model._pointers

    def __getitem__(self, name: str) -> "Tensor":
        """It also takes the escaped name that the tree's tables show."""
        handle = self._model._borrow()
        pointer = self._pointers.get(name)
        if not pointer and isinstance(name, str) and name.isprintable():
            pointer = library.tensor_find(handle.pointer, name.encode())
        if not pointer:
            raise KeyError(name)
        return Tensor(self._model, pointer)

    def __iter__(self) -> Iterator[str]:
        return iter(self._pointers)

    def __len__(self) -> int:
        return len(self._pointers)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Tensors, (self._model,)

    def __repr__(self) -> str:
        names = list(self)
        shown = [f"  {self[name]!r}" for name in names[:20]] + ["  ..."] * (len(names) > 20)
        return "\n".join([f"{len(names):,} tensors", *shown])


class Tensor:
    """`np.asarray(tensor)` reads it as float32, and an index reads only the rows that it names."""

    __module__ = "weightfs"

    def __init__(self, model: Model, pointer: int) -> None:
        _keep_open = model._borrow()
        rank = ctypes.c_size_t()
        extents = library.tensor_shape(pointer, rank)
        self._model, self._pointer = model, pointer
        self._path: str = library.tensor_name(pointer).decode()
        self.name: str = _stored_name(pointer)
        self.shape: tuple[int, ...] = tuple(extents[: rank.value])
        self.dtype: str = library.tensor_dtype(pointer).decode()
        self.nbytes: int = library.tensor_raw_bytes(pointer)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor of rank 0 has no length")
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<weightfs.Tensor {self._path}: {self.dtype} {list(self.shape)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen_tensor, (self._model, self._path)

    def raw(self) -> bytes:
        """The stored bytes."""
        handle = self._model._borrow()
        data = bytes(self.nbytes)  # No one else has seen it yet.
        if library.read_raw(handle.pointer, self._pointer, 0, len(data), data):
            library.fail()
        return data

    def _fill(self, row: int, out: NDArray[np.float32], row_size: int) -> NDArray[np.float32]:
        handle = self._model._borrow()
        size = out.size
        start = ctypes.byref(_first_byte(out)) if size else None
        if library.read_f32(handle.pointer, self._pointer, row * row_size, size, start):
            library.fail()
        return out

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        values = self._fill(0, np.empty(self.shape, _FLOAT32), 0)
        return values if dtype is None else values.astype(dtype, copy=False)

    def __getitem__(self, index: Any) -> Any:
        """Indexes as numpy does."""
        shape = self.shape
        if type(index) is int and len(shape) > 1 and 0 <= index < shape[0]:
            out = np.empty(shape[1:], _FLOAT32)
            return self._fill(index, out, out.size)
        first, *rest = index if isinstance(index, tuple) and index else (index,)
        if not shape or isinstance(first, bool):
            return np.asarray(self)[index]
        if isinstance(first, slice):
            return self._rows(range(shape[0])[first])[(slice(None), *rest)]
        wanted = np.asarray(first)
        if wanted.dtype == bool and wanted.shape == shape[:1]:
            wanted = np.flatnonzero(wanted)
        if wanted.dtype.kind not in "iu":
            return np.asarray(self)[index]
        if wanted.size and not -shape[0] <= int(wanted.min()) <= int(wanted.max()) < shape[0]:
            raise IndexError(f"index {first} is out of bounds for axis 0 with size {shape[0]}")
        rows, places = np.unique(wanted.astype(np.int64) % max(shape[0], 1), return_inverse=True)
        return self._rows(rows)[(places.reshape(wanted.shape) if wanted.ndim else 0, *rest)]

    def _rows(self, rows: range | NDArray[Any]) -> NDArray[np.float32]:
        out = np.empty((len(rows), *self.shape[1:]), _FLOAT32)
        row_size = math.prod(self.shape[1:])
        if isinstance(rows, range) and rows.step == 1:
            return self._fill(rows.start, out, row_size)
        for place, row in enumerate(rows):
            self._fill(operator.index(row), out[place : place + 1], row_size)
        return out
