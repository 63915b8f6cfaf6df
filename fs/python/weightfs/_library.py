"""The calls of weightfs.h. ctypes releases the GIL for each."""

import ctypes
import errno
import os
import threading
from collections.abc import Iterator
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any, NoReturn


class Error(OSError):
    """A failure of weightfs, with the sentence that the program would print."""

    __module__ = "weightfs"

    def __str__(self) -> str:
        return self.strerror or super().__str__()


_library = ctypes.CDLL(str(Path(__file__).with_name("libweightfs.so")), use_errno=True)
_Interrupt = ctypes.CFUNCTYPE(c_int, c_void_p)


def _declare(name: str, result: Any, *arguments: Any) -> Any:
    function = getattr(_library, f"weightfs_{name}")
    function.restype, function.argtypes = result, arguments
    return function


version = _declare("version", c_char_p)
_error = _declare("error", c_char_p)
_set_interrupt = _declare("set_interrupt", None, _Interrupt, c_void_p)
_free = _declare("free", None, c_void_p)
open_model = _declare("open", c_void_p, c_char_p, POINTER(c_char_p))
close_model = _declare("close", None, c_void_p)
tensor_count = _declare("tensor_count", c_size_t, c_void_p)
tensor_at = _declare("tensor_at", c_void_p, c_void_p, c_size_t)
tensor_find = _declare("tensor_find", c_void_p, c_void_p, c_char_p)
tensor_name = _declare("tensor_name", c_char_p, c_void_p)
tensor_stored_name = _declare("tensor_stored_name", c_void_p, c_void_p, POINTER(c_size_t))
tensor_dtype = _declare("tensor_dtype", c_char_p, c_void_p)
tensor_shape = _declare("tensor_shape", POINTER(c_uint64), c_void_p, POINTER(c_size_t))
tensor_raw_bytes = _declare("tensor_raw_bytes", c_uint64, c_void_p)
read_f32 = _declare("read_f32", c_int, c_void_p, c_void_p, c_uint64, c_size_t, c_void_p)
read_raw = _declare("read_raw", c_int, c_void_p, c_void_p, c_uint64, c_size_t, c_void_p)
list_folder = _declare("list", c_void_p, c_void_p, c_char_p)
file_open = _declare("file_open", c_void_p, c_void_p, c_char_p)
file_size = _declare("file_size", c_uint64, c_void_p)
file_read = _declare("file_read", c_int64, c_void_p, c_uint64, c_size_t, c_void_p)
file_close = _declare("file_close", None, c_void_p)
diff = _declare("diff", c_void_p, c_char_p, POINTER(c_char_p), POINTER(c_char_p), ctypes.c_double)

_interruptions: list[BaseException] = []


def _watch_signals() -> Iterator[bool]:
    """Python runs signal handlers when the library calls back. A function could be interrupted
    before it entered its `try`, and the exception would be lost; a generator resumes inside it."""
    interrupted = False
    while True:
        try:
            while True:
                yield interrupted
                yield (interrupted := False)
        except GeneratorExit:
            return
        except BaseException as exception:
            _interruptions.append(exception)
            interrupted = True


_watcher = _watch_signals()
next(_watcher)
_callback = _Interrupt(_watcher.send)  # type: ignore[attr-defined]


def listen_for_signals() -> None:
    """Lets Ctrl-C interrupt this thread's calls, if it is the one that handles signals."""
    if threading.current_thread() is threading.main_thread():
        _set_interrupt(_callback, None)


listen_for_signals()
os.register_at_fork(after_in_child=lambda: _set_interrupt(_callback, None))


def fail() -> NoReturn:
    """Raises the failure of this thread's last call."""
    code = ctypes.get_errno()
    if code == errno.EINTR and _interruptions:
        raise _interruptions.pop()
    raise Error(code, _error().decode(errors="replace"))


def take_text(pointer: int | None) -> str:
    try:
        return ctypes.string_at(pointer or fail()).decode()
    finally:
        _free(pointer)


def string(text: str | bytes | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise ValueError("embedded null byte")
    return encoded


def strings(texts: tuple[str, ...]) -> Any:
    return (c_char_p * (len(texts) + 1))(*map(string, texts))


class Handle:
    """Closes a handle with its last reference, so that no call in progress can lose it."""

    __slots__ = ("_close", "_parent", "pointer")

    def __init__(self, pointer: int | None, close: Any, parent: "Handle | None" = None) -> None:
        self.pointer, self._close, self._parent = pointer, close, parent
        if not pointer:
            fail()

    def __del__(self) -> None:
        self._close(self.pointer)
