"""Public ONNX exports against their originals, and what PyTorch's own exporter writes."""

import csv
import io
import subprocess
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import onnx
import pytest
import torch
import transformers
from huggingface_hub import hf_hub_download
from onnx import numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from safetensors.numpy import load_file

from real.conftest import MODELS
from support.onnx_files import is_noise, stored_tensors
from support.program import PROGRAM, cat
from support.tree import assert_same_bits, read_f32, read_table


def fetched(repository, name):
    return Path(hf_hub_download(repository, name, cache_dir=MODELS / "hub"))


def compared(original, export):
    """The rows of `weightfs diff` for the original's tensors of floats, by name."""
    result = subprocess.run(
        [PROGRAM, "diff", "--tsv", original, export], capture_output=True, text=True, check=False
    )
    assert result.returncode < 2, result.stderr
    rows = csv.DictReader(io.StringIO(result.stdout), delimiter="\t")
    return {row["name"]: row for row in rows if row["dtype_a"] != "-"}


@pytest.mark.parametrize(("name", "quantized"), [("model", 0), ("model_quantized", 39)])
def test_minilm_pairs_with_its_export(mount, name, quantized):
    original = fetched("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors")
    export = fetched("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx")
    rows = compared(original, export)
    paired = {name for name, row in rows.items() if row["dtype_b"] != "-"}
    assert (len(rows), len(paired)) == (104, 102)
    assert rows.keys() - paired == {"pooler.dense.weight", "pooler.dense.bias"}
    inexact = {name for name in paired if rows[name]["status"] != "same"}
    assert len(inexact) == quantized

    root, arrays = mount(export, "names=hf"), load_file(original)
    for name in paired:
        error = np.linalg.norm(read_f32(root / "tensors" / name) - arrays[name])
        assert error <= (0.18 if name in inexact else 0) * np.linalg.norm(arrays[name]), name


def with_n_bits(model, **settings):
    quantizer = MatMulNBitsQuantizer(model, block_size=32, **settings)
    quantizer.process()
    return quantizer.model.model


def with_bnb(model):
    quantizer = MatMulBnb4Quantizer(model, MatMulBnb4Quantizer.NF4, 64)
    quantizer.process()
    return quantizer.model.model


FOUR_BITS = {
    "nbits": partial(with_n_bits, op_types_to_quantize=("MatMul", "Gather")),
    "qdq": partial(with_n_bits, is_symmetric=True, quant_format=quantization.QuantFormat.QDQ),
    "bnb": with_bnb,
}


@pytest.mark.parametrize("form", FOUR_BITS)
def test_minilm_in_four_bits(tmp_path, form):
    original = fetched("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors")
    model = onnx.load(fetched("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    onnx.save(FOUR_BITS[form](model), tmp_path / "m.onnx")
    rows = compared(original, tmp_path / "m.onnx").values()
    errors = [float(row["rel_l2"]) for row in rows if row["status"] == "changed"]
    assert sum(row["status"] in ("same", "changed") for row in rows) == 102
    assert len(errors) == (39 if form == "nbits" else 36)
    assert max(errors) < 0.2


def test_kokoro_whose_weights_share_zero_points(mount):
    path = fetched("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx")
    graph = onnx.load(path).graph
    arrays = {name: numpy_helper.to_array(tensor) for name, tensor in stored_tensors(graph)}
    root = mount(path)
    assert (root / "warnings.txt").read_text() == ""
    folders = {unquote(folder.name): folder for folder in (root / "tensors").iterdir()}
    for name, array in arrays.items():
        if not is_noise(array):
            assert_same_bits(read_f32(folders[name]), array)

    weights = [row for row in read_table(root / "tensors.tsv") if row["dtype"][:5] == "ONNX_"]
    assert len(weights) == sum(name.endswith("_quantized") for name in arrays) == 185
    for node in graph.node:
        if node.op_type in ("MatMulInteger", "ConvInteger"):
            stem = node.input[1].removesuffix("_quantized")
            codes, zero = (arrays[node.input[i]].astype(np.float32) for i in (1, 3))
            assert_same_bits(read_f32(folders[stem]), (codes - zero) * arrays[stem + "_scale"])


class Mixed(torch.nn.Module):
    """Linears as MatMul and as Gemm, GPT-2's Conv1D, nested lists, and equal parameters."""

    def __init__(self):
        super().__init__()
        self.embed = torch.nn.Embedding(20, 8)
        self.blocks = torch.nn.ModuleList(
            torch.nn.Sequential(torch.nn.Linear(8, 8, bias=i == 0), torch.nn.LayerNorm(8))
            for i in range(2)
        )
        self.twice = torch.nn.Linear(8, 8)
        self.conv1d = transformers.pytorch_utils.Conv1D(8, 8)
        self.head = torch.nn.Linear(8, 8)

    def forward(self, ids):
        x = self.embed(ids)
        for block in self.blocks:
            x = block(x)
        return self.head(self.conv1d(self.twice(self.twice(x))).mean(1))


@pytest.mark.parametrize(("dynamo", "is_quantized"), [(False, False), (False, True), (True, False)])
def test_an_export_by_torch(tmp_path, dynamo, is_quantized):
    torch.manual_seed(0)
    module, path = Mixed().eval(), tmp_path / "m.onnx"
    if dynamo:  # it merges equal parameters without a trace
        for parameter in module.parameters():
            torch.nn.init.normal_(parameter)
    torch.onnx.export(module, (torch.tensor([[1, 2, 3]]),), path, dynamo=dynamo)
    if is_quantized:
        quantization.quantize_dynamic(path, path)
    for name, tensor in module.state_dict().items():
        found = np.frombuffer(cat(path, f"tensors/{name}/f32", "--names", "hf"), "<f4")
        tolerance = is_quantized * float(tensor.abs().max()) / 127
        np.testing.assert_allclose(found, tensor.numpy().ravel(), 0, tolerance, err_msg=name)
