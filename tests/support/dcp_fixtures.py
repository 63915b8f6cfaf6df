"""The checkpoints that tests/fixtures/dcp/write_checkpoints.py lets torch write."""

import hashlib
import json
import tempfile
from pathlib import Path

from support.program import ROOT, run
from support.tree import read_shape

FIXTURES = ROOT / "tests/fixtures/dcp"
WHOLE = ["distcp", "safetensors", "ranks", "run/step-900", "run/step-1000"]


def expected_of(name, folder=FIXTURES):
    return json.loads((folder / "expected.json").read_text())[name]


def described(model, *arguments):
    """The shape of each tensor, and a digest of its bytes."""
    with tempfile.TemporaryDirectory() as folder:
        run("cp", *arguments, model, "tensors", f"{folder}/out")
        return {
            path.name: [
                read_shape(path),
                hashlib.sha256((path / "raw").read_bytes()).hexdigest()[:16],
            ]
            for path in Path(folder, "out").iterdir()
        }
