"""Small files of the formats that are zips, or hold numpy's arrays. Nothing is checked."""

import io
import json
import zipfile
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from support.torch_files import floats, members_of, tensor_of, write_members

LLAMAFILE_START = b"MZqFpD='\n" + bytes(100)


class Module(SimpleNamespace):
    """With the state of an nn.Module."""

    def __init__(self, parameters: Any = (), children: Any = (), **attributes: Any) -> None:
        members = {"_parameters": parameters, "_buffers": (), "_modules": children}
        super().__init__(**{name: OrderedDict(items) for name, items in members.items()})
        vars(self).update(attributes)


class Holder:
    """Of a class that weightfs does not know."""

    def __init__(self, **attributes: Any) -> None:
        vars(self).update(attributes)


def npy_bytes(array: NDArray[Any], version: tuple[int, int] | None = None) -> bytes:
    output = io.BytesIO()
    np.lib.format.write_array(output, array, version)
    return output.getvalue()


def write_llamafile(path: Path, members: Mapping[str, bytes]) -> Path:
    with path.open("wb") as file:
        file.write(LLAMAFILE_START)
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(".args", "-m\nmodel.gguf\n", zipfile.ZIP_DEFLATED)
            for name, content in members.items():
                archive.writestr(name, content)
    return path


def saved_bytes(root: Any) -> bytes:
    """As torch.save writes it."""
    output: Any = io.BytesIO()
    write_members(output, members_of(root))
    return output.getvalue()


def export_entry(path_name: str, shape: list[int], strides: list[int], **changes: Any) -> Any:
    meta = {"dtype": 7, "storage_offset": {"as_int": 0}}
    meta |= {"sizes": [{"as_int": n} for n in shape], "strides": [{"as_int": n} for n in strides]}
    return {"path_name": path_name, "use_pickle": False, "tensor_meta": meta} | changes


def export_members(config: Any = None, program: str = "model") -> dict[str, bytes]:
    config = config or {
        "w": export_entry("weight_0", [3, 2], [1, 3]),
        "p": export_entry("weight_1", [2], [1], use_pickle=True),
    }
    return {
        "archive_format": b"pt2",
        f"data/weights/{program}_weights_config.json": json.dumps({"config": config}).encode(),
        "data/weights/weight_0": floats(6).tobytes(),
        "data/weights/weight_1": saved_bytes(tensor_of(floats(2))),
    }
