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

from support.gguf_files import gguf_bytes, ramp
from support.torch_files import floats, members_of, tensor_of

LLAMAFILE_START = b"MZqFpD='\n" + bytes(100)


class Module(SimpleNamespace):
    """An object that pickles like an nn.Module."""

    def __init__(self, parameters: Any = (), children: Any = (), **attributes: Any) -> None:
        members = {"_parameters": parameters, "_buffers": (), "_modules": children}
        super().__init__(**{name: OrderedDict(items) for name, items in members.items()})
        vars(self).update(attributes)


class Holder:
    """An object of a class that weightfs does not know."""

    def __init__(self, **attributes: Any) -> None:
        vars(self).update(attributes)


def npy_bytes(array: NDArray[Any], version: tuple[int, int] | None = None) -> bytes:
    output = io.BytesIO()
    np.lib.format.write_array(output, array, version)
    return output.getvalue()


def zip_bytes(members: Mapping[str, bytes], start: bytes = b"", *, deflated: bool = False) -> bytes:
    output = io.BytesIO(start)
    method = zipfile.ZIP_DEFLATED if deflated else zipfile.ZIP_STORED
    with zipfile.ZipFile(output, "a", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return output.getvalue()


def write_llamafile(path: Path, members: Mapping[str, bytes]) -> Path:
    path.write_bytes(zip_bytes({".args": b"-m\nmodel.gguf\n", **members}, LLAMAFILE_START))
    return path


def in_archive(members: Mapping[str, bytes]) -> bytes:
    return zip_bytes({f"archive/{name}": content for name, content in members.items()})


def saved_bytes(root: Any) -> bytes:
    """Returns the bytes that torch.save would write."""
    return in_archive(members_of(root))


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


def small_module() -> bytes:
    child = Module({"weight": tensor_of(floats(2, 3))})
    model = Module({"bias": tensor_of(floats(2))}, {"fc": child})
    return saved_bytes({"model": model, "mean": floats(3), "args": SimpleNamespace(rate=0.5)})


def small_script() -> bytes:
    constants = members_of((tensor_of(floats(2)),))
    members = {"constants.pkl": constants["data.pkl"], "constants/0": constants["data/0"]}
    return in_archive(members_of({"w": tensor_of(floats(2, 3))}) | members)


def small_export() -> bytes:
    return in_archive(export_members())


def small_npz(*, deflated: bool = True) -> bytes:
    arrays = {"a.npy": npy_bytes(floats(2, 3)), "b.npy": npy_bytes(floats(3, 2).astype(">f8").T)}
    return zip_bytes(arrays, deflated=deflated)


def small_llamafile(*, deflated: bool = False) -> bytes:
    model = gguf_bytes({"general.name": "small"}, [ramp("a", 2, 3), ramp("b", 4)])
    return zip_bytes({"m.gguf": model}, LLAMAFILE_START, deflated=deflated)
