"""torch.distributed's checkpoints without torch, for the odd and the many. Nothing is checked."""

import itertools
import json
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from support.containers import in_archive
from support.safetensors_files import write_weights
from support.torch_files import Call, Global, Pickler, tensor_of

METADATA = "torch.distributed.checkpoint.metadata."
TENSOR = "torch.distributed.tensor."


@dataclass
class Instance:
    name: str
    state: Any


class InstancePickler(Pickler):
    def save(self, value: Any, save_persistent_id: bool = True) -> None:
        if not isinstance(value, Instance):
            super().save(value, save_persistent_id)
            return
        self.save(Global(value.name))
        self.write(pickle.EMPTY_TUPLE + pickle.NEWOBJ)
        self.save(value.state)
        self.write(pickle.BUILD)


def pickled(root):
    pickler = InstancePickler(older=False)
    pickler.dump(root)
    return pickler.output.getvalue(), pickler.storages


def saved(root):
    """What torch.save would write."""
    content, storages = pickled(root)
    data = {f"data/{key}": values.tobytes() for key, values in storages.items()}
    return in_archive({"data.pkl": content, **data, "version": b"3\n"})


def size(extents):
    return Call("torch.Size", (tuple(map(int, extents)),))


def slices_of(values, *cuts):
    """The offsets and values of the grid that has these inner borders on its first axes."""
    borders = itertools.zip_longest(cuts, values.shape, fillvalue=())
    spans = [itertools.pairwise([0, *inner, extent]) for inner, extent in borders]
    return [
        ([start for start, _ in box], values[(*(slice(*span) for span in box), ...)])
        for box in itertools.product(*spans)
    ]


class Checkpoint:
    """`entries`, `places` and `files` may be changed before it is written."""

    def __init__(self):
        self.entries, self.places, self.files = {}, [], {}

    def add_item(self, rank, index, content):
        name = f"__{rank}_0.distcp"
        before = self.files.get(name, b"")
        self.files[name] = before + content
        self.places.append(
            (index, {"relative_path": name, "offset": len(before), "length": len(content)})
        )

    def add_value(self, name, value, rank=0):
        self.entries[name] = Instance(METADATA + "BytesStorageMetadata", None)
        self.add_item(rank, {"fqn": name}, saved(value))
        return self

    def add(self, name, shape, slices):
        """Rank i gets slice i."""
        chunks = []
        for rank, (offsets, values) in enumerate(slices):
            box = {"offsets": size(offsets), "sizes": size(values.shape)}
            chunks.append(Instance(METADATA + "ChunkStorageMetadata", box))
            self.add_item(rank, {"fqn": name, "offset": size(offsets)}, saved(tensor_of(values)))
        properties = Instance(METADATA + "TensorProperties", (Global(f"torch.{values.dtype}"),))
        state = {"properties": properties, "size": size(shape), "chunks": chunks}
        self.entries[name] = Instance(METADATA + "TensorStorageMetadata", state)
        return self

    def contents(self):
        info = "torch.distributed.checkpoint.filesystem._StorageInfo"
        pairs = [
            [Instance(METADATA + "MetadataIndex", index), Instance(info, place)]
            for index, place in self.places
        ]
        state = {"state_dict_metadata": self.entries}
        state["storage_data"] = Call("collections.OrderedDict", (pairs,))
        return {".metadata": pickled(Instance(METADATA + "Metadata", state))[0], **self.files}

    def write(self, folder: Path):
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in self.contents().items():
            (folder / name).write_bytes(content)
        return folder


def write_safetensors(folder, tensors, numbers=None):
    """Rank i gets slice i of each tensor. `numbers` gives the file of each name, from 1."""
    numbers = numbers or dict.fromkeys(tensors, 1)
    files = {}
    for name, slices in tensors.items():
        for rank, part in enumerate(slices, 1):
            files.setdefault((rank, numbers[name]), {})[name] = part
    for (rank, number), parts in files.items():
        info = {name: {"saved_offsets": offsets} for name, (offsets, _) in parts.items()}
        write_weights(
            folder / f"shard-{rank:05}-model-{number:05}-of-{max(numbers.values()):05}.safetensors",
            {name: values.copy() for name, (_, values) in parts.items()},
            {"DCP_SHARDING_INFO": json.dumps(info)},
        )
    return folder


def chunk(values, count, index, axis):
    """As torch.chunk, with empty chunks at the end."""
    step = -(-values.shape[axis] // count)
    return values[(slice(None),) * axis + (slice(step * index, step * (index + 1)),)]


def dtensor(values, mesh, placements, rank, **spec):
    """A placement is None for Replicate, an axis for Shard, or an axis and a split factor."""
    coordinates = tuple(map(int, np.unravel_index(rank, mesh)))
    local, objects = values, []
    for placement, count, index in zip(placements, mesh, coordinates, strict=True):
        if placement is None:
            objects.append(Instance(TENSOR + "placement_types.Replicate", None))
            continue
        axis, factor = placement if isinstance(placement, tuple) else (placement, 1)
        parts = [chunk(chunk(local, factor, i, axis), count, index, axis) for i in range(factor)]
        local = np.concatenate(parts, axis)
        name = "placement_types." + ("Shard" if factor == 1 else "_StridedShard")
        objects.append(Instance(TENSOR + name, {"dim": axis, "split_factor": factor}))
    spec |= {
        "mesh": Instance(
            "torch.distributed.device_mesh.DeviceMesh", {"_coordinate_on_dim": coordinates}
        ),
        "placements": tuple(objects),
        "tensor_meta": Call(TENSOR + "_dtensor_spec.TensorMeta", (size(values.shape),)),
    }
    state = {"_local_tensor": tensor_of(local)}
    state["_spec"] = Instance(TENSOR + "_dtensor_spec.DTensorSpec", spec)
    rebuild = Global("torch._utils._rebuild_wrapper_subclass")
    return Call(
        "torch._tensor._rebuild_from_type_v2", (rebuild, Global(TENSOR + "DTensor"), (), state)
    )


def write_ranks(folder, count, state_of, stem="model"):
    folder.mkdir(parents=True, exist_ok=True)
    for rank in range(count):
        (folder / f"{stem}_world_size_{count}_rank_{rank}.pt").write_bytes(saved(state_of(rank)))
    return folder
