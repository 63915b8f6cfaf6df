"""weighted_l2 of `weightfs diff --imatrix`, against numpy on the GGUF's own tensors."""

import numpy as np
import pytest
from safetensors.numpy import save_file

from support.figures import diff_json, diff_rows
from support.gguf_files import Tensor, write_gguf
from support.mixes import importances, write_imatrix, write_legacy_imatrix, write_model
from support.mutations import copy_folder
from support.pairs import take_apart, write_pair
from support.program import cat, run


def weighted_sums(a, b, sums, counts):
    weights = np.where(counts > 0, sums / np.maximum(counts, 1), 1).astype("f8")
    weights = weights.reshape(*a.shape[:-2], 1, -1)
    a, b = a.astype("f8"), b.astype("f8")
    return np.array([(weights * (b - a) ** 2).sum(), (weights * a**2).sum()])


def ratio(sums):
    return pytest.approx(np.sqrt(sums[0] / sums[1]), rel=1e-5)


def noisy_twin(gguf, path):
    """Returns the imatrix's entries, and the sums of each. Noise grows with the column."""
    generator = np.random.default_rng(3)
    keys, tensors = take_apart(gguf)
    entries, expected = {}, {}
    for name, tensor in tensors.items():
        a = tensor.data
        if a.ndim < 2 or not name.startswith("blk.") or "conv" in name or "bias" in name:
            continue
        b = a + (generator.standard_normal(a.shape) * np.linspace(0, 1, a.shape[-1])).astype("f4")
        experts = a.shape[0] if a.ndim == 3 else 1
        counts = np.arange(experts, dtype="f4").reshape(-1, 1) if experts > 1 else np.float32([[7]])
        entries[name] = generator.random((experts, a.shape[-1]), "f4") ** 8, counts
        tensors[name], expected[name] = Tensor.of(name, b), weighted_sums(a, b, *entries[name])
    write_gguf(path, keys, list(tensors.values()))
    return entries, expected


@pytest.mark.parametrize("write", [write_imatrix, write_legacy_imatrix])
def test_each_tensor_and_the_order_of_the_report(tmp_path, write):
    gguf, _ = write_pair("qwen3_moe", tmp_path)
    entries, expected = noisy_twin(gguf, tmp_path / "b")
    flags = "--imatrix", write(tmp_path / "imatrix.dat", entries)
    for name, row in diff_rows(gguf, tmp_path / "b", *flags).items():
        figure = float(row["weighted_l2"])
        assert figure == ratio(expected[name]) if name in expected else np.isnan(figure)
    report = run("diff", "--all", gguf, tmp_path / "b", *flags, status=1).stdout.decode()
    ranked = sorted(expected, key=lambda name: expected[name][1] / expected[name][0])
    assert sorted(expected, key=lambda name: report.index(f"  {name}  F32")) == ranked


# These transpose, unstack, join, split and reorder the columns.
@pytest.mark.parametrize("name", ["gpt2", "mixtral", "gpt_oss", "llama-fused", "qwen3_5_text"])
def test_the_figure_is_the_same_under_any_names(tmp_path, name):
    gguf, original = write_pair(name, tmp_path)
    entries, expected = noisy_twin(gguf, tmp_path / "b.gguf")
    flags = "--imatrix", write_imatrix(tmp_path / "imatrix.gguf", entries)
    folder = copy_folder(original, tmp_path / "b")
    weights = cat(tmp_path / "b.gguf", "views/model.f32.safetensors", "--names", "hf")
    (folder / "model.safetensors").write_bytes(weights)
    for a, bs in (gguf, ["b.gguf", "b"]), (original, ["b.gguf"]), (original, ["b"]):
        for comparison in diff_json(a, *(tmp_path / b for b in bs), *flags):
            assert comparison["overall"]["weighted_l2"] == ratio(sum(expected.values()))


def test_it_also_guides_the_quantization(tmp_path):
    model = write_model(tmp_path / "model.gguf", "three-experts")
    flags = "--imatrix", write_imatrix(tmp_path / "imatrix.gguf", importances("three-experts"))
    (tmp_path / "plain").write_bytes(cat(model, "views/gguf/Q4_0.gguf"))
    [plain] = diff_json(model, tmp_path / "plain", *flags)
    [guided] = diff_json(model, "--quantize", "Q4_0", *flags)
    assert guided["overall"]["weighted_l2"] < plain["overall"]["weighted_l2"]


def test_an_imatrix_that_covers_nothing_is_trouble(tmp_path):
    save_file({"w": np.ones((2, 4), "f4")}, tmp_path / "a")
    for name, columns, cause in ("v", 4, b"covers no tensor"), ("w", 5, b"is for another model"):
        entries = {name: (np.ones((1, columns), "f4"), np.ones((1, 1), "f4"))}
        flags = "--imatrix", write_imatrix(tmp_path / "imatrix.gguf", entries)
        assert cause in run("diff", *flags, tmp_path / "a", tmp_path / "a", status=2).stderr
