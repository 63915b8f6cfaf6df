"""The fixtures of quantized checkpoints, ready to be changed and written as models."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray
from safetensors import deserialize, safe_open

from support.program import ROOT, run, tensor_names
from support.safetensors_files import write_json, write_weights

FIXTURES = ROOT / "tests/fixtures/quantized"
ORIGINAL = FIXTURES / "original.safetensors"
CASES = sorted(path.stem for path in FIXTURES.glob("*.safetensors") if path != ORIGINAL)

DTYPES = {
    "BF16": ml_dtypes.bfloat16,
    "F16": np.float16,
    "F32": np.float32,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E8M0": ml_dtypes.float8_e8m0fnu,
    "I8": np.int8,
    "I16": np.int16,
    "I32": np.int32,
    "I64": np.int64,
    "U8": np.uint8,
    "U32": np.uint32,
}


@dataclass
class Module:
    """One weight: its stored pieces by suffix, and the values that its library gives."""

    dtype: str
    suffix: str
    config: dict[str, Any] | None
    pieces: dict[str, NDArray[Any]]
    values: NDArray[np.float32]
    header: dict[str, str] = field(default_factory=dict)  # its keys, by suffix

    @property
    def name(self) -> str:
        return f"a{self.suffix}"

    @property
    def settings(self) -> dict[str, Any]:
        """Returns the config's only object, whatever its key is."""
        (settings,) = self.config.values()
        return settings

    def tensors(self, stem: str = "a") -> dict[str, NDArray[Any]]:
        return {stem + suffix: piece.copy(order="C") for suffix, piece in self.pieces.items()}

    def write(self, folder: Path, tensors: dict[str, NDArray[Any]] | None = None) -> Path:
        tensors = self.tensors() if tensors is None else tensors
        stems = {name.split(".")[0] for name in tensors}
        keys = {stem + suffix: text for stem in stems for suffix, text in self.header.items()}
        write_weights(folder / "model.safetensors", tensors, keys)
        if self.config is not None:
            write_json(folder / "config.json", self.config)
        return folder


def without_f32(model: Path, *arguments: object) -> set[str]:
    """Returns the names of the tensors that have no f32, and so no file in views/npy."""
    files = run("ls", *arguments, model, "views/npy").stdout.decode().splitlines()
    return set(tensor_names(model, *arguments)) - {name.removesuffix(".npy") for name in files}


def as_bytes(content: Any) -> NDArray[np.uint8]:
    """JSON as a tensor."""
    return np.frombuffer(json.dumps(content).encode(), np.uint8)


def load(case: str, stem: str = "a") -> Module:
    path = FIXTURES / f"{case}.safetensors"
    with safe_open(path, "numpy") as file:
        facts = json.loads(file.metadata()["facts"])
    tensors = {
        name: np.frombuffer(stored["data"], DTYPES[stored["dtype"]]).reshape(stored["shape"]).copy()
        for name, stored in deserialize(path.read_bytes())
    }
    pieces = {name[len(stem) :]: t for name, t in tensors.items() if name.startswith(stem)}
    return Module(pieces=pieces, values=tensors[f"expected.{stem}"], **facts)


def tiled(case: str, down: int, across: int) -> Module:
    """A large weight, each of whose tiles is one of the fixture's two modules, at random."""
    first, second = load(case), load(case, "b")
    choices = np.random.default_rng(0).integers(2, size=(down, across))
    transposed = first.dtype.startswith(("GPTQ", "AWQ", "HF_MXFP4"))

    def tile(pair: list[NDArray[Any]], grid: NDArray[np.int64]) -> NDArray[Any]:
        rows = [np.concatenate([pair[choice] for choice in row], -1) for row in grid]
        return np.concatenate(rows, -2)

    values = tile([first.values, second.values], choices)
    pieces = {}
    for suffix, piece in first.pieces.items():
        pair, grid = [piece, second.pieces[suffix]], choices.T if transposed else choices
        if suffix == ".g_idx":
            pieces[suffix] = np.concatenate([piece + i * (piece.max() + 1) for i in range(across)])
        elif suffix == ".weight_shape":
            pieces[suffix] = np.array(values.shape)
        elif suffix == "_blocks":
            whole = tile([blocks.reshape(*piece.shape[:2], -1) for blocks in pair], grid)
            pieces[suffix] = whole.reshape(*whole.shape[:2], -1, 16)
        else:
            pieces[suffix] = tile(pair, grid)
    return Module(first.dtype, first.suffix, first.config, pieces, values)
