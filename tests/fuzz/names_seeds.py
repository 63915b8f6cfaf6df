"""Seeds that reach the rules and fields of each family."""

import tempfile
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from support.exporting import write_checkpoint
from support.gguf_files import PLAIN_TYPES, Tensor, gguf_bytes
from support.pairs import PAIRS, take_apart, write_pair
from support.torch_files import tensor_of, write_older


def small_gguf(path):
    """The same header, but every tensor is I8 and lies in the same few bytes."""
    keys, tensors = take_apart(path)
    listed = tensors.values()
    entries = [Tensor(each.name, each.shape, PLAIN_TYPES["i1"], b"", offset=0) for each in listed]
    return gguf_bytes(keys, entries) + b"\1" * max(each.data.size for each in listed)


def names_seeds():
    with tempfile.TemporaryDirectory() as folder:
        for name in PAIRS:
            yield f"family-{name}", small_gguf(write_pair(name, Path(folder))[0])


def small_checkpoint(folder):
    """The same files, but every tensor is U8 and lies in the same few bytes."""
    tensors = load_file(folder / "model.safetensors")
    base = np.ones(max(each.size for each in tensors.values()), "u1")
    views = {k: tensor_of(base[: v.size].reshape(v.shape), base) for k, v in tensors.items()}
    write_older(folder / "pytorch_model.bin", views)
    names = ("config.json", "tokenizer.json", "pytorch_model.bin")
    return {name: (folder / name).read_bytes() for name in names}


def checkpoint_seeds():
    """For the target `folder`: the files of a checkpoint of each family, which become a GGUF."""
    with tempfile.TemporaryDirectory() as folder:
        for name in PAIRS:
            yield f"family-{name}", small_checkpoint(write_checkpoint(name, Path(folder)))
