"""The half of training.py that needs torch."""

import io
import os
import pickle
import sys
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint import filesystem, metadata
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Shard

from bench.measure import seconds, warm
from fixtures.dcp.write_checkpoints import run_ranks

RANKS, WIDTH, HIDDEN, LAYERS, TOKENS = 4, 1536, 4096, 14, 34_000


def save_slices(folder):
    """501M parameters and Adam's two moments. Tensors of one shape have the same values."""
    layer = dict.fromkeys("qkvo", (WIDTH, WIDTH)) | {"norm": (WIDTH,), "down": (WIDTH, HIDDEN)}
    layer |= dict.fromkeys(["gate", "up"], (HIDDEN, WIDTH))
    shapes = {f"layers.{i}.{name}.weight": layer[name] for i in range(LAYERS) for name in layer}
    shapes |= dict.fromkeys(["embed_tokens.weight", "lm_head.weight"], (TOKENS, WIDTH))
    mesh = init_device_mesh("cpu", (RANKS,))
    torch.manual_seed(dist.get_rank())
    by_shape = {
        shape: DTensor.from_local(torch.randn(shape[0] // RANKS, *shape[1:]), mesh, [Shard(0)])
        for shape in dict.fromkeys(shapes.values())
    }
    model = {name: by_shape[shape] for name, shape in shapes.items()}
    moments = {name: {"exp_avg": values, "exp_avg_sq": values} for name, values in model.items()}
    dcp.save({"model": model, "optimizer": {"state": moments}}, checkpoint_id=folder)


def write_step(folder):
    run_ranks(RANKS, save_slices, folder)


def convert(folder, out):
    warm(gib=12)
    print(seconds(dcp_to_torch_save, folder, out))


def write_many(folder, ranks, tensors):
    """The index that so many ranks would gather. Their files are links to one."""
    folder, ranks, tensors = Path(folder), int(ranks), int(tensors)
    content = io.BytesIO()
    torch.save(torch.ones(2, 4), content)
    length = content.tell()
    folder.mkdir(parents=True)
    (folder / "__0_0.distcp").write_bytes(content.getvalue() * tensors)

    entries, places = {}, {}
    for rank in range(ranks):
        file = f"__{rank}_0.distcp"
        if rank:
            os.link(folder / "__0_0.distcp", folder / file)
        for i in range(tensors):
            name = f"model.layers.{i}.self_attn.q_proj.weight"  # Each rank sends its own string.
            if not rank:
                properties = metadata.TensorProperties(torch.float32)
                size = torch.Size([2 * ranks, 4])
                entries[name] = metadata.TensorStorageMetadata(properties, size, [])
            chunk = metadata.ChunkStorageMetadata(torch.Size([2 * rank, 0]), torch.Size([2, 4]))
            entries[name].chunks.append(chunk)
            index = metadata.MetadataIndex(name, [2 * rank, 0], rank)
            places[index] = filesystem._StorageInfo(file, i * length, length)
    with (folder / ".metadata").open("wb") as file:
        pickle.dump(metadata.Metadata(entries, storage_data=places, version="1.0.0"), file)


def read_index(folder):
    print(seconds(dcp.FileSystemReader(folder).read_metadata))


{job.__name__: job for job in (write_step, convert, write_many, read_index)}[sys.argv[1]](
    *sys.argv[2:]
)
