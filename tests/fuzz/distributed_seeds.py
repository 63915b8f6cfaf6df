"""Seeds for torch.distributed's three forms: each is a name and the files of a folder."""

import json
import tempfile
from pathlib import Path

from support.dcp_files import Checkpoint, dtensor, slices_of, write_ranks, write_safetensors
from support.dcp_fixtures import FIXTURES
from support.torch_files import floats, tensor_of


def files_in(folder):
    return {path.name: path.read_bytes() for path in sorted(Path(folder).iterdir())}


def distributed_seeds():
    values = floats(5, 4)
    grid = slices_of(values, [3], [1])
    checkpoint = Checkpoint().add("w", values.shape, grid).add_value("step", {"n": 3})
    yield "distcp", checkpoint.add("b", [2], slices_of(floats(2), [2])).contents()
    yield "index", {".metadata": (FIXTURES / "distcp/.metadata").read_bytes()}
    with tempfile.TemporaryDirectory() as folder:
        write_safetensors(Path(folder), {"lm_head.weight": grid, "b": slices_of(floats(2))})
        yield (
            "safetensors",
            files_in(folder) | {"config.json": json.dumps({"vocab_size": 5}).encode()},
        )
    for name, mesh, placements in (("rows", [2], [0]), ("strided", [2, 2], [(0, 2), 1])):
        with tempfile.TemporaryDirectory() as folder:
            states = [
                {"w": dtensor(values, mesh, placements, rank), "b": tensor_of(floats(2))}
                for rank in range(2 * len(mesh))
            ]
            yield name, files_in(write_ranks(Path(folder), len(states), states.__getitem__))
