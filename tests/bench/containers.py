"""Containers that cost more than a seek: ONNX, whose names lie between its tensors, and deflate."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx

from bench.measure import medians, report, seconds, serving, warm
from bench.memory import peak_mib
from bench.models import FOLDER
from support.onnx_files import model_of, node
from support.program import PROGRAM

LAYERS, WIDTH = 256, 1024


def gigabyte_model():
    path = FOLDER / "layers.onnx"
    if not path.exists():
        weight = np.random.default_rng(0).standard_normal((WIDTH, WIDTH), np.float32)
        nodes = [node("MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"]) for i in range(LAYERS)]
        model = model_of(nodes)
        for i in range(LAYERS):
            model.graph.initializer.append(onnx.numpy_helper.from_array(weight, f"w{i}"))
        FOLDER.mkdir(parents=True, exist_ok=True)
        onnx.save(model, path.with_suffix(".partial"))
        path.with_suffix(".partial").rename(path)
    return path


def onnx_listing():
    """Listing the tensors of a 1 GB ONNX file, against onnx.load; and the memory that it takes"""
    path = gigabyte_model()
    command = [PROGRAM, "ls", path, "tensors"]

    def ours():
        result = subprocess.run(command, capture_output=True, check=True)
        assert len(result.stdout.split()) == LAYERS

    def peer():
        assert len(onnx.load(path).graph.initializer) == LAYERS

    warm(path)
    pair = medians(3, lambda: 1e3 * seconds(ours), lambda: 1e3 * seconds(peer))
    report("times as fast", *pair, "ms", least=10, lower_is_better=True)
    with serving(path) as daemon:
        assert len(list((daemon.root / "tensors").glob("*/f32"))) == LAYERS
        report("peak RSS of a mount that is listed", peak_mib(daemon), 64, "MiB", most=1)


def deflated():
    """np.fromfile of a deflated member of 128 MiB on a fresh mount, against np.load"""
    values = np.random.default_rng(0).standard_normal((8192, 4096), np.float32)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "m.npz")
        np.savez_compressed(path, w=values)

        def ours():
            with serving(path) as daemon:
                return seconds(np.fromfile, daemon.root / "tensors/w/f32", "<f4")

        warm(path)
        pair = medians(5, ours, lambda: seconds(lambda: np.load(path)["w"]))
    report("times as fast", *pair, "s", least=1, lower_is_better=True)
