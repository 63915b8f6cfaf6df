"""PyTorch checkpoints without torch, for the odd and the large ones. Nothing is checked.

    write_zip(path, {"w": tensor_of(array), "step": 3})

Python's own pickler writes the opcodes. `Global`, `Call` and `Storage` model torch's objects.
"""

import io
import pickle
import struct
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAGIC = 0x1950A86A20F9469CFC6C
CLASSES = {"f8": "Double", "f4": "Float", "f2": "Half", "i8": "Long", "i4": "Int", "u1": "Byte"}


@dataclass
class Global:
    name: str


@dataclass
class Call:
    function: str
    arguments: tuple[Any, ...] = ()


@dataclass
class Storage:
    values: NDArray[Any]
    count: int | None = None  # a false value for the pickle to state
    part: tuple[str, int, int] | None = None  # in the older format: key, first, count
    class_name: str | None = None


def view(
    storage: Storage, offset: int, shape: Sequence[Any], strides: Sequence[Any], *more: Any
) -> Call:
    hooks = Call("collections.OrderedDict")
    arguments = (storage, offset, tuple(shape), tuple(strides), False, hooks, *more)
    return Call("torch._utils._rebuild_tensor_v2", arguments)


def tensor_of(array: NDArray[Any], base: NDArray[Any] | None = None) -> Call:
    """`array` in a storage of its own, or as the view of the contiguous `base` that it is."""
    if base is None:
        array = base = array.copy()
    offset = (array.ctypes.data - base.ctypes.data) // array.itemsize
    strides = [stride // array.itemsize for stride in array.strides]
    return view(Storage(base), offset, array.shape, strides)


class Pickler(pickle._Pickler):  # the one in Python, whose `save` can be extended
    def __init__(self, older: bool) -> None:
        self.output = io.BytesIO()
        super().__init__(self.output, protocol=2)
        self.older = older
        self.storages: dict[str, NDArray[Any]] = {}
        self.keys: dict[int, str] = {}

    def persistent_id(self, value: Any) -> tuple[Any, ...] | None:
        if not isinstance(value, Storage):
            return None
        key = self.keys.setdefault(id(value.values), str(len(self.keys)))
        self.storages[key] = value.values
        kind = Global(value.class_name or f"torch.{CLASSES[value.values.dtype.str[1:]]}Storage")
        count = value.values.size if value.count is None else value.count
        return ("storage", kind, key, "cuda:0", count, *([value.part] if self.older else []))

    def save(self, value: Any, save_persistent_id: bool = True) -> None:
        if isinstance(value, Global):
            module, _, name = value.name.rpartition(".")
            self.write(pickle.GLOBAL + f"{module}\n{name}\n".encode())
        elif isinstance(value, Call) and id(value) not in self.memo:
            self.save(Global(value.function))
            self.save(value.arguments)
            self.write(pickle.REDUCE)
            self.memoize(value)
        else:
            super().save(value, save_persistent_id)


def members_of(root: Any) -> dict[str, bytes]:
    pickler = Pickler(older=False)
    pickler.dump(root)
    data = {f"data/{key}": values.tobytes() for key, values in pickler.storages.items()}
    return {"data.pkl": pickler.output.getvalue(), **data, "version": b"3\n"}


def write_members(
    path: Path,
    members: Mapping[str, bytes],
    folder: str = "archive/",
    compression: int = zipfile.ZIP_STORED,
) -> Path:
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(folder + name, content)
    return path


def write_zip(path: Path, root: Any) -> Path:
    return write_members(path, members_of(root))


def write_older(path: Path, root: Any, version: int = 1001) -> Path:
    pickler = Pickler(older=True)
    pickler.dump(root)
    with path.open("wb") as file:
        for preamble in (MAGIC, version, {"little_endian": True}):
            pickle.dump(preamble, file, protocol=2)
        file.write(pickler.output.getvalue())
        pickle.dump(list(pickler.storages), file, protocol=2)
        for values in pickler.storages.values():
            file.write(struct.pack("<q", values.size) + values.tobytes())
    return path


def floats(*shape: int) -> NDArray[np.float32]:
    """1, 2, 3 and so on."""
    return np.arange(1, np.prod(shape, dtype=int) + 1, dtype=np.float32).reshape(shape)
