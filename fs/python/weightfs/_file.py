"""A file of a model's tree, as a Python file."""

import ctypes
import errno
import io
import os
from typing import Any

from . import _library as library


class File(io.RawIOBase):
    """It keeps its model's data readable until it is closed itself."""

    mode = "rb"

    def __init__(self, model: library.Handle, path: bytes) -> None:
        pointer = library.file_open(model.pointer, path)
        self._handle: library.Handle | None = library.Handle(pointer, library.file_close, model)
        self._size: int = library.file_size(pointer)
        self._position = 0
        self._path = os.fsdecode(path)

    def __repr__(self) -> str:
        return f"<weightfs file {self._path!r}>"

    def close(self) -> None:
        self._handle = None
        super().close()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if not 0 <= position < 1 << 63:
            raise library.Error(errno.EINVAL, f"{self._path}: there is no position {position}")
        self._position = position
        return position

    def _read(self, size: int, out: Any) -> int:
        handle = self._handle
        if handle is None:
            raise ValueError("I/O operation on closed file")
        count: int = library.file_read(handle.pointer, self._position, size, out)
        if count < 0:
            library.fail()
        self._position += count
        return count

    def readinto(self, buffer: Any) -> int:
        size = memoryview(buffer).nbytes
        return self._read(size, ctypes.byref(ctypes.c_char.from_buffer(buffer))) if size else 0

    def readall(self) -> bytes:
        data = bytes(max(self._size - self._position, 0))  # No one else has seen it yet.
        self._read(len(data), data)
        return data
