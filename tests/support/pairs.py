"""Tiny models as transformers saves them (hf/) and as llama.cpp converts those (model.gguf)."""

import tarfile
from pathlib import Path

import gguf

from support.gguf_files import VALUE_TYPES, Tensor, Value
from support.program import ROOT

ARCHIVE = ROOT / "tests/fixtures/names/pairs.tar.xz"

with tarfile.open(ARCHIVE) as archive:
    FILES = {entry.name: archive.extractfile(entry).read() for entry in archive if entry.isfile()}
PAIRS = sorted({name.split("/")[0] for name in FILES})


def write_pair(name: str, parent: Path) -> tuple[Path, Path]:
    """The GGUF and the folder of its original."""
    for path, content in FILES.items():
        if path.startswith(f"{name}/"):
            (parent / path).parent.mkdir(parents=True, exist_ok=True)
            (parent / path).write_bytes(content)
    return parent / name / "model.gguf", parent / name / "hf"


def take_apart(path: Path) -> tuple[dict[str, Value], dict[str, Tensor]]:
    """The keys and tensors of a GGUF, for a test to change and give to write_gguf."""
    reader = gguf.GGUFReader(path)
    keys = {
        name: Value(list(VALUE_TYPES)[field.types[-1]], field.contents())
        for name, field in reader.fields.items()
        if not name.startswith("GGUF.")
    }
    return keys, {each.name: Tensor.of(each.name, each.data.copy()) for each in reader.tensors}
