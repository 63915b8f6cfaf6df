"""Installing the Python package from source, and handing its arrays to torch."""

import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from support import package
from support.libggml import TOOLS
from support.make import MODEL
from support.program import ROOT, output_of


@pytest.mark.parametrize("source", ["git", "sdist"])
def test_pip_builds_it_from_source(tmp_path, source):
    requirement = f"git+file://{ROOT}@{output_of('git', '-C', ROOT, 'rev-parse', 'HEAD').strip()}"
    if source == "sdist":
        hatchling = [TOOLS / "venv/bin/python", "-m", "hatchling", "build", "-t", "sdist"]
        output_of("env", "-C", ROOT, *hatchling, "-d", tmp_path)
        (requirement,) = tmp_path.glob("weightfs-*.tar.gz")
    output_of(sys.executable, "-m", "venv", tmp_path / "venv")
    programs = tmp_path / "venv/bin"
    output_of("env", "-u", "MAKEFLAGS", programs / "pip", "install", requirement)
    assert "format: gguf" in output_of(programs / "weightfs", "info", MODEL)
    script = (
        f"import weightfs; print(weightfs.open({str(MODEL)!r}).tensors['output_norm.weight'][:])"
    )
    assert output_of(programs / "python", "-c", script).startswith("[")


def test_the_workers_of_a_data_loader_share_a_model(trained_model):
    expected = load_file(trained_model / "model.safetensors")["model.embed_tokens.weight"].float()
    with package.load().open(trained_model) as model:
        tensor = model.tensors["model.embed_tokens.weight"]
        array = np.asarray(tensor)
        assert torch.from_numpy(array).data_ptr() == array.ctypes.data
        loader = torch.utils.data.DataLoader(tensor, batch_size=1024, num_workers=2)
        assert torch.equal(torch.cat(list(loader)), expected)
