"""What the tests of converting a checkpoint to GGUF share."""

import json
import re
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from support.pairs import write_pair
from support.program import cat, run

F32 = "views/gguf/F32.gguf"


def add_tokenizer(folder: Path) -> Path:
    """A byte-level tokenizer for the 12 rows of the tiny models."""
    tokens = [*"abcdefghijĠ", "ab"]
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
    model = {"type": "BPE", "vocab": {t: i for i, t in enumerate(tokens)}, "merges": ["a b"]}
    tokenizer = {"added_tokens": [], "pre_tokenizer": byte_level, "decoder": byte_level}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer | {"model": model}))
    return folder


def write_checkpoint(name: str, parent: Path, **members: Any) -> Path:
    """The original of a pair, with a tokenizer, and with `members` changed in its config."""
    folder = add_tokenizer(write_pair(name, parent)[1])
    path = folder / "config.json"
    config = json.loads(path.read_text()) | members
    path.write_text(json.dumps({key: value for key, value in config.items() if value is not ...}))
    return folder


def export(folder: Path, path: Path, *arguments: object) -> Path:
    path.write_bytes(cat(folder, F32, *arguments))
    return path


def why_absent(folder: Path, *arguments: object) -> str | None:
    found = re.search("views/gguf is absent: (.*)", run("info", *arguments, folder).stdout.decode())
    return found and found[1]


def content_of(path: Path) -> tuple[dict[str, Any], dict[str, NDArray[np.float32]]]:
    """The keys of the architecture, each with its types, and the values of the tensors."""
    reader = gguf.GGUFReader(path)
    architecture = reader.fields["general.architecture"].contents()
    keys = {
        name.removeprefix(f"{architecture}."): (field.contents(), *(t.name for t in field.types))
        for name, field in reader.fields.items()
        if name.startswith((f"{architecture}.", "general.architecture", "general.sampling."))
    }
    return keys, {t.name: gguf.dequantize(t.data, t.tensor_type) for t in reader.tensors}


def differences(ours: Path, theirs: Path) -> dict[str, Any]:
    """By key, our value or None; by tensor, what is wrong. torch's exp differs in the last bit."""
    (keys, tensors), (other_keys, other_tensors) = content_of(ours), content_of(theirs)
    found = {
        name: keys.get(name, [None])[0]
        for name in keys | other_keys
        if keys.get(name) != other_keys.get(name)
    }
    for name in tensors | other_tensors:
        if name not in tensors or name not in other_tensors:
            found[name] = "added" if name in tensors else "missing"
        elif tensors[name].shape != other_tensors[name].shape:
            found[name] = tensors[name].shape
        elif not np.allclose(tensors[name], other_tensors[name], 2e-7 * name.endswith("ssm_a"), 0):
            found[name] = "values"
    return found
