"""Seeds of the target `gguf-tree` that reach the rules and fields of each family."""

import tempfile
from pathlib import Path

from support.gguf_files import PLAIN_TYPES, Tensor, gguf_bytes
from support.pairs import PAIRS, take_apart, write_pair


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
