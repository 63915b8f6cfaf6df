"""The seeds of the targets `objects`, `pt2`, `numpy` and `llamafile`."""

import pickle
from pathlib import Path

import numpy as np

from support import containers
from support.containers import npy_bytes, zip_bytes
from support.torch_files import floats

OBJECTS = Path(__file__).parents[1] / "fixtures/pytorch/objects"


def fixtures(*patterns):
    paths = sorted(path for pattern in patterns for path in OBJECTS.glob(pattern))
    return ((path.name, path.read_bytes()) for path in paths)


def objects_seeds():
    yield "small", containers.small_module()
    yield "script", containers.small_script()
    values = {"text": "\u20ac\\", "rate": 0.5, "array": floats(2)}
    lines = b"S'\\x41\\7'\nP('storage', <class 'torch.FloatStorage'>, '0', 'cpu', 2)\n"
    yield "protocol0", containers.in_archive({"data.pkl": lines + pickle.dumps(values, 0)})
    yield from fixtures("*.pt", "*.jit")


def pt2_seeds():
    yield "small", containers.small_export()
    state = containers.small_module()
    yield "older", zip_bytes({"serialized_state_dict.pt": state, "serialized_constants.pt": b""})
    yield from fixtures("*.pt2")


def numpy_seeds():
    yield "small", npy_bytes(floats(2, 3))
    yield "fortran", npy_bytes(floats(2, 3, 2).astype(">i2", order="F"), (3, 0))
    yield "record", npy_bytes(np.zeros(2, [("a", "f4"), ("b", [("c", "i1")])]))
    yield "objects", npy_bytes(np.array([{"a": floats(2)}]))
    yield "text", npy_bytes(np.array(["ab", "c"]), (2, 0))
    yield "stored", containers.small_npz(deflated=False)
    yield "deflated", containers.small_npz(deflated=True)
    # This one is long enough to have seek points.
    yield "marks", zip_bytes({"w.npy": npy_bytes(np.arange(300_000) // 50_000)}, deflated=True)


def llamafile_seeds():
    yield "small", containers.small_llamafile()
    yield "deflated", containers.small_llamafile(deflated=True)
