"""Writing safetensors files: odd ones byte by byte, and sharded ones through the reference."""

import json
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from safetensors.numpy import save_file

Weights = Mapping[str, NDArray[Any]]


def entry(dtype: str, shape: Sequence[int], begin: int, end: int) -> dict[str, Any]:
    return {"dtype": dtype, "shape": list(shape), "data_offsets": [begin, end]}


def write_raw(path: Path, header: Mapping[str, Any] | bytes, data: bytes = b"") -> Path:
    """Checks nothing and pads nothing."""
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)
    return path


def write_packed(path: Path, tensors: Mapping[str, tuple[str, Sequence[int], bytes]]) -> Path:
    """A well-formed file from (dtype, shape, bytes), for dtypes that numpy lacks."""
    header, data = {}, bytearray()
    for name, (dtype, shape, content) in tensors.items():
        header[name] = entry(dtype, shape, len(data), len(data) + len(content))
        data += content
    return write_raw(path, header, bytes(data))


def write_weights(path: Path, weights: Weights, metadata: dict[str, str] | None = None) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file(dict(weights), path, metadata or {"format": "pt"})
    return path


def write_json(path: Path, content: Any) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, indent=2))
    return path


def write_shards(
    folder: Path,
    shards: Sequence[Weights],
    pattern: str = "model-{number:05}-of-{count:05}.safetensors",
    index: str | None = "model.safetensors.index.json",
) -> list[Path]:
    """If several shards hold a tensor, the index names the last of them."""
    paths = [
        write_weights(folder / pattern.format(number=number, count=len(shards)), shard)
        for number, shard in enumerate(shards, 1)
    ]
    pairs = zip(paths, shards, strict=True)
    weight_map = {name: str(path.relative_to(folder)) for path, shard in pairs for name in shard}
    if index:
        write_json(folder / index, {"metadata": {}, "weight_map": weight_map})
    return paths
